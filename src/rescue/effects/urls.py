"""The URLs of things on a forge, and which of those in a command's output the command made."""

import re

from rescue.effects.model import Kind

# https://github.com/acme/shop
_REPOSITORY = r"https?://[\w.:-]+/[\w.-]+/[\w.-]+"
# .../pull/12 or .../issues/12, but not a comment on either
TICKET_URL = re.compile(rf"{_REPOSITORY}/(?:pull|issues)/\d{{1,9}}\b(?![#\d])", re.ASCII)
# Created PR: https://github.com/acme/shop/pull/12
TICKET_URL_ENDING_A_LINE = re.compile(rf"(?m)^[\w :]{{0,40}}?({TICKET_URL.pattern})\s*$", re.ASCII)
URL_OF_KIND: dict[Kind, re.Pattern[str]] = {
    # .../pull/12
    "pr": re.compile(rf"{_REPOSITORY}/pull/\d{{1,9}}\b(?!#)", re.ASCII),
    # .../issues/12
    "issue": re.compile(rf"{_REPOSITORY}/issues/\d{{1,9}}\b(?!#)", re.ASCII),
    # .../pull/12#issuecomment-345
    "comment": re.compile(rf"{_REPOSITORY}/(?:pull|issues|commit)/\w+#[\w-]+", re.ASCII),
    # .../releases/tag/v1.2.0
    "release": re.compile(rf"{_REPOSITORY}/releases/tag/[\w.%+/-]+", re.ASCII),
}

# a pull request for branch "fix" into branch "main" already exists: https://...
_URL_THAT_EXISTED = re.compile(r"already exists:\s+\S+")
# https://... or url=https://..., with nothing else on the line
_URL_ON_ITS_OWN_LINE = re.compile(r"(?m)^(?:\w+[:=] ?)?(http\S+)\s*$")
# "html_url": "https://...", in the answer of `gh api`
_URL_IN_JSON = re.compile(r'"html_url": ?"(\S+?)"')


def urls_made(output: str) -> dict[Kind, list[str]]:
    """gh prints what it made on a line of its own. Any other URL in the output was only listed or quoted."""
    output = _URL_THAT_EXISTED.sub("", output)
    candidates = _URL_ON_ITS_OWN_LINE.findall(output)
    if first_in_json := _URL_IN_JSON.search(output):
        candidates.append(first_in_json[1])
    text = "\n".join(candidates)

    urls: dict[Kind, list[str]] = {}
    for kind, pattern in URL_OF_KIND.items():
        urls[kind] = list(dict.fromkeys(pattern.findall(text)))
    return urls
