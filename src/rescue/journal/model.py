"""A run, as the evidence tells it."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

State = Literal["completed", "killed", "failed", "not_started", "result_lost"]
Cause = Literal[
    "",
    "usage_limit",
    "process_killed",
    "stall",
    "stopped",
    "script_error",
    "interrupted",
    "api_error",
    "no_structured_output",
    "empty_result",
    "unknown",
    "skipped",
    "result_lost",
    "launch_failed",
    "lacked_tool",
    "not_continued",
    "unverified",
    "refused",
]
Fate = Literal["", "denied", "timed_out", "backgrounded", "interrupted"]
Returned = Literal["value", "null", "throw", "nothing"]
# A spare result is one of several that resumes left for one task. A replayed call is known only from the script.
# A turn is the session's own, and a delegation is a subagent that only the main transcript knows of.
Origin = Literal["recorded", "spare_result", "replayed", "turn", "delegation"]
DamageKind = Literal["unreadable_lines", "unreadable_record", "no_journal", "no_transcript", "no_script", "run_gone"]

# These make a call "failed" and not "killed". `api_errors` tells which of them another try may mend.
OWN_FAULTS: frozenset[Cause] = frozenset(
    {"api_error", "no_structured_output", "empty_result", "launch_failed", "refused"}
)
CAUSE_WORDS: dict[Cause, str] = {
    "": "never started",
    "usage_limit": "stopped by a usage limit",
    "process_killed": "cut off when Claude Code ended",
    "stall": "given up by the stall watchdog",
    "stopped": "stopped with the run",
    "script_error": "cut off when the script threw",
    "interrupted": "interrupted, cause unknown",
    "api_error": "failed on an API error",
    "no_structured_output": "ended with no structured output",
    "empty_result": "ended with an empty result",
    "unknown": "ended for an unknown reason",
    "skipped": "stopped by you",
    "launch_failed": "could not be started",
    "result_lost": "completed, result lost",
    "lacked_tool": "stopped for want of a tool that the run had",
    "not_continued": "not taken up again by Claude Code",
    "unverified": "stopped, since rescue could not tell whether it had been continued",
    "refused": "gave up when its tools were refused",
}
CANCELLED = "it was cancelled in its session"  # the message of a plain subagent that was stopped
MODEL_FAMILIES = ("opus", "sonnet", "haiku", "fable")
_LONGEST_COMMAND_SECONDS = 600


class Spot(Struct, frozen=True, gc=False):
    """A line of evidence. Line 0 stands for the whole file."""

    file: str = ""
    line: int = 0


class Damage(Struct, frozen=True):
    """Evidence that is missing or could not be read."""

    kind: DamageKind
    message: str

    @property
    def is_unreadable_file(self) -> bool:
        return self.kind in ("unreadable_lines", "unreadable_record")


class ToolCall(Struct, frozen=True, gc=False, array_like=True):
    name: str
    target: str  # the command, path or URL; for other tools, their input as JSON
    file: str
    line: int
    outcome: Literal["ok", "error", "unknown"] = "unknown"
    output: str = ""  # both ends of a long output; nothing for a tool that only read a file
    output_line: int = 0
    fate: Fate = ""
    unapproved: bool = False  # it was denied only because nobody was there to approve it

    @property
    def spot(self) -> Spot:
        return Spot(self.file, self.line)

    @property
    def unanswered(self) -> bool:
        """Nothing says how it ended, so what it did is unknown."""
        return self.outcome == "unknown" or self.fate in ("timed_out", "backgrounded", "interrupted")


class ApiError(Struct, frozen=True):
    """The fields of an error's line. Older runtimes and the record have only its wording."""

    kind: str = ""  # such as "rate_limit" or "server_error"
    status: int = 0
    quota: str = ""  # such as "five_hour" or "seven_day_opus"
    code: str = ""  # such as "consent_unanswered"


class Ending(Struct, frozen=True):
    cause: Cause = ""  # empty for an attempt that completed
    message: str = ""
    returned: Returned = "value"  # what agent() gave the script
    resets_at: float | None = None
    spot: Spot = Spot()
    error: ApiError = ApiError()
    at_a_refusal: bool = False  # it goes on from before its last tool calls, which were refused


