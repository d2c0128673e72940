"""Recognise credentials, so that they are saved but never quoted or passed on."""

import re

_TOKEN = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|\b(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|[sr]k_live_\w{16,}"
    r"|sk-(?:ant-|(?=[\w-]{0,60}[A-Z\d]))[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|AKIA[A-Z0-9]{16}|AIza[\w-]{35}|npm_[A-Za-z0-9]{30,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
)
_TOKEN_IN_TEXT = re.compile(_TOKEN)
_TOKEN_IN_FILE = re.compile(_TOKEN.encode())
_NAMED_VALUE = re.compile(
    r"""(?i)((?:secret|token|passw(?:or)?d|api[_-]?key|(?:access|private|secret)[_-]?key)["']?\s?[=:]\s?["']?"""
    r"""|--(?:password|token)[ =]|authorization: \w+ |\bbearer )[^\s"',;]{4,}"""
    r"""|(://[^/\s:@]{1,80}:)[^/\s@]{1,200}(?=@)"""
)
_SECRET_NAME = re.compile(
    r"(?i)(?:^|/)(?:\.env(?:\.[^/]+)?|[^/]+\.env|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials|kubeconfig"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|\.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|txt))?"
    r"|service[-_]account[^/]*\.json|[^/]+\.(?:pem|key|p12|pfx|jks|keystore|tfstate|tfvars))$"
)
_TEMPLATE = re.compile(r"(?i)\.(?:example|sample|template|dist)$")
MASK = "[masked]"
SNIFFED_BYTES = 65536


def mask(text: str) -> str:
    return _NAMED_VALUE.sub(lambda found: (found[1] or found[2]) + MASK, _TOKEN_IN_TEXT.sub(MASK, text))


def looks_secret(path: str, start: bytes = b"") -> bool:
    """Judge a file by its name and by the first bytes of its content."""
    return bool((_SECRET_NAME.search(path) and not _TEMPLATE.search(path)) or _TOKEN_IN_FILE.search(start))


def names_secret_file(command: str) -> bool:
    return any(looks_secret(word) for word in re.split(r"""[\s'"<>|;&=]+""", command))
