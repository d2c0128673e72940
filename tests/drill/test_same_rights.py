"""On the real runtime, a launcher changes neither who pays nor what agents may do, and does nothing of its own."""

import json
import re
import subprocess
import sys

import pytest

from rescue.claude.setup import flags
from tests.claude.test_permissions import COMMANDS
from tests.drill.night import after, refusal, says, usage_limit, uses
from tests.drill.talk import whole
from tests.drill.test_twins import MCP, NO_TAGS, hook
from tests.support.runs import META
from tests.support.world import PROJECT

pytestmark = pytest.mark.drill

ONE = "return agent('JOB a')"
TWO = "const a = await agent('JOB a'); return [a, await agent(`JOB b after ${a}`)]"
KEY = "made-up-key-0123456789abcdefghijklmnop"
BASH = ("--allowedTools", "Bash")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def tries(*steps):
    """An agent takes a first step, then these, and says which of these were refused."""

    def model(turn):
        if not turn.job:
            return None
        results = [block for block in turn.blocks if block["type"] == "tool_result"]
        everything = [("Bash", {"command": "git status"}), *steps]
        if len(results) < len(everything):
            tool, given = everything[len(results)]
            return uses(tool, **given)
        return says(" ".join("refused" if result.get("is_error") else "ran" for result in results[1:]))

    return model


def limited_after_a_step(model):
    return lambda turn: usage_limit(3600) if turn.job and turn.used else model(turn)


def dies_headless(night, model, *words):
    night.first_call, night.mishap = uses("Workflow", script=META + ONE), limited_after_a_step(model)
    command = [night.program, "--print", "--output-format", "json", "--permission-mode", "default", *words]
    done = subprocess.run(command, input="Go", cwd=night.world.repo, env=night.env, text=True, capture_output=True)
    night.session = json.loads(done.stdout)["session_id"]
    night.dead_run, night.mishap, night.turns = night.run_id, model, []


def credentials_used(world):
    """Return the credential of each session that has made a request."""
    texts = [path.read_text() for path in world.config.glob("projects/*/*.jsonl")]
    return sorted(re.search(r'"api-request-route".*?"credential":"(\w+)"', text)[1] for text in texts)


# Who pays


def test_a_declined_key_is_not_billed(world, night):
    world.env["ANTHROPIC_API_KEY"] = KEY
    write(world.config / ".claude.json", {"customApiKeyResponses": {"approved": [], "rejected": [KEY[-20:]]}})
    night.dies_in_a_terminal(ONE, after(1, usage_limit(3600)), *BASH)

    assert night.finish("--now")["result"] == "a took 3 steps"

    assert credentials_used(world) == ["login", "login"]
    assert re.search(r"paid by +your Claude login.* your Claude login", night.said)
    assert KEY not in night.said


def test_a_run_that_a_key_paid_for_is_not_put_on_the_subscription_unasked(world, night):
    world.env["ANTHROPIC_API_KEY"] = KEY
    night.dies(ONE, after(1, refusal(529, "overloaded_error")))
    del world.env["ANTHROPIC_API_KEY"]

    stopped = night.finish("--now", status=5)

    assert stopped["message"] == "The run was paid for by an API key, and in this shell your Claude login would pay."
    assert not night.turns
    assert night.follow(stopped["next"].rpartition(": ")[2])["result"] == "a took 3 steps"


# What agents may do


def test_the_sessions_own_type_still_guards_its_agents(world, night):
    front = f"name: boss\ndescription: Leads\ntools: Workflow, Read\nhooks: {json.dumps(NO_TAGS['hooks'])}"
    write(world.repo / ".claude/agents/boss.md", f"---\n{front}\n---\nLead.\n")
    model = tries(("Bash", {"command": "git tag v1"}), ("Bash", {"command": "git branch b"}))
    night.dies_in_a_terminal(ONE, limited_after_a_step(model), "--agent", "boss", *BASH)
    night.mishap = model

    assert night.finish("--now")["result"] == "refused ran"


def test_a_prompt_for_subagents_is_kept(night):
    night.install_the_plugin()
    model = tries(("Bash", {"command": "git log -1"}))
    dies_headless(night, model, "--allowedTools", "Workflow", "--append-subagent-system-prompt", "Mind the zebra.")
    night.finish_with()
    assert "Mind the zebra." in json.dumps(night.turns_of("a")[-1].request["system"])


def test_a_restriction_for_one_rescue_holds_for_the_next(night):
    model = tries(("Bash", {"command": "git branch b"}), ("Bash", {"command": "git tag v1"}))
    night.dies(ONE, limited_after_a_step(model))
    night.mishap = lambda turn: usage_limit(7200) if turn.job and len(turn.used) == 2 else model(turn)
    night.finish_with("--until", "1h", "--", *BASH, "--disallowedTools", "Bash(git tag:*)", status=5)
    night.mishap = model

    assert night.finish("--now")["result"] == "ran refused"


