"""Join what transcripts and results say was published with what the remote has."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from rescue.effects.model import Certainty, Effect
from rescue.effects.published import ITEM_URL, Published, only_reads
from rescue.forge.github import Hub, Lookup, Ticket
from rescue.inventory.repository import Remotes
from rescue.journal.model import Attempt, Call, Run

SLACK_SECONDS = 120  # between this machine's clock and GitHub's, and for a request that outlived the kill


@dataclass
class Effects:
    made: list[Effect] = field(default_factory=list)
    unexplained: list[Effect] = field(default_factory=list)
    earlier: list[Effect] = field(default_factory=list)  # pull requests that a pushed branch had before the run


def span_of(run: Run) -> tuple[float, float]:
    return (run.started or run.touched) - SLACK_SECONDS, (run.ended or run.touched) + SLACK_SECONDS


def urls_in_result(attempt: Attempt) -> list[str]:
    text = attempt.result if isinstance(attempt.result, str) else json.dumps(attempt.result)
    return list(dict.fromkeys(ITEM_URL.findall(text))) if "://" in text else []


def owned_branches(attempt: Attempt, published: Published, worktree_branch: str) -> list[str]:
    """The branches that it made or pushed. One that it only checked out is somebody else's."""
    pushed = [effect.ref for effect in published.effects if effect.kind in ("push", "pr")]
    held = [] if worktree_branch in published.visited else [worktree_branch]
    first = [f"worktree-{attempt.worktree}"] if attempt.worktree else []
    return [branch for branch in dict.fromkeys(published.created + pushed + held + first) if branch]


class Joiner:
    def __init__(self, run: Run, published: Mapping[str, Published], held: Mapping[str, str], remotes: Remotes) -> None:
        """`published` is by attempt, and `held` gives the branch of each worktree."""
        self.run, self.published, self.remotes = run, published, remotes
        self.attempts = sorted(
            ((it, call) for call in run.calls for it in call.attempts), key=lambda it: it[0].started or 0
        )
        self.owners: dict[str, list[Attempt]] = defaultdict(list)
        for attempt, _ in self.attempts:
            for branch in owned_branches(attempt, published[attempt.id], held.get(attempt.worktree, "")):
                if branch != remotes.default_branch:
                    self.owners[branch].append(attempt)

    def question(self) -> Lookup:
        effects = [effect for found in self.published.values() for effect in found.effects]
        pushed = {effect.ref for effect in effects if effect.kind in ("push", "pr")}
        urls = [effect.url for effect in effects if effect.kind in ("pr", "issue") and effect.url]
        return Lookup(
            *span_of(self.run),
            branches=[branch for branch in self.owners if branch in pushed or branch in self.remotes.branches],
            urls=urls + [url for attempt, call in self.attempts for url in self._claimed(attempt, call)],
            tags=sorted({effect.ref for effect in effects if effect.kind == "release" and effect.ref}),
        )

    def _claimed(self, attempt: Attempt, call: Call) -> list[str]:
        """Links in its result or from its scripts that it was not given and did not look up."""
        urls = list(dict.fromkeys(urls_in_result(attempt) + self.published[attempt.id].links))
        if not urls:
            return []
        seen = [call.prompt or "", *(tool.target for tool in attempt.tools)]
        seen += [tool.output for tool in attempt.tools if only_reads(tool.name, tool.target)]
        read = set(ITEM_URL.findall("\n".join(seen)))
        return [url for url in urls if url not in read]

    def join(self, hub: Hub, commit_times: Mapping[str, float]) -> Effects:
        start, end = span_of(self.run)
        made = [it for attempt, _ in self.attempts for it in self.published[attempt.id].effects]
        taken = {it.url for it in made if it.url} | {item.url for it in made if (item := hub.item_at(it.url))}
        made = [checked for effect in made for checked in self._checked(effect, hub, taken)]
        effects = Effects()
        for item in sorted(hub.items.values(), key=lambda item: item.number):
            if item.url not in taken and (owners := self.owners.get(item.branch)):
                taken.add(item.url)
                before = [it for it in owners if (it.started or 0) <= item.created + 1] or owners[:1]
                (made if item.created >= start else effects.earlier).append(_from_item(item, before[-1].id))
        made += self._from_results(hub, taken)
        made += self._unseen_pushes(made, commit_times)
        labels = {attempt.id: call.name for attempt, call in self.attempts}
        effects.made = [replace(effect, label=labels[effect.attempt]) for effect in _without_repeats(made)]
        effects.unexplained = [
            _from_item(item, "")
            for item in hub.items.values()
            if item.url not in taken and start <= item.created <= end
        ]
        explained = {self.remotes.default_branch, *(effect.ref for effect in made)}
        opened = {effect.ref for effect in effects.unexplained}
        effects.unexplained += [
            Effect("push", "confirmed", ref=branch)
            for branch, commit in self.remotes.branches.items()
            if branch not in explained and (branch in opened or start <= commit_times.get(commit, 0) <= end)
        ]
        return effects

    def _checked(self, effect: Effect, hub: Hub, taken: set[str]) -> Iterator[Effect]:
        """The effect as the remote has it, or nothing if the remote shows that it never happened."""
        remotes = self.remotes
        if effect.kind in ("pr", "issue"):
            item = hub.item_at(effect.url) if effect.url else self._find(effect, hub, taken)
            if item:
                taken.add(item.url)
                yield replace(_from_item(item, effect.attempt), ref=item.branch or effect.ref)
            else:
                yield replace(effect, state="gone") if hub.number_in(effect.url) in hub.absent else effect
        elif effect.kind == "release" and effect.ref in hub.releases:
            yield replace(effect, certainty="confirmed", url=hub.releases[effect.ref])
        elif effect.kind not in ("push", "tag") or not effect.ref or remotes.not_checked:
            yield effect
        elif effect.ref in remotes.branches and effect.kind == "push":
            yield replace(effect, certainty="confirmed")
        elif effect.ref in remotes.tags:
            yield replace(effect, kind="tag", certainty="confirmed")
        elif effect.certainty != "unknown":
            yield replace(effect, state="gone")

    def _find(self, effect: Effect, hub: Hub, taken: set[str]) -> Ticket | None:
        """What a command made although its URL never reached the transcript."""
        start = span_of(self.run)[0]
        items = [
            it for it in hub.items.values() if it.kind == effect.kind and it.url not in taken and it.created >= start
        ]
        by_branch = [item for item in items if effect.ref and item.branch == effect.ref]
        by_title = [item for item in items if effect.title and item.title == effect.title]
        return min(by_branch or by_title, key=lambda item: item.number, default=None)

    def _from_results(self, hub: Hub, taken: set[str]) -> Iterator[Effect]:
        """A link in a result counts when the attempt could have made it, as through a script of the project's."""
        for attempt, call in self.attempts:
            for url in self._claimed(attempt, call):
                item = hub.item_at(url)
                blind = not attempt.transcripts
                able = blind or any(url in it.output and not only_reads(it.name, it.target) for it in attempt.tools)
                if url in taken or (item and item.url in taken) or hub.number_in(url) in hub.absent:
                    continue
                if item and (able or _ran_commands(attempt)) and _during(item, attempt, self.run):
                    taken.add(item.url)
                    yield _from_item(item, attempt.id)
                elif able and not item:
                    taken.add(url)
                    certainty: Certainty = "reported" if url in urls_in_result(attempt) else "unknown"
                    yield Effect("pr" if "/pull/" in url else "issue", certainty, url, attempt=attempt.id)

    def _unseen_pushes(self, made: list[Effect], commit_times: Mapping[str, float]) -> Iterator[Effect]:
        pushed = {effect.ref for effect in made if effect.kind == "push"}
        for branch, owners in self.owners.items():
            commit = self.remotes.branches.get(branch)
            if commit and branch not in pushed:
                created = [it for it in owners if branch in self.published[it.id].created or it.worktree in branch]
                if commit_times.get(commit, 0) >= span_of(self.run)[0] or (created and commit not in commit_times):
                    certainty: Certainty = "reported" if self.remotes.not_checked else "confirmed"
                    yield Effect("push", certainty, ref=branch, attempt=owners[-1].id)


