"""Work out the rights and restrictions of a chain's next launch."""

import os
import shlex

from rescue.claude.setup.access import Access, dollars_in
from rescue.claude.setup.flags import BUDGET, Flag, as_words, masked, parse_flags, with_absolute_paths
from rescue.claude.setup.run_had import what_a_pack_had, what_the_run_had
from rescue.claude.setup.session_notes import restrictions_of_later_launches
from rescue.finish.model import Settings
from rescue.planner.case import Case

AS_BEFORE = "--as-before"
DESPITE_REFUSALS = "--despite-refusals"
CHANGE_PAYER = "--change-payer"


def access_for(case: Case, settings: Settings) -> Access:
    """Return the access of the next launch. It is read again before each round."""
    chain = case.chain
    typed = with_absolute_paths(parse_flags(settings.flags), os.getcwd())
    for budget in typed.only(BUDGET):
        dollars_in(budget)
    if case.run.is_from_a_pack:
        had = what_a_pack_had(chain.setup)
    else:
        had = what_the_run_had(chain.original_id, chain.runs, case.run, chain.setup)
    later_ids = [run_id for run_id in chain.run_ids if run_id != chain.original_id]
    return Access(
        had=had,
        typed=typed,
        as_before=settings.as_before,
        despite_refusals=settings.despite_refusals,
        changes_payer=settings.change_payer,
        later=restrictions_of_later_launches(chain.original_id, later_ids),
        launch_dir=case.launch_dir,
    )


def command_line(
    settings: Settings, *more: Flag, without: tuple[str, ...] = (), as_before: bool = False, also: str = ""
) -> str:
    """Return the command that was typed, with inline JSON masked.

    `more` and `without` change the flags after `--`, and `also` is one more flag of our own.
    """
    words = list(settings.command)
    if (as_before or settings.as_before) and AS_BEFORE not in words:
        words.append(AS_BEFORE)
    if also and also not in words:
        words.append(also)
    flags = [*parse_flags(settings.flags).without(*without), *more]
    if flags:
        words += ["--", *as_words(masked(flags))]
    return shlex.join(words)
