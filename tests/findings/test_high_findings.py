"""The high findings that the plugin and `watch` tell of as a result arrives."""

import pytest

from rescue.claude.locate import Archive
from rescue.findings.check import high_findings_in
from rescue.journal.chain import read_chain
from tests.support.runs import FakeRun


@pytest.fixture
def run(world):
    run = FakeRun(world, "await parallel(['a', 'b', 'c'].map(x => () => agent(x)))")
    run.agent("a").returns({"summary": ""})
    run.agent("b").returns("Committed as 1a2b3c4d.")
    run.agent("c").claims_to_run("make", None)
    return run


def names_in(run):
    archive = Archive(run.world.config)
    chain = read_chain(archive, archive.runs[run.id])
    return [finding.name for finding in high_findings_in(chain.merged)]


def test_a_live_run_gives_only_what_its_transcripts_prove(run):
    assert names_in(run) == ["empty-result"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [pytest.param('quiet = ["empty-result"]', [], id="quieted"), pytest.param("quiet = [", ["empty-result"], id="bad")],
)
def test_the_settings_are_followed_where_they_can_be_read(world, run, settings, expected):
    (world.repo / ".claude").mkdir(exist_ok=True)
    (world.repo / ".claude/rescue.toml").write_text(settings)
    assert names_in(run) == expected
