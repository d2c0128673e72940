"""What `rescue finish` writes into Claude Code's files, so that they tell of its revivals without a file of ours."""

from rescue.support.patterns import regex

# A line of this type ends the copy in a revived agent's transcript. The new attempt starts after it.
REVIVAL_LINE = "rescue-revival"
# A field of the journal lines that we wrote, and the runtime did not.
STAGED = "stagedByRescue"
# A forked main session has no such line, so there its message starts with this.
FORK_MARK = "[rescue: going on as {attempt}]"
# Our hook stops an agent with one of these, and the runtime notes that in the agent's transcript.
LACKED_TOOL = "rescue stopped this agent, since it lacks what the run had: "
NOT_CONTINUED = "rescue stopped this agent, since Claude Code started it afresh and not from its conversation."
CANNOT_TELL_IF_CONTINUED = "rescue stopped this agent, since it cannot tell whether Claude Code continued it."
CLASSIFIER_IS_OUT = "rescue stopped this agent, since auto mode's classifier could not be reached."
# Set in each Claude Code that `rescue` starts: to the folder of a launcher's orders, or to one of the next two.
SESSION_VARIABLE = "RESCUE_SESSION"
REOPENED = "reopened:"  # followed by the id of the session
PROBE = "probe"
HOOK_CANNOT_RUN = "The hook of rescue cannot run."
HALTED = "rescue stopped this, since a cap was reached or it was told to stop."
# Our hook's context for a prompt that `rescue` sent holds this, so that the prompt never counts as the person's.
OUR_PROMPT = "[rescue sent the message above]"
PROOF_VARIABLE = "RESCUE_HOOK_PROOF"  # names a file, into which the plugin's hook writes its version
# What our hook tells a probe.
HOOK_RAN = "rescue-hook-ran"

_LABEL_SUFFIX = regex(r" \((?:revives|replaces) ([\w-]+)\)(?: \(retry \d+\))?$")  # build:a (revives a1b2c3)
_SIDE_RUN = regex(r"(wf_[\w-]+)-revived-[0-9a-f]{8}")  # wf_1c9e02aa-4f1-revived-0a1b2c3d
_RESUMES = regex(r"The rescue plugin did not resume ([\w-]+)")
_LONGEST_RESUMING_SCRIPT = 400


def label_after(label: str, attempt_id: str, revives: bool) -> str:
    """The label of an agent that takes over from this attempt."""
    return f"{label} ({'revives' if revives else 'replaces'} {attempt_id})"


def split_label(label: str) -> tuple[str, str]:
    """The script's own label, and the id of the attempt that the agent took over from, if any."""
    found = _LABEL_SUFFIX.search(label)
    return (label[: found.start()], found[1]) if found else (label, "")


def is_label_of_a_revival(label: str) -> bool:
    found = _LABEL_SUFFIX.search(label)
    return found is not None and found[0].startswith(" (revives")


def script_copy_name(run_id: str) -> str:
    """Return the name of our copy of a script that a hook put in place of the one that Claude gave."""
    return f"rescue-launch-{run_id}.js"


def side_run_id(run_id: str, suffix: str) -> str:
    """The id of a run that only takes some agents of `run_id` on. A session's id lacks the prefix that it needs."""
    return f"wf_{run_id.removeprefix('wf_')}-revived-{suffix[:8]}"


def owners_of_side_run(run_id: str) -> tuple[str, ...]:
    """The ids that its run or session may have. Empty if this is no side run."""
    found = _SIDE_RUN.fullmatch(run_id) if "-revived-" in run_id else None
    return (found[1], found[1].removeprefix("wf_")) if found else ()


def script_that_resumes(run_id: str) -> str:
    """Return a script that asks our hook to resume a run from any session. Without the hook it starts nothing."""
    meta = "export const meta = { name: 'rescue', description: 'Go on with an interrupted run' }"
    return f"{meta}; throw new Error('The rescue plugin did not resume {run_id}')"


def run_resumed_by(script: str) -> str:
    """Return the id that a script from `script_that_resumes` names, or ""."""
    found = _RESUMES.search(script) if len(script) < _LONGEST_RESUMING_SCRIPT else None
    return found[1] if found else ""
