"""Where the transcript never gets a call's result, its wording still tells that auto mode's classifier was out."""

from rescue.claude import markers
from tests.finish.test_rules import HEADLESS, Rescue, in_the_world  # noqa: F401 (a fixture)


def test_an_outage_of_the_classifier_is_known_by_its_wording(world, monkeypatch):
    monkeypatch.setattr("rescue.claude.launch.refusals._SECONDS_FOR_A_LINE", 0)
    output = "The model is unavailable, so auto mode cannot determine the safety of Bash."

    assert Rescue(world, HEADLESS, mode="auto").meets("make", {}, output=output) == markers.CLASSIFIER_IS_OUT
