"""Record what `finish` and the guard store, on the real runtime: histories, consent, notes, staged and side runs."""

import json
import os
import signal
import threading
import time

import psutil

from tests.drill.night import Night, usage_limit
from tests.drill.test_finish import eventually
from tests.released.neutral import make_neutral
from tests.released.stage import SAME_COMMITS, STATE, WORK_IN_THE_WORKTREE, fields_of, new_world, store

SCRIPT = """
const both = await parallel([() => agent('JOB a'), () => agent('JOB b', { isolation: 'worktree' })])
const sum = await agent(`JOB sum of ${both}`, { label: 'sum' })
return [...both, sum, await agent('JOB announce', { label: 'announce' })]
"""


def stopped(night):
    """The guard takes a run over. It revives a in a staged run, and b in a side run, where b meets a long limit."""
    night.world.log_in()
    night.install_the_plugin()
    caps = ["--until", "10m", "--max-tokens", "900000", "--notify", f"cat >{night.world.root}/notified"]
    night.rescue("guard", "on", "--yes", "--claude", night.program, *caps, "--", "--disallowedTools", "WebFetch")
    both_are_at_work, a_is_done = threading.Barrier(2), threading.Event()

    def first_limit(turn):
        if len(turn.seen) != 1:
            return None
        both_are_at_work.wait(60)
        return usage_limit(15)

    def second_limit(turn):
        if turn.job == "a" and len(turn.seen) == 3:
            a_is_done.set()
        if turn.job == "b" and len(turn.seen) == 2:
            a_is_done.wait(60)
            time.sleep(2)
            return usage_limit(3600)
        return None

    try:
        night.dies_in_a_terminal(SCRIPT, first_limit, "--allowedTools", "Bash")
        night.mishap = second_limit
        eventually((night.world.root / "notified").exists, 120)
        eventually(lambda: not night.rescue("guard", "--json")["runs"][0]["pid"])
    except BaseException:
        night.rescue("guard", "off")
        raise
    return {"guard": night.rescue("guard", "--json"), "finish": json.loads((night.world.root / "notified").read_text())}


def under_way(night):
    """A `finish` with choices is killed with its sessions, while a and b are both revived and at work."""
    night.dies(SCRIPT, lambda turn: usage_limit() if turn.job and (turn.seen or turn.job not in "ab") else None)
    released = threading.Event()
    night.mishap = lambda turn: (released.wait(60) and None) if len(turn.seen) == 2 else None
    finish = night.start_finish("--tell", "sum=Count in euros", "--skip", "announce")
    eventually(lambda: {turn.job for turn in night.turns if len(turn.seen) == 2} == {"a", "b"}, 60)
    time.sleep(1)  # for the runtime to write out the transcripts
    for process in [finish, *psutil.Process(finish.pid).children()]:
        os.kill(process.pid, signal.SIGKILL)
    finish.communicate()
    released.set()
    return {}


def record_unattended(root, target):
    for story in (stopped, under_way):
        world = new_world(root / story.__name__, with_rescue=False)
        night = Night(world)
        night.work["b", 1] = WORK_IN_THE_WORKTREE
        for name in SAME_COMMITS:  # an agent's commit is known by its date
            del world.env[name]
        documents = story(night)
        night.close()
        _store_night(night, documents, target / story.__name__)


def _store_night(night, documents, target):
    world = night.world
    folders = {
        "projects": world.config / "projects",
        "rescue": world.repo / ".claude/rescue",
        "state": world.root / STATE,
    }
    for name, folder in folders.items():
        make_neutral(folder, night)
        store(world, folder, target / name)
    facts = {
        "run": night.dead_run,
        "session": night.session,
        "ended": int(time.time()),
        "committed": int(world.sh(f"git log -1 --format=%ct worktree-{night.dead_run}-2")),
        "pins": world.sh("git for-each-ref --format='%(refname)' refs/rescue").split(),
        "fields": {name: sorted(fields_of(document)) for name, document in documents.items()},
    }
    (target / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
