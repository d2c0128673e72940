"""Observe the conversation that launched a run, for a rescue that is to go on in it."""

import math
import time
from pathlib import Path

from rescue.claude.api_errors import limited_model, trouble_of
from rescue.claude.conversation import Conversation, news_of_the_task, read_conversation, transcript_of
from rescue.claude.launch import in_conversation
from rescue.claude.launch.model import Host
from rescue.claude.locate import config_folder
from rescue.claude.main_transcripts import is_a_launcher
from rescue.claude.probe import Probe
from rescue.claude.quits import may_have_been_quit
from rescue.claude.runs.launches import read_launches
from rescue.claude.runs.revivals import ending_of_session
from rescue.claude.sessions import OpenSession, open_sessions
from rescue.claude.setup.access import Access
from rescue.finish import telling
from rescue.finish.decide.facts import ConversationFacts
from rescue.finish.history import Failure, History
from rescue.finish.model import Settings
from rescue.journal.chain import Chain

_SECONDS_FOR_THE_NEWS = 15  # from the end of a run to the turn in which Claude hears of it


def conversation_of(chain: Chain) -> Conversation | None:
    """Return the person's conversation that last launched the run, if it is in this Claude Code's folder."""
    for run in reversed(chain.runs):
        for session in run.sessions:
            transcript = transcript_of(session, config_folder())
            if transcript and not run.is_from_a_pack and not is_a_launcher(session):
                return read_conversation(transcript, chain.run_ids, _texts_of_the_result(chain, transcript))
    return None


def _texts_of_the_result(chain: Chain, transcript: Path) -> list[str]:
    """Return the texts that show, in a conversation, that it has been given the chain's result."""
    texts = [telling.tag_of(chain.original_id, telling.key_of_the_result(chain))]
    if hosted_the_last_launch(chain, transcript.stem) and chain.newest.kind == "workflow":
        texts += [news_of_the_task(launch.task_id) for launch in read_launches([str(transcript)], chain.newest.id)[-1:]]
    return texts


def hosted_the_last_launch(chain: Chain, session: str) -> bool:
    """Return whether Claude Code itself gives this session the chain's result."""
    return session in chain.newest.sessions and not any(attempt.apart for attempt in chain.newest.attempts)


def facts_of(
    conversation: Conversation | None, chain: Chain, access: Access, probe: Probe, settings: Settings, history: History
) -> ConversationFacts:
    if not conversation:
        return ConversationFacts(obstacle="no conversation of yours on this machine launched it")
    process = open_sessions(config_folder()).get(conversation.session)
    host, obstacle = _host_of(conversation, process, access, probe)
    unseen = [words for words in conversation.written_since_the_launch if words.at > settings.words_seen_at]
    return ConversationFacts(
        host=host,
        obstacle=obstacle,
        person_wrote=unseen[-1].text if unseen else "",
        wrote_meanwhile=any(words.at > settings.asked_at for words in unseen),
        was_quit=not process and _was_quit_at_work(conversation, chain, settings, history),
        was_interrupted=conversation.last_turn == "interrupted",
        has_answered=has_answered(conversation, chain),
        is_answering=is_answering(conversation, chain, process),
        failure=failure_of(conversation),
    )


def _was_quit_at_work(conversation: Conversation, chain: Chain, settings: Settings, history: History) -> bool:
    """Return whether the person closed the conversation in the middle of a turn or a launch of ours."""
    if not history.conversation_since or history.conversation_refused:
        return False
    cut_off_the_run = hosted_the_last_launch(chain, conversation.session) and not chain.newest.over
    if not (cut_off_the_run or conversation.last_turn == "unfinished" or work_on_the_result(conversation, chain)):
        return False
    since = max(history.conversation_since, settings.asked_at)
    was_stopped = in_conversation.was_stopped_in_the_background(conversation.session, since)
    return was_stopped or may_have_been_quit(conversation.transcript, since)


def _host_of(conversation: Conversation, process: OpenSession | None, access: Access, probe: Probe) -> tuple[Host, str]:
    """Return how the conversation can host a launch, and why it cannot."""
    if not conversation.is_from_a_terminal:
        return "reopened", "it was not held in a terminal"
    if process and not in_conversation.is_reopened_by_us(conversation.session, process):
        return "woken", in_conversation.why_not_woken(conversation, process)
    return "reopened", in_conversation.why_not_reopened(conversation.session, access, probe)


def _has_heard(conversation: Conversation, chain: Chain) -> bool:
    needs_no_news = chain.newest.kind == "session" and hosted_the_last_launch(chain, conversation.session)
    return needs_no_news or bool(conversation.heard)


def work_on_the_result(conversation: Conversation, chain: Chain) -> list[str]:
    """Return the runs and subagents that Claude has started since the result, for that request, and still waits for."""
    since = max(chain.newest.ended or math.inf, conversation.last_written_at)
    return [task.work for task in conversation.awaited.values() if task.at > since]


def has_answered(conversation: Conversation, chain: Chain) -> bool:
    if work_on_the_result(conversation, chain):
        return False
    return _has_heard(conversation, chain) and conversation.last_turn in ("answered", "interrupted")


def is_answering(conversation: Conversation, chain: Chain, process: OpenSession | None) -> bool:
    """Return whether Claude is at work on the result, or is about to be."""
    if not process or has_answered(conversation, chain):
        return False
    if work_on_the_result(conversation, chain):
        return True
    ended = chain.newest.ended or 0
    if conversation.last_turn == "failed" and conversation.last_turn_at >= ended:
        return False
    if not hosted_the_last_launch(chain, conversation.session) and not conversation.heard:
        return False
    is_fresh = time.time() < max(ended, conversation.last_turn_at) + _SECONDS_FOR_THE_NEWS
    return is_fresh or (bool(process.status) and not process.is_idle)


def stop_our_turns(conversation: Conversation, chain: Chain, since: float, claude: str) -> bool:
    """Stop what has come of the turn that we started at `since`. Return False if that is over, or is the person's."""
    if not since or conversation.last_written_at > since or conversation.last_turn == "interrupted":
        return False
    if has_answered(conversation, chain):
        return False
    work = work_on_the_result(conversation, chain)
    in_conversation.stop_our_work(conversation.session, claude, work, is_our_turn=True)
    return True


def failure_of(conversation: Conversation) -> Failure | None:
    """Return the limit or the outage that ended the conversation's last turn."""
    if conversation.last_turn != "failed":
        return None
    ending = ending_of_session(conversation.transcript)
    if trouble := trouble_of(ending):
        at = conversation.last_turn_at
        return Failure(trouble, ending.message, at, ending.resets_at, limited_model=limited_model(ending))
    return None


def first_words_after(conversation: Conversation, since: float) -> float:
    """Return when the person took the conversation back. From then on its turns are their own."""
    return min((words.at for words in conversation.words if words.at > since), default=math.inf)


def prompt_for(conversation: Conversation) -> str:
    """Return the person's request word for word, or the neutral line where repeating it would do something else."""
    request = conversation.request
    text = "\n\n".join(words.text for words in request)
    if not request or any(words.is_a_command for words in request) or not in_conversation.fits_a_prompt(text):
        return telling.NEUTRAL_PROMPT
    return text
