"""What a conversation is told of one of its runs. A notice is given again until Claude has had a turn with it."""

from pathlib import Path
from typing import Any

from rescue.claude import hooks
from rescue.claude.conversation import Conversation, read_conversation
from rescue.claude.hooks import HookInput
from rescue.claude.locate import Archive
from rescue.claude.versions import continues_staged_agents
from rescue.finish import armed, telling
from rescue.finish.telling import Notice
from rescue.journal.chain import Chain, read_chain
from rescue.journal.finishes import chain_folder, finish_at_work_on
from rescue.plugin.notices import MEMORY, RESCUE_OF, UNSETTLED, is_taken_up, stamp_of
from rescue.plugin.settings import resumes_are_rescued
from rescue.reports.overview import Summary, summary_of
from rescue.support.state import recall, remembering
from rescue.support.text import one_line

# What a SessionStart hook has said reaches the transcript only with the first prompt. This holds it until then.
_SAID_AT_THE_START = "said-at-the-start"


def notices_of(run_ids: list[str], given: HookInput, heard: dict[str, Any]) -> list[Notice]:
    archive = Archive()
    standings = {}
    for run_id in run_ids:
        if run_id in archive.runs:
            standing = summary_of(archive, archive.runs[run_id])
            standings[standing.original_id] = standing
            if run_id != standing.original_id:
                _remember(run_id, RESCUE_OF + standing.original_id)

    due = []
    for original_id, standing in standings.items():
        if standing.verdict == "live":
            continue
        chain = read_chain(archive, archive.runs[standing.run_id])
        key = _key_of(chain, standing)
        tag = telling.tag_of(original_id, key)
        conversation = _conversation_of(given, chain, tag)
        is_heard = bool(conversation.heard) or heard.get(original_id, "").endswith(f" {key}")
        notice = None if is_heard else _notice_of(chain, standing, conversation, key)
        if not notice:
            is_settled = standing.finished or not is_taken_up(original_id, given.cwd)
            _remember(original_id, f"{stamp_of(original_id) if is_settled else UNSETTLED} {key}")
        elif not _was_said_at_the_start(tag, given):
            due.append(notice._replace(for_claude=f"{tag} {notice.for_claude}"))
    return due


def _conversation_of(given: HookInput, chain: Chain, tag: str) -> Conversation:
    transcript = Path(given.transcript)
    if not transcript.is_file():
        return Conversation(transcript.stem, transcript)
    return read_conversation(transcript, chain.run_ids, [tag])


def _remember(run_id: str, state: str) -> None:
    if recall(MEMORY).get(run_id) != state:
        with remembering(MEMORY) as heard:
            heard[run_id] = state


def _was_said_at_the_start(tag: str, given: HookInput) -> bool:
    """Return whether this very process has been given the notice, and is about to pass it on."""
    with remembering(_SAID_AT_THE_START) as said:
        was_said = said.pop(tag, None) == hooks.claude_pid()
        if given.event == hooks.SESSION_START:
            said[tag] = hooks.claude_pid()
    return was_said and given.event != hooks.SESSION_START


def _key_of(chain: Chain, standing: Summary) -> str:
    if standing.finished:
        return telling.key_of_the_result(chain)
    if _who_goes_on(standing):
        return f"{chain.newest.id}:being-finished"
    if standing.verdict == "gave_up":
        return f"{chain.newest.id}:gave-up-{round(standing.changed)}"
    return f"{chain.newest.id}:partial"


def _who_goes_on(standing: Summary) -> str:
    activity = finish_at_work_on(*standing.chain)
    if activity and activity.has_taken_over:
        return activity.sentence
    from rescue.finish.guard import will_take_over

    return "the guard of `rescue` is armed" if will_take_over(standing.run_id) else ""


def _notice_of(chain: Chain, standing: Summary, conversation: Conversation, key: str) -> Notice | None:
    name = telling.name_of(chain)
    if standing.verdict == "finished":
        return _notice_of_doubts(chain, key)
    if standing.finished:
        return _notice_of_the_result(chain, conversation.session)
    if who := _who_goes_on(standing):
        if _guard_will_give_way(standing, conversation):
            return Notice(key, "", telling.result_is_partial(chain, standing.reason, "", resume_is_safe=True))
        line = f"rescue: {name} is being finished: {who}."
        return Notice(key, line, telling.result_is_partial(chain, standing.reason, who, resume_is_safe=False))
    if standing.verdict == "gave_up":
        line = f"rescue: {name}: {standing.reason}. Next: {standing.next}"
        return Notice(key, one_line(line, 600), telling.rescue_gave_up(chain, standing.reason, standing.next))
    if chain.merged.kind == "session" or standing.may_have_been_stopped or not resumes_are_rescued():
        return None
    is_safe = continues_staged_agents(conversation.version)
    return Notice(key, "", telling.result_is_partial(chain, standing.reason, "", is_safe))


def _guard_will_give_way(standing: Summary, conversation: Conversation) -> bool:
    """Return whether a guard that would go on in this conversation leaves it to the person, who is writing there."""
    consent = armed.consent_for(armed.root_of(standing.folder))
    is_guarded = any(armed.read_followed(run_id) for run_id in standing.chain)
    return is_guarded and bool(consent and consent.get("in_conversation") and conversation.written_since_the_launch)


def _notice_of_the_result(chain: Chain, session: str) -> Notice:
    from rescue import recover
    from rescue.finish.history import read_history
    from rescue.finish.reporting import notice_of_the_result

    case = recover.open_case(chain.newest.id, recover.Options(offline=True, only_looking=True))
    return notice_of_the_result(case, read_history(chain_folder(chain.original_id)), session)


def _notice_of_doubts(chain: Chain, key: str) -> Notice | None:
    """Tell of a proven harm in a run that needed no rescue."""
    from rescue.findings.check import high_findings_in

    doubts = [f"{one_line(finding.label, 40)}: {finding.message}" for finding in high_findings_in(chain.merged)]
    if not doubts or chain.merged.kind == "session":
        return None
    line = f"rescue: {one_line(doubts[0], 300)} See: rescue check {chain.newest.id}"
    return Notice(key, line, f"rescue has read the run {chain.newest.id}. {telling.with_cautions(doubts)}")