class Attempt(Struct, frozen=True):
    id: str
    run_id: str
    ending: Ending
    result: Any = None
    journalled: bool = False  # False for a result that only the transcript holds
    key: str = ""
    arrival: int = 0  # the journal line of its result or failure
    transcripts: tuple[str, ...] = ()
    cwd: str = ""
    worktree: str = ""  # its name
    started: float | None = None
    ended: float | None = None
    tokens: int = 0
    tools: tuple[ToolCall, ...] = ()
    last_words: str = ""
    drafts: tuple[Any, ...] = ()  # structured outputs that the schema rejected
    revives: str = ""  # the attempt whose conversation this one went on with
    apart: bool = False  # it worked outside a launch of the script, which therefore did not see how it ended
    forked: bool = False  # and as a main session
    model: str = ""  # as requested
    cache_writes: int = 0  # of `tokens`
    cache_reads: int = 0  # which `tokens` leaves out
    from_a_pack: bool = False  # so no folder that it names is ours
    output_tokens: int = 0  # of `tokens`, those that `budget.spent()` counts
    cut_off_start: str = ""  # of a reply that was split at the output limit, so that `result` is only its end
    started_by: str = ""  # for a subagent's own subagent, that one's id
    first_line: int = 1  # of its transcript; a turn is a part of one, and an heir's starts with its parent's
    said: tuple[tuple[int, str], ...] = ()  # in a turn, all that it told the person, each with its line
    inherits: bool = False  # it started from its parent's conversation, without which its prompt may make no sense

    @property
    def completed(self) -> bool:
        return not self.ending.cause

    @property
    def last_possible_write(self) -> float:
        """A command that never answered may have gone on writing."""
        left_a_command_running = bool(self.tools) and self.tools[-1].unanswered
        return (self.ended or 0) + (_LONGEST_COMMAND_SECONDS if left_a_command_running else 0)

    @property
    def seconds(self) -> float:
        if self.started and self.ended:
            return self.ended - self.started
        return 0.0


class Call(Struct, frozen=True):
    id: str
    number: int
    label: str  # empty when the script gave none
    phase: str = ""
    prompt: str | None = None  # None when its transcript is gone
    preview: str = ""
    fingerprint: str = ""
    model: str = ""
    attempts: tuple[Attempt, ...] = ()
    standing: Attempt | None = None  # the attempt whose outcome counts
    origin: Origin = "recorded"
    context: str = ""  # for a turn, what was said before it, since a request can be as short as "yes"
    reaction: tuple[Spot, str] | None = None  # and what the person said next
    follows: str = ""  # the attempt that `rescue finish` started this call to take over from

    @property
    def name(self) -> str:
        return self.label or " ".join((self.prompt or self.preview)[:60].split()) or f"call {self.number}"

    @property
    def cause(self) -> Cause:
        if not self.standing:
            return ""
        return self.standing.ending.cause

    @property
    def state(self) -> State:
        if not self.standing:
            return "not_started"
        if not self.cause:
            return "completed"
        if self.cause == "result_lost":
            return "result_lost"
        if self.cause in OWN_FAULTS:
            return "failed"
        return "killed"

    @property
    def completed(self) -> bool:
        return self.state == "completed"

    @property
    def result(self) -> Any:
        if not self.standing:
            return None
        return self.standing.result

    @property
    def whole_result(self) -> Any:
        """With the start of a reply that was split, which the script never saw."""
        start = self.standing.cut_off_start if self.standing else ""
        if start:
            return start + self.result
        return self.result

    def conversation_of(self, attempt: Attempt) -> list[Attempt]:
        """Return the attempt and those that it went on from, oldest first."""
        by_id = {other.id: other for other in self.attempts}
        conversation = [attempt]
        while earlier := by_id.pop(conversation[0].revives, None):
            conversation.insert(0, earlier)
        return conversation


def earliest(*times: float | None) -> float | None:
    return min(filter(None, times), default=None)


def latest(*times: float | None) -> float | None:
    return max(filter(None, times), default=None)


