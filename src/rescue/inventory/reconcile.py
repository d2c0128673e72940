"""Join what transcripts and results say was published with what the remote has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.paths import first_branch
from rescue.inventory.confirm_effects import Confirmer, effect_of_ticket
from rescue.inventory.forge.query import ForgeAnswer, Lookup, Ticket
from rescue.inventory.repository import Remotes
from rescue.journal.effects.model import Certainty, Effect
from rescue.journal.effects.published import Published, claimed_urls, counts_unconfirmed, may_have_printed, ran_programs
from rescue.journal.effects.urls import kind_of_url, urls_in_result
from rescue.journal.model import Attempt, Call, Run
from rescue.support.grouping import grouped

SLACK_SECONDS = 120  # between this machine's clock and the forge's, and for a request that outlived the kill
_SECONDS_OF_SKEW = 5  # between two clocks that are both set


class Effects(Struct):
    made: list[Effect] = []
    unexplained: list[Effect] = []  # made during the run, by no attempt that can be seen
    earlier: list[Effect] = []  # pull requests that a pushed branch had before the run


def span_of(run: Run) -> tuple[float, float]:
    """Return the times between which the run may have made something on the remote."""
    start = run.started or run.touched
    end = run.ended or run.touched
    return start - SLACK_SECONDS, end + SLACK_SECONDS


def duplicates(calls: list[Call], effects: Effects) -> list[list[str]]:
    """Return the groups of URLs that are one piece of work: under one title, or by two attempts at one call."""
    tickets = [effect for effect in effects.made + effects.unexplained if effect.kind in ("pr", "issue") and effect.url]
    groups = []
    known: set[str] = set()
    for same in grouped(tickets, lambda ticket: (ticket.kind, ticket.title or ticket.url)).values():
        if len(_urls(same)) > 1 and any(ticket.attempt for ticket in same):
            groups.append(_urls(same))
            known.update(_urls(same))

    call_of = {}
    began_as = {}
    for call in calls:
        for attempt in call.attempts:
            call_of[attempt.id] = call.id
            began_as[attempt.id] = call.conversation_of(attempt)[0].id
    for same in grouped(tickets, lambda ticket: (ticket.kind, call_of.get(ticket.attempt, ticket.url))).values():
        # A call that files several issues has not doubled them by going on in a second attempt.
        one_each = len({began_as.get(ticket.attempt) for ticket in same}) == len(same)
        if len(same) > 1 and one_each and not known.issuperset(_urls(same)):
            groups.append(_urls(same))
    return groups


def _urls(effects: list[Effect]) -> list[str]:
    return sorted({effect.url for effect in effects})


def owned_branches(attempt: Attempt, published: Published, worktree_branch: str) -> list[str]:
    """Return the branches that the attempt made or pushed. One that it only checked out is somebody else's."""
    branches = published.created + _pushed_branches(published.effects)
    if worktree_branch not in published.visited:
        branches.append(worktree_branch)
    if attempt.worktree:
        branches.append(first_branch(attempt.worktree))
    return [branch for branch in dict.fromkeys(branches) if branch]


