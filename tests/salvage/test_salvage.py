"""Nothing is lost: save, remove, restore, and the tree is the same."""

import os
import re
import shutil
from pathlib import Path

import pytest

from rescue.salvage import leftovers
from tests.support.runs import FakeRun
from tests.support.simulator import play
from tests.support.world import RECIPES, tree

BUILD = "return agent('build', { label: 'build', isolation: 'worktree' })"
STATE = "git rev-parse HEAD; git diff --cached --diff-filter=u --raw --no-abbrev"


def killed_after(world, script=""):
    agent = FakeRun(world, BUILD).isolated("build", "build")
    world.sh(script, agent.worktree)
    return agent


def saved(plan):
    (item,) = plan["salvage"]
    return item


def move_main_on(world):
    world.sh(
        "echo moved >>README.md && echo clash >new.txt && git add README.md new.txt && git commit -qm on && git push -q"
    )


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("worktrees/*.sh")), ids=lambda path: path.stem)
def test_save_remove_restore(world, recipe):
    agent = killed_after(world, recipe.read_text())
    files, state = tree(agent.worktree), world.sh(STATE, agent.worktree)

    plan = world.plan(agent.run)
    world.follow_steps(plan)
    assert not agent.worktree.exists()
    world.sh("git reflog expire --expire=now --all && git gc -q --prune=now")
    move_main_on(world)

    restored = world.restore(saved(plan))
    assert tree(restored) == files
    assert world.sh(STATE, restored) == state


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("worktrees/*.sh")), ids=lambda path: path.stem)
def test_planning_again_after_each_step_gives_the_same_work(world, recipe):
    agent = killed_after(world, recipe.read_text())
    files, first = tree(agent.worktree), world.plan(agent.run)

    world.follow_steps(first, destructive=False)
    assert tree(agent.worktree) == files
    second = world.plan(agent.run)
    assert saved(second)["restore"] == saved(first)["restore"]
    world.follow_steps(second)

    assert tree(world.restore(saved(world.plan(agent.run)))) == files


def test_a_restored_merge_commits_as_a_merge(world):
    agent = killed_after(world, (RECIPES / "worktrees/half-done-merge.sh").read_text())
    plan = world.plan(agent.run)
    world.follow_steps(plan)
    assert "Conflicts were not resolved yet in: README.md." in saved(plan)["remarks"]

    restored = world.restore(saved(plan))
    subjects = world.sh("git add -A && git commit -qm merged && git show -s --format=%s HEAD^1 HEAD^2", restored)
    assert subjects.split() == ["ours", "theirs"]


def test_a_half_done_rebase_frees_its_branch_and_names_what_is_left(world):
    agent = killed_after(world, (RECIPES / "worktrees/half-done-rebase.sh").read_text())
    plan = world.plan(agent.run)
    world.follow_steps(plan, destructive=False)

    world.sh("git switch feat/work", world.fresh_worktree())
    assert f"cherry-pick {world.sh('git rev-parse feat/work')}" in saved(plan)["remarks"][-1]
    assert Path(saved(plan)["folder"], "state/rebase-merge/git-rebase-todo").is_file()


CLASH = """git switch -qc upstream && echo theirs >README.md && git commit -qam theirs
echo 1 >p && git add p && git commit -qm p"""
OURS = "main && echo ours >README.md && git commit -qam ours"


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        (
            f"git switch -qc feat/x {OURS} && echo precious >old.txt && git rebase --autostash upstream",
            "git stash apply",
        ),
        (
            f"git switch -qc feat/x {OURS} && echo precious >old.txt && git merge --autostash upstream",
            "git stash apply",
        ),
        (f"git switch -qd {OURS} && echo precious >old.txt && git commit -qam x && git rebase upstream", "cherry-pick"),
        ("git switch -qd && echo precious >old.txt && git commit -qam x && git switch -qd main", "made commit"),
    ],
    ids=["rebase-autostash", "merge-autostash", "detached-rebase", "left-behind"],
)
def test_a_commit_that_only_the_worktree_leads_to_is_saved_and_named(world, script, advice):
    agent = killed_after(world, f"{CLASH}\n{script} || true")
    plan = world.plan(agent.run)
    world.follow_steps(plan)
    world.sh("git reflog expire --expire=now --all && git gc -q --prune=now")

    restored = world.restore(saved(plan))

    commit = re.search(rf"{advice} ([0-9a-f]{{7,}})", " ".join(saved(plan)["remarks"]))[1]
    assert world.sh(f"git show {commit}:old.txt", restored) == "precious"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("git format-patch -2 --stdout upstream | git am -3", "apply any patches that came after it"),
        ("git cherry-pick main..upstream", "then cherry-pick {}"),
    ],
)
def test_a_half_done_series_frees_its_branch_and_names_the_rest(world, command, advice):
    plan = world.plan(killed_after(world, f"{CLASH}\ngit switch -qc feat/x {OURS}\n{command} || true").run)
    world.follow_steps(plan, destructive=False)
    assert world.sh("git branch --show-current", world.restore(saved(plan))) == "feat/x"
    assert advice.format(world.sh("git rev-parse --short upstream")) in saved(plan)["remarks"][-1]


