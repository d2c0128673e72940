"""The wizard's question about files: which of them go on to the successors."""

from rescue.cli.render.screen import Screen
from rescue.cli.wizard.asking import choose, read_through, tick
from rescue.planner.carry_salvage import describe
from rescue.planner.case import Case
from rescue.planner.choices import Choices
from rescue.planner.model import Plan, Salvage, SavedFile
from rescue.planner.questions import goes_on, salvage_to_choose_from, with_carried_files
from rescue.salvage.preview import preview
from rescue.support.text import count, one_line, size, some


def choose_files(screen: Screen, case: Case, plan: Plan, choices: Choices) -> Choices:
    """Return the choices, with the person's answer added."""
    items = salvage_to_choose_from(plan)
    others = [item for item in plan.salvage if item.has_work and item not in items]
    screen.listing(map(_salvage_line, items + others), 8)
    if not items:
        screen.line("There are no files to choose from.")
        return choices
    _show_what_is_left_out(screen, items)
    return with_carried_files(choices, _ask_until_settled(case, items), plan)


def _salvage_line(item: Salvage) -> str:
    total_bytes = sum(file.size for file in item.files)
    return f"{one_line(item.label, 30)}: {describe(item)} ({size(total_bytes)})"


def _show_what_is_left_out(screen: Screen, items: list[Salvage]) -> None:
    secret = [file.path for item in items for file in item.files if file.secret and not goes_on(file, item)]
    if secret:
        screen.line(f"Left out unless you choose them, since they may be secret: {some(dict.fromkeys(secret))}")
    screen.line("A file that is left out is still saved.", "dim")
    if any(not item.restore for item in items):
        screen.line("For one in the shared checkout, you get a step that sets it aside in a stash.", "dim")
    screen.gap()


def _ask_until_settled(case: Case, items: list[Salvage]) -> dict[str, set[str]]:
    """Return the paths to carry forward, by the name of the salvage."""
    carried = {item.name: {file.path for file in item.files if goes_on(file, item)} for item in items}
    total = sum(len(item.files) for item in items)
    while True:
        chosen = sum(map(len, carried.values()))
        go_on = f"Carry {chosen} of {count(total, 'file')} forward"
        if chosen == total:
            go_on = f"Carry all {count(total, 'file')} forward"
        wish = choose("Files:", [(go_on, "on"), ("Choose files", "choose"), ("Preview the diff", "diff")])
        if wish == "on":
            return carried
        item = items[0]
        if len(items) > 1:
            item = choose("Whose?", [(f"{each.label}: {describe(each)}", each) for each in items])
        if wish == "diff":
            read_through(preview(case.leftover_named(item.name), case.inventory.repository))
        else:
            carried[item.name] = _tick_files(item, carried[item.name])


def _tick_files(item: Salvage, ticked: set[str]) -> set[str]:
    boxes = [(_file_title(file), file.path in ticked) for file in item.files]
    places = tick("Carry forward:", boxes)
    return {item.files[place].path for place in places}


def _file_title(file: SavedFile) -> str:
    remark = "may be secret" if file.secret else file.status
    return f"{one_line(file.path[-48:])} ({size(file.size)}, {remark})"
