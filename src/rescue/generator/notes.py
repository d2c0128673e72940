"""What each remaining call is told, after its own prompt."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from rescue.effects.model import Effect
from rescue.journal.prompts import NOTE_HEADING
from rescue.planner.carrying import describe
from rescue.planner.model import Plan, PlannedCall, Salvage
from rescue.text import one_line, some

_MAX_SHARED_LINES = 60
_UNVERIFIED = "This work is UNVERIFIED and may stop mid-edit. Review it critically, and run every test and gate again."
_ORDERS = {
    "merged": "It is already merged: do not open it again, and report its address.",
    "closed": "It has been closed: do not reopen or replace it unless your task says so, and report that.",
    "gone": "It is no longer on the remote.",
}


@dataclass
class Notes:
    own: dict[str, str]  # by call
    published: list[dict[str, str]]  # what every live call hears of the others
    wording: dict[str, str]

    def for_call(self, call_id: str) -> str:
        """The whole note, as the prelude puts it together."""
        others = [item["text"] for item in self.published if item["call"] != call_id]
        shared = "\n".join([self.wording["published"], *others]) if others else ""
        parts = [it for it in (self.own.get(call_id), shared, self.wording["correction"]) if it]
        return self.wording["heading"] + "\n\n".join(filter(None, [*parts, self.wording["facts"]])) if parts else ""


def write_notes(plan: Plan, older_prs: list[Effect]) -> Notes:
    call_of = {attempt.id: call for call in plan.calls for attempt in call.attempts}
    effects: dict[str, list[Effect]] = defaultdict(list)
    for effect in (*plan.effects, *older_prs):
        effects[call_of[effect.attempt].id].append(effect)
    salvage: dict[str, list[Salvage]] = defaultdict(list)
    for item in plan.salvage:
        salvage[item.call].append(item)
    own = {call.id: "\n\n".join(_own(plan, call, effects[call.id], salvage[call.id])) for call in plan.having("run")}
    published = [
        {"call": call.id, "text": line} for call in plan.calls if (line := _published_line(call, effects[call.id]))
    ]
    if len(published) > _MAX_SHARED_LINES:
        rest = f"- and {len(published) - _MAX_SHARED_LINES} more, under `effects` in {plan.out_dir}/plan.json"
        published[_MAX_SHARED_LINES:] = [{"call": "", "text": rest}]
    has_facts = any(call.fact for call in plan.calls)
    wording = {
        "heading": NOTE_HEADING,
        "published": (
            "The rest of this run has already published the following. Do not produce any of it again, "
            "and leave the files that it changed alone unless your task is about them."
        ),
        "correction": plan.choices.note
        and f"A correction from the person who relaunched the run:\n{plan.choices.note}",
        "facts": f"The results of the completed calls are in {plan.out_dir}/facts/" * has_facts,
    }
    return Notes({call_id: text for call_id, text in own.items() if text}, published, wording)


def _published_line(call: PlannedCall, effects: list[Effect]) -> str:
    things = list(dict.fromkeys(effect.describe() for effect in effects if effect.state != "gone"))
    files = dict.fromkeys(path for effect in effects for path in effect.files)
    changed = f"; changed {some(files, 12, 120)}" if files else ""
    return f"- {one_line(call.label, 60)}: {some(things, 12, 400)}{changed}" if things else ""


def _own(plan: Plan, call: PlannedCall, effects: list[Effect], salvage: list[Salvage]) -> Iterator[str]:
    if effects:
        lines = dict.fromkeys(f"- {it.describe()} {_order(it)}".rstrip() for it in effects)
        yield "\n".join(
            ["An earlier attempt at this task already published this. Continue it; do not create another.", *lines]
        )
    unknown = {effect.kind for effect in effects if effect.certainty == "unknown"}
    if strays := [f"- {it.describe()}: {one_line(it.title, 80)}" for it in plan.unexplained if it.kind in unknown]:
        yield "\n".join(
            ["These appeared during the run, and may be what that command made:", *strays[:_MAX_SHARED_LINES]]
        )
    for item in salvage:
        yield from _salvage(item, is_first=item is salvage[0])
    if call.set_aside:
        yield "\n".join(["More about the earlier attempt:", *(f"- {line}" for line in call.set_aside)])
    if call.handoff:
        yield f"What the earlier attempt read, ran, wrote and last said: {plan.out_dir}/{call.handoff}"


def _order(effect: Effect) -> str:
    return "Check before you repeat it." if effect.certainty == "unknown" else _ORDERS.get(effect.state, "")


def _salvage(item: Salvage, is_first: bool) -> Iterator[str]:
    lines = []
    if item.kind == "checkout" and item.files:
        lines.append("An earlier attempt was editing this checkout. These files are half done, and still in place:")
        lines += [f"- {one_line(it.path, 300)}" for it in item.files[:100]]
        lines += [f"- and {len(item.files) - 100} more"] * (len(item.files) > 100)
        lines.append(f"A copy is in {item.folder}/files/. Any other uncommitted change is not yours: leave it alone.")
    elif item.restore:
        if item.branch and is_first and "switch --detach" not in item.restore:
            exists = "The commands below make it again" if "switch -c" in item.restore else "It already exists"
            lines.append(f"Your branch is {one_line(item.branch)}. {exists}: do not create it, or any other.")
        what = f"An earlier attempt left {describe(item)}." if item.has_work else ""
        when = "Before anything else" if is_first else "Then"
        lines += [f"{what} {when}, run these in your worktree, one at a time:".lstrip(), item.restore]
        if item.patches:
            lines.append(f"If one fails, do not skip it: merge by hand from the whole files in {item.folder}/files/")
    if item.kind == "reconstructed" and item.files:
        lines.append(
            "Its worktree is gone, so these files were reconstructed from its transcript and may be incomplete."
        )
    if item.lost:
        lines.append(f"Lost with its worktree, and to be done again: {some(item.lost, 30, 200)}")
    if item.restore and (left := sum(not it.carried for it in item.files)):
        lines.append(f"{left} of its files were left out on purpose. Do not copy them in.")
    lines += [one_line(remark, 3000) for remark in item.remarks]
    if item.has_work and (item.restore or item.kind == "checkout"):
        lines.append(_UNVERIFIED)
    if lines:
        yield "\n".join(lines)