@pytest.mark.parametrize("isolation", [{}, {"isolation": "worktree"}], ids=["shared", "isolated"])
@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("git stash -q", "git stash apply"),
        ("git switch -qc feat/x && git commit -qam x && git switch -qd main", "It made the branch feat/x"),
    ],
)
def test_work_that_was_set_aside_reaches_the_successor(world, isolation, command, told):
    agent = FakeRun(world, BUILD).agent("build", "build", **isolation).edit("src/app.py", "two", "2").bash(command)
    assert told in play(world, world.plan(agent.run)).prompts[0]


def test_the_next_rescue_carries_the_rest_of_a_half_done_restore_but_not_what_was_left_out(world):
    agent = killed_after(world, "echo 1 >good && echo 2 >bad.log && echo 3 >hours.log")
    plan = world.plan(agent.run, "--leave", "bad.log")
    world.follow_steps(plan)
    play(world, plan, lambda it: it.bash(" && ".join(saved(plan)["restore"].split("\n")[:-1])).hits_limit())

    again = world.plan(agent.run)
    world.follow_steps(again)

    restored = world.restore({"restore": "\n".join(item["restore"] for item in again["salvage"])})
    assert world.sh("git status --short --ignored", restored).split()[1::2] == ["good", "hours.log"]


def test_source_that_only_resembles_a_token_is_carried(world):
    agent = killed_after(world).write("spinner.css", ".sk-folding-cube-container-large {}")
    assert saved(world.plan(agent.run))["files"][0]["carried"]


def test_caches_copies_and_the_runtimes_own_file_are_not_work(world):
    world.sh("echo local >local.log")
    agent = killed_after(
        world,
        f"""cp {world.repo}/local.log . && echo mine >mine.log
        mkdir -p node_modules/x out/venv .claude && touch node_modules/x/y out/venv/pyvenv.cfg out/venv/python
        echo {{}} >.claude/settings.local.json""",
    )
    assert [file["path"] for file in saved(world.plan(agent.run))["files"]] == ["mine.log"]


def test_secrets_are_saved_but_neither_restored_nor_quoted(world):
    token = "ghp_" + "a1" * 18
    agent = killed_after(world).write(".env", "PASSWORD=hunter2x\n").write("keys.py", f"KEY = '{token}'\n")
    agent.write("app.txt", "fine\n").bash("git add -f . && cat .env").says(f"The token is {token}").hits_limit()

    plan = world.plan(agent.run)

    folder = Path(plan["out_dir"])
    assert (Path(saved(plan)["folder"]) / "files/.env").read_text() == "PASSWORD=hunter2x\n"
    for name, (_, content) in tree(folder).items():
        is_the_copy = "/files/" in name or name.endswith(f"{agent.worktree.name}/staged.patch")
        assert is_the_copy or not (b"hunter2x" in content or token.encode() in content), name
    world.follow_steps(plan)
    restored = world.restore(saved(plan))
    assert world.sh("git status --short --ignored", restored) == "A  app.txt"

    world.sh("git switch -q --detach", restored)
    again = world.restore(saved(world.plan(agent.run, "--carry", ".env")), "again")
    assert (again / ".env").exists() and not (again / "keys.py").exists()


