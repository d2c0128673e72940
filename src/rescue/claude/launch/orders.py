"""What our hook is to do in one host, and the marks that it leaves in the launch's folder. It imports little."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rescue.claude.paths import names_in
from rescue.support.state import state_folder

ORDERS = "orders.json"
PROMPT = "prompt.txt"  # the last one that a conversation was reopened with
STAGED = "staged"  # laid out as a session's folder is, until the launch moves it there
_HALTED = "halted-"
SECONDS_FOR_A_TURN_TO_BEGIN = 60

Mark = Literal[
    "prompted",  # the turn that we asked for has begun
    "turn-ended",
    "person-wrote",
    "pinned",  # the hook has put our launch in place of the model's
    "launched",
    "steps-taken",
    "refused",  # the session is not as it has to be; the mark holds the reason
]


class HookOrders(NamedTuple):
    host: str
    run_id: str
    launch: dict[str, str]  # the input of the Workflow tool; empty if there is nothing to launch
    worktree: str = ""  # to enter first
    wake_up: dict[str, str] = {}  # noqa: RUF012 (never changed) by the id of each staged agent
    refusal_rules: dict[str, Any] = {}  # noqa: RUF012
    is_fork: bool = False  # the main session is itself the agent
    steps: tuple[str, ...] = ()
    context: str = ""
    chain: str = ""  # the id of the first run
    payer: str = ""  # see `payer_in`


def write_orders(folder: Path, orders: HookOrders) -> None:
    draft = folder / "orders.draft"
    draft.write_text(json.dumps(orders._asdict()))
    draft.replace(folder / ORDERS)


def read_orders(folder: Path) -> HookOrders:
    return HookOrders(**json.loads((folder / ORDERS).read_bytes()))


def mark(folder: Path, name: Mark, text: str = "") -> bool:
    """Leave a mark. Return False if it was there already, so that only one of several hooks acts."""
    try:
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def has_mark(folder: Path, name: Mark) -> bool:
    return (folder / name).exists()


def hosted_folder(session: str) -> Path:
    """Return the folder that holds the launches which a conversation hosts. The plugin's hooks.json knows it too."""
    return state_folder() / "hosted" / session


def halt_file(session: str, work: str = "") -> Path:
    """Return the file that ends a turn of ours or, given its id, a run or a subagent. It holds Claude Code's pid."""
    return hosted_folder(session) / f"{_HALTED}{work}"


def halted_work(session: str) -> list[str]:
    names = [name for name in names_in(hosted_folder(session)) if name.startswith(_HALTED)]
    return [name.removeprefix(_HALTED) for name in names if name != _HALTED]


def lift_the_halt(session: str, work: str = "") -> None:
    halt_file(session, work).unlink(missing_ok=True)
    with suppress(OSError):
        hosted_folder(session).rmdir()


def reopened_folder(session: str) -> Path:
    """Return the folder of a conversation that we reopened. It outlives the launch, as the session's flags do."""
    return state_folder() / "reopened" / session


def waker_lock(session: str) -> Path:
    """Return the lock that a hook holds for as long as it is ready to wake this conversation."""
    return state_folder() / "wakers" / f"{session}.lock"


def launches_hosted_by(session: str) -> list[Path]:
    if not session:
        return []
    folders = [hosted_folder(session) / name for name in names_in(hosted_folder(session))]
    return [folder for folder in folders if (folder / ORDERS).exists()]


def awaits_its_call(session: str) -> bool:
    """Return whether we have started a turn in this conversation, or are about to, and it has launched nothing yet."""
    return any(
        not has_mark(folder, "pinned") and not has_mark(folder, "turn-ended") for folder in launches_hosted_by(session)
    )
