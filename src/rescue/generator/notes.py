"""What each remaining call is told: a note after its own prompt, or if its agent is revived, a wake-up message."""

import textwrap
import time
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from rescue.claude.launch.resumable import EARLIER_TOOL, is_renamed_in_a_copy
from rescue.claude.requests import as_typed
from rescue.claude.transcripts.prompts import NOTE_HEADING
from rescue.generator import names
from rescue.inventory.liveness import commands_left_running
from rescue.inventory.revival_checks import RevivalCheck
from rescue.journal.effects.model import Effect
from rescue.journal.model import Attempt, Call, ToolCall
from rescue.planner.carry_salvage import describe
from rescue.planner.model import Plan, PlannedCall, Salvage
from rescue.support.documents import result_text
from rescue.support.grouping import grouped
from rescue.support.markdown import code, fenced
from rescue.support.secrets import mask
from rescue.support.text import duration, one_line, some

_MAX_SHARED_LINES = 60
_MAX_LISTED_FILES = 100
_UNVERIFIED = "This work is UNVERIFIED and may stop mid-edit. Review it critically, and run every test and gate again."
_ORDERS = {
    "merged": "It is already merged: do not open it again, and report its address.",
    "closed": "It has been closed: do not reopen or replace it unless your task says so, and report that.",
    "gone": "It is no longer on the remote.",
}
_MAX_LISTED_COMMANDS = 5


class Notes(Struct):
    own: dict[str, str]  # by call
    published: list[dict[str, str]]  # what every live call hears of the others
    wording: dict[str, str]
    effects: dict[str, list[Effect]]  # by call

    def for_call(self, call_id: str) -> str:
        """Return the whole note, as the prelude puts it together."""
        own, published = self.own.get(call_id, ""), self.published_by_others(call_id)
        parts = [self.wording["request"], own, published, self.wording["correction"]]
        if not any(parts):
            return ""
        return self.wording["heading"] + "\n\n".join(part for part in (*parts, self.wording["facts"]) if part)

    def published_by_others(self, call_id: str) -> str:
        lines = [line["text"] for line in self.published if line["call"] != call_id]
        if not lines:
            return ""
        return "\n".join([self.wording["published"], *lines])


def write_notes(plan: Plan, older_prs: list[Effect]) -> Notes:
    call_of = {attempt.id: call.id for call in plan.calls for attempt in call.attempts}
    effects = defaultdict(list, grouped((*plan.effects, *older_prs), lambda effect: call_of[effect.attempt]))
    salvage = grouped(plan.salvage, lambda item: item.call)
    own = {}
    for call in plan.having("run"):
        if note := "\n\n".join(_paragraphs(plan, call, effects[call.id], salvage.get(call.id, []))):
            own[call.id] = note
    return Notes(own, _published_lines(plan, effects), _wording(plan), effects)


def _wording(plan: Plan) -> dict[str, str]:
    wording = {
        "heading": NOTE_HEADING,
        "published": (
            "The rest of this run has already published the following. Do not produce any of it again, "
            "and leave the files that it changed alone unless your task is about them."
        ),
        "request": "",
        "correction": "",
        "facts": "",
    }
    if plan.setup.request:
        quotation = textwrap.indent(as_typed(plan.setup.request), "> ")
        wording["request"] = (
            "When the person first launched this run, they asked for the following, quoted word for word. "
            f"Where your task conflicts with it, their request wins.\n{quotation}"
        )
    if plan.choices.note:
        wording["correction"] = f"A correction from the person who relaunched the run:\n{plan.choices.note}"
    if any(call.fact for call in plan.calls):
        wording["facts"] = f"The results of the completed calls are in {plan.out_dir}/{names.FACTS}/"
    return wording


