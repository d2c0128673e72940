"""The fix that suits a failure: a template, or what a judge fitted to the case."""

from msgspec import Struct
from msgspec.structs import asdict

from rescue.claude.remedies import Remedy, remedies
from rescue.findings.model import Severity
from rescue.reports.retro.failures import CaughtFailure
from rescue.reports.retro.judge import FittedFix

MAX_FIXES = 2
_KINDS_THAT_EDIT_THE_SCRIPT = ("script", "check")


class Fix(Struct, frozen=True):
    """A remedy, from `id` to `snippet`, and then the failure that calls for it."""

    id: str
    kind: str
    title: str
    where: str
    snippet: str
    failure: str
    severity: Severity
    what: str
    label: str
    quote: str
    file: str
    line: int
    is_the_judges: bool = False

    @property
    def edits_the_script(self) -> bool:
        return self.kind in _KINDS_THAT_EDIT_THE_SCRIPT and not self.is_the_judges


def lesson_for(failure: CaughtFailure) -> str:
    """Return the title of the failure's fix, if its conditions are facts."""
    if failure.why_no_fix:
        return ""
    return remedies()[failure.name].title


def template_for(failure: CaughtFailure) -> Fix | None:
    remedy = remedies().get(failure.name)
    if not remedy:
        return None
    return _fix(remedy, remedy.snippet_with(failure.rule), failure, is_the_judges=False)


def fitted_to(failure: CaughtFailure, fitted: FittedFix) -> Fix:
    remedy = Remedy(id=f"judges-fix-for-{failure.name}", **asdict(fitted))
    return _fix(remedy, fitted.snippet, failure, is_the_judges=True)


def _fix(remedy: Remedy, snippet: str, failure: CaughtFailure, is_the_judges: bool) -> Fix:
    return Fix(
        id=remedy.id,
        kind=remedy.kind,
        title=remedy.title,
        where=remedy.where,
        snippet=snippet,
        failure=failure.name,
        severity=failure.severity,
        what=failure.what,
        label=failure.label,
        quote=failure.quote,
        file=failure.file,
        line=failure.line,
        is_the_judges=is_the_judges,
    )
