"""What a request to an API sets out to publish: `gh api`, `glab api`, `curl` and `wget`."""

import re
from typing import NamedTuple

from rescue.journal.effects.arguments import read_arguments
from rescue.journal.effects.model import Effect, Kind, without_owner
from rescue.support.patterns import regex
from rescue.support.secrets import mask

_API_FIELDS = ("-f", "-F", "--field", "--raw-field", "--form")
_API_TAKES_A_VALUE = {*_API_FIELDS, "--input", "-X", "--method", "-H", "--header", "-q", "--jq", "-t", "--template"}
_API_TAKES_A_VALUE |= {"--hostname", "--cache", "-p", "--preview", "-R", "--repo", "--output"}
_CURL_FORM = ("-F", "--form", "--form-string")
_CURL_DATA = ("-d", "--data", "--data-raw", "--data-ascii", "--data-binary", "--data-urlencode", "--json", *_CURL_FORM)
_CURL_UPLOAD = ("-T", "--upload-file")
_CURL_TAKES_A_VALUE = {*_CURL_DATA, *_CURL_UPLOAD, "-X", "--request", "-H", "--header", "-o", "--output", "--url"}
_CURL_TAKES_A_VALUE |= {"-u", "--user", "-w", "--write-out", "-m", "--max-time", "-A", "-b", "-c", "-D", "-e", "-x"}
_WGET_DATA = ("--post-data", "--post-file", "--body-data", "--body-file")

# By the last part of the endpoint, as in repos/acme/shop/pulls
_KIND_OF_ENDPOINT: dict[str, Kind] = {
    "pulls": "pr",
    "merge_requests": "pr",
    "issues": "issue",
    "comments": "comment",
    "reviews": "comment",
    "replies": "comment",
    "notes": "comment",
    "releases": "release",
    "merge": "merge",
}
_ENDPOINTS_THAT_ONLY_COMPUTE = ("markdown", "generate-notes", "lint")
# http://localhost:3000/users: an agent that tries the project's own server publishes nothing
_LOCAL_SERVER = regex(r"(?:https?://)?(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1])(?:[:/]|$)")
_FORGE_PATH = regex(r"/repos/|/api/v4/")
# title=Fix or "title": "Fix"
_FIELD = regex(r'''^(\w+)=(.*)|"(\w+)":\s*"([^"]*)"''', re.DOTALL)


class Request(NamedTuple):
    program: str
    method: str
    endpoint: str
    data: list[str]


def request_of_client(program: str, words: list[str]) -> Request:
    """Read a call of a forge's API through its client. `words` follow `gh` or `glab`."""
    arguments = read_arguments(words, _API_TAKES_A_VALUE)
    data = arguments.values(*_API_FIELDS) + [f"@{file}" for file in arguments.values("--input")]
    method = arguments.value("-X", "--method") or ("POST" if data else "GET")
    return Request(f"{program} api", method.upper(), next(iter(arguments.operands[1:]), ""), data)


def request_of_curl(words: list[str]) -> Request:
    arguments = read_arguments(words, _CURL_TAKES_A_VALUE)
    data = arguments.values(*_CURL_DATA, *_CURL_UPLOAD)
    method = arguments.value("-X", "--request") or ("POST" if data and not arguments.has("-G", "--get") else "GET")
    return Request("curl", method.upper(), _address_among(arguments.values("--url") + arguments.operands), data)


def request_of_wget(words: list[str]) -> Request:
    arguments = read_arguments(words, {*_WGET_DATA, "--method", "--header", "-O"})
    data = arguments.values(*_WGET_DATA)
    method = arguments.value("--method") or ("POST" if data else "GET")
    return Request("wget", method.upper(), _address_among(arguments.operands), data)


def _address_among(words: list[str]) -> str:
    return next((word for word in words if "://" in word), next(reversed(words), ""))


def effect_of_request(request: Request) -> Effect | None:
    endpoint = request.endpoint.partition("?")[0].rstrip("/")
    last_part = endpoint.rpartition("/")[2]
    if request.method in ("GET", "HEAD", "OPTIONS") or last_part in _ENDPOINTS_THAT_ONLY_COMPUTE:
        return None
    if _LOCAL_SERVER.match(endpoint) and not _FORGE_PATH.search(endpoint):
        return None
    # What a file or a variable holds is unknown, and may be a mutation.
    if last_part == "graphql" and not any(re.search(r"mutation|^(?:query=)?[@$]", data) for data in request.data):
        return None

    fields = {}
    for data in request.data:
        for found in _FIELD.finditer(data):
            fields[found[1] or found[3]] = found[2] or found[4]
    ref = without_owner(fields.get("head") or fields.get("source_branch") or "") or fields.get("tag_name") or ""
    kind = _KIND_OF_ENDPOINT.get(last_part)
    if not kind or request.method == "DELETE":
        return Effect("other", ref=ref, title=mask(f"{request.program} {endpoint}"))
    return Effect(kind, ref=ref, title=mask(fields.get("title") or ""))
