"""The last line of `rescue status`: the chain's next step, and the way to take it by hand."""

import time
from pathlib import Path

from rescue.generator import names
from rescue.generator.checklist.progress import StepState
from rescue.journal.standing import Standing
from rescue.planner.model import CHECKOUT_KINDS, REFUSED, Plan, why_there_is_no_script
from rescue.support.text import count, local_time, shell_word


def next_step_in_words(standing: Standing, plan: Plan, steps: list[StepState], launched: bool, done: bool) -> str:
    command = standing.next_step.command
    if standing.verdict == "being_finished":
        return f"{standing.sentence}. Leave it to that."
    if standing.verdict == "waiting":
        return f"{standing.sentence}. Answer it with: {command}"
    if standing.verdict == "live":
        return f"{standing.sentence}. Follow it with: {command}"
    if standing.verdict == "redone":
        return f"Its work has been done anew. Next: {command}"
    if standing.finished and (launched or done):
        return _after_the_end(command, steps, done)

    by_hand = "" if launched else _by_hand(plan, steps)
    if not by_hand:
        return f"Go on with: {command}"
    if plan.will_throw or not plan.launch_sentence or standing.finished:
        return by_hand
    checkout_needs_a_step = any(step.kind in CHECKOUT_KINDS and not step.done for step in steps)
    if checkout_needs_a_step and not plan.to_revive:
        return f"{by_hand}\nAnd then: {command}"
    if plan.to_revive:
        return f"Run `{command}`, which continues {count(len(plan.to_revive), 'agent')}. Or: {by_hand}"
    return f"Run `{command}`. Or: {by_hand}"


def _after_the_end(command: str, steps: list[StepState], done: bool) -> str:
    results = f"Next: {command}"
    if not done:
        return f"{results}\nLook at what is not ticked above before you remove anything."
    if not all(step.done for step in steps if step.kind == "remove"):
        return f"{results}\nOnly the optional clean-up is left."
    return f"{results}\nNothing is left to do."


def _by_hand(plan: Plan, steps: list[StepState]) -> str:
    """Return the next thing to do for a person who launches the plan's script themselves."""
    waiting = [step for step in steps if not step.done and step.kind != "remove"]
    harmless = [step for step in waiting if not step.destructive]
    script = shell_word(Path(plan.out_dir, names.HARMLESS_STEPS))
    if any(step.kind == "free" for step in harmless):
        return f"Free the branches with: sh {script}"
    if harmless:
        return f"{harmless[-1].title} with: sh {script}"
    if waiting:
        return f"{waiting[0].title} with: {waiting[0].command}"
    if plan.outcome in REFUSED:
        return " ".join(why_there_is_no_script(plan))
    if plan.will_throw:
        return f"Mend the script, which would throw again, and give it to: rescue plan {plan.run_id} --script FILE"
    if not plan.launch_sentence:
        return ""

    start = "Start"
    if plan.resets_at and plan.resets_at > time.time():
        start = f"After the limit resets at {local_time(plan.resets_at)}, start"
    session = f"`{plan.launch_command}`"
    if plan.launch_command == "claude":
        session = "Claude Code"
    return f"{start} {session} in {plan.launch_dir} and paste, only once: {plan.launch_sentence}"