class Joiner:
    """`question` says what to ask the forge about a run, and `join` takes the answer."""

    def __init__(self, run: Run, published: Mapping[str, Published], held: Mapping[str, str], remotes: Remotes) -> None:
        """`published` is by attempt, and `held` gives the branch of each worktree."""
        self.published = published
        self.remotes = remotes
        self.start, self.end = span_of(run)

        self.attempts = sorted(run.attempts, key=lambda attempt: attempt.started or 0)
        self.call_of = {attempt.id: call for call in run.calls for attempt in call.attempts}
        self.reported = [effect for attempt in self.attempts for effect in published[attempt.id].effects]
        self.owners: dict[str, list[Attempt]] = defaultdict(list)  # by branch, oldest first
        for attempt in self.attempts:
            for branch in owned_branches(attempt, published[attempt.id], held.get(attempt.worktree, "")):
                if branch != remotes.default_branch:
                    self.owners[branch].append(attempt)

    def question(self) -> Lookup:
        effects = self.reported
        pushed = set(_pushed_branches(effects))
        branches = [branch for branch in self.owners if branch in pushed or branch in self.remotes.branches]
        urls = [effect.url for effect in effects if effect.kind in ("pr", "issue") and effect.url]
        for attempt in self.attempts:
            urls += self._claimed_urls(attempt)
        tags = {effect.ref for effect in effects if effect.kind == "release" and effect.ref}
        return Lookup(self.start, self.end, branches=branches, urls=urls, tags=sorted(tags))

    def join(self, answer: ForgeAnswer, commit_times: Mapping[str, float]) -> Effects:
        """Join what the transcripts, the remotes and the forge say.

        The surest evidence goes first, and each step explains only what those before it left.
        """
        explained_urls: set[str] = set()
        made = Confirmer(answer, self.remotes, self.start, explained_urls).confirm_all(self.reported)
        during_run, earlier = self._pulls_of_owned_branches(answer, explained_urls)
        made += during_run
        made += self._claimed_tickets(answer, explained_urls)
        made += self._unseen_pushes(made, commit_times)

        unexplained = self._unexplained_tickets(answer, explained_urls)
        unexplained += self._unexplained_pushes(made, unexplained, commit_times)

        labelled = [replace(effect, label=self.call_of[effect.attempt].name) for effect in _without_repeats(made)]
        return Effects(labelled, unexplained, earlier)

    def _claimed_urls(self, attempt: Attempt) -> list[str]:
        return claimed_urls(self.call_of[attempt.id], attempt, self.published[attempt.id])

    def _pulls_of_owned_branches(
        self, answer: ForgeAnswer, explained_urls: set[str]
    ) -> tuple[list[Effect], list[Effect]]:
        """Return the pull requests opened since the run began, and those opened before."""
        during_run: list[Effect] = []
        earlier: list[Effect] = []
        for ticket in sorted(answer.items.values(), key=lambda ticket: ticket.number):
            owners = self.owners.get(ticket.branch)
            if not owners or ticket.url in explained_urls:
                continue
            explained_urls.add(ticket.url)
            effect = effect_of_ticket(ticket, _likely_opener(ticket, owners).id)
            (during_run if ticket.created >= self.start else earlier).append(effect)
        return during_run, earlier

    def _claimed_tickets(self, answer: ForgeAnswer, explained_urls: set[str]) -> Iterator[Effect]:
        """Yield the tickets that attempts link to.

        A link in a result counts when the attempt could have made it, as through a script of the project's.
        """
        for attempt in self.attempts:
            for url in self._claimed_urls(attempt):
                if url in explained_urls or answer.denies(url):
                    continue
                effect = self._claimed_ticket(attempt, url, answer.item_at(url))
                if effect and effect.url not in explained_urls:
                    explained_urls.add(effect.url)
                    yield effect

    def _claimed_ticket(self, attempt: Attempt, url: str, ticket: Ticket | None) -> Effect | None:
        printed = may_have_printed(attempt, url)
        if ticket:
            had_the_means = printed or ran_programs(attempt)
            if had_the_means and self._was_opened_during(ticket, attempt):
                return effect_of_ticket(ticket, attempt.id)
        elif printed and counts_unconfirmed(attempt, url, self.remotes.urls.values()):
            certainty: Certainty = "reported" if url in urls_in_result(attempt) else "unknown"
            return Effect(kind_of_url(url), certainty, url, attempt=attempt.id)
        return None

    def _was_opened_during(self, ticket: Ticket, attempt: Attempt) -> bool:
        if attempt.started and attempt.ended:
            return attempt.started - SLACK_SECONDS <= ticket.created <= attempt.ended + SLACK_SECONDS
        return self._is_during_run(ticket.created)

    def _is_during_run(self, moment: float) -> bool:
        return self.start <= moment <= self.end

    def _unseen_pushes(self, made: list[Effect], commit_times: Mapping[str, float]) -> list[Effect]:
        """Return the run's own branches that are on the remote, although no transcript shows the push."""
        seen = {effect.ref for effect in made if effect.kind == "push"}
        certainty: Certainty = "reported" if self.remotes.not_checked else "confirmed"
        pushes = []
        for branch, owners in self.owners.items():
            if branch not in seen and self._was_pushed_since_start(branch, commit_times):
                pushes.append(Effect("push", certainty, ref=branch, attempt=owners[-1].id))
        return pushes

    def _was_pushed_since_start(self, branch: str, commit_times: Mapping[str, float]) -> bool:
        tip = self.remotes.branches.get(branch)
        if not tip:
            return False
        if commit_times.get(tip, 0) >= self.start:
            return True
        if tip in commit_times:
            return False
        # This clone lacks the commit and so its time, but a branch that the run made cannot be older than the run.
        return any(self._created(owner, branch) for owner in self.owners[branch])

    def _created(self, attempt: Attempt, branch: str) -> bool:
        return branch in self.published[attempt.id].created or branch == first_branch(attempt.worktree)

    def _unexplained_tickets(self, answer: ForgeAnswer, explained_urls: set[str]) -> list[Effect]:
        unexplained = []
        for ticket in answer.items.values():
            if ticket.url not in explained_urls and self._is_during_run(ticket.created):
                at_work = [attempt.id for attempt in self.attempts if _was_at_work(attempt, ticket.created)]
                unexplained.append(replace(effect_of_ticket(ticket), during=tuple(at_work)))
        return unexplained

    def _unexplained_pushes(
        self, made: list[Effect], unexplained_tickets: list[Effect], commit_times: Mapping[str, float]
    ) -> list[Effect]:
        explained_branches = {effect.ref for effect in made}
        branches_of_tickets = {effect.ref for effect in unexplained_tickets}
        pushes = []
        for branch, tip in self.remotes.branches.items():
            if branch == self.remotes.default_branch or branch in explained_branches:
                continue
            if branch in branches_of_tickets or self._is_during_run(commit_times.get(tip, 0)):
                pushes.append(Effect("push", "confirmed", ref=branch))
        return pushes


def _was_at_work(attempt: Attempt, moment: float) -> bool:
    if not attempt.tools or not attempt.started or not attempt.ended:
        return False
    lag = SLACK_SECONDS if attempt.tools[-1].unanswered else _SECONDS_OF_SKEW
    return attempt.started - _SECONDS_OF_SKEW <= moment <= attempt.ended + lag


def _pushed_branches(effects: list[Effect]) -> list[str]:
    return [effect.ref for effect in effects if effect.kind in ("push", "pr")]


def _likely_opener(ticket: Ticket, owners: list[Attempt]) -> Attempt:
    """Return the last of a branch's owners that had started when the ticket was opened, or else the first."""
    for owner in reversed(owners):
        # The forge's times are in whole seconds.
        if (owner.started or 0) <= ticket.created + 1:
            return owner
    return owners[0]


def _without_repeats(effects: list[Effect]) -> list[Effect]:
    """Drop the effects that another repeats.

    An unanswered command adds nothing once the same attempt is known to have done the same thing.
    """
    known = {(it.attempt, it.kind, it.ref) for it in effects if it.certainty != "unknown" and it.ref}
    distinct = dict.fromkeys(effects)
    return [it for it in distinct if it.certainty != "unknown" or (it.attempt, it.kind, it.ref) not in known]
