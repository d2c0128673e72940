"""Read afresh, before each action, all that the decision depends on."""

import time
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rescue.claude.conversation import Conversation, transcript_of
from rescue.claude.locate import Archive, config_folder
from rescue.claude.probe import Probe, probe
from rescue.claude.runs.read import read_run
from rescue.claude.runs.revivals import ending_of_session
from rescue.claude.sessions import open_sessions
from rescue.claude.setup.access import Access
from rescue.claude.setup.settings_files import why_a_fork_would_differ
from rescue.claude.spending import Meter, dollars_noted_in
from rescue.claude.versions import continues_staged_agents
from rescue.finish import conversation as conversations
from rescue.finish import guard, preflight
from rescue.finish.access import access_for
from rescue.finish.decide.facts import Facts, GuardFacts, Twin
from rescue.finish.model import Settings
from rescue.finish.planning import Planner, RoundPlan
from rescue.finish.queue import Queue
from rescue.journal.chain import lineage
from rescue.journal.twins import has_redone
from rescue.planner.case import Case
from rescue.planner.revival import RetryState
from rescue.reports.overview import read_all, summaries_of_chain


class Observation(Struct, frozen=True):
    planned: RoundPlan
    settings: Settings
    access: Access
    probe: Probe
    facts: Facts
    conversation: Conversation | None  # that launched the run, if there is one


class Observer:
    def __init__(self, planner: Planner, case: Case, settings: Settings, max_calls: int | None) -> None:
        self.planner = planner
        self.history = planner.history
        self.settings = settings
        self.max_calls = max_calls
        self.original_id = case.chain.original_id
        self.queue = Queue(self.original_id, settings.pool, case.root)
        self.launch_dir = case.launch_dir
        self.folder_id = _identity_of(case.launch_dir)
        self.earlier_attempts = frozenset(self.history.ours)
        self.run_ending = guard.how_it_ended(settings.guarded_run) if settings.guarded_run else None
        self.meter: Meter | None = None
        self.probe = Probe()  # the latest

        if self.history.tokens is None:
            self.history.tokens = sum(it.tokens for it in case.run.attempts if it.id in self.history.ours)
        # Nobody has asked the guard just now, so what earlier rescues of the chain spent counts against its cap.
        self.uncounted_tokens = 0 if settings.guarded_run else self.history.tokens

    @property
    def folder_is_gone(self) -> bool:
        return _identity_of(self.launch_dir) != self.folder_id

    def observe(self, case: Case | None = None, last_probe: Probe | None = None) -> Observation:
        """Look at everything. Pass what was seen a moment ago, and need not be read again."""
        guard_facts = self._read_consent()
        case = case or self.planner.take_stored_plan(self.planner.look())
        access = access_for(case, self.settings)
        conversation = conversations.conversation_of(case.chain)
        found = last_probe or self._probe(case, access, conversation)
        access = replace(access, default_mode=found.default_mode)
        planned = self.planner.plan(case, _runtime_of(case, access, found))

        facts = Facts(
            until=self.settings.until,
            max_tokens=self.settings.max_tokens,
            tokens=self.tokens_under_the_cap(conversation),
            max_calls=self.max_calls,
            calls_started=len(self.history.ours - self.earlier_attempts),
            max_budget_usd=access.max_budget_usd,
            dollars=self.history.dollars + _dollars_of_the_first_run(case, access),
            model=access.typed_model,
            forks=not continues_staged_agents(found.version),
            folder_is_gone=self.folder_is_gone,
            unclear_choice=planned.unclear_choice,
            guard=guard_facts,
            has_the_turn=self.queue.has_the_turn,
        )
        if not self.history.limits_waived_at:
            facts = replace(facts, shared_limit_until=self.queue.limit_of_the_others(case.chain.newest.started or 0))
        if self.settings.in_conversation:
            about_it = conversations.facts_of(conversation, case.chain, access, found, self.settings, self.history)
            facts = replace(facts, conversation=about_it)
        if not self.planner.options.force:
            facts = replace(facts, twin=twin_of(case), session_will_go_on=_session_will_go_on(case))
        if self._needs_claude(case, conversation) and not self.history.under_way:
            refusals = preflight.refusals(case, planned.shown, access, found, self.settings)
            facts = replace(facts, refusals=tuple(refusals))
        return Observation(planned, self.settings, access, found, facts, conversation)

    def _read_consent(self) -> GuardFacts | None:
        """Bring the guard's settings up to date with the person's consent."""
        if not self.run_ending:
            return None
        settings = guard.settings_for(self.settings.guarded_run, self.original_id)
        self.settings = settings or self.settings
        return replace(self.run_ending, is_armed=settings is not None)

    def _needs_claude(self, case: Case, conversation: Conversation | None) -> bool:
        if self.folder_is_gone:
            return False
        if self.settings.in_conversation and conversation and not conversations.has_answered(conversation, case.chain):
            return True
        can_go_on = case.left in ("relaunch", "brief") and not case.by_default.certain_error
        return can_go_on or case.live or self.history.under_way or self._has_a_rerun()

    def _has_a_rerun(self) -> bool:
        return any(choice.flag in ("rerun", "answer", "skip", "keep") for choice in self.history.bound)

    def _probe(self, case: Case, access: Access, conversation: Conversation | None) -> Probe:
        if self._needs_claude(case, conversation):
            self.probe = probe(self.settings.claude, access, case.launch_dir)
        return replace(self.probe, assumed_version=case.runtime_version)

    def tokens_of_the_conversation(self, conversation: Conversation | None) -> int:
        """Return what the turns that we started have cost, and that the history does not hold yet."""
        since = self.history.conversation_since
        if not conversation or not since:
            return 0
        if not self.meter or self.meter.since != since:
            self.meter = Meter(config_folder(), conversation.session, since)
        return self.meter.read(until=conversations.first_words_after(conversation, since))

    def own_tokens(self, conversation: Conversation | None) -> int:
        """Return what this `finish` has spent, but for launchers that are still at work."""
        return (self.history.tokens or 0) - self.uncounted_tokens + self.tokens_of_the_conversation(conversation)

    def tokens_under_the_cap(self, conversation: Conversation | None) -> int:
        return self.own_tokens(conversation) + self.queue.tokens_of_the_others(self.settings.pool_since)


