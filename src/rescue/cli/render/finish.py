"""How `rescue finish` came out."""

import shlex

from rescue.cli.render.ending import show_removals
from rescue.cli.render.screen import Screen
from rescue.finish.model import FinishReport
from rescue.support.documents import result_text
from rescue.support.text import count, one_line, some

_MAX_WARNINGS = 6


def show_outcome(screen: Screen, report: FinishReport) -> None:
    if report.stopped in ("dry_run", "declined"):
        screen.heading(report.message, style="")
        return
    if report.finished:
        screen.heading(f"{report.chain[0]} has finished. Its result:", "bold green")
        screen.block(result_text(report.result))
    else:
        screen.heading(f"{report.chain[0]} has not finished. {report.message}", "bold yellow")
        if report.missing:
            screen.line(f"{count(len(report.missing), 'call')} missing: {some(report.missing, 8)}")
    screen.gap()
    for denial in report.denials:
        screen.warning(
            f"{one_line(denial.label, 40)} gave its result after it was denied {', '.join(denial.tools)}, so its work "
            f"may not be done. To repeat it, allow that and add: --rerun {shlex.quote(one_line(denial.label, 60))}"
        )
    for group in report.duplicates:
        screen.warning(f"Duplicates: {' and '.join(group)}")
    for warning in report.warnings[:_MAX_WARNINGS]:
        screen.warning(warning)
    if not report.finished:
        screen.heading("Next")
        screen.command(report.next.replace("\n", "\n  "), style="")
        return
    show_removals(screen, list(report.steps), report.out_dir, "If you like")
    if report.resume:
        screen.heading("To take the result back to the conversation that launched the run:")
        screen.command(report.resume)
