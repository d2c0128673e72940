"""What `finish` does next, case by case."""

import re

import pytest
from msgspec.structs import replace

from rescue.finish.decide import next_action
from rescue.finish.decide.actions import Finished, Follow, RunSteps, StartRound, Stop, Wait, WaitForTurn
from rescue.finish.decide.facts import ConversationFacts, Facts, GuardFacts, Twin, UnclearChoice
from rescue.finish.decide.starts import safe_steps
from rescue.finish.decide.tries import out_of_tries
from rescue.finish.history import Failure, Round
from rescue.journal.model import Setup
from rescue.planner.choices import Choices
from rescue.planner.model import Step
from rescue.planner.narrowing.model import HELD
from tests.support.plans import NOW, attempt, call, history, plan
from tests.support.world import PROJECT

OPUS = Setup(model="claude-opus-5-6")


def decide(of, facts=None, now=NOW, **remembered):
    return next_action(of, history(of, **remembered), facts or Facts(), now)


def labels(calls):
    return [it.label for it in calls]


def limited(**fields):
    return attempt(resets_at=NOW + 600, **fields)


def opus_limit(**fields):
    return limited(model="claude-opus-5-6", limited_model="opus", **fields)


def outage(at=NOW):
    return Failure("outage", "API Error: 529", at)


KILLED = call("a", attempt("process_killed"))
HOPELESS = call("bad", attempt("api_error"), action="skip", reason=HELD, start="", ready=False)
OPUS_ROUND = Round(NOW, failures=(Failure("usage_limit", "", NOW, NOW + 600, limited_model="opus"),))
SWITCH = Step.to("switch", "main", "git switch main", False)


@pytest.mark.parametrize(
    ("of", "remembered", "reason"),
    [
        (plan(KILLED), {"rounds": [Round(NOW, missed_our_hook=True)]}, "hook_failed"),
        (plan(KILLED), {"rounds": [Round(NOW, advanced=True, departures=("a ran again.",))]}, "departure"),
        (plan(KILLED), {"rounds": [Round(NOW, interrupted=True)]}, "stopped_by_person"),
        (plan(KILLED), {"rounds": [Round(NOW, failures=(Failure("usage_credits", "", NOW),))]}, "usage_credits"),
        (plan(call("a", attempt(), ready=False, prompt_is_lost=True)), {}, "script"),
        (plan(HOPELESS, outcome="nothing", kind="session"), {}, "keeps_failing"),
        (plan(HOPELESS, returned=True), {}, "keeps_failing"),
        (plan(HOPELESS, KILLED, will_throw=True), {}, "keeps_failing"),
        (plan(KILLED, stopped=True), {"followed": True}, "stopped_by_person"),
        (plan(KILLED), {"known": {"wf_1"}}, "relaunched_by_person"),
        (plan(chain=("wf_1", "wf_2"), live=True), {"known": {"wf_1"}}, "relaunched_by_person"),
        (plan(KILLED), {"changed_meanwhile": "a.py"}, "checkout_in_use"),
        (plan(KILLED), {"unrecorded_run": "wf_2"}, "launch_unknown"),
        (plan(KILLED, outcome="needs_script"), {}, "script"),
        (plan(KILLED, outcome="needs_args"), {}, "script"),
        (plan(outcome="script_error"), {}, "script"),
        (plan(KILLED, will_throw=True), {}, "script"),
        (plan(KILLED), {"rounds": [Round(NOW, threw="boom")]}, "script"),
        (plan(KILLED), {"rounds": [Round(NOW, failures=(outage(), Failure("login", "", NOW)))]}, "login"),
        (plan(KILLED), {"rounds": [Round(NOW, failures=(Failure("spend_limit", "", NOW),))]}, "spend_limit"),
        (plan(KILLED), {"rounds": [Round(NOW, not_launched="no")] * 2}, "launch_failed"),
        (plan(KILLED), {"rounds": [Round(NOW, not_launched="Permission denied")] * 2}, "denied"),
        (plan(KILLED), {"rounds": [Round(NOW)] * 3}, "no_progress"),
        (plan(KILLED), {"rounds": [Round(NOW, failures=(outage(),))] * 8}, "no_progress"),
        (
            plan(KILLED),
            {"rounds": [Round(NOW, ("x",), failures=(Failure("usage_limit", "", NOW, NOW + 9),))] * 3},
            "no_progress",
        ),
        (plan(KILLED, steps=(Step.to("bring_back", "x", "cp", True),)), {}, "step"),
        (plan(KILLED, steps=(SWITCH,)), {"steps_taken": {SWITCH.command}}, "step"),
    ],
)
def test_it_stops(of, remembered, reason):
    action = decide(of, **remembered)
    assert isinstance(action, Stop) and action.reason == reason


