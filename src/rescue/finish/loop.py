"""Go round until the run has finished, or there is a reason to stop."""

import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from rescue.errors import MayBeLive
from rescue.finish import launching, waiting
from rescue.finish.children import POLL_SECONDS, Children
from rescue.finish.desk import Desk
from rescue.finish.model import FinishReport, Settings, Stop, Voice
from rescue.finish.planning import Planner, Round
from rescue.finish.reporting import report_on
from rescue.finish.reviving import Reviver, tidy
from rescue.finish.tally import Tally, new_attempts
from rescue.folder import names
from rescue.journal.api_errors import Trouble, trouble_of
from rescue.journal.headless import Headless
from rescue.journal.locate import find
from rescue.journal.model import Ending
from rescue.journal.revivals import ending_of_session, revivals_of
from rescue.planner.case import Case
from rescue.planner.model import REFUSED
from rescue.planner.refusals import why_there_is_no_script
from rescue.runs.overview import summaries_of_chain
from rescue.text import count, local_time, one_line, shell_word, some

_SECONDS_BETWEEN_LOOKS_AT_A_LIVE_RUN = 2
# A weekly limit may stand behind a 5-hour one, and the limit may be in force before the first round.
_FRUITLESS_ROUNDS_AT_A_LIMIT = 2
_RUN_AGAIN = "Run this again to go on from there."