def test_a_file_left_out_is_still_saved(world):
    agent = killed_after(world, "mkdir junk && echo 1 >junk/a && echo 2 >good")
    plan = world.plan(agent.run, "--leave", "junk")
    world.follow_steps(plan)

    assert world.sh("git status --short", world.restore(saved(plan))) == "?? good"
    assert Path(saved(plan)["folder"], "files/junk/a").read_text() == "1\n"
    assert "names no file" in world.rescue("plan", agent.run.id, "-y", "--leave", "typo", status=2).stderr


def test_a_clash_is_reported_and_overwrites_nothing(world):
    agent = killed_after(world, "git switch -qc feat/x && echo theirs >new.txt && chmod 600 new.txt")
    plan = world.plan(agent.run)
    world.follow_steps(plan)
    fresh = world.fresh_worktree()
    (fresh / "new.txt").write_text("ours\n")

    outcomes = [world.try_sh(line, fresh) for line in saved(plan)["restore"].split("\n")]

    assert outcomes[-1].returncode and "new.txt" in outcomes[-1].stdout
    assert (fresh / "new.txt").read_text() == "ours\n"


def test_restoring_from_a_subfolder_skips_nothing(world):
    run = FakeRun(world, BUILD, cwd=world.repo / "src")
    run.isolated("build", "build").bash("echo top >../top.txt && echo low >low.txt")
    plan = world.plan(run)
    assert plan["out_dir"] == f"{world.repo}/src/.claude/rescue/{run.id}"
    world.follow_steps(plan)

    fresh = world.fresh_worktree()
    world.sh(saved(plan)["restore"], fresh / "src")
    assert world.sh("git status --short", fresh).split() == ["??", "src/low.txt", "??", "top.txt"]


def test_what_a_completed_agent_never_pushed_is_saved_but_not_restored(world):
    run = FakeRun(world, BUILD + ".then(() => agent('next'))")
    run.isolated("build", "build").bash("echo 1 >one && git add . && git commit -qm one && echo 2 >two").returns("ok")
    item = saved(world.plan(run))
    assert (item["commits"], [file["path"] for file in item["files"]], item["restore"]) == (1, ["two"], "")


def test_stashes_are_listed_and_the_successor_is_told(world):
    agent = killed_after(world, "git switch -qc feat/x && echo wip >>README.md && git stash -q")
    plan = world.plan(agent.run)
    (stash,) = plan["stashes"]
    assert f"git stash apply {stash['commit']}" in play(world, plan).prompts[0]


@pytest.mark.parametrize("where", ["vendor", "out/clone"])
def test_a_worktree_with_another_repository_in_it_is_kept(world, where):
    agent = killed_after(world, f"echo 1 >one && git init -q {where} && echo 2 >{where}/two")
    plan = world.plan(agent.run)
    assert plan["kept"] == [{"path": str(agent.worktree), "reason": f"it holds another repository: {where}"}]
    assert not any(step["destructive"] for step in plan["steps"])
    assert [file["path"] for file in saved(plan)["files"]] == ["one"]


def test_past_the_size_limit_the_small_files_are_saved_and_the_worktree_is_kept(world, monkeypatch):
    monkeypatch.setattr(leftovers, "MAX_BYTES", 1000)
    agent = killed_after(world, "head -c 2000 /dev/zero >huge && echo 1 >small")
    plan = world.plan(agent.run)
    assert [file["path"] for file in saved(plan)["files"]] == ["small"]
    assert "too large" in plan["kept"][0]["reason"] and "huge" in saved(plan)["remarks"][0]


def test_planning_again_keeps_a_file_that_has_left_the_worktree(world):
    agent = killed_after(world, "echo 1 >one && echo 2 >two")
    world.plan(agent.run)
    (agent.worktree / "one").unlink()

    for _ in range(2):
        folder = saved(world.plan(agent.run))["folder"]
        assert Path(f"{folder}~1/files/one").read_text() == "1\n"
        assert len(os.listdir(Path(folder).parent)) == 2