@pytest.mark.parametrize(
    ("of", "remembered"),
    [
        (plan(KILLED, stopped=True), {}),  # the person asked for this after their stop
        (plan(HOPELESS), {}),  # the script has yet to return what it has
        (plan(HOPELESS, KILLED, returned=True), {}),
        (plan(call("a", attempt("api_error", trouble="login"))), {}),  # which may have been mended
        (plan(call("a", attempt("lacked_tool"))), {}),
        (plan(KILLED), {"rounds": [Round(NOW, not_launched="Done.")]}),
        (plan(KILLED), {"rounds": [Round(NOW, not_launched="Done."), Round(NOW, advanced=True)]}),
        (plan(KILLED), {"rounds": [Round(NOW, advanced=True), Round(NOW, not_launched="Done.")]}),
        (plan(KILLED), {"followed": True}),  # it died, and nobody stopped it
        (plan(call("a", attempt("lacked_tool"))), {"rounds": [Round(NOW, ("x",), advanced=True)]}),
        (plan(KILLED), {"rounds": [Round(NOW), Round(NOW), Round(NOW, advanced=True), Round(NOW)]}),
        (plan(KILLED), {"rounds": [Round(NOW, ("x",))] * 5}),  # each call's tries bound these
    ],
)
def test_it_starts(of, remembered):
    assert isinstance(decide(of, **remembered), StartRound)


def test_an_agent_that_has_just_lacked_a_tool_stops_it():
    lacking = attempt("lacked_tool")
    stop = decide(plan(call("a", lacking), KILLED), rounds=[Round(NOW, (lacking.id,), advanced=True)])
    assert (stop.reason, stop.allow) == ("denied", (lacking.id,))


def test_it_follows_what_is_at_work_before_anything_else():
    assert decide(plan(outcome="nothing"), under_way=True) == Follow("round")
    assert decide(plan(outcome="nothing", live=True)) == Follow("run")
    assert decide(plan(KILLED, live=True), Facts(until=NOW)).reason == "until"
    assert decide(plan(KILLED, live=True, stopped=True), followed=True) == Follow("run")  # it was resumed


def test_a_stop_says_what_went_wrong():
    assert "x is not defined" in decide(plan(KILLED, will_throw=True, certain_error="x is not defined")).message
    assert "529" in decide(plan(KILLED), rounds=[Round(NOW, failures=(outage(),))] * 8).message
    assert "kept dying" in decide(plan(KILLED), rounds=[Round(NOW, crashed=True)] * 3).message


def test_no_destructive_step_is_taken_and_a_revived_agent_keeps_its_branch():
    free_a, free_b = (Step.to("free", name, "git", False, f"/{name}") for name in "ab")
    steps = (free_a, free_b, Step.to("remove", "b", "mv", True, "/b"))
    assert safe_steps(plan(call("a", attempt(), worktree="/a"), steps=steps)) == [free_b]


def test_the_checkout_is_made_ready_after_the_wait():
    assert decide(plan(KILLED, steps=(SWITCH,))) == RunSteps((SWITCH,))
    assert isinstance(decide(plan(call("a", limited()), steps=(SWITCH,))), Wait)