def _published_lines(plan: Plan, effects: dict[str, list[Effect]]) -> list[dict[str, str]]:
    lines = []
    for call in plan.calls:
        things = dict.fromkeys(effect.describe() for effect in effects[call.id] if effect.state != "gone")
        if not things:
            continue
        text = f"- {one_line(call.label, 60)}: {some(things, 12, 400)}"
        if files := dict.fromkeys(path for effect in effects[call.id] for path in effect.files):
            text += f"; changed {some(files, 12, 120)}"
        lines.append({"call": call.id, "text": text})
    if len(lines) > _MAX_SHARED_LINES:
        rest = f"- and {len(lines) - _MAX_SHARED_LINES} more, under `effects` in {plan.out_dir}/{names.PLAN}"
        lines[_MAX_SHARED_LINES:] = [{"call": "", "text": rest}]
    return lines


def _paragraphs(plan: Plan, call: PlannedCall, effects: list[Effect], salvage: list[Salvage]) -> Iterator[str]:
    yield from about_own_effects(plan, call, effects, "An earlier attempt at this task already published this.")
    for item in salvage:
        if lines := list(_about_salvage(item, is_first=item is salvage[0])):
            yield "\n".join(lines)
    if call.set_aside:
        yield "\n".join(["More about the earlier attempt:", *(f"- {line}" for line in call.set_aside)])
    if call.told:
        yield told(call.told)
    if call.handoff:
        yield f"First read what the earlier attempt learned, and do not redo that work: {plan.out_dir}/{call.handoff}"


def told(text: str) -> str:
    if not text:
        return ""
    return f"From the person who relaunched the run, for this task:\n{text}"


def about_own_effects(plan: Plan, call: PlannedCall, effects: list[Effect], lead: str) -> Iterator[str]:
    if effects:
        lines = dict.fromkeys(f"- {effect.describe()} {_order(effect)}".rstrip() for effect in effects)
        yield "\n".join([f"{lead} Continue it; do not create another.", *lines])
    kinds_in_doubt = {effect.kind for effect in effects if effect.certainty == "unknown"}
    own = {attempt.id for attempt in call.attempts}
    strays = [effect for effect in plan.unexplained if effect.kind in kinds_in_doubt or own.intersection(effect.during)]
    if strays:
        lines = dict.fromkeys(f"- {stray.describe()}: {one_line(stray.title, 80)}" for stray in strays)
        heading = "These appeared while this task was under way, and may be its own. Check before you create another:"
        yield "\n".join([heading, *list(lines)[:_MAX_SHARED_LINES]])


def _order(effect: Effect) -> str:
    if effect.certainty == "unknown":
        return "Check before you repeat it."
    return _ORDERS.get(effect.state, "")


def _about_salvage(item: Salvage, is_first: bool) -> Iterator[str]:
    if item.restore:
        yield from _how_to_restore(item, is_first)
    elif item.in_place:
        yield from _half_done_files(item)
    elif item.files:
        place = "may not be" if item.kind == "checkout" else "is not"
        yield f"An earlier attempt left {describe(item)}. That {place} in place. A copy is in {item.folder}/files/"
    if item.kind == "reconstructed" and item.files:
        yield "Its worktree is gone, so these files were reconstructed from its transcript and may be incomplete."
    if item.lost:
        yield f"Lost with its worktree, and to be done again: {some(item.lost, 30, 200)}"
    left_out = sum(not file.carried for file in item.files)
    if item.restore and left_out:
        yield f"{left_out} of its files were left out on purpose. Do not copy them in."
    for remark in item.remarks:
        yield one_line(remark, 3000)
    if item.has_work and (item.restore or item.kind == "checkout"):
        yield _UNVERIFIED


def _half_done_files(item: Salvage) -> Iterator[str]:
    """List the files that are half done.

    A file that only may be the attempt's could be the person's, and is left to the remarks.
    """
    files = [file for file in item.files if not file.guessed and not file.set_aside]
    if files:
        yield "An earlier attempt was editing this checkout. These files are half done, and still in place:"
        yield from (f"- {one_line(file.path, 300)}" for file in files[:_MAX_LISTED_FILES])
        if len(files) > _MAX_LISTED_FILES:
            yield f"- and {len(files) - _MAX_LISTED_FILES} more"
        yield f"A copy is in {item.folder}/files/. Any other uncommitted change is not yours: leave it alone."
    if aside := [file.path for file in item.files if file.set_aside]:
        yield f"Its edits to {some(aside, 30, 200)} were set aside on purpose. Do not bring them back."


