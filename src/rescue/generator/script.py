"""The narrowed script: recorded results, the prelude, and the original unchanged."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from rescue.generator.literals import comment, is_plain_data, json_text, literal
from rescue.generator.notes import Notes
from rescue.journal.narrowed import FORMAT, Header
from rescue.journal.prompts import fingerprint
from rescue.narrowing.narrower import Narrowing
from rescue.planner.model import Plan
from rescue.replay import source
from rescue.text import count, some

# Beyond these, Claude Code cannot show a script in full, and then offers no way to approve it.
MAX_CHARACTERS = 190_000
MAX_LINE = 2_000
# A data script needs no approval but is refused above 512 KiB, and quoting can double its text.
_PART_CHARACTERS = 240_000
_PART = "export const meta = {{ name: 'rescue-data', description: 'Recorded results' }}\nreturn {}\n"
_TABLES = {
    "completed": "Calls that are answered from here. `prompt` is a fingerprint, and `arrived` the order of release.",
    "remaining": "Calls that will start an agent. More may follow from their results.",
    "notes": "What each remaining call is told, after its own prompt.",
    "published": "What the run has published, which every live call is told.",
    "args": "The original args, if there were any.",
    "wording": "The parts that all notes share.",
}
_MAIN = """\
let spilled = ''
for (const scriptPath of RESCUE.parts) spilled += await workflow({ scriptPath })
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
}
const runtime = { agent, workflow, log, setTimeout: (callback, delay) => setTimeout(callback, delay) }
return await narrow(plan, runtime).run(SCRIPTS[SCRIPTS.length - 1], all(ARGS, 'args')[0])
"""


@dataclass
class Original:
    script: str
    args: str | None
    meta: dict[str, Any]
    children: Mapping[str, str]
    earlier: Header | None = None  # of the narrowed script that it was read back from


@dataclass
class Generated:
    script: str
    parts: dict[str, str] = field(default_factory=dict)  # by path

    @property
    def approvable(self) -> bool:
        return len(self.script) <= MAX_CHARACTERS and max(map(len, self.script.split("\n"))) <= MAX_LINE


def generate(plan: Plan, narrowing: Narrowing, notes: Notes, original: Original) -> Generated:
    tables = _tables(plan, narrowing, notes, original)
    code = _code(original)
    # Room for the header, which lists the data scripts and so cannot be written until they are.
    room = MAX_CHARACTERS - len(code) - len(_head(plan, narrowing, original, [])) - 4000
    sizes = {(name, place): len(json.dumps(item)) for name, items in tables.items() for place, item in enumerate(items)}
    room -= (sum(sizes.values()) // _PART_CHARACTERS + 1) * (len(json_text(plan.out_dir)) + 40)
    inline: dict[tuple[str, int], str] = {}
    for (name, place), size in sorted(sizes.items(), key=lambda it: (it[0][0] in ("completed", "remaining"), it[1])):
        text = literal(tables[name][place]) if size < room else None
        if text and len(text) + 4 < room and is_plain_data(text):
            inline[name, place] = text
            room -= len(text) + 4
    spilled = {
        name: [it for place, it in enumerate(items) if (name, place) not in inline] for name, items in tables.items()
    }
    parts = _parts(plan, {name: items for name, items in spilled.items() if items})
    sections = [_head(plan, narrowing, original, list(parts))]
    for name, items in tables.items():
        rows = ",\n".join(f"  {inline[name, place]}" for place in range(len(items)) if (name, place) in inline)
        rest = f" {len(spilled[name])} more are in the data scripts." if spilled[name] else ""
        sections.append(f"// {_TABLES[name]}{rest}\nconst {name.upper()} = [" + (f"\n{rows}\n]" if rows else "]"))
    return Generated("\n\n".join([*sections, code]), parts)


def _tables(plan: Plan, narrowing: Narrowing, notes: Notes, original: Original) -> dict[str, list[Any]]:
    entries = [{name: value for name, value in entry.items() if name != "call"} for entry in narrowing.table]
    own = [
        narrowing.identities[call.id] | {"call": call.id, "name": call.label, "text": notes.own[call.id]}
        for call in plan.calls
        if call.id in notes.own
    ]
    return {
        "completed": [entry for entry in entries if "live" not in entry],
        "remaining": [entry for entry in entries if "live" in entry],
        "notes": own,
        "published": notes.published,
        "args": [] if original.args is None else [json.loads(original.args)],
        "wording": [notes.wording],
    }


def _parts(plan: Plan, spilled: dict[str, list[Any]]) -> dict[str, str]:
    text = json_text(spilled) if spilled else ""
    pieces = (text[start : start + _PART_CHARACTERS] for start in range(0, len(text), _PART_CHARACTERS))
    return {f"{plan.out_dir}/data/{number}.js": _PART.format(json.dumps(it)) for number, it in enumerate(pieces, 1)}


def _header(plan: Plan, narrowing: Narrowing, original: Original, parts: list[str]) -> Header:
    def for_this_salvage(patterns: tuple[str, ...]) -> tuple[str, ...]:
        """So that a choice does not reach a file of the same name that a successor writes."""
        names = [item.name for item in plan.salvage if item.restore]
        relative = [pattern.removeprefix("./") for pattern in patterns]
        return tuple(it if it.startswith(f"{name}/") else f"{name}/{it}" for name in names for it in relative)

    earlier = original.earlier
    return Header(
        format=FORMAT,
        continues=plan.run_id,
        folder=plan.out_dir,
        parts=parts,
        children=sorted(original.children),
        distrusted=narrowing.distrusted,
        note=plan.choices.note,
        leave=(*(earlier.leave if earlier else ()), *for_this_salvage(plan.choices.leave)),
        carry=(*(earlier.carry if earlier else ()), *for_this_salvage(plan.choices.carry)),
    )


def _head(plan: Plan, narrowing: Narrowing, original: Original, parts: list[str]) -> str:
    reused, to_run = plan.having("reuse"), plan.having("run")
    meta: dict[str, Any] = {
        "name": f"{plan.name[:200]}-rescue",
        "description": f"{count(len(reused), 'call')} reused, {len(to_run)} to run",
    }
    if isinstance(phases := original.meta.get("phases"), list) and is_plain_data(json.dumps(phases)):
        meta["phases"] = phases
    header = _header(plan, narrowing, original, parts)
    summary = [
        f"Written by rescue to finish {plan.run_id}. Launch it once: a second launch would repeat the work.",
        f"Reused: {some((call.label for call in reused), 8) or 'nothing'}",
        f"To run: {some((call.label for call in to_run), 8) or 'nothing'}",
        *(f"Exists: {effect.describe()}" for effect in [it for it in plan.effects if it.kind != "push"][:10]),
    ]
    return "\n".join(
        [
            f"export const meta = {literal(meta, 2)}",
            "",
            *map(comment, summary),
            f"const RESCUE = {literal(msgspec.to_builtins(header), 2)}",
            f"const MAX_PARALLEL = {plan.max_parallel}",
            f"const STOP_AFTER = {plan.stop_after}",
        ]
    )


def _code(original: Original) -> str:
    scripts = [*(original.children[name] for name in sorted(original.children)), original.script]
    embedded = ",\n".join(_embedded(scripts))
    listed = f"// The child workflows, then the original script.\nconst SCRIPTS = [\n{embedded},\n]\n"
    return "\n".join([source.prelude(), listed, _MAIN])


def _embedded(scripts: list[str]) -> Iterator[str]:
    for script in scripts:
        tag = fingerprint(script)  # no text can hold its own fingerprint, so none can end its section early
        yield source.as_function(f"// begin script {tag}\n{source.unexported(script)}\n// end script {tag}")
