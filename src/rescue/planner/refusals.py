"""Why a plan has no script although the run's is at hand: the fact, and the next step."""

from rescue.planner.model import Plan


def why_there_is_no_script(plan: Plan) -> tuple[str, str]:
    if plan.outcome == "needs_args":
        return (
            "The script reads `args`, and what it was given is lost, so it was not narrowed.",
            f"Give them with: rescue plan {plan.run_id} --args JSON",
        )
    version = f"Claude Code {plan.runtime}".strip()
    return (
        f"{version} recorded its prompts in a way that this rescue cannot match, so every call would run again.",
        f"Upgrade rescue. Until then, see `rescue results {plan.run_id}` or {plan.out_dir}/facts/",
    )