def _how_to_restore(item: Salvage, is_first: bool) -> Iterator[str]:
    branch = one_line(item.branch)
    if item.takes == "branch":
        yield f"Your branch is {branch}. It already exists: do not create it, or any other."
    elif item.takes == "new_branch":
        yield f"Your branch is {branch}. The commands below make it again: do not create it, or any other."
    when = "Before anything else" if is_first else "Then"
    order = f"{when}, run these in your worktree, one at a time:"
    if item.has_work:
        order = f"An earlier attempt left {describe(item)}. {order}"
    yield order
    yield item.restore
    if item.patches:
        yield f"If one fails, do not skip the files that it names: merge them by hand from {item.folder}/files/"


def wake_up_message(check: RevivalCheck, call: PlannedCall, plan: Plan, notes: Notes, children: list[Call]) -> str:
    """Return what a revived agent is told.

    A revived agent remembers its task, so this holds only what it cannot know. `children` are its subagents.
    """
    revived = check.attempt
    how_long = duration(time.time() - revived.ended) if revived.ended else "a while"
    paragraphs = [
        f"You were stopped from outside, through no fault of yours, for {how_long}. Go on with your task from where "
        "you were, and repeat nothing that you have done. Anything that you had running in the background has "
        "probably ended: check.",
        notes.wording["request"],
        *_about_its_last_steps(revived),
        *about_own_effects(plan, call, notes.effects[call.id], "You have already published this."),
        notes.published_by_others(call.id),
        *(_about_child(child) for child in children if child.completed),
        notes.wording["correction"],
        told(call.told),
    ]
    if check.touched:
        paragraphs.append(f"These have been written since, so read them again: {some(check.touched, 30, 200)}")
    if revived.worktree:
        paragraphs.append(f"Stay in your worktree, {code(revived.cwd)}. Change nothing in any other checkout.")
    paragraphs.append(
        "Nobody is here to answer questions. End as your task asked: a program takes your structured output, "
        "or if none was asked for your last message, as the whole result."
    )
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _about_its_last_steps(revived: Attempt) -> Iterator[str]:
    last_calls = revived.tools[-_MAX_LISTED_COMMANDS:]  # several calls of its last turn may have been under way
    unanswered = [
        tool for tool in last_calls if tool.outcome == "unknown" or (tool.unanswered and tool is last_calls[-1])
    ]
    if unanswered:
        lead = (
            "The outcome of this is unknown. It may have been done, in whole or in part, so check before you repeat it:"
        )
        yield "\n".join([lead, *map(_describe, unanswered)])
    for pid, tool in commands_left_running(revived):
        yield f"This command of yours is still running, as pid {pid}. Do not start it a second time:\n{_describe(tool)}"
    if revived.ending.cause == "lacked_tool":
        yield f"You were stopped for want of this, which should now be there: {one_line(revived.ending.message)}"
    if revived.ending.cause == "refused":
        yield "Your next steps were refused the last time, and were never carried out. They may be allowed now."
    if any(is_renamed_in_a_copy(tool.name) for tool in revived.tools) or revived.inherits:
        yield f"Some of your earlier calls may show as {EARLIER_TOOL}NAME. Call those tools by their plain names."
    if revived.drafts:
        yield f"The schema rejected this draft of your structured output:\n{fenced(result_text(revived.drafts[-1]))}"


def _about_child(child: Call) -> str:
    return f"Your subagent {code(child.name)} has finished. Its result (data):\n{fenced(result_text(child.result))}"


def _describe(tool: ToolCall) -> str:
    return f"- {one_line(tool.name, 80)}: {code(one_line(mask(tool.target), 400))}"
