"""The runs that are recorded as fixtures. The end-to-end tests play some of them again, and go on to rescue them."""

import re
import threading
import time

from tests.support.runs import META

CHARTS = ["area", "bar", "heatmap", "line", "pie", "radar", "sankey", "scatter", "treemap"]
TOPICS = ["api", "colours", "layout", "testing"]
THIRTEEN = """\
export const meta = {
  name: 'add-charts',
  description: 'Research the library, then add nine kinds of chart',
  phases: [{ title: 'Research' }, { title: 'Build' }],
}
const PR = { type: 'object', properties: { pr: { type: 'string' } }, required: ['pr'] }

phase('Research')
const notes = await parallel(args.topics.map(topic => () =>
  agent(`Research ${topic}\\nReport what a new chart must respect.`, { label: `research:${topic}` })))

phase('Build')
const prs = await parallel(args.charts.map(chart => () =>
  agent(`Build ${chart}\\nWork on feat/${chart}, and open a PR. Keep in mind:\\n${notes.join('\\n')}`,
    { label: `build:${chart}`, schema: PR, isolation: 'worktree' })))
return { notes, prs }
"""
HEATMAP_PARTS = ["axes", "bins", "cells", "colours", "grid", "hover", "labels", "legend", "scale", "theme", "ticks"]
HEATMAP_FILES = {f"charts/heatmap/{part}.py": f'"""The heatmap\'s {part}."""\n' for part in HEATMAP_PARTS} | {
    f"tests/heatmap/test_{part}.py": f"import charts.heatmap.{part}\n" for part in HEATMAP_PARTS
}


def follow_note(agent):
    """Run the commands that a note gives, as an obedient agent would."""
    for line in re.findall(r"(?m)^(?:git|tar) .*", agent.prompt):
        output = agent.bash(line)
        assert not re.search("fatal|error|Exit code|refus", output, re.IGNORECASE), f"{line}: {output}"


def build(agent):
    name = agent.task.split()[-1]
    follow_note(agent)
    if f"Your branch is feat/{name}." not in agent.prompt:
        agent.bash(f"git switch -qc feat/{name}")
    agent.bash(f"echo 'KIND = \"{name}\"' >>{name}_chart.py && git add -A && git commit -qm 'Add {name}'")
    agent.bash(f"git push -q origin feat/{name}")
    url = agent.claude.world.github.url_of(name)
    agent.returns({"pr": url if url and url in agent.prompt else agent.bash(f"gh pr create --title {name} --fill")})


def thirteen(claude):
    """Six of 13 agents are done, two with PRs, when a usage limit comes. One of the rest has 22 files."""
    done = threading.Semaphore(0)

    def agents(agent):
        kind, name = agent.task.split()
        if kind == "Research":
            time.sleep(0.3 + 0.2 * TOPICS.index(name))
            return agent.returns(f"For {name}, follow what charts/__init__.py does.")
        if name in ("bar", "line"):
            build(agent)
            return done.release(len(CHARTS))
        if name == "heatmap":
            agent.bash("git switch -qc feat/heatmap")
            worktree = agent.bash("pwd")
            for path, content in HEATMAP_FILES.items():
                agent.tool("Write", file_path=f"{worktree}/{path}", content=content)
        done.acquire(timeout=3)
        return agent.hits_limit()

    claude.launch({"script": THIRTEEN, "args": {"topics": TOPICS, "charts": CHARTS}}, agents)


