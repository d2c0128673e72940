"""The plan. It is written as plan.json, so its fields are an interface: add, but never rename or remove."""

from typing import Any, Literal

from msgspec import Struct

from rescue.claude.api_errors import Limit, Trouble, limited_model, trouble_of
from rescue.claude.setup.by_hand import command_for
from rescue.claude.workflow_options import SCRIPT_PATH
from rescue.findings.model import Finding
from rescue.inventory.survey import Stash
from rescue.journal.effects.model import Effect
from rescue.journal.model import CAUSE_WORDS, Attempt, Cause, Setup, State
from rescue.planner.choices import Choices
from rescue.planner.narrowing.model import Action, Edit

SCHEMA = 1
Outcome = Literal["relaunch", "brief", "needs_script", "script_error", "nothing", "needs_args", "no_match"]
REFUSED: tuple[Outcome, ...] = ("needs_args", "no_match")  # the script is at hand, and yet cannot be narrowed
NOTHING_TO_LAUNCH: tuple[Outcome, ...] = ("nothing", *REFUSED)
Position = Literal["", "branch", "new_branch", "detached"]
StepKind = Literal["pin", "free", "switch", "bring_back", "set_aside", "remove"]
CHECKOUT_KINDS: tuple[StepKind, ...] = ("switch", "bring_back", "set_aside")
STEP_VERBS: dict[StepKind, str] = {
    "pin": "Keep",
    "free": "Free",
    "switch": "Switch back to",
    "bring_back": "Bring back",
    "set_aside": "Set aside",
    "remove": "Remove",
}


class PlannedAttempt(Struct, frozen=True):
    id: str
    run_id: str
    started: float | None
    ended: float | None
    cause: Cause
    tool_calls: int
    revives: str = ""  # the attempt whose conversation it went on with
    tokens: int = 0
    model: str = ""  # as requested
    trouble: Trouble = ""  # what stopped it from outside, where `cause` is a limit or an API error
    resets_at: float | None = None
    limited_model: str = ""  # the family, if that limit holds for no other

    @property
    def seconds(self) -> float:
        if self.started and self.ended:
            return self.ended - self.started
        return 0.0

    @property
    def ending_in_words(self) -> str:
        if self.cause:
            return CAUSE_WORDS[self.cause]
        return "completed"

    @classmethod
    def of(cls, attempt: Attempt) -> "PlannedAttempt":
        return cls(
            attempt.id,
            attempt.run_id,
            attempt.started,
            attempt.ended,
            attempt.ending.cause,
            len(attempt.tools),
            attempt.revives,
            attempt.tokens,
            attempt.model,
            trouble_of(attempt.ending),
            attempt.ending.resets_at,
            limited_model(attempt.ending),
        )


class PlannedCall(Struct, frozen=True):
    id: str
    number: int
    label: str
    phase: str
    state: State
    action: Action
    reason: str
    cause: Cause = ""
    detail: str = ""  # what the runtime said of a gap
    resets_at: float | None = None
    tokens: int = 0
    after_gap: bool = False
    unproven: bool = False
    foreseen: bool = False
    attempts: tuple[PlannedAttempt, ...] = ()
    set_aside: tuple[str, ...] = ()  # stashes, branches and commits that its successor would not see
    fact: str = ""  # its result in full, relative to out_dir
    handoff: str = ""
    # For a call that runs: whether `rescue finish` goes on with a killed agent's conversation, and why or why not.
    start: Literal["", "revive", "afresh"] = ""
    start_reason: str = ""
    limit: Limit = ""  # which one, where `cause` is a limit or an API error that is one
    told: str = ""  # by --tell
    changes: dict[str, Any] = {}  # the options of agent() that --model and --stall set
    edit: Edit = ""  # what --script or --args do to it
    changed_options: tuple[str, ...] = ()  # by that edit
    ready: bool = False  # it runs, and the script reaches it with the results that there are
    model: str = ""  # that the script or --model names for it
    worktree: str = ""  # the path of the one in which its agent is revived
    worktree_is_plain: bool = False  # git does not know that folder, so a session must start in it and cannot enter it
    prompt_is_lost: bool = False  # so that nothing can start it, and it is never `ready`

    @property
    def trouble(self) -> Trouble:
        if self.attempts and self.state != "completed":
            return self.attempts[-1].trouble
        return ""


class SavedFile(Struct, frozen=True):
    path: str
    status: str
    size: int
    secret: bool
    carried: bool
    guessed: bool = False  # in the shared checkout: it may be somebody else's
    set_aside: bool = False  # in the shared checkout: --leave names it


