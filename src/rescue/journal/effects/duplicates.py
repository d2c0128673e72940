"""Pull requests and issues that were opened twice for one piece of work."""

from collections import defaultdict

from rescue.journal.effects.model import Effect
from rescue.journal.model import Call


def duplicate_urls(calls: list[Call], effects: list[Effect]) -> list[list[str]]:
    tickets = [effect for effect in effects if effect.kind in ("pr", "issue") and effect.url]
    groups = _under_one_title(tickets)

    grouped_urls: set[str] = set()
    for group in groups:
        grouped_urls |= _urls(group)
    for group in _by_attempts_at_one_call(calls, tickets):
        if not _urls(group) <= grouped_urls:
            groups.append(group)
    return [sorted(_urls(group)) for group in groups]


def _urls(effects: list[Effect]) -> set[str]:
    return {effect.url for effect in effects}


def _under_one_title(tickets: list[Effect]) -> list[list[Effect]]:
    by_title = defaultdict(list)
    for ticket in tickets:
        by_title[ticket.kind, ticket.title or ticket.url].append(ticket)

    groups = []
    for group in by_title.values():
        run_made_one = any(ticket.attempt for ticket in group)
        if run_made_one and len(_urls(group)) > 1:
            groups.append(group)
    return groups


def _by_attempts_at_one_call(calls: list[Call], tickets: list[Effect]) -> list[list[Effect]]:
    call_of_attempt = {}
    conversation_of_attempt = {}
    for call in calls:
        for attempt in call.attempts:
            call_of_attempt[attempt.id] = call.id
            conversation_of_attempt[attempt.id] = call.conversation_of(attempt)[0].id

    by_call = defaultdict(list)
    for ticket in tickets:
        by_call[ticket.kind, call_of_attempt.get(ticket.attempt, ticket.url)].append(ticket)

    groups = []
    for group in by_call.values():
        # A call that files several issues has not doubled them by going on in a second attempt.
        conversations = {conversation_of_attempt.get(ticket.attempt) for ticket in group}
        if len(group) > 1 and len(conversations) == len(group):
            groups.append(group)
    return groups
