"""The finding about a prompt that never says what done looks like."""

from collections.abc import Iterator

from rescue.claude.transcripts.steps import words_in
from rescue.findings.model import Hit
from rescue.journal.model import Attempt, Call, Spot
from rescue.support.patterns import regex

# A task with no end of its own, unlike "fix the crash" or "add a flag"
_OPEN_ENDED = regex(
    r"""(?ix) \b(?: improve | enhance | polish | optimi[sz]e | refactor | moderni[sz]e | simplify | harden | tidy
    | clean\ ?up | speed\ up | work\ on | deal\ with | handle | take\ care\ of | sort\ out | help\ with
    | look\ (?:at|into|over|through|around) | (?:take|have)\ a\ look | go\ (?:over|through) | dig\ into | think\ about
    | explore | investigate | research | review | audit | analy[sz]e | examine | study | check\ out
    | do\ (?:something|what|whatever) | make\ (?:\w+\ ){1,4}(?:better|faster|nicer|cleaner) )\b"""
)
# What to hand back, a condition to meet, or a question to answer
_SAYS_WHAT_DONE_IS = regex(
    r"""(?ix) \? | \b(?: return | report | repl(?:y|ies) | respond | output | answer | list | summari[sz]e | tell | say
    | give | describe | explain | write | save | produce | provide | deliver\w* | identify | find | determine | propose
    | until | so\ that | done | finish\w* | complete\w* | stop | succe\w+ | criteri\w+ | goal | expect\w* | must
    | should | ensure | make\ sure | verify | pass(?:es|ing)? | green | commit | pull\ request | PR
    | (?:under|below|within|at\ (?:most|least))\ \d\w* )\b"""
)


def open_ended_prompt(call: Call, attempt: Attempt) -> Iterator[Hit]:
    has_a_schema = isinstance(attempt.result, dict | list) or attempt.drafts
    if call.origin != "recorded" or not call.prompt or has_a_schema or not attempt.transcripts:
        return
    task = _OPEN_ENDED.search(call.prompt)
    if not task or _SAYS_WHAT_DONE_IS.search(call.prompt):
        return
    file = attempt.transcripts[0]
    for step in words_in(file):
        if step.kind == "prompt" and task[0] in step.text:
            quote = call.prompt[task.start() :].partition("\n")[0]
            yield Hit("no-done-criteria", "Its prompt never says what done looks like.", quote, Spot(file, step.line))
            return