class Salvage(Struct, frozen=True):
    label: str
    call: str
    name: str
    kind: Literal["worktree", "checkout", "reconstructed"]
    folder: str
    source: str
    restore: str  # one plain command a line; empty when nobody takes it over
    branch: str = ""
    commits: int = 0
    operation: str = ""
    files: tuple[SavedFile, ...] = ()
    lost: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    patches: dict[str, list[str]] = {}  # the paths in each file under restore/
    takes: Position = ""  # how the restore commands get to the saved commit
    may_be_more: bool = False  # a shell command may have written files that are not listed
    in_place: bool = False  # its files are still in the shared checkout
    completed: bool = False  # its call is reused, so this is finished work

    @property
    def has_work(self) -> bool:
        return bool(self.files or self.commits or self.operation or self.patches)


class Step(Struct, frozen=True):
    title: str
    command: str
    destructive: bool
    worktree: str = ""
    kind: StepKind = "free"
    subject: str = ""  # what it acts on, in words that follow its verb
    undo: str = ""  # for a removal

    @classmethod
    def to(
        cls, kind: StepKind, subject: str, command: str, destructive: bool, worktree: str = "", undo: str = ""
    ) -> "Step":
        return cls(f"{STEP_VERBS[kind]} {subject}", command, destructive, worktree, kind, subject, undo)

    @property
    def changes_the_checkout(self) -> bool:
        return self.kind in CHECKOUT_KINDS

    @property
    def needs_the_person(self) -> bool:
        """The relaunch needs it, but it could get in the way of their own work, so `rescue finish` will not run it."""
        return self.destructive and self.changes_the_checkout


class Kept(Struct, frozen=True):
    """A worktree for which no removal is offered."""

    path: str
    reason: str


class Plan(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    run_id: str
    name: str
    kind: Literal["workflow", "session"]
    chain: tuple[str, ...]  # the original run, then each rescue of it
    outcome: Outcome
    launch_dir: str
    out_dir: str
    started: float | None = None
    ended: float | None = None
    resets_at: float | None = None
    error: str = ""  # what the script threw
    will_throw: bool = False  # with the recorded results alone, it throws again
    calls: tuple[PlannedCall, ...] = ()
    effects: tuple[Effect, ...] = ()
    unexplained: tuple[Effect, ...] = ()
    duplicates: tuple[tuple[str, ...], ...] = ()
    not_checked: dict[str, str] = {}
    salvage: tuple[Salvage, ...] = ()
    other_changes: tuple[str, ...] = ()  # uncommitted in the shared checkout, and no agent's
    stashes: tuple[Stash, ...] = ()
    steps: tuple[Step, ...] = ()
    kept: tuple[Kept, ...] = ()
    findings: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()
    tokens_saved: int = 0
    tokens_remaining: int | None = None  # an estimate, with every call started afresh
    tokens_revival_saves: int = 0  # of those
    max_parallel: int = 0
    stop_after: int = 0
    choices: Choices = Choices()
    resume: dict[str, object] | None = None  # the built-in resume, when that is safe too
    launch: dict[str, str] | None = None
    runtime: str = ""  # the version of Claude Code that ran it
    given: tuple[str, ...] = ()  # --script and --args, as words for a shell
    setup: Setup = Setup()  # of the first launch
    certain_error: str = ""  # what it throws, if `will_throw`
    live: bool = False  # it may still be running, so this plan is only a look
    returned: bool = False  # the newest run's script did
    stopped: bool = False  # on purpose
    cost_revival_saves: int = 0  # by price, in tokens of plain input

    def having(self, action: Action) -> list[PlannedCall]:
        return [call for call in self.calls if call.action == action]

    @property
    def gaps(self) -> list[PlannedCall]:
        return [call for call in self.calls if call.state != "completed"]

    @property
    def to_revive(self) -> list[PlannedCall]:
        return [call for call in self.calls if call.start == "revive"][: self.choices.max_calls]

    @property
    def is_empty(self) -> bool:
        return self.outcome == "nothing" and not self.steps and not self.salvage

    @property
    def launch_command(self) -> str:
        """The command that starts a session like the first, for somebody who launches the script by hand."""
        return command_for(self.setup)

    @property
    def launch_sentence(self) -> str:
        if self.outcome == "brief":
            return f"Read {self.out_dir}/BRIEF.md and start the subagents that it lists, with its prompts."
        if self.launch:
            return f"Run the Workflow tool with {SCRIPT_PATH} {self.launch[SCRIPT_PATH]}"
        return ""


def why_there_is_no_script(plan: Plan) -> tuple[str, str]:
    if plan.outcome == "needs_args":
        return (
            "The script reads `args`, and what it was given is lost, so it was not narrowed.",
            f"Give them with: rescue plan {plan.run_id} --args JSON",
        )
    version = f"Claude Code {plan.runtime}".strip()
    return (
        f"{version} recorded its prompts in a way that this rescue cannot match, so every call would run again.",
        f"Upgrade rescue. Until then, see `rescue results {plan.run_id}` or {plan.out_dir}/facts/",
    )
