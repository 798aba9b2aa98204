"""Fixtures of the end-to-end tests, and the logs that a failure shows."""
import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import Site  # noqa: E402
from harness.side_by_side import Stage  # noqa: E402


@pytest.fixture
def site(tmp_path):
    """Starts servers and clients. Afterwards it stops them, and fails if a gateway ended badly."""
    with Site(tmp_path) as place:
        yield place


@pytest.fixture(scope="session")
def stage(request, tmp_path_factory):
    """Plays the `side_by_side` tests."""
    with Site(tmp_path_factory.mktemp("stage")) as place:
        yield Stage(place, request.session.items)


@pytest.fixture
def broker(site):
    return site.mosquitto()


@pytest.fixture
def gateway(site, broker):
    """A gateway without rules in front of `broker`."""
    return site.gateway(broker)


@pytest.fixture
def front(site):
    """Puts a gateway without rules in front of a broker, for tests that it cannot be noticed.

    FRESHGATE_DIRECT=1 leaves the gateway out, to check such a test's expectations against the broker alone.
    """
    if os.environ.get("FRESHGATE_DIRECT") == "1":
        return lambda broker, **options: broker
    return site.gateway


@pytest.fixture
def server(front, broker):
    return front(broker)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    place = (item.funcargs or {}).get("site")
    report = (yield).get_result()
    if report.failed and place:
        report.sections.extend(place.logs())