def test_a_sha256_repository(world):
    for folder in ("repo", "origin.git"):
        shutil.rmtree(world.root / folder)
    world.sh("export GIT_DEFAULT_HASH=sha256\n" + (RECIPES / "base.sh").read_text(), world.root)
    agent = killed_after(
        world, "git update-index --index-version 4\n" + (RECIPES / "worktrees/detached-commits.sh").read_text()
    )
    files, plan = tree(agent.worktree), world.plan(agent.run)
    world.follow_steps(plan)
    world.sh("git gc -q --prune=now")
    assert tree(world.restore(saved(plan))) == files


class TestAWorktreeThatIsGone:
    def test_writes_and_edits_are_rebuilt_and_shell_writes_are_lost(self, world):
        agent = killed_after(world).bash("git switch -qc feat/x").write("first.txt", "a\n")
        agent.bash("git add . && git commit -qm first").edit("first.txt", "a", "b").edit("src/app.py", "two", "2")
        agent.write("notes/new.md", "draft\n").edit("notes/new.md", "draft", "final").bash("echo x >generated.txt")
        expected = {name: it for name, it in tree(agent.worktree).items() if name != "generated.txt"}
        world.sh(f"git worktree remove --force {agent.worktree}")

        plan = world.plan(agent.run)

        assert (saved(plan)["kind"], saved(plan)["lost"]) == ("reconstructed", ["generated.txt"])
        assert tree(world.restore(saved(plan))) == expected
        assert "reconstructed from its transcript" in play(world, plan).prompts[0]

    def test_ignored_files_that_the_runtime_deleted_with_it(self, world):
        agent = killed_after(world).write("out/report.txt", "findings\n")
        world.sh(f"git worktree remove --force {agent.worktree} && git branch -D worktree-{agent.worktree.name}")
        assert (world.restore(saved(world.plan(agent.run))) / "out/report.txt").read_text() == "findings\n"

    def test_the_index_and_detached_commits_outlive_the_folder(self, world):
        agent = killed_after(world, "git switch -q --detach && echo 1 >one && git add . && git commit -qm one")
        world.sh("echo 2 >two && git add two", agent.worktree)
        files = tree(agent.worktree)
        shutil.rmtree(agent.worktree)

        plan = world.plan(agent.run)
        world.follow_steps(plan)
        world.sh("git gc -q --prune=now")

        assert agent.worktree.name not in world.sh("git worktree list")
        assert tree(world.restore(saved(plan))) == files

    def test_a_commit_that_the_transcript_names_is_recovered_or_reported(self, world):
        agent = killed_after(world).bash("git switch -q --detach && echo 1 >one && git add . && git commit -m one")
        world.sh(f"git worktree remove --force {agent.worktree} && git branch -D worktree-{agent.worktree.name}")
        assert saved(world.plan(agent.run, "--dry-run"))["commits"] == 1

        world.sh("git gc -q --prune=now")
        assert "made 1 commit that this repository no longer has" in world.plan(agent.run)["warnings"][0]

    def test_a_path_in_a_transcript_cannot_lead_out_of_the_salvage(self, world):
        agent = killed_after(world).write("fine.txt", "x")
        for path in ("../../../../escape", f"{agent.cwd}/../escape", f"{agent.cwd}/.git/hooks/x", "/etc/escape"):
            agent.tool("Write", {"file_path": path, "content": "x"}, "ok")
        world.sh(f"git worktree remove --force {agent.worktree}")
        assert [file["path"] for file in saved(world.plan(agent.run))["files"]] == ["fine.txt"]
        assert not list(world.root.rglob("escape"))

    def test_a_write_behind_a_link_is_not_repeated(self, world):
        (outside := world.root / "outside").mkdir()
        agent = killed_after(world).bash(f"ln -s {outside} shared && git add shared").write("shared/conf", "agent")
        (outside / "conf").write_text("the user's later edit")
        shutil.rmtree(agent.worktree)
        assert "shared/conf" in saved(world.plan(agent.run))["lost"]
        assert (outside / "conf").read_text() == "the user's later edit"

    def test_a_whole_file_is_rebuilt_on_the_commit_that_the_agent_started_from(self, world):
        agent = FakeRun(world, BUILD, ago=60).isolated("build", "build").write("README.md", "rewritten\n")
        start = world.sh("git rev-parse HEAD")
        world.sh(f"git worktree remove --force {agent.worktree} && git branch -D worktree-{agent.worktree.name}")
        move_main_on(world)
        assert world.sh("git rev-parse HEAD", world.restore(saved(world.plan(agent.run)))) == start


