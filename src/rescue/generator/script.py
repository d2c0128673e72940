"""The narrowed script: recorded results, the prelude, and the original unchanged."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from rescue.claude.runs import endings
from rescue.claude.transcripts.prompts import fingerprint
from rescue.generator import names
from rescue.generator.data_scripts import PIECE_CHARACTERS, DataScripts
from rescue.generator.literals import comment, is_plain_data, json_text, literal
from rescue.generator.notes import Notes, told
from rescue.journal.narrowed import CALLS_ARE_MISSING, CUT_SHORT, FORMAT, Header, Identity
from rescue.planner.call_changes import for_every_call
from rescue.planner.case import Case
from rescue.planner.choices import Choices, inherited_from
from rescue.planner.model import Plan
from rescue.planner.narrowing.model import Narrowing
from rescue.planner.replay import source
from rescue.support.text import count, some

# Beyond these, Claude Code cannot show a script in full, and then offers no way to approve it.
MAX_CHARACTERS = 190_000
MAX_LINE = 2_000
_ROOM_FOR_COMMENTS = 4000
_TABLES = {
    "completed": "Calls that are answered from here. `prompt` is a fingerprint, and `arrived` the order of release.",
    "remaining": "Calls that will start an agent. More may follow from their results.",
    "notes": "What each remaining call is told, after its own prompt.",
    "published": "What the run has published, which every live call is told.",
    "args": "The original args, if there were any.",
    "wording": "The parts that all notes share.",
    "unattended": "Only in a launch by `rescue finish`: how it treats the calls that it has no order for.",
    "orders": "And the agents that it revives, and the calls that wait for its next launch.",
}
_MAIN = """\
const runtime = {
  start: agent,
  startChild: workflow,
  budget,
  log,
  setTimeout: (callback, delay) => setTimeout(callback, delay),
  isLost: result => isLost(result, NON_ANSWERS),
}
let spilled = ''
for (const scriptPath of RESCUE.parts) spilled += await runtime.startChild({ scriptPath })
const more = JSON.parse(spilled || '{}')
const all = (inline, name) => inline.concat(more[name] ?? [])
const plan = {
  completed: [...all(COMPLETED, 'completed'), ...all(REMAINING, 'remaining')],
  notes: all(NOTES, 'notes'),
  published: all(PUBLISHED, 'published'),
  wording: all(WORDING, 'wording')[0],
  children: new Map(RESCUE.children.map((name, index) => [name, SCRIPTS[index]])),
  maxParallel: MAX_PARALLEL,
  stopAfter: STOP_AFTER,
  maxCalls: MAX_CALLS,
  spent: SPENT,
  unattended: all(UNATTENDED, 'unattended')[0],
  orders: all(ORDERS, 'orders').sort((a, b) => a.place - b.place),
  callsAreMissing: CALLS_ARE_MISSING,
  cutShort: CUT_SHORT,
}
return await narrow(plan, runtime).run(SCRIPTS[SCRIPTS.length - 1], all(ARGS, 'args')[0])
"""

Tables = dict[str, list[Any]]


class Original(Struct):
    script: str
    args: str | None
    meta: dict[str, Any]
    children: Mapping[str, str]
    inherited: Choices = Choices()  # from the narrowed script that it was read back from
    spent: Mapping[int, int] = {}  # the known readings of `budget.spent()`

    @classmethod
    def of(cls, case: Case, narrowing: Narrowing) -> "Original":
        assert case.narrower.past  # or there would be nothing to launch
        replayer = case.narrower.past.replayer
        return cls(
            script=replayer.script,
            args=replayer.args,
            meta={} if narrowing.trace.broken else replayer.meta(),
            children=case.narrower.children.found,
            inherited=inherited_from(case.chain.earlier),
            spent=replayer.spent,
        )


class Order(NamedTuple):
    """What a launch by `rescue finish` does with one call, in place of starting an agent when the script asks."""

    identity: Identity
    start: tuple[str, dict[str, Any]] | None = None  # the prompt and options of an agent to start before the script
    park: bool = False  # the call gets no answer in this launch


class Orders(NamedTuple):
    calls: list[Order]
    park_the_rest: bool
    max_parallel: int
    description: str = ""  # in place of the usual one, which is all that the approval dialog shows


class Generated(Struct):
    script: str
    parts: Mapping[str, str] = {}  # the data scripts, by path

    @property
    def approvable(self) -> bool:
        return len(self.script) <= MAX_CHARACTERS and max(map(len, self.script.split("\n"))) <= MAX_LINE


def generate(
    plan: Plan, narrowing: Narrowing, notes: Notes, original: Original, orders: Orders | None = None
) -> Generated:
    code = _code(original)
    description = f"{count(len(plan.having('reuse')), 'call')} reused, {len(plan.having('run'))} to run"
    if orders and orders.description:
        description = orders.description
    # The head lists the data scripts, so it is measured without them and written after them.
    room = MAX_CHARACTERS - len(code) - len(_head(plan, narrowing, original, description, [])) - _ROOM_FOR_COMMENTS
    tables = _tables(plan, narrowing, notes, original)
    if orders:
        tables |= _order_tables(orders)
    inline, spilled = _fit(tables, room, plan)
    parts = DataScripts(spilled, f"{plan.out_dir}/{names.LAUNCH if orders else names.DATA}")
    constants = [_constant(name, inline[name], len(spilled.get(name, ()))) for name in _TABLES]
    head = _head(plan, narrowing, original, description, list(parts))
    return Generated("\n\n".join([head, *constants, code]), parts)


def _tables(plan: Plan, narrowing: Narrowing, notes: Notes, original: Original) -> Tables:
    tables: Tables = {name: [] for name in _TABLES}
    for turn, entry in enumerate(narrowing.table):
        if entry.answer.live:
            tables["remaining"].append(entry.as_row(turn))
        else:
            tables["completed"].append(entry.as_row(turn))
    tables["notes"] = _note_rows(plan, narrowing, notes)
    tables["published"] = notes.published
    text, changes = for_every_call(plan.choices)
    tables["wording"] = [notes.wording | {"unforeseen": {"text": told(text), "changes": changes}}]
    if original.args is not None:
        tables["args"] = [json.loads(original.args)]
    return tables


def _note_rows(plan: Plan, narrowing: Narrowing, notes: Notes) -> list[dict[str, Any]]:
    verdicts = {verdict.call.id: verdict for verdict in narrowing.verdicts}
    noted = {narrowing.identities[call.id].prompt for call in plan.calls if call.id in notes.own or call.changes}
    rows = []
    for call in plan.having("run"):
        # Notes are handed out in order, so a call without one must use up the turn of its prompt.
        if narrowing.identities[call.id].prompt not in noted:
            continue
        row = msgspec.to_builtins(narrowing.identity_for_a_note(verdicts[call.id]))
        row |= {"call": call.id, "name": call.label, "text": notes.own.get(call.id, "")}
        if call.changes:
            row["changes"] = call.changes
        rows.append(row)
    return rows


def _order_tables(orders: Orders) -> Tables:
    rows = [
        msgspec.to_builtins(order.identity) | {"place": place, "start": order.start, "park": order.park}
        for place, order in enumerate(orders.calls)
    ]
    return {"unattended": [{"parkTheRest": orders.park_the_rest, "maxParallel": orders.max_parallel}], "orders": rows}


def _fit(tables: Tables, room: int, plan: Plan) -> tuple[dict[str, list[str]], Tables]:
    """Return the literals that go into the script, and the rows that are left for data scripts."""
    sizes = {(name, place): len(json.dumps(row)) for name, rows in tables.items() for place, row in enumerate(rows)}
    most_parts = sum(sizes.values()) // PIECE_CHARACTERS + 1
    room -= most_parts * (len(json_text(plan.out_dir)) + 40)

    # What agents will be told matters most to whoever approves the script. After that, the smallest goes first.
    literals = {}
    for name, place in sorted(sizes, key=lambda key: (key[0] in ("completed", "remaining"), sizes[key])):
        if sizes[name, place] >= room:
            continue
        line = f"  {literal(tables[name][place])}"
        if len(line) + 2 < room and is_plain_data(line):
            literals[name, place] = line
            room -= len(line) + 2

    inline: dict[str, list[str]] = {name: [] for name in tables}
    spilled: Tables = {}
    for name, place in sizes:
        if (name, place) in literals:
            inline[name].append(literals[name, place])
        else:
            spilled.setdefault(name, []).append(tables[name][place])
    return inline, spilled


def _constant(name: str, rows: list[str], spilled_rows: int) -> str:
    explanation = _TABLES[name]
    if spilled_rows:
        explanation += f" {spilled_rows} more are in the data scripts."
    array = "[\n" + ",\n".join(rows) + "\n]" if rows else "[]"
    return f"// {explanation}\nconst {name.upper()} = {array}"


def _head(plan: Plan, narrowing: Narrowing, original: Original, description: str, parts: list[str]) -> str:
    reused, to_run = plan.having("reuse"), plan.having("run")
    meta: dict[str, Any] = {
        "name": f"{plan.name[:200]}-rescue",
        "description": description,
    }
    phases = original.meta.get("phases")
    if isinstance(phases, list) and is_plain_data(json.dumps(phases)):
        meta["phases"] = phases
    existing = [effect for effect in plan.effects if effect.kind != "push"]
    summary = [
        f"Written by rescue to finish {plan.run_id}. Launch it once: a second launch would repeat the work.",
        f"Reused: {some((call.label for call in reused), 8) or 'nothing'}",
        f"To run: {some((call.label for call in to_run), 8) or 'nothing'}",
        *(f"Exists: {effect.describe()}" for effect in existing[:10]),
    ]
    lines = [
        f"export const meta = {literal(meta, 2)}",
        "",
        *map(comment, summary),
        f"const RESCUE = {literal(msgspec.to_builtins(_header(plan, narrowing, original, parts)), 2)}",
        f"const MAX_PARALLEL = {plan.max_parallel}",
        f"const STOP_AFTER = {plan.stop_after}",
        f"const MAX_CALLS = {json.dumps(plan.choices.max_calls)}",
        f"const SPENT = {literal({str(place): tokens for place, tokens in original.spent.items()})}",
    ]
    return "\n".join(lines)


def _header(plan: Plan, narrowing: Narrowing, original: Original, parts: list[str]) -> Header:
    inherited = original.inherited
    return Header(
        format=FORMAT,
        continues=plan.run_id,
        folder=plan.out_dir,
        parts=parts,
        children=sorted(original.children),
        distrusted=narrowing.distrusted,
        note=plan.choices.note,
        leave=inherited.leave + _for_this_salvage(plan.choices.leave, plan),
        carry=inherited.carry + _for_this_salvage(plan.choices.carry, plan),
        restore_from=inherited.restore_from + plan.choices.restore_from,
        tell=plan.choices.tell,
        model=plan.choices.model,
        stall=plan.choices.stall,
        setup=plan.setup.without_rights(),
    )


def _for_this_salvage(patterns: tuple[str, ...], plan: Plan) -> tuple[str, ...]:
    """Tie each pattern to today's copies, so that it does not reach a file of that name that a successor writes."""
    tied = []
    for name in (item.name for item in plan.salvage if item.restore):
        for pattern in patterns:
            tied.append(f"{name}/" + pattern.removeprefix("./").removeprefix(f"{name}/"))
    return tuple(tied)


