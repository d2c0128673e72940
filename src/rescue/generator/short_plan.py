"""A plan in a size that Claude Code shows the model whole, however large the run."""

import time
from collections import Counter
from typing import Any

from rescue.claude.api_errors import cause_in_words
from rescue.generator import names
from rescue.planner.model import Plan
from rescue.support.text import one_line, shell_word, some

# Below this, by price, a revival is not worth a trip to a terminal.
_SAVING_WORTH_A_TERMINAL = 20_000
_MAX_ITEMS = 4


def short_form(plan: Plan) -> dict[str, Any]:
    """Return only what it takes to act on the plan, without empty fields."""
    gaps = plan.gaps
    harmless = any(not step.destructive for step in plan.steps)
    must_wait = plan.resets_at is not None and plan.resets_at > time.time()
    doubts = [f"{finding.label}: {finding.message}" for finding in plan.findings]
    fields = {
        "run_id": plan.run_id,
        "outcome": plan.outcome,
        "will_throw": plan.will_throw,
        "reuse": len(plan.having("reuse")),
        "run": len(plan.having("run")),
        "died": dict(Counter(cause_in_words(call.cause, call.limit) for call in gaps)),
        "published": some((effect.describe() for effect in plan.effects), _MAX_ITEMS, 100),
        "saved": some((item.label for item in plan.salvage if item.has_work), _MAX_ITEMS),
        "not_checked": some(plan.not_checked, _MAX_ITEMS),
        "duplicates": len(plan.duplicates),
        "doubts": [one_line(doubt, 140) for doubt in doubts[:_MAX_ITEMS]],
        "warnings": [one_line(warning, 600) for warning in plan.warnings[:_MAX_ITEMS]],
        "resets_at": plan.resets_at if must_wait else None,
        "finish_is_better": must_wait or plan.cost_revival_saves >= _SAVING_WORTH_A_TERMINAL,
        "first_run": _script(plan, names.HARMLESS_STEPS, harmless),
        "for_the_user_first": _script(plan, names.CHECKOUT_STEPS, any(step.needs_the_person for step in plan.steps)),
        "for_the_user_afterwards": _script(plan, names.REMOVALS, any(step.kind == "remove" for step in plan.steps)),
        "launch": plan.launch,
        "launch_dir": plan.launch_dir,
        "launch_with": plan.launch_command,
        "out_dir": plan.out_dir,
    }
    return {name: value for name, value in fields.items() if value or name in ("reuse", "run")}


def _script(plan: Plan, name: str, exists: bool) -> str:
    if not exists:
        return ""
    return f"sh {shell_word(f'{plan.out_dir}/{name}')}"
