import os
import threading

import pytest

import tests.harness.guard.sitecustomize  # noqa: F401
from tests.fakes.provider import FakeProvider
from tests.harness.commands import Commands
from tests.harness.deployment import Deployment
from tests.harness.rig import Rig
from tests.harness.servers import PostgresServer, RedisServer, postgres_programs

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="testing", AWS_SECRET_ACCESS_KEY="testing")

EVERYTHING = bool(os.environ.get("ONCEWARD_TEST_EVERYTHING"))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("install") and not EVERYTHING:
            item.add_marker(pytest.mark.skip(reason="downloads packages; set ONCEWARD_TEST_EVERYTHING=1"))


@pytest.fixture(scope="session")
def postgres():
    if not postgres_programs():
        (pytest.fail if EVERYTHING else pytest.skip)("PostgreSQL's server programs are not installed")
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request):
    """Override with `pytest.mark.parametrize("backend", [...])` to run on one only."""
    return request.param


@pytest.fixture
def database_url(request, backend, tmp_path):
    """An empty database."""
    return request.getfixturevalue("postgres").create_database() if backend != "sqlite" else f"sqlite:///{tmp_path}/db"


@pytest.fixture(scope="session")
def sqlite_rig(tmp_path_factory):
    with RedisServer() as redis:
        yield Rig(f"sqlite:///{tmp_path_factory.mktemp('rig')}/db", redis)


@pytest.fixture(scope="session")
def postgresql_rig(postgres):
    with RedisServer() as redis:
        yield Rig(postgres.create_database(), redis)


@pytest.fixture
def rig(request, backend):
    rig = request.getfixturevalue(f"{backend}_rig")
    rig.begin_test()
    yield rig
    rig.stop_worker()


@pytest.fixture
def provider():
    with FakeProvider() as fake:
        yield fake


@pytest.fixture
def app(rig, provider):
    return rig.new_app(provider.url)


@pytest.fixture
def release():
    """For a fake that holds its reply."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def deployment(database_url, tmp_path):
    """Migrated, with no process started: for tests that start and kill their own."""
    with RedisServer() as redis, Deployment(database_url, redis, tmp_path) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def live(tmp_path_factory):
    """Web, worker and scheduler on SQLite, shared by the tests that only call them."""
    folder = tmp_path_factory.mktemp("live")
    settings = {"ONCEWARD_PROVIDER_TIMEOUT_SECONDS": "5"}
    with RedisServer() as redis, Deployment(f"sqlite:///{folder}/db", redis, folder, **settings) as deployment:
        yield deployment.start_all()


@pytest.fixture
def cli(rig, monkeypatch):
    return Commands(rig, monkeypatch)