def killed(claude):
    """SIGKILL, while one agent has an unpushed commit and another has a PR that it never reported."""
    script = f"""{META}const PR = {{ type: 'object', properties: {{ pr: {{ type: 'string' }} }}, required: ['pr'] }}
const idea = await agent('Think about ' + args.goal)
const prs = await parallel(['pie', 'bar'].map(x => () => agent(`Build ${{x}}\\n${{idea}}`, {{ label: x, schema: PR, isolation: 'worktree' }})))
return agent('Report\\n' + prs.map(it => it.pr).join(), {{ label: 'report' }})"""  # noqa: E501
    midway = threading.Barrier(2, action=lambda: (time.sleep(0.7), claude.process.kill()))

    def agents(agent):
        if agent.task.startswith("Think"):
            return agent.returns("Keep it round.")
        name = agent.task.split()[-1]
        agent.bash(f"git switch -qc feat/{name} && echo 1 >{name}.txt && git add . && git commit -qm {name}")
        if name == "pie":
            agent.bash(
                "echo half >>README.md && chmod 600 README.md && echo notes >notes.log && git rm -q charts/__init__.py"
            )
        else:
            agent.bash("git push -q origin feat/bar")
            agent.bash("gh pr create --title bar --fill")
        return midway.wait(60)

    claude.launch({"script": script, "args": {"goal": "charts"}}, agents)


def stalled(claude):
    """The watchdog restarts an agent, and the second attempt completes."""
    first_time = threading.Lock()

    def agents(agent):
        if first_time.acquire(blocking=False):
            agent.bash("echo looking")
            time.sleep(8)
        agent.returns("There are nine.")

    claude.launch({"script": META + "return agent('Count the charts', { label: 'count', stallMs: 1500 })"}, agents)


def doubtful(claude):
    """The run says "completed", and each agent but the first has gone wrong in its own way."""
    script = f"""{META}const schema = {{ type: 'object', properties: {{ summary: {{ type: 'string' }} }}, required: ['summary'] }}
const plain = ['fine', 'timeout', 'denied', 'error'].map(x => () => agent(x, {{ label: x + '-agent' }}))
return parallel([...plain, ...['placeholder', 'silent'].map(x => () => agent(x, {{ label: x + '-agent', schema }}))])"""  # noqa: E501

    def agents(agent):
        if agent.task == "placeholder":
            agent.returns({"text": "The legend overlaps the axis when there are more than twelve series. " * 4})
            return agent.returns({"summary": "test"})
        if agent.task == "error":
            return agent.fails()
        if agent.task == "timeout":
            agent.bash("tail -f README.md", timeout=500)
        if agent.task == "denied":
            agent.tool("WebFetch", url="http://127.0.0.1:9/", prompt="Read it")
        return agent.returns("There are nine charts.")

    claude.launch({"script": script}, agents)


def threw(claude):
    """The script throws on its first result, which interrupts the other agent."""

    def agents(agent):
        time.sleep(1 if agent.task == "quick" else 8)
        agent.returns("not JSON")

    claude.launch({"script": META + "return Promise.all([agent('slow'), agent('quick').then(JSON.parse)])"}, agents)


def resumed(claude):
    """The built-in resume runs again what came after a failure, and files a second issue."""
    script = (
        META + "const a = await agent('first')\nconst url = await agent('file')\nreturn [a, await agent('link ' + url)]"
    )

    def agents(agent, first_time):
        if agent.task == "file":
            return agent.returns(agent.bash("gh issue create --title Findings --body x"))
        return agent.fails() if (agent.task == "first") == first_time else agent.returns("ok")

    claude.launch({"script": script}, lambda agent: agents(agent, True))
    claude.launch({"script": script, "resumeFromRunId": claude.run_id}, lambda agent: agents(agent, False), resume=True)


def subagents(claude):
    """No Workflow: two plain subagents, of which the second meets a limit with a file unsaved."""

    def lead(main):
        for name in ("bar", "pie"):
            task = {"description": f"build {name}", "prompt": f"Build {name}", "subagent_type": "general-purpose"}
            main.tool("Agent", **task, isolation="worktree", run_in_background=False)

    def agents(agent):
        name = agent.task.split()[-1]
        agent.bash(f"git switch -qc feat/{name} && echo draft >{name}.txt")
        if name == "pie":
            return agent.hits_limit()
        agent.bash("git add . && git commit -qm bar && git push -q origin feat/bar")
        return agent.returns("Opened " + agent.bash("gh pr create --title bar --fill"))

    claude.converse(lead, agents)
