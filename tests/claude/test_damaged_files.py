"""Evidence that was cut, mangled, copied or lost gives the right plan, or says what is missing."""

import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import threading

import pytest

from rescue.claude.locate import Archive
from rescue.claude.runs.read import read_run
from rescue.claude.transcripts import pool
from rescue.planner.replay import sandbox
from rescue.support import lines
from tests.support.runs import FakeRun, append
from tests.support.simulator import failing, play
from tests.support.world import actions, call_named, tree

SCRIPT = "const a = await agent('é ' + args.topic); return [a, await agent('b ' + a), await agent('c')]"
RIGHT = {"é charts": "reuse", "b <é charts>": "reuse", "c": "run"}


@pytest.fixture
def run(world):
    return play(world, SCRIPT, failing("c", how="hits_limit"), args={"topic": "charts"}).run


def evidence(run):
    return [path for path in run.home.parent.rglob("*") if path.is_file()]


def rewrite(path, change):
    """Pass each line of JSON through `change`, which drops it by returning nothing."""
    rows = [change(json.loads(line)) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows if row))


def assert_right(world, run, *words):
    plan = world.plan(run, *words)
    assert actions(plan) == RIGHT
    assert play(world, plan).result == ["<é charts>", "<b <é charts>>", "<c>"]
    return plan


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_copy_made_on_windows(world, run, encoding):
    for path in evidence(run):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert world.json("list")["runs"][0]["cause"] == "usage_limit"
    assert assert_right(world, run)["warnings"] == []


def test_a_last_line_cut_inside_a_character(world, run):
    for path in run.folder.glob("*.jsonl"):
        with path.open("ab") as file:
            file.write('{"type":"result","result":"é'.encode()[:-1])
    (warning,) = assert_right(world, run)["warnings"]
    assert f"Could not read line 7 of {run.journal}" in warning


def test_garbage_blank_lines_and_unknown_types(world, run):
    for path in run.folder.glob("*.jsonl"):
        first, *rest = path.read_bytes().splitlines()
        noise = [b"", b"\0\xff garbage", b'{"type":"new","x":[]}', b"  ", b"[1]"]
        path.write_bytes(b"\n".join([first, *noise, *rest]) + b"\n")
    assert "lines 3, 6 of" in assert_right(world, run)["warnings"][0]


def test_a_line_that_a_resume_appended_to_a_cut_one(world, run):
    run.journal.write_text(run.journal.read_text().replace('\n{"type":"result"', '\n{"type":"sta{"type":"result"'))
    for path in (run.record, *run.folder.glob("agent-*")):
        path.unlink()
    assert "lines 3, 5 of" in assert_right(world, run)["warnings"][0]