def _dollars_of_the_first_run(case: Case, access: Access) -> float:
    """Return what the first session has spent of a budget that was its own."""
    if not access.has_the_runs_own_budget:
        return 0.0
    return sum(dollars_noted_in(transcript_of(session, config_folder())) for session in case.chain.runs[0].sessions)


def _identity_of(folder: Path) -> int | None:
    """Return what tells the folder from another that has been made in its place."""
    try:
        return folder.stat().st_ino
    except OSError:
        return None


def _runtime_of(case: Case, access: Access, found: Probe) -> RetryState:
    return RetryState(
        version=found.version,
        agent_types=found.agent_types,
        enters_worktrees=found.enters_worktrees,
        fork_obstacle=why_a_fork_would_differ(case.launch_dir, None, config_folder(), access.settings),
    )


def twin_of(case: Case) -> Twin | None:
    """Return another chain that has been at the same work since this one died, if possible one that has finished."""
    first, archive = case.chain.runs[0], Archive()
    since = first.started or 0
    others = [files for files in archive.runs.values() if not files.plain and files.id not in case.chain.run_ids]
    runs, _ = read_all(archive, [files for files in others if files.touched >= since], "endings")
    twins = []
    for run in sorted(runs, key=lambda run: run.started or 0, reverse=True):
        its_first = run
        if run.continues:
            its_first = read_run(lineage(archive, archive.runs[run.id])[0], "endings")
        if has_redone(first, its_first, run.started or 0):
            twins.append(Twin(its_first.id, summaries_of_chain(archive, archive.runs[run.id])[-1].finished))
    return max(twins, key=lambda twin: twin.has_finished, default=None)


def _session_will_go_on(case: Case) -> bool:
    """Return whether an open session will go on by itself at the reset, and give its subagents' tasks out again."""
    run = case.chain.newest
    if run.kind != "session" or run.id not in open_sessions(config_folder()) or not run.gaps:
        return False
    if (run.resets_at or 0) >= time.time():
        return True
    return ending_of_session(transcript_of(run.id, config_folder())).cause == "usage_limit"
