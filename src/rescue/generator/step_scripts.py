"""The shell scripts in a plan's folder, which take its steps."""

from rescue.generator import names
from rescue.planner.case import Case
from rescue.planner.model import Step
from rescue.planner.steps import REPOSITORY_VARIABLE
from rescue.support.grouping import grouped


def script_of(step: Step) -> str:
    """Return the name of the script that holds the step."""
    if not step.destructive:
        return names.HARMLESS_STEPS
    if step.kind == "remove":
        return names.REMOVALS
    return names.CHECKOUT_STEPS


def step_scripts(steps: tuple[Step, ...], case: Case) -> dict[str, str]:
    """Return the text of each script, by its name."""
    scripts = {}
    for name, its_steps in grouped(steps, script_of).items():
        scripts[name] = _script([(step.title, step.command) for step in its_steps])
    undos = [(f"Undo: {step.title}", step.undo) for step in steps if step.undo]
    if undos:
        scripts[names.UNDO] = _script(undos, head=_way_to_the_repository(case))
    return scripts


def _script(titled_commands: list[tuple[str, str]], head: str = "") -> str:
    """Write a script in which a command that fails does not stop the others."""
    lines = "".join(f"\n# {title}\n{command} || failed=1\n" for title, command in titled_commands)
    return f'#!/bin/sh\n{head}failed=0\n{lines}\nexit "$failed"\n'


def _way_to_the_repository(case: Case) -> str:
    """Return a line with which the undo finds the repository from its own place, since both may have moved."""
    repository = case.inventory.repository
    if not repository or not case.out_dir.is_relative_to(repository.main):
        return ""
    up = "/.." * len(case.out_dir.relative_to(repository.main).parts)
    return f'{REPOSITORY_VARIABLE}=$(cd "$(dirname "$0"){up}" && pwd -P)\n'