def _ran_commands(attempt: Attempt) -> bool:
    return any(tool.name == "Bash" and not only_reads(tool.name, tool.target) for tool in attempt.tools)


def _during(item: Ticket, attempt: Attempt, run: Run) -> bool:
    start, end = span_of(run)
    if attempt.started and attempt.ended:
        start, end = attempt.started - SLACK_SECONDS, attempt.ended + SLACK_SECONDS
    return start <= item.created <= end


def _from_item(item: Ticket, attempt_id: str) -> Effect:
    return Effect(item.kind, "confirmed", item.url, item.branch, item.title, item.state, attempt_id)


def _without_repeats(effects: list[Effect]) -> list[Effect]:
    """An unanswered command adds nothing once the same attempt is known to have done the same thing."""
    known = {(it.attempt, it.kind, it.ref) for it in effects if it.certainty != "unknown" and it.ref}
    return [
        it for it in dict.fromkeys(effects) if it.certainty != "unknown" or (it.attempt, it.kind, it.ref) not in known
    ]


def duplicates(calls: list[Call], effects: Effects) -> list[list[str]]:
    """Groups of URLs that are one piece of work: made by two attempts at one call, or under one title."""
    call_of = {attempt.id: call.id for call in calls for attempt in call.attempts}
    items = [it for it in effects.made + effects.unexplained if it.kind in ("pr", "issue") and it.url]
    by_title, by_call = defaultdict(list), defaultdict(list)
    for effect in items:
        by_title[effect.kind, effect.title or effect.url].append(effect)
        by_call[effect.kind, call_of.get(effect.attempt, effect.url)].append(effect)
    groups = [it for it in by_title.values() if len({e.url for e in it}) > 1 and any(e.attempt for e in it)]
    grouped = {effect.url for group in groups for effect in group}
    for group in by_call.values():
        # A call that files several issues has not doubled them by going on in a second attempt.
        one_each = len({effect.attempt for effect in group}) == len(group) > 1
        groups += [group] if one_each and any(effect.url not in grouped for effect in group) else []
    return [sorted({effect.url for effect in group}) for group in groups]