def test_it_keeps_to_each_cap():
    of = plan(call("a", attempt()), call("b"), call("c"))
    assert decide(of, Facts(max_tokens=100, tokens=100)).reason == "max_tokens"
    assert isinstance(decide(of, Facts(max_tokens=101, tokens=100)), StartRound)
    assert decide(of, Facts(max_budget_usd=2, dollars=2.1)).reason == "max_budget"
    assert isinstance(decide(of, Facts(max_budget_usd=2, dollars=1.9)), StartRound)
    assert decide(of, Facts(max_calls=1, calls_started=1)).reason == "max_calls"
    start = decide(of, Facts(max_calls=3, calls_started=1))
    assert (labels(start.in_launch), start.max_calls) == (["a", "b"], 2)
    assert decide(of, Facts(until=NOW)).reason == "until"
    assert decide(plan(call("a", limited())), Facts(until=NOW + 500)).reason == "until"
    assert isinstance(decide(plan(call("a", limited())), Facts(until=NOW + 700)), Wait)
    assert isinstance(decide(plan(), Facts(max_calls=1, calls_started=1)), StartRound)  # for the result, with no agent


@pytest.mark.parametrize(
    ("of", "limits", "remembered", "seconds"),
    [
        (plan(call("a", limited())), {}, {}, 603),
        (plan(call("a", limited()), call("b", attempt(resets_at=NOW + 900))), {}, {}, 903),
        (plan(call("a", attempt(resets_at=NOW - 5))), {}, {}, 0),
        (plan(call("a", attempt("api_error", trouble="spend_limit", resets_at=NOW + 600))), {}, {}, 0),
        (plan(call("a", limited())), {}, {"limits_waived_at": NOW - 1}, 0),
        (plan(call("a", limited())), {}, {"limits_waived_at": NOW - 200}, 603),
        # A later attempt that got past the limit, one that began before it, and one that did nothing
        (plan(call("a", limited()), call("b", attempt("", at=NOW - 10))), {}, {}, 0),
        (plan(call("a", limited()), call("b", attempt("", at=NOW - 99.5))), {}, {}, 603),
        (plan(call("a", limited(), attempt("process_killed", at=NOW - 10, tool_calls=0))), {}, {}, 603),
        (plan(call("a", limited(), attempt("process_killed", at=NOW - 10))), {}, {}, 0),
        (plan(call("a", limited()), call("b", attempt("", at=NOW - 10, tool_calls=0))), {}, {}, 0),
        # A limit on one family of models
        (plan(call("a", opus_limit()), call("b", attempt("", at=NOW - 10, model=OPUS.model))), {}, {}, 0),
        (plan(call("a", opus_limit()), call("b", attempt("", at=NOW - 10, model=""))), {}, {}, 603),
        (plan(call("a", attempt(model="haiku")), setup=OPUS), {}, {"rounds": [OPUS_ROUND]}, 0),
        (plan(setup=OPUS), {}, {"rounds": [OPUS_ROUND]}, 603),
        (plan(setup=OPUS), {"model": "sonnet"}, {"rounds": [OPUS_ROUND]}, 0),
        (plan(setup=Setup(model="haiku")), {}, {"rounds": [OPUS_ROUND]}, 0),
        (plan(call("a", opus_limit()), setup=OPUS), {}, {}, 603),
        (plan(call("a", opus_limit()), setup=OPUS), {"model": "sonnet"}, {}, 0),
        (plan(call("a", opus_limit(), model="opus"), setup=OPUS), {"model": "sonnet"}, {}, 603),
        (plan(call("a", opus_limit(), model="sonnet"), setup=OPUS), {}, {}, 0),
        (plan(call("a", opus_limit(), model="sonnet"), call("b"), setup=OPUS), {}, {}, 603),
        (plan(call("a", opus_limit()), call("b", attempt("", at=NOW - 10, model="haiku")), setup=OPUS), {}, {}, 603),
        (plan(call("a", limited(model="gw-big", limited_model="opus"))), {}, {}, 603),
        (plan(call("a", limited(), model="sonnet"), setup=OPUS), {}, {}, 603),
        # Backoffs, and a limit that only the launcher met
        (plan(KILLED), {}, {"rounds": [Round(NOW, advanced=True, failures=(outage(),))]}, 10),
        (plan(KILLED), {}, {"rounds": [Round(NOW, failures=(outage(),))] * 3}, 120),
        (plan(KILLED), {}, {"rounds": [Round(NOW, failures=(outage(),))], "limits_waived_at": NOW}, 0),
        (plan(KILLED), {}, {"rounds": [Round(NOW, failures=(Failure("usage_limit", "", NOW, NOW - 60),))]}, 30),
        (plan(KILLED), {}, {"rounds": [Round(NOW, failures=(Failure("usage_limit", "", NOW, NOW + 5),))]}, 8),
        (plan(KILLED), {}, {"rounds": [Round(NOW, ("x",), crashed=True)]}, 2),
        (plan(KILLED), {}, {"rounds": [Round(NOW, ("x",), crashed=True)] * 2}, 8),
    ],
)
def test_it_waits_only_for_what_still_holds(of, limits, remembered, seconds):
    action = decide(of, Facts(**limits), **remembered)
    assert (action.until - NOW if isinstance(action, Wait) else 0) == seconds
    assert isinstance(action, Wait | StartRound)


