"""All that `finish` remembers of a chain. It is kept in the state folder, and saved before anything is started."""

from pathlib import Path

from msgspec import Struct

from rescue.claude.api_errors import Trouble
from rescue.planner.choices import Choices
from rescue.support.documents import load, replace_file, to_json

HISTORY = "history.json"


class Failure(Struct, frozen=True):
    """A limit or an outage that an agent or a launcher met."""

    trouble: Trouble
    message: str
    at: float
    resets_at: float | None = None
    model: str = ""  # that met it
    limited_model: str = ""  # the family, if it holds for no other


class Round(Struct, frozen=True):
    """What came of one `Start`."""

    ended: float
    attempts: tuple[str, ...] = ()
    advanced: bool = False  # a call completed, or an agent took a step
    crashed: bool = False  # Claude Code died
    failures: tuple[Failure, ...] = ()
    not_launched: str = ""  # what a launcher said, if it launched nothing and met no limit
    spent_its_budget: bool = False  # the person's own --max-budget-usd
    threw: str = ""  # what the script threw, if no call was missing


class BoundChoice(Struct, frozen=True):
    """A choice, with what tells its call when numbers, prompts and labels have changed."""

    flag: str  # such as "skip"
    pattern: str  # as it was typed
    value: str = ""
    is_glob: bool = False  # it names whatever fits, so the rest is unused
    attempts: tuple[str, ...] = ()
    fingerprint: str = ""
    label: str = ""
    site: str = ""  # where the script makes the call
    place: int = 0  # among the calls from there
    peers: int = 0  # how many those were
    words: tuple[str, ...] = ()  # of its prompt and label, that no other call had
    script: str = ""  # the fingerprint of the script that `site` is in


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

    # Since the last stop that the person was told of
    rounds: list[Round] = []
    refused: dict[str, str] = {}  # attempt id -> why Claude Code would not go on with it
    steps_taken: set[str] = set()

    # Since this `finish` began
    known: set[str] = set()  # the ids of runs and attempts; any other is somebody else's
    followed: bool = False  # a live run
    limits_waived_at: float = 0.0
    changed_meanwhile: str = ""  # what the agents need, and somebody changed during a wait

    def begin(self, known: set[str], limits_waived_at: float) -> None:
        if not self.under_way:
            self.known = known
        self.followed, self.changed_meanwhile, self.limits_waived_at = False, "", limits_waived_at

    def forget_rounds(self) -> None:
        """Whoever starts `finish` again after a stop has probably mended its cause."""
        self.rounds, self.refused, self.steps_taken = [], {}, set()


def read_history(folder: Path) -> History:
    return load(folder / HISTORY, History) or History()


def save_history(folder: Path, history: History) -> None:
    replace_file(folder / HISTORY, to_json(history))
