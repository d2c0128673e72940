"""An effect: something that outlasts the attempt that made it, such as a pull request."""

from typing import Literal

from msgspec import Struct

from rescue.support.text import one_line

Kind = Literal["pr", "issue", "comment", "push", "tag", "release", "merge", "other"]
# confirmed: the remote has it. reported: a transcript or a result says so. unknown: the command gave no answer.
Certainty = Literal["confirmed", "reported", "unknown"]

KIND_WORDS: dict[Kind, str] = {
    "pr": "PR",
    "issue": "issue",
    "comment": "comment",
    "push": "branch",
    "tag": "tag",
    "release": "release",
    "merge": "merge of",
    "other": "action",
}


class Effect(Struct, frozen=True):
    """Something that an attempt did beyond its worktree."""

    kind: Kind
    certainty: Certainty = "reported"
    url: str = ""
    ref: str = ""  # a branch or a tag; for a comment or a merge, what it was on
    title: str = ""
    state: str = ""  # open, draft, merged, closed, or gone
    attempt: str = ""  # empty when no attempt explains it
    label: str = ""
    files: tuple[str, ...] = ()  # what a pushed branch changed
    during: tuple[str, ...] = ()  # for one that no attempt explains, those that were at work when it appeared

    @property
    def subject(self) -> str:
        """Return the best name that there is for the thing."""
        if self.url:
            return self.url
        if self.ref and self.kind != "issue":
            return self.ref
        return self.title

    def describe(self) -> str:
        lead = KIND_WORDS[self.kind]
        if self.kind in ("comment", "pr") and self.ref and not self.url:
            lead += " on"
        description = f"{lead} {one_line(self.subject, 300)}".strip()

        if self.certainty == "unknown" and self.url:
            return f"{description} (likely: a command printed this address)"
        if self.certainty == "unknown":
            return f"{description} (may exist: the command gave no answer)"
        if self.state:
            return f"{description} ({self.state})"
        return description


def without_owner(head: str) -> str:
    """Return the branch alone. A branch of a fork is written `owner:branch`."""
    return head.rpartition(":")[2]
