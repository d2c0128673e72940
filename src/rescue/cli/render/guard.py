"""What bare `rescue guard` shows: where it is armed, whether it could act, and the end of its logs."""

from pathlib import Path

import click

from rescue.claude import plugins
from rescue.cli.options import print_json
from rescue.finish import armed
from rescue.finish.armed import Consent
from rescue.finish.guard import guards_at_work
from rescue.support.text import duration, printable

_LOG_LINES = 8


def show_the_guard(root: Path, as_json: bool) -> None:
    consent, at_work = armed.consent_for(root), guards_at_work(root)
    problems = plugins.problems(consent["claude"], consent["flags"], root) if consent else []
    run_ids = list(dict.fromkeys([*at_work, *_last_followed(root)]))
    if as_json:
        pids = {run_id: process.pid for run_id, process in at_work.items()}
        print_json(
            {
                "repository": root,
                "armed": consent is not None and not problems,
                "in_conversation": bool(consent and consent.get("in_conversation")),
                "everywhere": armed.consent_everywhere() is not None,
                "problems": [problem._asdict() for problem in problems],
                "all_armed": armed.all_armed(),
                "runs": [{"run_id": it, "pid": pids.get(it), "log": armed.file_of(it, ".log")} for it in run_ids],
            }
        )
        return

    lines = _about_the_consent(root, consent, problems)
    for run_id in run_ids:
        state = f"It last followed {run_id}"
        if run_id in at_work:
            state = f"At work on {run_id}, as pid {at_work[run_id].pid}"
        log = armed.file_of(run_id, ".log")
        lines += ["", f"{state}. From {log}:"]
        lines += [f"  {line}" for line in log.read_text(errors="replace").strip().splitlines()[-_LOG_LINES:]]
    click.echo(printable("\n".join(lines)))


def _last_followed(root: Path) -> list[str]:
    ours = [run_id for run_id, followed in armed.followed_runs().items() if followed["root"] == str(root)]
    logs = {run_id: armed.file_of(run_id, ".log") for run_id in ours}
    with_a_log = [run_id for run_id in ours if logs[run_id].exists()]
    return sorted(with_a_log, key=lambda run_id: logs[run_id].stat().st_mtime)[-1:]


def _about_the_consent(root: Path, consent: Consent | None, problems: list[plugins.Problem]) -> list[str]:
    if consent and problems:
        lines = [f"The guard cannot act in {root}, although you have agreed to it {_caps_of(consent)}."]
        return lines + [f"  {problem.fact} {problem.mend}" for problem in problems]
    if consent:
        lines = [
            f"The guard is armed for {'this machine' if consent.get('everywhere') else root}, {_caps_of(consent)}."
        ]
        if consent.get("in_conversation"):
            lines.append("Claude goes on with your whole request, in your conversation.")
    elif armed.consent_everywhere() and armed.is_inside(root):
        lines = ["The guard is on for this machine's repositories. Run this in one of them to check it."]
    else:
        lines = [f"The guard is off for {root}. To arm it: rescue guard on"]
    return lines + [f"It is on for {other}." for other in armed.all_armed() if other != str(root)]


def _caps_of(consent: Consent) -> str:
    caps = f"with at most {duration(consent['max_seconds'])} and {consent['max_tokens']:,} tokens"
    if consent.get("everywhere"):
        return f"{caps} for all runs together"
    return f"{caps} for a run"