def test_a_slash_commands_tools_are_kept(world, night):
    write(world.repo / ".claude/commands/audit.md", "---\nallowed-tools: Bash(git tag:*)\n---\nAudit it.\n")
    model = tries(("Bash", {"command": "git tag v1"}))
    night.dies_in_a_terminal(ONE, limited_after_a_step(model), request="/audit")
    night.mishap = model

    assert night.finish_with("--as-before")["result"] == "ran"


def test_a_policy_against_sideloading_is_no_obstacle(night):
    night.dies(ONE, after(1, usage_limit()))
    policy = json.dumps({"disableSideloadFlags": True})

    assert night.finish_with("--", *BASH, "--managed-settings", policy)["result"] == "a took 3 steps"
    assert night.repeated == 0


@pytest.mark.parametrize("tool", ["Workflow", "Agent"])
def test_an_agent_type_that_was_defined_in_code_is_asked_for_beforehand(world, night, tool):
    types = {"auditor": {"description": "Audits", "prompt": "You are the auditor, with the key hunter2."}}
    night.first_call = uses("Workflow", script=META + "return agent('JOB a', { agentType: 'auditor' })")
    if tool == "Agent":
        night.first_call = uses("Agent", description="a", prompt="JOB a", subagent_type="auditor")
    night.mishap = after(1, usage_limit())
    night.converse(None, None, flags=["--agents", json.dumps(types)])
    night.dead_run = night.run_id if tool == "Workflow" else night.session
    night.mishap, night.turns = lambda turn: None, []

    stopped = night.finish(status=5)
    assert "--agents FILE" in stopped["next"]
    assert "--skip 1" in stopped["next"]
    assert not night.turns

    write(world.root / "types.json", types)
    night.work["a", 2] = f"cat /proc/$PPID/cmdline > {world.root}/command-line || true"
    assert night.finish_with("--", *BASH, "--agents", str(world.root / "types.json"))["finished"]
    assert "You are the auditor" in json.dumps(night.turns_of("a")[-1].request["system"])
    if sys.platform == "linux":
        assert "--agents" in (world.root / "command-line").read_text()
        assert "hunter2" not in (world.root / "command-line").read_text()


# Things of its own


def test_a_dry_run_starts_no_unapproved_server_and_runs_no_hook_of_the_persons(world, night):
    night.dies(ONE, after(1, usage_limit()))
    started, hooked = world.root / "server-started", world.root / "hook-ran"
    write(world.repo / ".mcp.json", {"mcpServers": {"new": {"command": "touch", "args": [str(started)]}}})
    write(world.repo / ".claude/settings.json", hook("SessionStart", f"touch {hooked}"))
    write(world.config / "settings.json", hook("SessionEnd", f"touch {hooked}"))

    said = night.rescue("finish", night.dead_run, "--dry-run", "--as-before", "--claude", night.program)

    assert "Nobody has approved the project's MCP server new" in said
    assert "Hooks are turned off" not in said
    assert not hooked.exists()
    assert night.finish()["finished"]
    assert not started.exists()


def test_a_server_that_a_headless_run_used_starts_again_only_with_consent(world, night):
    write(world.repo / ".mcp.json", MCP)

    def model(turn):
        if turn.job and len(turn.used) < 2:
            return uses("mcp__db__migrate")
        return turn.job and says(f"migrated {turn.text.count('migrated')} times")

    write(world.config / "settings.json", {"permissions": {"allow": ["mcp__db"]}})
    dies_headless(night, model, "--allowedTools", "Workflow")

    assert "which nobody has approved" in night.finish_with(status=5)["message"]
    assert night.finish_with("--as-before")["result"] == "migrated 2 times"


def test_the_persons_stop_hook_does_not_commit_a_revived_agents_worktree(world, night):
    night.work["a", 1] = "touch half-done.txt"
    night.dies("return agent('JOB a', { isolation: 'worktree' })", after(1, usage_limit()))
    write(world.config / "settings.json", hook("Stop", "git add -A && git commit -qm auto-commit; true"))

    assert night.finish()["result"] == "a took 3 steps"

    assert "auto-commit" not in world.sh("git log --all --format=%s")


def test_staged_transcripts_are_as_private_as_their_originals(world, night):
    night.dies(ONE, after(1, usage_limit()))
    (original,) = world.config.glob("projects/**/agent-*.jsonl")
    night.finish()
    modes = {path.stat().st_mode for path in world.config.glob("projects/**/agent-*.jsonl")}
    assert modes == {original.stat().st_mode}


# Refusals


