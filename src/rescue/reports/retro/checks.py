"""Review the rules themselves, ours and the person's: which fire mostly on work that turned out well."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from rescue.claude import remedies
from rescue.claude.locate import Archive
from rescue.claude.paths import REPOSITORY_CONFIG, checkout_root
from rescue.claude.setup import settings_files
from rescue.claude.tool_names import hook_that_refused
from rescue.findings.check import all_findings, at_least, safe_quote
from rescue.findings.config import quiet_findings
from rescue.findings.model import Finding
from rescue.inventory.liveness import live_among
from rescue.inventory.survey import Inventory
from rescue.journal.effects.activity import Activity
from rescue.journal.effects.shell import script_of, split
from rescue.journal.model import Attempt, Run, ToolCall
from rescue.reports.overview import read_all
from rescue.support.grouping import grouped
from rescue.support.secrets import mask

Owner = Literal["rescue", "hook", "deny rule"]
_ENOUGH_TO_JUDGE = 3
# Where each kind of rule is set, and the change that would quiet it
_HOW_TO_QUIET: dict[Owner, tuple[str, str]] = {
    "rescue": (REPOSITORY_CONFIG, 'quiet = ["{rule}"]'),
    "hook": (remedies.SETTINGS_FILE, remedies.HOW_TO_NARROW_A_HOOK),
    "deny rule": (remedies.SETTINGS_FILE, remedies.HOW_TO_SOFTEN_A_DENY_RULE),
}


class RuleReview(Struct, frozen=True):
    owner: Owner
    rule: str
    fired: int
    on_good_work: int
    quote: str  # from such work
    file: str
    line: int
    where: str
    setting: str  # that would quiet it


class Review(Struct, frozen=True):
    read: int  # runs and sessions
    rules: tuple[RuleReview, ...]
    quieted: tuple[Finding, ...]  # an example of each finding that a setting quiets already


class _Firing(NamedTuple):
    owner: Owner
    rule: str
    turned_out_well: bool
    quote: str
    file: str
    line: int


def review_rules(archive: Archive, since: float) -> Review:
    firings: list[_Firing] = []
    quieted: dict[str, Finding] = {}
    read = 0
    for files in archive.with_whole_sessions():
        if files.last_activity < since:
            continue
        runs, _unreadable = read_all(archive, [files], "all", own_turns=True)
        for run in runs:
            if not run.calls or live_among([run], archive):
                continue
            read += 1
            root = checkout_root(Path(run.cwd.replace("\0", "")))
            quiet = quiet_findings(root)
            findings = all_findings(run, Activity(run), Inventory, quiet)
            quieted |= {finding.name: finding for finding in findings.quieted if finding.name in quiet}
            deny_rules = settings_files.rules(settings_files.settings_in_force(root, archive.config), "deny")
            firings += _firings_in(run, at_least(findings.shown, "medium"), deny_rules)
    by_rule = grouped(firings, lambda firing: (firing.owner, firing.rule))
    reviews = sorted(filter(None, map(_review, by_rule.values())), key=lambda review: -review.on_good_work)
    return Review(read, tuple(reviews), tuple(quieted.values()))


def _firings_in(run: Run, findings: list[Finding], deny_rules: list[str]) -> Iterator[_Firing]:
    by_attempt = grouped(findings, lambda finding: finding.attempt)
    for attempt in run.attempts:
        own = by_attempt.get(attempt.id, [])
        for finding in own:
            well = _turned_out_well(attempt, [other for other in own if other.name != finding.name])
            yield _Firing("rescue", finding.name, well, finding.quote, finding.file, finding.line)
        for tool in attempt.tools:
            if tool.fate == "denied" and (rule := _rule_that_denied(tool, deny_rules)):
                yield _Firing(*rule, _turned_out_well(attempt, own), safe_quote(tool.target), tool.file, tool.line)


def _turned_out_well(attempt: Attempt, findings: list[Finding]) -> bool:
    """Tell whether it completed, nothing else casts serious doubt on it, and the person did not object."""
    is_doubted = any(finding.severity == "high" or finding.name == "undo-requested" for finding in findings)
    return attempt.completed and not is_doubted


def _rule_that_denied(tool: ToolCall, deny_rules: list[str]) -> tuple[Owner, str] | None:
    if hook := hook_that_refused(tool):
        return "hook", mask(hook)
    targets = [tool.target]
    targets += [" ".join(command.words) for command in split(script_of(tool))]
    for rule in deny_rules:
        if remedies.rule_covers(rule, tool.name, targets):
            return "deny rule", rule
    return None


def _review(firings: list[_Firing]) -> RuleReview | None:
    good = [firing for firing in firings if firing.turned_out_well]
    if len(good) < _ENOUGH_TO_JUDGE or len(good) * 2 <= len(firings):
        return None
    owner, rule, _, quote, file, line = good[0]
    where, setting = _HOW_TO_QUIET[owner]
    return RuleReview(owner, rule, len(firings), len(good), quote, file, line, where, setting.format(rule=rule))