class TestTheSharedCheckout:
    def test_what_git_removed_or_moved_for_it_is_the_agents(self, world):
        agent = FakeRun(world, "return agent('edit')").agent("edit").bash("git rm -rq src && git mv old.txt new.txt")
        plan = world.plan(agent.run)
        assert plan["other_changes"] == [] and len(saved(plan)["files"]) == 4

    def test_the_agents_files_are_copied_and_the_users_are_kept_apart(self, world):
        world.sh("echo mine >>README.md && touch -t 202001010000 README.md")
        run = FakeRun(world, "await agent('first'); return agent('edit')")
        run.agent("first").write("done.txt", "finished\n").returns("ok")
        run.agent("edit").edit("src/app.py", "two", "2").write("new.py", "half").bash("echo x >shell.txt").hits_limit()
        before = tree(world.repo)

        plan = world.plan(run.ends())

        assert {name: it for name, it in tree(world.repo).items() if not name.startswith(".claude")} == before
        plan["salvage"] = [item for item in plan["salvage"] if not item["completed"]]
        assert sorted(tree(Path(saved(plan)["folder"], "files"))) == ["new.py", "shell.txt", "src/app.py"]
        assert (plan["other_changes"], saved(plan)["restore"]) == (["README.md"], "")
        note = play(world, plan).prompt_of("edit")
        assert "half done" in note and "- src/app.py" in note and "may have written more" in note
        assert "README.md" not in note and "UNVERIFIED" in note

    @pytest.mark.parametrize(
        "command", ["sh -c 'touch $(echo gen).txt'", "touch $(echo gen.txt)", "touch `echo gen.txt`"]
    )
    def test_a_file_that_changed_while_its_command_ran_is_saved_as_perhaps_its_own(self, world, command):
        run = FakeRun(world, "return agent('edit')")
        run.agent("edit").bash(command)
        item = saved(world.plan(run))
        assert [file["path"] for file in item["files"]] == ["gen.txt"] and "perhaps its own" in item["remarks"][0]

    def test_a_later_edit_is_pointed_out(self, world):
        run = FakeRun(world, "return agent('edit')", ago=600)
        run.agent("edit").write("new.py", "half")
        assert "perhaps by you: new.py" in saved(world.plan(run))["remarks"][0]

    def test_outside_any_repository(self, world):
        (folder := world.root / "notes").mkdir()
        run = FakeRun(world, "return agent('write')", cwd=folder)
        run.agent("write").write("essay.md", "half")
        plan = world.plan(run)
        assert Path(saved(plan)["folder"], "files/essay.md").read_text() == "half"
        assert plan["not_checked"]["remote branches"] == "the run's folder is not a git repository"


def test_a_half_done_octopus_merge_keeps_all_its_parents(world):
    agent = FakeRun(world, "return agent('b', { label: 'b', isolation: 'worktree' })").isolated("b", "b")
    agent.bash("""for x in a b c; do git switch -qc $x origin/main; echo $x >$x; git add .; git commit -qm $x; done
        git merge --no-commit a b""")
    plan = world.plan(agent.run)
    world.follow_steps(plan)
    fresh = world.restore(plan["salvage"][0])
    assert len(world.sh("git commit -qm merged && git log -1 --format=%P", fresh).split()) == 3


def test_a_commit_that_a_rebase_was_to_drop_is_not_still_to_come(world):
    agent = FakeRun(world, "return agent('b', { label: 'b', isolation: 'worktree' })").isolated("b", "b")
    agent.bash("for x in a b c; do echo $x >$x; git add .; git commit -qm $x; done; git log -2 --format=%h")
    kept, dropped = agent.output.split()
    agent.bash("GIT_SEQUENCE_EDITOR='sed -i.bak -e 1s/pick/edit/ -e 2s/pick/drop/' git rebase -i origin/main")
    remarks = " ".join(world.plan(agent.run)["salvage"][0]["remarks"])
    assert kept in remarks and dropped not in remarks
