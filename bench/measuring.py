"""Time whole processes, and print each figure beside its target."""

import statistics
import subprocess
import sys

ROUNDS = 5
# A child's peak memory counts its parent's, so a small process stands between.
MEASURE = """
import os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024) / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""
missed = []


def measure(world, *commands, stdin="", times=ROUNDS):
    """Return the median seconds and the peak megabytes of each command. They take turns, after a warm-up round."""

    def once(command):
        line = [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
        seconds, megabytes = subprocess.check_output(line, cwd=world.repo, env=world.env, input=stdin.encode()).split()
        return float(seconds), float(megabytes)

    rounds = [[once(command) for command in commands] for _ in range(times + 1)][1:]
    figures = []
    for runs in zip(*rounds, strict=True):
        seconds, megabytes = zip(*runs, strict=True)
        figures.append((statistics.median(seconds), max(megabytes)))
    return figures


def report(work, measured, met, target):
    print(f"| {work} | {measured} | {target} | {'met' if met else 'MISSED'} |", flush=True)
    if not met:
        missed.append(work)


def compare(work, ours, baseline, most):
    report(
        work,
        f"{ours:.2f} s against {baseline:.2f} s: {ours / baseline:.2f}",
        ours <= most * baseline,
        f"at most {most}",
    )
