"""Recognise credentials, so that they are saved but never quoted or passed on."""

import re

from rescue.support.patterns import regex

_TOKEN = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|\Z)"
    r"|\bAGE-SECRET-KEY-1[A-Z0-9]{50,}"
    r"|\b(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|[sr]k_live_\w{16,}"
    r"|hf_[A-Za-z0-9]{30,}|SG\.[\w-]{20,}\.[\w-]{30,}|sk-(?:ant-|(?=[\w-]{0,60}[A-Z\d]))[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|AKIA[A-Z0-9]{16}|AIza[\w-]{35}|npm_[A-Za-z0-9]{30,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
)
# Each token holds one of these, and a plain search for them is far quicker than the pattern.
PRIVATE_KEY_SIGN = b"PRIVATE KEY"
TOKEN_SIGNS: tuple[bytes, ...] = (b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"_pat_", b"glpat-", b"k_live_")
TOKEN_SIGNS += (b"hf_", b"SG.", b"sk-", b"xox", b"AKIA", b"AIza", b"npm_", b".eyJ", b"AGE-SECRET")
_TOKEN_IN_TEXT = regex(_TOKEN)
_TOKEN_IN_FILE = regex(_TOKEN.encode())
# A quoted value may hold spaces.
_VALUE = r"""(?:(?<=")[^"\n]{4,200}(?=")|(?<=')[^'\n]{4,200}(?=')|[^\s"',;]{4,})"""
_NAME = r"secret|token|passw(?:or)?d|passphrase|_pass|_pwd|credentials?|(?:api|access|private|secret)[_-]?key|_auth"
# In each, the first group is what leads up to the secret.
_SECRETS_BY_CONTEXT = [
    regex(pattern, re.IGNORECASE)
    for pattern in (
        # DB_PASSWORD="a b c"
        rf"""((?:{_NAME})(?:\\?["'])?[ \t]{{0,20}}(?:=>|:=|[=:])[ \t]{{0,20}}(?:\\?["'])?){_VALUE}""",
        rf"""(--[\w-]{{0,20}}(?:password|passwd|token|secret|api-key)[ =]["']?){_VALUE}""",  # --password hunter2
        rf"""(authorization["']?: ?["']?\w+ |\bbearer ){_VALUE}""",  # Authorization: Basic dXNlcjpwdw==
        r"""(\b(?:set-)?cookie: )[^\n"']+""",  # Cookie: session=abc; other=def
        r"(://[^/\s:@]{0,80}:)[^/\s]{1,200}(?=@)",  # postgres://app:p@ss@db
        r"(://)[\w-]{32,200}(?=[:@])",  # https://TOKEN@example.com
        r"([?&](?:key|sig|signature|x-amz-signature)=)[^\s&\"']{8,}",  # ?key=abcd1234
        r"""((?<!\S)(?:-[a-z]{0,8}u ?|--(?:proxy-)?user[ =])["'][^\s:"']{1,80}:)[^"'\n]+""",  # curl -u 'ann:a b'
        # curl -u ann:hunter2
        r"(\b(?:curl|wget|http)\b(?:[^\n|;&]|\\\n){0,400}?\s(?:-[a-z]{0,8}u ?|--(?:proxy-)?user[ =])[^\s:]{1,80}:)\S+",
        r"""(\b(?:mysql\w*|mariadb)\b[^\n|;&]{0,200}?\s(?-i:-p))(?:'[^']*'|"[^"]*"|\S+)""",  # mysql -phunter2
        r"""(\b(?:sshpass|login)\b[^\n|;&]{0,200}?\s(?-i:-p) ?)(?:'[^']*'|"[^"]*"|\S+)""",  # docker login -p hunter2
        r"(\bredis-cli\b[^\n|;&]{0,200}?\s-a )\S+",  # redis-cli -a hunter2
        r"(\blogin \S+\s+password )\S+",  # machine example.com login ann password hunter2
    )
]
_SECRET_NAME = regex(
    r"(?i)(?:^|/)(?:\.env(?:\.[^/]+)?|[^/]+\.env|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials|kubeconfig"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|\.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|txt))?"
    r"|service[-_]account[^/]*\.json|[^/]+\.(?:pem|key|p12|pfx|jks|keystore|tfstate|tfvars))$"
)
_TEMPLATE = regex(r"(?i)\.(?:example|sample|template|dist)$")
# A long word of digits and letters in both cases, which a hash, a path and a name are not
_RANDOM_WORD = regex(r"(?<![\w+/])(?=[\w+/]{0,60}\d)(?=[\w+/]{0,60}[a-z])(?=[\w+/]{0,60}[A-Z])[\w+/]{32,}={0,2}")
_READABLE_PART = regex(r"[a-z]{4,}")
# STRIPE_KEY=abc, whose name holds a telling word anywhere
_NAMED_AS_A_SECRET = regex(
    r"(\b(?=[A-Z_\d]{0,40}(?:KEY|SECRET|TOKEN|PASS|SALT|DSN|MNEMONIC|WEBHOOK))"
    r"""[A-Z_\d]{3,80}["']?[=:] ?["']?)[^\s"']{6,}"""
)
MASK = "[masked]"
SNIFFED_BYTES = 65536


def mask(text: str) -> str:
    text = _TOKEN_IN_TEXT.sub(MASK, text)
    for pattern in _SECRETS_BY_CONTEXT:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def mask_broadly(text: str) -> str:
    """Mask all that `mask` does, and whatever else looks random. This is for raw output that leaves the machine."""
    text = _NAMED_AS_A_SECRET.sub(rf"\1{MASK}", mask(text))
    return _RANDOM_WORD.sub(_masked_unless_readable, text)


def _masked_unless_readable(word: re.Match[str]) -> str:
    readable = sum(map(len, _READABLE_PART.findall(word[0])))
    if readable > len(word[0]) * 0.45:  # such as src/components/Chart2/useLegendPosition
        return word[0]
    return MASK


def looks_secret(path: str, start: bytes = b"") -> bool:
    """Judge a file by its name and by the first bytes of its content."""
    return bool((_SECRET_NAME.search(path) and not _TEMPLATE.search(path)) or _TOKEN_IN_FILE.search(start))


def tokens_in(content: bytes) -> set[bytes]:
    return set(_TOKEN_IN_FILE.findall(content))


def names_secret_file(command: str) -> bool:
    return any(looks_secret(word) for word in re.split(r"""[\s'"<>|;&=]+""", command))
