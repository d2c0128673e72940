"""The links to pull requests and issues that an attempt gave, and whether it could have made them."""

import json

from rescue.journal.effects.harmless import only_reads
from rescue.journal.effects.published import Published
from rescue.journal.effects.urls import TICKET_OR_RELEASE_URL, TICKET_URL
from rescue.journal.model import Attempt, Call


def urls_in_result(attempt: Attempt) -> list[str]:
    text = attempt.result if isinstance(attempt.result, str) else json.dumps(attempt.result)
    if "://" not in text:
        return []
    return list(dict.fromkeys(TICKET_URL.findall(text)))


def claimed_urls(call: Call, attempt: Attempt, published: Published) -> list[str]:
    """Links in the attempt's result or from its scripts that it was not given and did not look up."""
    in_result = urls_in_result(attempt)
    if not in_result and not published.links:
        return []
    given = set(TICKET_OR_RELEASE_URL.findall(call.prompt or ""))
    looked_up = _urls_named_or_read(attempt) if in_result else set()
    urls = dict.fromkeys([url for url in in_result if url not in looked_up] + published.links)
    return [url for url in urls if url not in given]


def _urls_named_or_read(attempt: Attempt) -> set[str]:
    texts = []
    for tool in attempt.tools:
        texts.append(tool.target)
        if "://" in tool.output and only_reads(tool.name, tool.target):
            texts.append(tool.output)
    return set(TICKET_URL.findall("\n".join(texts)))


def may_have_printed(attempt: Attempt, url: str) -> bool:
    """Whether a program that the attempt ran printed this link. With no transcript, nothing rules that out."""
    if not attempt.transcripts:
        return True
    return any(url in tool.output and not only_reads(tool.name, tool.target) for tool in attempt.tools)


def ran_programs(attempt: Attempt) -> bool:
    """Whether the attempt ran anything that might publish unseen."""
    return any(tool.name == "Bash" and not only_reads(tool.name, tool.target) for tool in attempt.tools)