def test_the_launcher_goes_to_the_model_that_the_person_chose():
    on_sonnet = call("a", opus_limit(), model="sonnet")
    for_all = decide(plan(on_sonnet, setup=OPUS, choices=Choices(model=("*=sonnet",))))
    for_one = decide(plan(on_sonnet, setup=OPUS))
    assert [(it.model, it.only_these) for it in (for_all, for_one)] == [("sonnet", False), ("sonnet", True)]
    assert decide(plan(call("a", model="haiku"), setup=OPUS)).model == OPUS.model
    assert decide(plan(on_sonnet, setup=OPUS), now=NOW + 700).model == OPUS.model


def test_only_a_call_that_real_results_lead_to_is_started():
    start = decide(plan(call("check", attempt("api_error"), start="afresh"), call("rollback", attempt(), ready=False)))
    assert (labels(start.in_launch), start.apart) == (["check"], ())


def test_where_each_agent_goes_on():
    shared, fresh = call("shared", attempt()), call("fresh")
    isolated = [call(f"w{number}", attempt(), worktree=f"/w{number}") for number in range(120)]

    start = decide(plan(fresh, shared, *isolated))
    assert (labels(start.in_launch), len(start.apart), start.sessions, start.parallel) == (
        ["shared", "fresh"],
        120,
        4,
        12,
    )
    assert start.host and decide(plan()).host and not decide(plan(*isolated)).host
    assert decide(plan(*isolated, max_parallel=9, choices=Choices(max_parallel=9))).sessions == 9
    assert labels(decide(plan(fresh, shared), Facts(forks=True)).apart) == ["shared"]
    assert labels(decide(plan(fresh, shared, kind="session", outcome="brief")).apart) == ["shared", "fresh"]
    one_at_a_time = decide(plan(fresh, *isolated, max_parallel=1, choices=Choices(max_parallel=1)))
    assert (one_at_a_time.sessions, one_at_a_time.host) == (1, None)


def test_after_two_crashes_a_call_gets_its_last_try_alone():
    deaths = [attempt("process_killed") for _ in range(4)]
    start = decide(plan(call("a", *deaths[:2]), call("b", *deaths[2:]), call("c")), crashed={it.id for it in deaths})
    assert (labels(start.in_launch), start.only_these) == (["a"], True)


@pytest.mark.parametrize(
    ("before", "ours", "start", "is_hopeless"),
    [
        (["api_error"], ["api_error"], "afresh", False),
        (["api_error"], ["api_error", "stall"], "afresh", True),
        (["api_error"] * 5, ["api_error"], "afresh", False),
        (["usage_limit"], ["api_error"] * 2, "afresh", False),
        ([], ["usage_limit"] * 3, "afresh", True),  # too long for one window, and it cannot be revived
        ([], ["usage_limit"] * 9, "revive", False),
        (["api_error"], ["not_continued", "api_error"], "afresh", False),
    ],
)
def test_a_call_has_three_tries(before, ours, start, is_hopeless):
    earlier, own = [attempt(cause) for cause in before], [attempt(cause) for cause in ours]
    of = plan(call("a", *earlier, *own, start=start))
    assert bool(out_of_tries(of, history(of, ours={it.id for it in own}))) == is_hopeless