@pytest.mark.parametrize(
    "field", ["label", "key", "timestamp", "cwd", "usage", "id", "tokens", "index", "logs", "startTime", "quotaLimits"]
)
def test_a_known_field_with_a_new_type(world, run, field):
    new_value = "new" if field in ("usage", "quotaLimits") else {"new": ["type"]}

    def retyped(value):
        if isinstance(value, list):
            return [retyped(item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {name: retyped(item) for name, item in value.items()}
        if field in fields:
            fields[field] = new_value
        return fields

    for path in evidence(run):
        if path.suffix != ".js":
            rewrite(path, retyped)
    assert_right(world, run)


@pytest.mark.parametrize("lacks", ["started", "key", "agentId"])
def test_a_result_that_lacks_something(world, run, lacks):
    def without(line):
        if line["type"] == lacks:
            return None
        if line["type"] == "result":
            line.pop(lacks, None)
        return line

    rewrite(run.journal, without)
    assert assert_right(world, run)["warnings"] == []


def test_a_run_split_over_sessions_and_projects(world, run):
    later = world.config / "projects/elsewhere/another-session"
    folder = later / "subagents/workflows" / run.id
    folder.mkdir(parents=True)
    (later / "workflows").mkdir()
    stale = json.loads(run.record.read_text()) | {
        "timestamp": "2020-01-01T00:00:00Z",
        "script": "export const meta = 0",
    }
    run.record.rename(later / "workflows" / run.record.name)
    run.record.write_text(json.dumps(stale))
    for agent in run.agents:
        first, *rest = agent.transcript.read_text().splitlines(keepends=True)
        agent.transcript.write_text(first)
        (folder / agent.transcript.name).write_text("".join(rest))
    assert call_named(assert_right(world, run), "c")["cause"] == "usage_limit"


def test_a_run_resumed_several_times(world, run):
    for _ in range(3):
        run.launch()
        play(world, "", failing("c"), args=run.args, run=run)
    assert [len(call["attempts"]) for call in assert_right(world, run)["calls"]] == [4, 4, 4]


PARTS = ("journal", "record", "script", "transcripts")


@pytest.mark.parametrize("fates", list(itertools.product(["whole", "missing", "empty"], repeat=4)), ids="-".join)
def test_every_combination_of_missing_and_empty(world, run, fates):
    fate_of = dict(zip(PARTS, fates, strict=True))
    paths_of = {
        "journal": [run.journal],
        "record": [run.record],
        "script": [run.script_path, run.main],
        "transcripts": list(run.folder.glob("agent-*")),
    }
    for part in PARTS:
        for path in paths_of[part]:
            if fate_of[part] == "missing":
                path.unlink()
            elif fate_of[part] == "empty":
                path.write_text("")
    whole = {part for part in PARTS if fate_of[part] == "whole"}
    results_are_lost = whole <= {"script"}
    script_is_lost = "record" not in whole and "script" not in whole

    if results_are_lost and fate_of["transcripts"] == "missing":
        assert "Nothing usable is left" in world.rescue("plan", run.id, "-y", status=1).stderr
    elif results_are_lost:
        plan = world.plan(run)
        assert "reuse" not in actions(plan).values()
        assert "journal is missing or empty" in " ".join(plan["warnings"])
    elif script_is_lost:
        plan = world.plan(run)
        assert plan["outcome"] == "needs_script"
        assert plan["launch"] is None
        assert len(os.listdir(f"{plan['out_dir']}/facts")) == 2
        assert "--script FILE" in world.rescue("plan", run.id, "-y").stdout
        (world.root / "found.js").write_text(run.script)
        assert_right(world, run, "--script", world.root / "found.js", "--args", '{"topic": "charts"}')
    else:
        said = " ".join(assert_right(world, run)["warnings"]).lower()
        assert ("journal is missing" in said) == ("journal" not in whole)
        assert ("unknown" in said) == ("transcripts" not in whole)


def test_a_folder_copied_from_a_windows_machine(world):
    run = FakeRun(world, "await agent('a'); return agent('b', { isolation: 'worktree' })")
    run.agent("a").returns("A")
    agent = run.isolated("b").write("src/new.py", "draft\n").hits_limit()
    world.sh(f"git worktree remove --force {agent.worktree}")
    copy = shutil.copytree(run.ends().folder, world.root / "usb" / run.id)
    shutil.copy(run.record, copy.parent)
    shutil.rmtree(world.config)

    def on_windows(value):
        if isinstance(value, dict):
            return {name: on_windows(item) for name, item in value.items()}
        if isinstance(value, list):
            return [on_windows(item) for item in value]
        if isinstance(value, str) and value.startswith(str(world.root)):
            return value.replace(str(world.root), "C:/Users/me").replace("/", "\\")
        return value

    for path in copy.parent.rglob("*.json*"):
        rewrite(path, on_windows)
    assert "C:\\Users\\me\\repo, which is not there" in world.rescue("plan", copy, "-y", status=1).stderr
    assert world.json("show", copy)["verdict"] == "degraded"

    plan = world.plan(copy, "--repo", world.repo)
    assert actions(plan) == {"a": "reuse", "b": "run"}
    assert (world.restore(plan["salvage"][0]) / "src/new.py").read_text() == "draft\n"


def test_files_that_grow_while_they_are_read(world, run):
    done = threading.Event()

    def grow():
        while not done.wait(0.0005):
            for path in (run.journal, run.agents[0].transcript):
                append(path, {"type": "progress"})

    threading.Thread(target=grow).start()
    try:
        assert_right(world, run)
    finally:
        done.set()


def test_reading_stops_at_the_size_that_a_file_had(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"1\n2\n")
    seen = []
    for line in lines.read_lines(path):
        seen.append(line)
        append(path, 3)
    assert seen == [b"1\n", b"2\n"]


@pytest.mark.parametrize(
    "result", ["[" * 100_000, "[" * 300 + "]" * 300, "NaN", "1e999", "9" * 5000, '"' + "x" * 30_000 + '"']
)
def test_a_line_past_a_limit_is_reported(world, run, result, monkeypatch):
    is_the_long_string = result.startswith('"')
    if is_the_long_string:
        monkeypatch.setattr(lines, "MAX_LINE_BYTES", 10_000)
    run.journal.write_text(f'{{"type":"result","agentId":"z","result":{result}}}\n{run.journal.read_text()}')
    assert "Could not read line 1 of" in assert_right(world, run)["warnings"][0]


@pytest.mark.parametrize(
    "mischief",
    [
        "for (;;) {}",
        "for (;;) try { for (;;) {} } catch {}",
        "for (;;) await 0",
        "(function f() { f() })()",
        "const all = []; for (;;) all.push(new Array(1e6).fill(1.5))",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
        "Array.prototype.toJSON = () => 1; await agent('x')",
        "for (let p = 'x'.repeat(3e7);;) await parallel(Array(11).fill(() => agent(p)))",
    ],
)
def test_a_hostile_script_is_stopped_and_the_transcripts_still_give_a_plan(world, mischief, monkeypatch):
    monkeypatch.setattr(sandbox, "SECONDS", 1.0)
    monkeypatch.setattr(sandbox, "MEMORY_BYTES", 100 * 2**20)
    run = FakeRun(world, f"await agent('a'); {mischief}; await agent('b'); await agent('c')")
    run.agent("a").returns("A")
    run.agent("b").returns("B")
    run.agent("c")
    plan = world.plan(run)
    assert actions(plan) == {"a": "reuse", "b": "reuse", "c": "run"}
    assert plan["launch"]
    assert "could not be replayed" in plan["warnings"][0]


@pytest.mark.parametrize(
    "loop", ["for (let n = 0;; n++) await agent('more ' + n)", "for (;;) await new Promise(r => setTimeout(r, 1000))"]
)
def test_a_script_that_never_ends_by_itself_is_still_narrowed(world, loop):
    run = FakeRun(world, f"await agent('a'); agent('b'); {loop}")
    run.agent("a").returns("A")
    plan = world.plan(run)
    assert list(actions(plan).items())[:2] == [("a", "reuse"), ("b", "run")]
    assert len(plan["calls"]) <= 3


HOSTILE = "../../x\x1b]0;t\x07\x1b[2J\u202e[/bold] [link=x]\n# <script>alert(1)</script> `$(touch pwned)` \ud83d"


def test_hostile_text_never_leaves_its_place(world):
    text = json.dumps(HOSTILE)
    meta = f"export const meta = {{ name: {text}, description: 'd' }}\n"
    body = f"await parallel([1, 2].map(n => () => agent(n + {text}, {{ label: {text} }})))"
    run = FakeRun(world, meta + body)
    run.agent("1" + HOSTILE, HOSTILE, phase=HOSTILE).returns(f"I was unable to complete {HOSTILE}")
    isolated = run.isolated("2" + HOSTILE, HOSTILE)
    isolated.bash("git switch -qc '<b>$(touch${IFS}pwned)`x`' && echo >x")
    isolated.claims_to_run(f"git reset --hard # {HOSTILE}")
    isolated.fails(HOSTILE)
    run.ends("failed", workflowName=HOSTILE, error=HOSTILE)
    before = set(tree(world.root))

    commands = [
        ["plan", "-y", run.id],
        ["status", run.id],
        ["show", run.id],
        ["check", run.id],
        ["watch", run.id],
        ["retro", run.id],
        ["checklist", run.id],
        ["checklist", "--format=html", run.id],
        ["list"],
        ["show", run.id, 1],
        ["show", run.id, 2],
        ["retro", "--sweep"],
    ]
    for words in commands:
        output = world.rescue(*words).stdout
        assert output.replace("\n", "").replace("\t", "").isprintable(), words
        if words == ["show", run.id]:
            assert "[/bold]" in output

    for new_file in set(tree(world.root)) - before:
        assert new_file.startswith((f"repo/.claude/rescue/{run.id}/", "home/.local/state"))

    plan = world.plan(run)
    world.follow_steps(plan)
    world.restore(plan["salvage"][0])
    assert play(world, plan).tasks == [("2" + HOSTILE).partition("\n")[0]]
    assert not list(world.root.rglob("pwned"))


ODD_VALUES = [
    None,
    True,
    -1,
    1e300,
    10**30,
    "",
    "\0",
    "\ud83d",
    "../x",
    "wf_",
    [],
    [[]],
    [None],
    {},
    {"type": {}},
    "9999-12-31T23:59:59Z",
]


def mutated(value, rng):
    if rng.random() < 0.04:
        return rng.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {name: mutated(item, rng) for name, item in value.items() if rng.random() > 0.02}
    if isinstance(value, list):
        return [mutated(item, rng) for item in value]
    return value


def corrupt_a_byte_and_perhaps_cut(path, rng):
    data = bytearray(path.read_bytes())
    if data:
        data[rng.randrange(len(data))] = rng.randrange(256)
        end = rng.choice([None, rng.randrange(len(data))])
        path.write_bytes(data[:end])


@pytest.mark.parametrize("seed", range(int(os.environ.get("RESCUE_SEEDS", 30))))
def test_mutated_evidence_never_gives_a_traceback(world, seed):
    rng = random.Random(seed)
    run = FakeRun(world, SCRIPT, {"topic": "charts"})
    restarted = run.agent("é charts").claims_to_run("gh pr create", "https://github.com/a/b/pull/1").stalls()
    restarted.returns({"commit": "abc1234"})
    isolated = run.isolated("b [object Object]").write("x", "x").edit("x", "x", "y")
    isolated.tool("mcp__x__create_issue", {"title": "t"}).hits_limit()
    world.sh(f"git worktree remove --force {isolated.worktree}")
    run.agent("c").write("shared", "x").bash("echo >y")
    run.ends()
    for path in evidence(run):
        if path.suffix != ".js":
            rewrite(path, lambda line: mutated(line, rng))
        if rng.random() < 0.15:
            corrupt_a_byte_and_perhaps_cut(path, rng)

    for words in (
        ["plan", "-y", "--repo=."],
        ["plan", "-y"],
        ["show"],
        ["check"],
        ["checklist", "--format=html"],
        ["retro"],
        ["watch"],
    ):
        result = world.rescue(*words, run.id, status=(0, 1))
        assert bool(result.exit_code) == bool(result.stderr)
    for words in (["list", "--all"], ["stats"], ["retro", "--sweep"]):
        world.rescue(*words)


class FinishesAtOnce(subprocess.Popen):
    """Left to itself, the main process would read a small run before any worker had started."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.wait()


@pytest.mark.parametrize("python", [sys.executable, "/bin/false", "/no/such/python"])
def test_reading_on_several_cores_gives_the_same_run_even_if_a_worker_fails(world, run, monkeypatch, python):
    workers_deliver = python == sys.executable
    run.agents[-1].tool("Read", {"file_path": "/big"}, "text " * 2000).claims_to_run("echo \ud83d", "\ud83d")
    files = Archive(world.config).runs[run.id]
    alone = read_run(files)
    monkeypatch.setattr(pool, "BYTES_FOR_A_WORKER", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    monkeypatch.setattr(sys, "executable", python)
    monkeypatch.setattr(subprocess, "Popen", FinishesAtOnce)
    read_here = []
    assert read_run(files, progress=lambda done, total: read_here.append(done)) == alone
    assert (len(read_here) < len(alone.attempts)) == workers_deliver
    assert [tool.outcome for tool in alone.calls[-1].standing.tools] == ["ok", "ok"]
