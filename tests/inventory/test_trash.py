"""A removal moves and can be undone, and `prune` offers to delete only what a remote holds."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.runs import FakeRun
from tests.support.world import RESCUE, tree

BUILD = "return agent('build', { label: 'build', isolation: 'worktree' })"
COLLECT_GARBAGE = "git reflog expire --expire=now --all && git gc -q --prune=now"


def killed_after(world, script):
    agent = FakeRun(world, BUILD).isolated("build", "build")
    world.sh(script, agent.worktree)
    return agent


def removal(plan):
    (step,) = [step for step in plan["steps"] if step["kind"] == "remove"]
    return step


def test_a_removal_is_undone_with_its_index_and_its_caches(world):
    script = "mkdir node_modules && echo c >node_modules/c && echo 1 >f && git add f && echo 2 >f"
    agent = killed_after(world, script)
    before = tree(agent.worktree), world.sh("git status --porcelain", agent.worktree)
    plan = world.plan(agent.run)
    assert "undo-clean-up.sh" in world.rescue("plan", agent.run.id, "--yes").output

    world.follow_steps(plan)
    assert not agent.worktree.exists() and len(world.sh("git worktree list").splitlines()) == 1
    world.sh(f"git clean -qxfd -e .claude && sh {plan['out_dir']}/undo-clean-up.sh")
    assert (tree(agent.worktree), world.sh("git status --porcelain", agent.worktree)) == before


def test_a_removal_that_was_cut_off_between_its_moves_can_go_on_or_be_undone(world):
    agent = killed_after(world, "echo draft >draft.txt")
    step = removal(world.plan(agent.run))
    (world.root / "bin/mv").write_text('#!/bin/sh\ncase "$2" in *.git) exit 130;; esac\nexec /bin/mv "$@"\n')
    (world.root / "bin/mv").chmod(0o755)
    assert world.try_sh(step["command"]).returncode == 130
    (world.root / "bin/mv").unlink()

    world.sh(step["command"])
    assert not agent.git_dir.exists()
    world.sh(step["undo"])
    assert world.sh("git status --porcelain", agent.worktree) == "?? draft.txt"


def test_commits_that_a_detached_head_left_behind_survive(world):
    script = "git switch -q --detach && git commit -q --allow-empty -m left && git rev-parse HEAD"
    agent = killed_after(world, "true")
    commit = world.sh(script, agent.worktree)
    world.sh("git switch -q --detach origin/main", agent.worktree)
    world.follow_steps(world.plan(agent.run))
    world.sh(COLLECT_GARBAGE)
    assert world.sh(f"git log -1 --format=%s {commit}") == "left"


def test_an_unpushed_commit_outlives_its_squashed_base(world):
    script = """git switch -qc base && echo 1 >one && git add . && git commit -qm one && git push -q origin base
        git switch -qc mine && echo 2 >two && git add . && git commit -qm two"""
    agent = killed_after(world, script)
    plan = world.plan(agent.run)
    world.follow_steps(plan)
    world.sh("git push -q origin :base && git branch -qD base mine && rm -rf .git/rescue-trash .git/refs/rescue")
    world.sh(COLLECT_GARBAGE)
    assert world.sh("git log -2 --format=%s", world.restore(world.plan(agent.run)["salvage"][0])).split() == [
        "two",
        "one",
    ]


def test_a_repository_inside_a_tracked_folder_keeps_its_worktree(world):
    world.sh("mkdir lib && echo x >lib/x && git add . && git commit -qm lib && git push -q")
    agent = killed_after(world, "cd lib && git init -q && git add . && git commit -qm inner")
    plan = world.plan(agent.run)
    world.follow_steps(plan)
    assert "another repository" in plan["kept"][0]["reason"]
    assert world.sh("git log --format=%s", agent.worktree / "lib") == "inner"


def test_a_poorer_state_names_both_copies_and_either_can_be_chosen(world):
    agent = killed_after(world, "echo draft >draft.txt && echo more >more.txt")
    whole = tree(agent.worktree)
    world.plan(agent.run)
    world.sh("rm draft.txt README.md", agent.worktree)

    plan = world.plan(agent.run)
    earlier = f"{agent.worktree.name}~1"
    assert any(f"--restore-from {earlier}" in warning.replace("'", "") for warning in plan["warnings"])
    assert [file["path"] for file in plan["salvage"][0]["files"] if file["carried"]] == ["more.txt"]

    chosen = world.plan(agent.run, "--restore-from", earlier)
    (carried,) = [item for item in chosen["salvage"] if item["restore"]]
    world.follow_steps(chosen, destructive=False)
    assert tree(world.restore(carried, "richer")) == whole


def test_one_worktree_with_an_empty_head_is_copied_plainly_and_the_rest_is_planned(world):
    run = FakeRun(world, "return parallel(['a', 'b'].map(x => () => agent(x, { label: x, isolation: 'worktree' })))")
    broken, sound = run.isolated("a", "a").write("a.txt", "a"), run.isolated("b", "b").write("b.txt", "b")
    (broken.git_dir / "HEAD").write_text("")
    (sound.git_dir / "index.lock").touch()
    plan = world.plan(run)
    copies = {item["label"]: item for item in plan["salvage"]}
    assert Path(copies["a"]["folder"], "files/a.txt").read_text() == "a"
    assert copies["b"]["restore"]
    assert all(any(word in warning for warning in plan["warnings"]) for word in (broken.worktree.name, "index.lock"))


def test_offline_fetches_nothing_in_a_partial_clone(world):
    world.sh("echo old >big && git add . && git commit -qm old && echo new >big && git commit -qam new && git push -q")
    origin = world.sh("git remote get-url origin")
    world.sh(f"git -C {origin} config uploadpack.allowFilter true")
    origin = world.sh(f"cd {origin} && pwd")
    shutil.rmtree(world.repo)
    world.sh(f"git clone -q --filter=blob:none file://{origin} repo", world.root)
    agent = killed_after(world, "git reset -q --soft HEAD~1 && echo newer >big")
    packs = sorted(world.repo.glob(".git/objects/pack/*"))
    plan = world.plan(agent.run, "--offline")
    assert sorted(world.repo.glob(".git/objects/pack/*")) == packs
    assert Path(plan["salvage"][0]["folder"], "files/big").read_text() == "newer\n"


@pytest.mark.parametrize("shell", ["sh", "zsh"])
@pytest.mark.parametrize("since", ["nothing", "moved", "branch deleted", "branch moved", "name taken"])
def test_the_undo_brings_the_worktree_back_as_it_was(world, shell, since):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    agent = killed_after(world, "git switch -qc feat && git commit -q --allow-empty -m mine && echo d >draft.txt")
    folder = Path(world.plan(agent.run)["out_dir"]).relative_to(world.repo)
    worktree = agent.worktree.relative_to(world.repo)
    for script in sorted((world.repo / folder).glob("*.sh"), reverse=True):
        if not script.name.startswith("undo"):
            world.sh(f"{shell} {script}")
    assert not agent.worktree.exists()
    if since == "moved":
        world.repo = world.repo.rename(world.root / "moved away")
    changes = {
        "branch deleted": "-qD feat",
        "branch moved": "-f feat main",
        "name taken": "-qD feat && git branch feat/x",
    }
    world.sh(f"git branch {changes.get(since, '')}")

    world.sh(f"{shell} {folder}/undo-clean-up.sh")
    assert world.sh("git log -1 --format=%s && git status -s", world.repo / worktree) == "mine\n?? draft.txt"


def test_an_undo_with_nothing_to_bring_back_fails(world):
    plan = world.plan(killed_after(world, "echo d >draft.txt").run)
    world.follow_steps(plan)
    world.sh("rm -rf .git/rescue-trash")
    undone = world.try_sh(f"sh {plan['out_dir']}/undo-clean-up.sh")
    assert undone.returncode and "neither in the trash nor in its place" in undone.stdout


@pytest.mark.parametrize("reason", ["I need this", "claude agent review"])
def test_a_lock_that_was_set_after_planning_stops_the_removal(world, reason):
    agent = killed_after(world, "echo d >draft.txt")
    step = removal(world.plan(agent.run))
    world.sh(f"rm -f {agent.git_dir}/locked && git worktree lock --reason '{reason}' {agent.worktree}")
    removed = world.try_sh(step["command"])
    assert removed.returncode and reason in removed.stdout and agent.worktree.exists()


@pytest.mark.parametrize("index", [b"", b"DIRC\0\0", b"\0" * 200])
def test_a_worktree_with_a_damaged_index_has_its_files_saved(world, index):
    agent = killed_after(world, "echo d >draft.txt && echo more >>README.md")
    (agent.git_dir / "index").write_bytes(index)
    plan = world.plan(agent.run)
    saved = Path(plan["salvage"][0]["folder"], "files")
    assert (saved / "draft.txt").read_text() == "d\n" and (saved / "README.md").read_text().endswith("more\n")
    assert (agent.git_dir / "index").read_bytes() == index
    world.follow_steps(plan)
    assert tree(world.restore(plan["salvage"][0])) == tree(agent.worktree)


def test_another_systems_worktree_is_not_said_to_need_repair(world):
    agent = killed_after(world, "true")
    (agent.worktree / ".git").write_text(f"gitdir: C:/src/repo/.git/worktrees/{agent.worktree.name}\n")
    plan = world.plan(agent.run)
    assert "another system" in plan["kept"][0]["reason"] and "worktree repair" not in str(plan)


@pytest.mark.parametrize("is_on_path", [True, False])
def test_a_step_outlives_the_rescue_that_wrote_it(world, is_on_path):
    agent = killed_after(world, "echo d >draft.txt")
    command = removal(world.plan(agent.run))["command"].replace(RESCUE, "/cleaned/uv/cache/rescue")
    if is_on_path:
        (world.root / "bin/rescue").symlink_to(RESCUE)
    removed = world.try_sh(command)
    assert (removed.returncode == 0, agent.worktree.exists()) == (is_on_path, not is_on_path)
    assert ("Install it" in removed.stdout) != is_on_path


# prune


def rescued(world, then):
    agent = killed_after(world, "git switch -qc feat && echo draft >draft.txt")
    plan = world.plan(agent.run)
    world.follow_steps(plan)
    relaunch = FakeRun(world, script_path=plan["launch"]["scriptPath"])
    successor = relaunch.isolated("build", "build")
    for line in plan["salvage"][0]["restore"].split("\n"):
        successor.bash(line)
    successor.bash(then).returns("done")
    relaunch.ends()
    return agent


def test_once_a_remote_holds_the_work_everything_can_go(world):
    agent = rescued(world, "git add . && git commit -qm done && git push -q origin feat")
    assert "rescue prune" in world.rescue("status", agent.run.id).output
    items = world.json("prune")["items"]
    assert {item["kind"] for item in items} == {"worktree", "trash", "pins", "branch", "plan"}
    assert [item["needed"] for item in items] == [""] * len(items)
    assert all(item["size"] for item in items if item["kind"] in ("trash", "plan"))

    for item in items:
        world.sh(item["command"], world.root)
    assert not world.json("prune")["items"]
    assert world.sh("git fsck --no-dangling && git branch --format='%(refname:short)'").split() == ["feat", "main"]


@pytest.mark.parametrize("then", ["git add . && git commit -qm done", "rm draft.txt"])
def test_what_no_remote_holds_is_offered_only_by_name(world, then):
    name = rescued(world, then).worktree.name
    kept = {item["kind"]: item for item in world.json("prune")["items"] if name.startswith(item["name"])}
    assert "draft.txt" in kept["trash"]["needed"] and "draft.txt" in kept["plan"]["needed"]
    assert not any(item["command"] for item in kept.values())

    output = world.rescue("prune", name).output
    assert "rm -rf" in output and "draft.txt" in output
    assert "rescue prune" in world.rescue("prune", "nothing-so-called", status=2).output


def test_nothing_of_an_unfinished_chain_is_offered(world):
    world.follow_steps(world.plan(killed_after(world, "true").run))
    items = world.json("prune")["items"]
    assert items and {(item["needed"], item["command"]) for item in items} == {("its run is not finished", "")}


PUSH = "git add . && git commit -qm done && git push -q origin feat"


@pytest.mark.parametrize("since", ["pushed over", "out of reach"])
def test_what_only_the_last_fetch_saw_on_a_remote_is_kept(world, since):
    rescued(world, PUSH)
    origin = world.sh("cd $(git remote get-url origin) && pwd")
    if since == "pushed over":
        world.sh("git branch -f feat $(git commit-tree -m other main^{tree})", origin)
    else:
        world.sh(f"mv {origin} {origin}-gone")
    items = [item for item in world.json("prune")["items"] if item["kind"] in ("worktree", "trash", "plan")]
    assert len(items) == 3 and not any(item["command"] for item in items)


@pytest.mark.parametrize(
    "url", [".", "$PWD", "file://$PWD/.git", "file://localhost$PWD", "../twin", "$(echo .claude/worktrees/*)"]
)
def test_a_remote_that_is_the_repository_itself_holds_no_copy(world, url):
    rescued(world, "git add . && git commit -qm done")
    world.sh(f"ln -s repo/.git ../twin.git && git remote add self {url} && git fetch -q self")
    assert not any(item["command"] for item in world.json("prune")["items"] if item["kind"] in ("trash", "plan"))


def test_the_same_bytes_under_another_name_are_no_copy(world):
    rescued(world, f"mv draft.txt other.txt && {PUSH}")
    (item,) = [item for item in world.json("prune")["items"] if item["kind"] == "trash"]
    assert "draft.txt" in item["needed"]


def test_a_worktree_that_somebody_locked_is_kept(world):
    rescued(world, PUSH)
    world.sh("git worktree lock --reason 'I am using this' .claude/worktrees/*")
    (item,) = [item for item in world.json("prune")["items"] if item["kind"] == "worktree"]
    assert (item["needed"], item["command"]) == ("somebody locked it", "")


def test_patches_that_git_am_has_yet_to_apply_are_kept(world):
    mail = "echo 1 >>README.md && git commit -qam one && git format-patch -1 --stdout | sed 's/^ #/ x/'"
    patch = world.sh(f"git switch -q --detach && {mail} && git switch -q main")
    rescued(world, f"{PUSH} && ! git am <<'EOF'\n{patch}\nEOF")
    (item,) = [item for item in world.json("prune")["items"] if item["kind"] == "worktree"]
    assert "git am" in item["needed"] and not item["command"]


@pytest.mark.parametrize("folder", ["present", "gone"])
def test_a_submodules_unpushed_commit_is_neither_removed_nor_offered(world, folder):
    origin = world.sh("cd $(git remote get-url origin) && pwd")
    add = f"git -c protocol.file.allow=always submodule -q add {origin} lib"
    agent = killed_after(world, f"{add} && git -C lib commit -q --allow-empty -m inner")
    if folder == "gone":
        shutil.rmtree(agent.worktree)
    world.follow_steps(world.plan(agent.run))
    assert (agent.git_dir / "modules/lib").is_dir()
    agent.returns("done").run.ends()
    assert not any(item["command"] for item in world.json("prune")["items"])


def test_prune_names_unsaved_work_beside_an_unfinished_run(world):
    agent = killed_after(world, "echo draft >draft.txt")
    (item,) = world.json("prune", agent.worktree.name)["items"]
    assert "not finished" in item["needed"] and "draft.txt" in item["needed"]


def test_a_repository_that_git_cannot_read_gives_a_message(world):
    (broken := world.root / "broken").mkdir()
    (broken / ".git").write_text("gitdir: /gone\n")
    assert "git failed" in world.rescue("prune", cwd=broken, status=1).output


@pytest.mark.parametrize("since", ["true", "rm -rf *.git", "rm -rf *[0-9]"], ids=["whole", "folder", "git dir"])
def test_a_worktree_of_the_same_name_gets_a_place_of_its_own_in_the_trash(world, since):
    agent = killed_after(world, "echo first >draft.txt")
    world.follow_steps(world.plan(agent.run))
    trash = world.repo / ".git/rescue-trash"
    world.sh(since, trash)
    world.sh(f"git worktree add -q --detach {agent.worktree} && echo second >{agent.worktree}/draft.txt")
    world.follow_steps(world.plan(agent.run))
    assert (trash / f"{agent.worktree.name}~1/draft.txt").read_text() == "second\n"


def test_a_worktree_that_a_live_agent_has_locked_since_is_not_removed(world):
    agent = killed_after(world, "echo draft >draft.txt")
    step = removal(world.plan(agent.run))
    (agent.git_dir / "locked").write_text(f"claude agent {agent.worktree.name} (pid {os.getpid()})")
    assert world.try_sh(step["command"]).returncode and (agent.worktree / "draft.txt").exists()


def test_another_folder_with_the_name_of_a_saved_worktree_is_not_taken_for_it(world):
    agent = killed_after(world, "echo draft >draft.txt")
    world.plan(agent.run)
    namesake = world.repo / agent.worktree.name
    namesake.mkdir()
    assert "not a worktree that an agent made" in world.rescue("verify", str(namesake), status=1).output