def test_crashes_are_capped_and_a_person_who_was_told_gets_one_more_try():
    deaths = [attempt("process_killed") for _ in range(4)]
    crashed = {it.id for it in deaths}

    def hopeless(count, **remembered):
        of = plan(call("a", *deaths[:count]))
        return bool(out_of_tries(of, history(of, crashed=crashed, **remembered)))

    told = {"excused": {deaths[2].id}}
    assert [hopeless(2), hopeless(3), hopeless(3, **told), hopeless(4, **told)] == [False, True, False, True]


def test_only_a_try_that_was_wasted_counts():
    def is_hopeless(*tries, **fields):
        of = plan(call("a", *tries, start="afresh", **fields))
        return bool(out_of_tries(of, history(of, ours={it.id for it in tries})))

    def thrice(cause, **fields):
        return [attempt(cause, **fields) for _ in range(3)]

    assert is_hopeless(*thrice("api_error", tool_calls=0))
    assert not is_hopeless(*thrice("api_error", tool_calls=0, trouble="outage"))
    assert not is_hopeless(*thrice("process_killed", tool_calls=0))
    assert not is_hopeless(attempt(""), attempt(""), attempt("api_error"))
    first = attempt()
    second = attempt(revives=first.id)
    assert not is_hopeless(first, second, attempt("api_error", revives=second.id))  # one conversation is one try
    assert not is_hopeless(*thrice("api_error"), attempt(""))  # it completed, and is to run again


FINISHED = plan(outcome="nothing")
REFUSAL = Stop("login", "Nobody is logged in.")
IGNORED = Round(NOW, ignored=True)


def in_conversation(**fields):
    return Facts(conversation=ConversationFacts(**fields))


def test_a_finished_run_needs_nothing_whoever_finished_it():
    assert decide(FINISHED) == Finished()
    assert decide(FINISHED, known=set()) == Finished()


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        pytest.param(Facts(folder_is_gone=True), "folder_gone", id="moved"),
        pytest.param(Facts(twin=Twin("wf_2", True)), "relaunched_by_person", id="launched anew"),
        pytest.param(Facts(unclear_choice=UnclearChoice("skip", "3", ("3 (a)",))), "unclear_choice", id="choice"),
        pytest.param(Facts(session_will_go_on=True), "session_open", id="open session"),
        pytest.param(Facts(refusals=(REFUSAL,)), "login", id="refused beforehand"),
        pytest.param(
            Facts(guard=GuardFacts(), conversation=ConversationFacts(was_interrupted=True)),
            "stopped_by_person",
            id="Esc",
        ),
        pytest.param(Facts(guard=GuardFacts(is_armed=False)), "guard_off", id="disarmed"),
        pytest.param(Facts(guard=GuardFacts(was_stopped=True)), "guard_stays_out", id="stopped"),
        pytest.param(
            Facts(conversation=ConversationFacts(person_wrote="stop", wrote_meanwhile=True)), "person_wrote", id="wrote"
        ),
        pytest.param(Facts(conversation=ConversationFacts(was_quit=True)), "stopped_by_person", id="quit"),
    ],
)
def test_a_fact_stops_it_before_any_wait(facts, reason):
    assert decide(plan(call("a", limited())), facts).reason == reason