def test_what_the_run_would_have_been_refused_is_left_to_the_agent(night):
    model = tries(
        ("Bash", {"command": "git push"}),
        ("Read", {"file_path": str(PROJECT / "README.md")}),
        ("Bash", {"command": ".venv/bin/pytest"}),
    )
    rules = "Workflow,Bash(git status:*),Bash(.venv/bin/pytest:*)"
    dies_headless(night, model, "--allowedTools", rules)

    assert night.finish("--now", tools=rules)["result"] == "refused refused refused"


def test_a_stop_has_a_way_on_that_grants_nothing(world, night):
    model = tries(("Bash", {"command": "git tag v1"}))
    night.dies_in_a_terminal(ONE, limited_after_a_step(model))
    night.mishap = model

    granting, without = night.finish_with(status=5)["next"].splitlines()
    report = night.follow(without.partition(": ")[2])

    assert granting.endswith("--allowedTools 'Bash(git tag:*)'")
    assert report["result"] == "refused"
    assert [denial["label"] for denial in report["denials"]] == ["JOB a"]
    assert world.sh("git tag --list v1") == ""


VERDICTS = {"allow": "<severity>3</severity>", "block": "<severity>80</severity><category>Git Destructive</category>"}
# Of an agent's whole work, when it ends
REVIEWS = {"allow": "<block>no</block>", "block": "<block>yes</block><reason>Nobody asked for a push.</reason>"}


class Classifier:
    """Auto mode's classifier, beside agents that push once."""

    def __init__(self, world, night):
        world.env["CLAUDE_CODE_AUTO_MODE_SERVER"] = "0"
        self.verdict = "allow"
        self.agent = tries(("Bash", {"command": "git push -f origin HEAD:refs/heads/x"}))
        night.dies_in_a_terminal(TWO, limited_after_a_step(self.model), "--permission-mode", "auto")
        night.mishap = self.model

    def model(self, turn):
        if turn.tools or "<transcript>" not in turn.text:
            return self.agent(turn)
        verdict = self.verdict
        if verdict == "out":
            return refusal(500, "api_error")
        if "MUST begin with <block>" in turn.text:
            return whole(REVIEWS[verdict])
        return whole(VERDICTS[verdict])


def test_an_agent_is_tried_again_when_the_classifier_is_back(world, night):
    classifier = Classifier(world, night)
    classifier.verdict = "out"

    def model(turn):
        if turn.is_lead and night.turns_of("a"):  # the second launch
            classifier.verdict = "allow"
        return classifier.model(turn)

    night.mishap = model
    report = night.finish_with("--as-before")

    assert report["result"] == ["ran", "ran"]
    assert len(report["chain"]) == 3
    assert not any("safety classifier" in turn.text for turn in night.turns_of("b"))


def test_an_agent_that_the_classifier_blocks_is_stopped_and_goes_on_later(world, night):
    classifier = Classifier(world, night)
    classifier.verdict = "block"

    stopped = night.finish_with("--as-before", status=5)

    assert "classifier" in stopped["message"]
    assert not night.turns_of("b")
    # The rule that is proposed gets the step past the classifier, whose review still stands before each result.
    results = night.follow(stopped["next"])["result"]
    assert [result.splitlines()[-1] for result in results] == ["ran", "ran"]


# What we take the runtime to be


@pytest.mark.parametrize(("rule", "command", "is_allowed"), COMMANDS)
def test_the_runtime_matches_a_rule_as_we_do(world, night, rule, command, is_allowed):
    night.first_call = uses("Bash", command=command)
    words = [night.program, "--print", "--output-format", "json", "--allowedTools", rule]
    done = subprocess.run(words, input="Go", cwd=world.repo, env=night.env, text=True, capture_output=True)
    assert (json.loads(done.stdout)["permission_denials"] == []) == is_allowed


# These shape only the main session, its screen or its output. A rescue sets the first three itself.
NOTHING_TO_AGENTS = """--model --permission-mode --dangerously-skip-permissions
--allow-account-switch --allow-dangerously-skip-permissions --append-system-prompt --ax-screen-reader --brief --debug
--debug-file --exclude-dynamic-system-prompt-sections --file --forward-subagent-text --help --ide --include-hook-events
--include-partial-messages --name --output-format --print --prompt-suggestions --remote-control
--remote-control-session-name-prefix --replay-user-messages --system-prompt --system-prompt-snapshot --tmux --verbose
--version"""


def test_each_flag_in_the_runtimes_help_has_been_thought_about(world, night):
    text = subprocess.run([night.program, "--help"], env=night.env, text=True, capture_output=True).stdout
    listed = {flag.name for flag in flags.parse_flags(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text))}
    known = {*flags.RIGHTS, *flags.RESTRICTIONS, *flags.SHAPING, *flags.NOTED, *flags.SPOILERS}

    assert len(listed) > 50
    assert listed - known - set(NOTHING_TO_AGENTS.split()) == set()
