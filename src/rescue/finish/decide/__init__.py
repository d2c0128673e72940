"""What `finish` does next. Nothing here reads, writes, sleeps or asks the time, and nothing overrides its answer.

facts    all that it knows beyond the plan and the history
stops    every reason to stop
waits    every reason to wait
starts   what a round starts, and where
tries    when a call has had its tries
"""

from rescue.finish.decide import starts, stops, tries, waits
from rescue.finish.decide.actions import Action, Finished, Follow, RunSteps, WaitForTurn
from rescue.finish.decide.facts import Facts
from rescue.finish.history import History
from rescue.planner.model import Plan


def next_action(plan: Plan, history: History, facts: Facts, now: float) -> Action:
    """Decide the next action. `plan` leaves out the calls that `tries.out_of_tries` names."""
    if history.under_way:
        return Follow("round")
    if tries.has_finished(plan):
        if not starts.is_answer_owed(history, facts):
            return Finished()
        if facts.conversation and facts.conversation.is_answering:
            return stops.past_a_cap(facts, now) or Follow("conversation")
    if stop := stops.reason_to_give_way(plan, history, facts):
        return stop
    if plan.live:
        return stops.past_a_cap(facts, now) or Follow("run")
    if stop := stops.reason_to_stop(plan, history, facts, now):
        return stop

    wait = waits.longest_wait(plan, history, facts)
    if wait and wait.until > now:
        return stops.too_long(wait, facts) or wait
    if not facts.has_the_turn:
        return WaitForTurn()
    # These steps change what the plan says of the agents, so it is made again after them.
    if steps := starts.checkout_steps(plan):
        return stops.step_for_the_person(steps, history, facts) or RunSteps(steps)
    return starts.round_to_start(plan, history, facts, now)