class Finisher:
    def __init__(self, planner: Planner, first_look: Round, desk: Desk, settings: Settings, voice: Voice) -> None:
        self.planner = planner
        self.round = first_look  # the latest
        self.desk = desk
        self.settings = settings
        self.voice = voice
        self.children = Children(settings)
        self.tally = Tally(first_look.case, planner.reference)
        self.fruitless_rounds = 0  # in a row
        self.back_off_until = 0.0
        self.calls_left = planner.choices.max_calls
        self.steps_taken: set[str] = set()

    def finish(self) -> FinishReport:
        stop = None
        try:
            self._outlive_survivors()
            self._follow_live_run()
            self._go_round()
        except Stop as reason:
            stop = reason
        finally:
            self.children.stop_all()
        if stop and stop.reason in ("until", "max_tokens", "keeps_failing") and not self.round.case.live:
            # The plan that stays on disk saves what the stopped children had done, and leaves no call out.
            self.planner.setbacks.given_up.clear()
            with suppress(Stop):  # a run that is live by now does not change why it stopped
                self._plan()
        return report_on(self.round, stop, self.tally.tokens(self.round.case))

    def _go_round(self) -> None:
        self._plan()
        self.tally = Tally(self.round.case, self.planner.reference)
        while not self.round.leaves_nothing:
            self._require_something_to_start()
            if self._wait() or self._make_the_checkout_ready():
                continue
            before = self.round.case
            launched = self._start_agents()
            self._count_against_max_calls(before)
            self._plan()
            self._judge_round(before, launched)

    def _plan(self) -> None:
        try:
            self.round = self.planner.plan()
        except MayBeLive:
            raise self._relaunched_by_the_person() from None

    # Before the first round

    def _outlive_survivors(self) -> None:
        case = self.round.case
        revivals = [revival for run_id in case.chain.run_ids for revival in revivals_of(case.launch_dir, run_id)]
        last_launch = self.desk.last_launch
        for child in filter(None, [*revivals, last_launch]):
            if child.is_running:
                self.children.adopt(child)
        if survivors := self.children.running():
            self.voice.say(f"Waiting for {count(len(survivors), 'Claude Code session')} that an earlier finish started")
        if last_launch:
            launching.wait_for_launch(last_launch, self.children, self._check_limits)
        while self.children.running():
            self._check_limits()
            self.children.stop_revivals_that_have_answered()
            time.sleep(POLL_SECONDS)
        for revival in revivals:
            tidy(revival)

    def _follow_live_run(self) -> None:
        if self.planner.options.force or not self._is_live():
            return
        self.voice.say(f"{self.round.case.run.id} is live. Following it, to take over only if it dies")
        while self._is_live():
            self._check_deadline()
            time.sleep(_SECONDS_BETWEEN_LOOKS_AT_A_LIVE_RUN)
        self.round = self.planner.preview(self.planner.look())
        if self.round.case.chain.newest.stopped:
            message = "The run was stopped on purpose, so it was not taken over."
            raise Stop("stopped_by_person", message, "To finish it all the same, run this again.")

    def _is_live(self) -> bool:
        archive, files = find(self.planner.reference, self.planner.options.config, self.planner.options.repo)
        return any(summary.status == "live" for summary in summaries_of_chain(archive, files))

    # One round

    def _require_something_to_start(self) -> None:
        plan, failing = self.round.plan, self.round.given_up
        if failing and (plan.outcome == "nothing" or plan.will_throw or not plan.having("run")):
            message = f"{some(call.label for call in failing)} failed on every try: {one_line(failing[0].detail, 200)}"
            raise Stop("keeps_failing", message, _change_the_call(plan.run_id, failing[0].number))
        if plan.outcome == "needs_script":
            raise Stop("script", "The script is gone.", f"Give it with: rescue finish {plan.run_id} --script FILE")
        if plan.outcome in REFUSED:
            raise Stop("script", *why_there_is_no_script(plan))
        if self.calls_left == 0:
            raise Stop("max_calls", "It has started as many agents as --max-calls allows.", _RUN_AGAIN)
        if plan.outcome == "script_error" or plan.will_throw:
            raise self._script_throws(self.round.prepared.narrowing.certain_error or plan.error)

    def _script_throws(self, error: str) -> Stop:
        plan = self.round.plan
        copy = shell_word(f"{plan.out_dir}/{names.ORIGINAL}")
        next_step = f"Mend the copy, and run: rescue finish {plan.run_id} --script {copy}"
        return Stop("script", f"The script throws: {one_line(error, 300)}", next_step)

    def _wait(self) -> bool:
        """Wait out a limit or a backoff, and then plan again. False if there was nothing to wait for."""
        reset = waiting.known_reset(self._latest_endings())
        moment = max(reset, self.back_off_until)
        if moment <= time.time():
            return False
        why = "for the limit to reset" if moment == reset else "before trying again"
        if self.settings.until and moment >= self.settings.until:
            message = f"It would have to wait until {local_time(moment)} {why}, which is past --until."
            raise Stop("until", message, "Run this again then, or with a later --until.")

        before = self.round.case
        states = {folder: waiting.state_of(folder) for folder in waiting.folders_needed(self.round)}
        waiting.sleep_until(moment, why, self.voice)
        self.planner.take_newer_choices(before, self.desk)
        self._plan()
        if self.round.plan.outcome == "nothing":
            return True
        if self.round.case.chain.run_ids != before.chain.run_ids or new_attempts(before, self.round.case):
            raise self._relaunched_by_the_person()
        for folder, state in states.items():
            if waiting.has_changed(folder, state):
                message = f"{folder} changed during the wait, so somebody may be working there. The agents need it."
                raise Stop("checkout_in_use", message, "When they can have it, run this again.")
        return True

    def _make_the_checkout_ready(self) -> bool:
        """Take the steps that a revived agent needs too, and then plan again. False if there were none."""
        steps = [step for step in self.round.plan.steps if step.changes_the_checkout]
        for step in steps:
            if step.needs_the_person or step.command in self.steps_taken:
                raise Stop("step", f"The checkout needs a step that is yours to take: {step.title}", step.command)
        if not steps:
            return False
        launching.run_harmless_steps(steps, self.voice)
        self.steps_taken.update(step.command for step in steps)
        self._plan()
        return True

    def _relaunched_by_the_person(self) -> Stop:
        message = "The run has been relaunched by somebody else, so nothing more was started."
        return Stop("relaunched_by_person", message, f"See where it stands: rescue status {self.round.plan.run_id}")

    def _latest_endings(self) -> list[Ending]:
        endings = [attempt.ending for attempt in self.round.case.run.attempts]
        if last_launch := self.desk.last_launch:
            endings.append(ending_of_session(last_launch))
        return endings

    def _start_agents(self) -> Headless | None:
        """Returns the launch, if this round was one."""
        self._check_limits(at_once=True)
        plan = self.round.plan
        if plan.to_revive:
            Reviver(self.round, self.children, self.voice, self.planner.setbacks.refused).revive(self._check_limits)
            return None
        launching.run_harmless_steps(plan.steps, self.voice)
        launched = launching.launch(plan, self.desk, self.children, self.voice)
        launching.wait_for_launch(launched, self.children, self._check_limits)
        return launched

    def _count_against_max_calls(self, before: Case) -> None:
        """The cap is on the whole of this finish, so each round gets what the others have left."""
        if self.calls_left is not None:
            self.calls_left = max(self.calls_left - len(new_attempts(before, self.planner.look())), 0)
            self.planner.choices = replace(self.planner.choices, max_calls=self.calls_left or None)

    def _check_limits(self, at_once: bool = False) -> None:
        self._check_deadline()
        most = self.settings.max_tokens
        if most and self.tally.tokens_so_far(self.planner.options, at_once) >= most:
            raise Stop("max_tokens", f"The agents have used the {most:,} tokens of --max-tokens.", _RUN_AGAIN)

    def _check_deadline(self) -> None:
        if self.settings.until and time.time() >= self.settings.until:
            raise Stop("until", f"It is {local_time(self.settings.until)}, the time of --until.", _RUN_AGAIN)

    # After a round

    def _judge_round(self, before: Case, launched: Headless | None) -> None:
        case = self.round.case
        if self.round.plan.outcome == "nothing":
            return
        attempts = new_attempts(before, case)
        endings = [attempt.ending for attempt in attempts]
        failed_launch = launched if case.chain.run_ids == before.chain.run_ids else None
        if failed_launch:
            endings.append(ending_of_session(failed_launch))
        troubles = {trouble_of(ending.cause, ending.message): ending.message for ending in endings}
        troubles.pop("", None)

        _stop_for_what_only_a_person_can_mend(troubles)
        if failed_launch and not troubles:
            raise launching.why_nothing_was_launched(failed_launch)
        threw_with_no_gap = case.chain.newest.error and not case.chain.newest.gaps
        if launched and threw_with_no_gap and not self.planner.setbacks.given_up:
            raise self._script_throws(self.round.plan.error)

        advanced = any(attempt.completed or attempt.tools for attempt in attempts)
        self.fruitless_rounds = 0 if advanced else self.fruitless_rounds + 1
        if troubles:
            self._put_up_with(next(iter(troubles.values())), endings)
        elif launched and not advanced:
            raise self._no_progress(next((ending.message for ending in endings if ending.message), ""))
        else:
            self.fruitless_rounds = 0  # a revival that came to nothing is followed by a fresh start
        self._give_up_on_failing_calls()

    def _put_up_with(self, trouble: str, endings: list[Ending]) -> None:
        if waiting.known_reset(endings) > time.time():
            if self.fruitless_rounds > _FRUITLESS_ROUNDS_AT_A_LIMIT:
                raise self._no_progress(trouble)
        elif self.fruitless_rounds < len(waiting.BACKOFF_SECONDS):
            self.back_off_until = time.time() + waiting.BACKOFF_SECONDS[self.fruitless_rounds]
        else:
            raise self._no_progress(trouble)

    def _no_progress(self, why: str) -> Stop:
        plan = self.round.plan
        message = "In the last round no call completed and no agent advanced."
        if why:
            message += f" Claude Code said: {one_line(why, 200)}"
        failed = [
            call for call in plan.having("run") if call.state == "failed" and not trouble_of(call.cause, call.detail)
        ]
        return Stop("no_progress", message, _change_the_call(plan.run_id, failed[0].number) if failed else _RUN_AGAIN)

    def _give_up_on_failing_calls(self) -> None:
        given_up = self.planner.setbacks.given_up
        hopeless = self.tally.out_of_tries(self.round) - given_up
        if hopeless:
            given_up |= hopeless
            self._plan()


def _stop_for_what_only_a_person_can_mend(troubles: Mapping[Trouble, str]) -> None:
    if "spend_limit" in troubles:
        raise Stop("spend_limit", one_line(troubles["spend_limit"], 300), "Raise the limit, and run this again.")
    if "login" in troubles:
        raise Stop("login", one_line(troubles["login"], 300), "Log in to Claude Code, and run this again.")


def _change_the_call(run_id: str, number: int) -> str:
    return (
        f"See why with `rescue show {run_id} {number}`. Then run this again with --tell {number}=TEXT, "
        f"--model {number}=MODEL, --answer {number}=FILE or --skip {number}."
    )
