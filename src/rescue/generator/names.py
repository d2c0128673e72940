"""What is called what in a plan's folder. Released plans use these names, so none may change."""

from pathlib import Path

from rescue.claude.paths import REVIVED, UNPACKED, previous_plan

PLAN = "plan.json"
CHECKLIST = "CHECKLIST.md"
BRIEF = "BRIEF.md"
SCRIPT = "narrowed.js"
ORIGINAL = "original.js"
EDITED = "edited.js"  # the copy that `rescue edit` opens
ANSWERS = "answers"  # results that the person wrote in the wizard
HARMLESS_STEPS = "free-branches.sh"
REMOVALS = "clean-up.sh"
CHECKOUT_STEPS = "mend-checkout.sh"
UNDO = "undo-clean-up.sh"  # a new plan keeps it, unless it has removals of its own
IGNORE_FILE = ".gitignore"
RESULT = "result.txt"  # of the whole chain, in the folder of its first run
DATA = "data"
LAUNCH = "launch"  # the script that `rescue finish` launched, with its data scripts
FACTS = "facts"
HANDOFF = "handoff"
SALVAGE = "salvage"

# Each plan writes these anew. Whatever else is in the folder is kept.
_SCRIPTS = (SCRIPT, HARMLESS_STEPS, CHECKOUT_STEPS, REMOVALS)
WRITTEN_ANEW = (PLAN, CHECKLIST, BRIEF, *_SCRIPTS, IGNORE_FILE, DATA, FACTS, HANDOFF, SALVAGE)

WRITTEN_BY_RESCUE = (*WRITTEN_ANEW, ORIGINAL, UNDO, LAUNCH, RESULT, REVIVED, UNPACKED)


def current(folder: Path) -> Path:
    """Return where the last whole plan is. A kill between two renames leaves it set aside, until the next plan."""
    if not folder.exists() and previous_plan(folder).exists():
        return previous_plan(folder)
    return folder
