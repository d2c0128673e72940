"""The URLs of things on a forge, and which of those in a command's output the command made."""

import json
import re

from rescue.journal.effects.model import Kind
from rescue.journal.model import Attempt
from rescue.support.patterns import regex

# https://github.com/acme/shop, and the same on Gitea or Bitbucket
_REPOSITORY = r"https?://[\w.:-]+/[\w.-]+/[\w.-]+"
# https://gitlab.com/acme/web/shop/-, where groups can be nested
_PROJECT = r"https?://[\w.:-]+(?:/[\w.][\w.-]*){2,21}/-"
_PR = rf"(?:{_REPOSITORY}/(?:pulls?|pull-requests)|{_PROJECT}/merge_requests)/\d{{1,9}}\b"
_ISSUE = rf"(?:{_REPOSITORY}/issues|{_PROJECT}/(?:issues|work_items))/\d{{1,9}}\b"
_TAG = r"[\w.%+/-]*\w"
_RELEASE = rf"(?:{_REPOSITORY}/releases/tag|{_PROJECT}/releases)/{_TAG}"

# .../pull/12 or .../issues/12, but not a comment on either
TICKET_URL = regex(rf"(?:{_PR}|{_ISSUE})(?!#)", re.ASCII)
TICKET_OR_RELEASE_URL = regex(rf"{TICKET_URL.pattern}|{_RELEASE}", re.ASCII)
# Created PR: https://github.com/acme/shop/pull/12
TICKET_URL_ENDING_A_LINE = regex(rf"(?m)^[\w :]{{0,40}}?({TICKET_URL.pattern})\s*$", re.ASCII)
URL_OF_KIND: dict[Kind, re.Pattern[str]] = {
    "pr": regex(rf"{_PR}(?!#)", re.ASCII),
    "issue": regex(rf"{_ISSUE}(?!#)", re.ASCII),
    # .../pull/12#issuecomment-345 or .../merge_requests/12#note_345
    "comment": regex(rf"(?:{_PR}|{_ISSUE}|{_REPOSITORY}/commit/\w+)#[\w-]+", re.ASCII),
    "release": regex(_RELEASE, re.ASCII),
    # .../discussions/12 or .../actions/runs/345
    "other": regex(rf"{_REPOSITORY}/(?:discussions|actions/runs)/\d+", re.ASCII),
}

# a pull request for branch "fix" into branch "main" already exists: https://...
_URL_THAT_EXISTED = regex(r"already exists:\s+\S+")
# https://... or `remote: https://...` with nothing else on the line, or a line that ends in url=https://...
_URL_ON_ITS_OWN_LINE = regex(r"(?m)(?:^[ \t]*(?:\w+[:=] *)?|\burl=)(http\S+)[ \t\r]*$")
# "html_url": "https://...", in an answer of GitHub's API, or "web_url" in one of GitLab's
_URL_IN_JSON = regex(rf'"(?:html|web)_url": ?"((?:{_PR}|{_ISSUE}|{_RELEASE})[^"\s]*)"', re.ASCII)


def kind_of_url(url: str) -> Kind:
    return next((kind for kind, pattern in URL_OF_KIND.items() if pattern.fullmatch(url)), "other")


def urls_made(output: str) -> dict[Kind, list[str]]:
    """Find the URLs on lines of their own, as a forge's client prints what it made. Any other was only quoted."""
    output = without_urls_that_existed(output)
    candidates = _URL_ON_ITS_OWN_LINE.findall(output)
    if first_in_json := _URL_IN_JSON.search(output):
        candidates.append(first_in_json[1])
    text = "\n".join(candidates)

    return {kind: list(dict.fromkeys(pattern.findall(text))) for kind, pattern in URL_OF_KIND.items()}


def without_urls_that_existed(output: str) -> str:
    return _URL_THAT_EXISTED.sub("", output)


def urls_in_result(attempt: Attempt) -> list[str]:
    text = attempt.result if isinstance(attempt.result, str) else json.dumps(attempt.result)
    if "://" not in text:
        return []
    return list(dict.fromkeys(TICKET_URL.findall(text)))