def test_an_agent_that_was_to_be_revived_never_starts_afresh_unasked():
    killed = attempt()
    declined = plan(call("a", killed, attempt("not_continued", tool_calls=0), start="afresh"))
    failed_since = plan(call("a", killed, attempt("api_error", revives=killed.id), start="afresh"))

    assert decide(declined, to_revive={killed.id}).reason == "not_revived"
    assert isinstance(decide(declined), StartRound)  # the next `finish` says so beforehand
    assert isinstance(decide(failed_since, to_revive={killed.id}), StartRound)
    assert (
        decide(plan(call("a", killed)), Facts(forks=True), to_revive={killed.id}, as_agents=True).reason
        == "not_revived"
    )


@pytest.mark.parametrize(
    ("facts", "remembered", "host"),
    [
        pytest.param(Facts(), {}, "launcher", id="not asked for"),
        pytest.param(in_conversation(), {}, "reopened", id="closed"),
        pytest.param(in_conversation(host="woken"), {}, "woken", id="open"),
        pytest.param(replace(in_conversation(host="woken"), refusals=(REFUSAL,)), {}, "woken", id="needs no login"),
        pytest.param(replace(in_conversation(host="woken"), model="haiku"), {}, "launcher", id="another model"),
        pytest.param(replace(in_conversation(), max_budget_usd=5), {}, "launcher", id="a budget"),
        pytest.param(in_conversation(obstacle="too old"), {}, "launcher", id="cannot be had"),
        pytest.param(in_conversation(person_wrote="stop"), {}, "launcher", id="person wrote"),
        pytest.param(in_conversation(), {"conversation_refused": "no service"}, "launcher", id="refused"),
        pytest.param(in_conversation(), {"rounds": [IGNORED]}, "reopened", id="ignored once"),
        pytest.param(in_conversation(), {"rounds": [IGNORED] * 2}, "launcher", id="ignored twice"),
    ],
)
def test_which_host_gets_the_launch(facts, remembered, host):
    assert decide(plan(KILLED), facts, **remembered).host == host


def test_agents_with_worktrees_go_on_before_the_conversation_is_reopened():
    start = decide(plan(KILLED, call("w", attempt(), worktree="/w")), in_conversation())
    assert (start.host, labels(start.apart), start.in_launch) == (None, ["w"], ())


def test_a_finished_run_is_followed_until_claude_has_answered():
    limit = Failure("usage_limit", "", NOW - 5, NOW + 600)

    assert decide(FINISHED, in_conversation(is_answering=True)) == Follow("conversation")
    assert decide(FINISHED, replace(in_conversation(is_answering=True), max_tokens=1, tokens=1)).reason == "max_tokens"
    assert decide(FINISHED, in_conversation(failure=limit)).until == NOW + 603
    assert decide(FINISHED, in_conversation()).only_to_answer
    assert decide(FINISHED, in_conversation(), rounds=[Round(NOW)] * 3).reason == "no_progress"
    for ending in ({"has_answered": True}, {"person_wrote": "never mind"}, {"obstacle": "too old"}):
        assert decide(FINISHED, in_conversation(**ending)) == Finished()


def test_a_resume_that_claude_asks_for_changes_no_checkout():
    assert decide(plan(KILLED, steps=(SWITCH,)), in_conversation(host="asked")).reason == "step"


def test_in_the_queue_it_waits_for_the_others_limit_and_then_for_its_turn():
    queued = Facts(has_the_turn=False, shared_limit_until=NOW + 60)
    assert decide(plan(KILLED), queued).until == NOW + 63
    assert decide(plan(KILLED), queued, now=NOW + 70) == WaitForTurn()


def test_the_manual_lists_every_reason_to_stop_and_no_other():
    source = "".join(path.read_text(encoding="utf-8") for path in (PROJECT / "src/rescue").rglob("*.py"))
    page = (PROJECT / "docs/finish.md").read_text(encoding="utf-8")
    table = page.split("| `stopped` | Means |")[1].split("\n\n")[0]
    listed = {reason for cell in re.findall(r"(?m)^\| (.*?) \|", table) for reason in re.findall(r"`(\w+)`", cell)}
    said_elsewhere = {"dry_run", "declined", "error", "permission_prompt"}
    assert set(re.findall(r'\bStop\(\s*"(\w+)"', source)) - said_elsewhere == listed
