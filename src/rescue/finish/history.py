"""All that `finish` remembers of a chain. It is kept in the state folder, and saved before anything is started."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from rescue.claude.api_errors import Trouble
from rescue.planner.choices import Choices
from rescue.planner.matching.marks import CallMark
from rescue.support.documents import load, replace_file, to_json

HISTORY = "history.json"
LOCK = "lock"
_UNDER_WAY = "under-way.json"


class Failure(Struct, frozen=True):
    """A limit or an outage that an agent or a launcher met."""

    trouble: Trouble
    message: str
    at: float
    resets_at: float | None = None
    model: str = ""  # that met it
    limited_model: str = ""  # the family, if it holds for no other


class Round(Struct, frozen=True):
    """What came of one `StartRound`."""

    ended: float
    attempts: tuple[str, ...] = ()
    advanced: bool = False  # a call completed, or an agent took a step
    crashed: bool = False  # Claude Code died
    failures: tuple[Failure, ...] = ()
    not_launched: str = ""  # what a launcher said, if it launched nothing and met no limit
    spent_its_budget: bool = False  # the person's own --max-budget-usd
    threw: str = ""  # what the script threw, if no call was missing
    missed_our_hook: bool = False
    departures: tuple[str, ...] = ()  # what the audit found
    ignored: bool = False  # the conversation's Claude had a turn, and did not make the call
    interrupted: bool = False  # the person ended that turn, declined its dialog, or stopped its run


class BoundChoice(CallMark, frozen=True):
    """A choice, with what tells its call when numbers, prompts and labels have changed."""

    flag: str  # such as "skip"
    pattern: str  # as it was typed
    value: str = ""
    is_glob: bool = False  # it names whatever fits, so the mark is unused


class Promise(Struct, frozen=True):
    """What a round was to do with one call, for the audit."""

    label: str
    fingerprint: str  # of its prompt
    fate: Literal["reuse", "revive", "afresh", "skip"]
    attempt: str = ""  # that is reused or revived
    told: str = ""  # by --tell
    model: str = ""  # by --model


class UnderWay(Struct):
    """The hosts of a round, for whoever has to see it through."""

    folders: dict[str, list[str]] = {}  # of each launcher, with the attempts that a side run goes on with
    choices: list[BoundChoice] = []  # that the launch carries
    hosted: str = ""  # the folder of a launch in the conversation
    promises: list[Promise] = []
    out_dir: str = ""  # of the plan that was launched
    by_the_guard: bool | None = None  # an earlier release did not note it


class History(Struct):
    # The person's choices
    given: Choices | None = None  # on the last command line
    written: Choices | None = None  # in the last plan that `finish` wrote or took over
    general: Choices = Choices()  # those that name no call
    bound: list[BoundChoice] = []

    # Tries, by attempt id
    ours: set[str] = set()  # started by a `finish`
    crashed: set[str] = set()
    excused: set[str] = set()  # the person has been told that its call keeps failing, so that gets one more try
    under_way: bool = False  # sessions were started, and what came of them is not yet recorded
    ended_by_us: bool = False  # those sessions
    unrecorded_run: str = ""  # it was launched, and left no files
    delivered: bool = False  # its result has been reported

    # What all rescues of the chain have cost and found
    tokens: int | None = None  # as the caps count them; None in a history from before they were counted so
    dollars: float = 0.0  # as --max-budget-usd counts them
    tokens_saved: int = 0
    conversation_since: float = 0.0  # from when the conversation's requests are ours, and not yet in `tokens`
    departures: list[str] = []

    # Since the last stop that the person was told of
    rounds: list[Round] = []
    refused: dict[str, str] = {}  # attempt id -> why Claude Code would not go on with it
    steps_taken: set[str] = set()
    conversation_refused: str = ""  # why the conversation could not be had, when that was tried

    # Since this `finish` began
    known: set[str] = set()  # the ids of runs and attempts; any other is somebody else's
    followed: bool = False  # a live run
    limits_waived_at: float = 0.0
    changed_meanwhile: str = ""  # what the agents need, and somebody changed during a wait
    to_revive: set[str] = set()  # the attempts that the person has been told will go on
    as_agents: bool = False  # and not as main sessions

    def begin(self, known: set[str], limits_waived_at: float) -> None:
        if not self.under_way:
            self.known = known
        self.followed = False
        self.changed_meanwhile = ""
        self.limits_waived_at = limits_waived_at
        self.to_revive = set()
        self.as_agents = False

    def forget_rounds(self) -> None:
        """Forget the setbacks, since whoever starts `finish` again after a stop has probably mended their cause."""
        self.rounds = []
        self.refused = {}
        self.steps_taken = set()
        self.conversation_refused = ""


def read_history(folder: Path) -> History:
    return load(folder / HISTORY, History) or History()


def save_history(folder: Path, history: History) -> None:
    replace_file(folder / HISTORY, to_json(history))


def read_under_way(folder: Path) -> UnderWay:
    return load(folder / _UNDER_WAY, UnderWay) or UnderWay()


def save_under_way(folder: Path, under_way: UnderWay) -> None:
    replace_file(folder / _UNDER_WAY, to_json(under_way))