def _code(original: Original) -> str:
    patterns = {
        "limit": _as_javascript(endings.LIMIT_MESSAGE),
        "apiError": _as_javascript(endings.API_ERROR_MESSAGE),
        "review": _as_javascript(endings.REVIEW_ALONE),
        "prose": _as_javascript(endings.PROSE),
    }
    constants = {"NON_ANSWERS": patterns, "CALLS_ARE_MISSING": CALLS_ARE_MISSING, "CUT_SHORT": CUT_SHORT}
    shared_with_python = "".join(f"const {name} = {literal(value)}\n" for name, value in constants.items())
    scripts = [*(original.children[name] for name in sorted(original.children)), original.script]
    embedded = ",\n".join(map(_embedded, scripts))
    listed = f"// The child workflows, then the original script.\nconst SCRIPTS = [\n{embedded},\n]\n"
    return "\n".join([source.prelude(), shared_with_python, listed, _MAIN])


def _as_javascript(pattern: re.Pattern[str]) -> list[str]:
    return [pattern.pattern, "i" if pattern.flags & re.IGNORECASE else ""]


def _embedded(script: str) -> str:
    tag = fingerprint(script)  # no text can hold its own fingerprint, so none can end its section early
    return source.as_function(f"// begin script {tag}\n{source.unexported(script)}\n// end script {tag}")