def holds_prompt(whole: str | None, part: str | None) -> bool:
    """Return whether `whole` holds all of `part`, and not as the start of a longer word: issue-12 does not hold
    issue-1.
    """
    part = (part or "").strip()
    if not whole or not part:
        return False
    ends_in_a_word = part[-1].isalnum()
    return any(not (ends_in_a_word and after[:1].isalnum()) for after in whole.split(part)[1:])


def joined(call: Call, earlier: Call) -> Call:
    """Join two records of one task into one call."""
    attempts = tuple(sorted(earlier.attempts + call.attempts, key=lambda attempt: attempt.started or 0))
    number = min(filter(None, (call.number, earlier.number)), default=0)
    failures = [attempt for attempt in attempts if not attempt.completed]
    standing = call.standing
    if failures and not call.completed:
        standing = failures[-1]
    return replace(call, attempts=attempts, number=number, standing=standing)


class Setup(Struct, frozen=True):
    """How the session that launched a run was set up.

    An empty field is not known. It is a part of plan.json, so fields may only be added.
    """

    model: str = ""  # as requested, so with `[1m]` or as a gateway's alias
    effort: str = ""
    request: str = ""  # the person's own words, which the runtime relayed to every agent
    mode: str = ""  # the permission mode
    folders: tuple[str, ...] = ()  # added with --add-dir or /add-dir

    def without_rights(self) -> "Setup":
        return replace(self, mode="", folders=())


class Script(Struct, frozen=True):
    text: str
    origin: Literal["record", "launch", "file", "narrowed", "given"]
    path: str = ""


class Input(Struct, frozen=True):
    script: str
    args: str | None


class Run(Struct, frozen=True):
    id: str
    kind: Literal["workflow", "session"]  # a session of plain subagents has no script
    name: str
    calls: tuple[Call, ...]
    cwd: str = ""  # the folder that it was launched from, as recorded
    sessions: tuple[str, ...] = ()
    script: Script | None = None
    args: str | None = None  # as JSON; None when there were none
    over: bool = False  # the runtime wrote down its end
    stopped: bool = False  # by a person, or by Claude
    error: str = ""  # what the script threw
    held_back: bool = False  # its narrowed script logged that calls are still missing
    started: float | None = None
    ended: float | None = None
    touched: float = 0.0  # when its files last changed
    resumed: bool = False
    superseded: frozenset[str] = frozenset()  # calls of an earlier launch that the last one did not make
    continues: str = ""  # the run that a narrowed script was made for
    damage: tuple[Damage, ...] = ()
    result: Any = None  # what the script returned
    args_are_lost: bool = False  # neither a record nor a launch says whether there were any
    before_edit: Input | None = None  # what ran, where `script` or `args` were given in its place
    reviver: int | None = None  # the process of a forked session in which one of its agents is going on
    side_runs: tuple["Run", ...] = ()  # in which `rescue finish` took some of its agents on
    cut_short: bool = False  # `rescue finish` ended it before its script returned
    default_model: str = ""

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for call in self.calls for attempt in call.attempts]

    @property
    def is_from_a_pack(self) -> bool:
        return any(attempt.from_a_pack for attempt in self.attempts)

    @property
    def gaps(self) -> list[Call]:
        return [call for call in self.calls if not call.completed and call.id not in self.superseded]

    @property
    def came_to_its_end(self) -> bool:
        """The script returned. Whether anything is left to do is for `planner.what_is_left` to say."""
        return self.over and not self.stopped and not self.error and not self.cut_short

    @property
    def lost_nothing(self) -> bool:
        return self.came_to_its_end and not self.gaps and not self.held_back and not self.has_unseen_results

    @property
    def has_unseen_results(self) -> bool:
        """Whether a revived agent has given a result since the script last ran."""
        return self.kind == "workflow" and any(attempt.apart and attempt.completed for attempt in self.attempts)

    @property
    def damage_messages(self) -> tuple[str, ...]:
        return tuple(damage.message for damage in self.damage)

    @property
    def resets_at(self) -> float | None:
        return latest(*(call.standing.ending.resets_at for call in self.gaps if call.standing))
