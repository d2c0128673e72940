"""The checks that the guard shares with `rescue setup`, for a session with flags."""

import json
import os
from unittest import mock

import pytest

from rescue.claude.plugins import problems
from tests.drill.runtime import also_on_the_real_runtime
from tests.support.world import PROJECT, RESCUE

FROM_A_CLONE = ("--plugin-dir", str(PROJECT / "plugin"))


def facts(night, *flags):
    with mock.patch.dict(os.environ, night.env, clear=True):
        return [problem.fact for problem in problems(night.program, flags, night.world.repo)]


@pytest.fixture(autouse=True)
def logged_in(world):
    world.log_in()


@pytest.fixture
def rescue_on_path(world):
    (world.root / "bin/rescue").symlink_to(RESCUE)


@also_on_the_real_runtime
def test_a_plugin_that_a_flag_gives_counts_if_it_finds_rescue(world, night, rescue_on_path):
    relative = os.path.relpath(PROJECT / "plugin", world.repo)
    assert facts(night, "--allowedTools", "Bash", "--plugin-dir", relative) == []


@also_on_the_real_runtime
def test_a_plugin_that_does_not_find_rescue_is_a_problem(night):
    (fact,) = facts(night, *FROM_A_CLONE)
    assert "not found" in fact


@also_on_the_real_runtime
def test_a_login_that_hooks_do_not_get_is_none_for_the_guard(world, night, rescue_on_path):
    (world.config / ".credentials.json").unlink()

    (fact,) = facts(night, *FROM_A_CLONE)

    assert "CLAUDE_CODE_OAUTH_TOKEN" in fact


def test_a_plugin_that_runs_another_release_is_a_problem(world, night):
    world.add_program("rescue", '#!/bin/sh\necho 0.1.9 >"$RESCUE_HOOK_PROOF"')

    (fact,) = facts(night, *FROM_A_CLONE)

    assert "runs rescue 0.1.9" in fact


def test_a_flag_that_turns_hooks_off_is_named(night, rescue_on_path):
    assert facts(night, *FROM_A_CLONE, "--bare") == ["--bare turns hooks off."]


def test_inline_settings_count_and_stay_out_of_the_process_list(night, rescue_on_path):
    settings = json.dumps({"disableAllHooks": True, "env": {"KEY": "a-secret"}})

    assert len(facts(night, *FROM_A_CLONE, "--settings", settings)) == 1
    assert "a-secret" not in str(night.stand_in.starts)


def test_a_claude_code_that_crashes_is_the_only_problem_named(night):
    night.stand_in.misbehave(crashes="at the start")

    (fact,) = facts(night)

    assert "does not start" in fact
