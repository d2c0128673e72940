import pytest

from rescue.cli.demo import staging
from tests.drill.night import Night
from tests.drill.runtime import NEWEST, Claude
from tests.drill.talk import Talk
from tests.support.world import World


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path.resolve() / "w", staging.RECIPE, "widgets")
    world.github  # noqa: B018 (starts the server that gh talks to)
    yield world
    world.close()


@pytest.fixture
def claude(world, request):
    claude = Claude(world, getattr(request, "param", NEWEST))
    yield claude
    claude.close()


@pytest.fixture
def night(world, request):
    night = Night(world, getattr(request, "param", NEWEST))
    yield night
    night.close()


@pytest.fixture
def talk(world):
    talk = Talk(world)
    talk.install_the_plugin()
    yield talk
    talk.close()
