"""Every way a stale command gets through is closed, with its drop reason, and a fresh command arrives."""
import time
from datetime import datetime

import pytest

from harness import ROOT
from stale import ways
from stale.setups import BRIEF, Alone, Freshgate
from stale.ways import WAYS


def recorded(setup):
    return {drop["reason"] for drop in setup.front.wait_drops()}


@pytest.mark.parametrize("way", WAYS, ids=lambda way: f"{way.number}-{way.play.__name__}")
def test_way_is_closed(site, way):
    setup = Freshgate(site, **way.needs)

    assert tuple(way.play(setup)) == way.fresh

    if way.reason:
        assert recorded(setup) == {way.reason}
    if setup.clock:
        logged_at = datetime.fromisoformat(setup.front.records()[-1]["time"]).timestamp()
        assert time.time() - logged_at == pytest.approx(3600, abs=60), "the clock was not set back"


def kill(setup):
    setup.front.restart(kill=True)


def stop(setup):
    setup.front.restart()


def take_over(setup):
    setup.connect(auto_ack=False).vanish()


@pytest.mark.parametrize("ending", [kill, stop, take_over])
def test_command_in_a_dead_socket_does_not_outlive_its_connection(site, ending):
    setup = Freshgate(site, lossy=True)

    # Under a ttl, because the broker would itself remove a command with an expiry, and leave no record.
    assert ways.in_dead_socket(setup, ending, BRIEF, expiry=None) == ["fresh"]

    assert recorded(setup) == {"unconfirmed"}


def test_scenario_shows_a_closed_socket_that_delivers(site):
    """The test above can fail: the kernel does send what a killed process left in a socket."""
    def crash(setup):
        setup.front.kill()
        setup.restart()

    assert ways.in_dead_socket(Alone(site, lossy=True), crash)[0] == "stale"


def test_manual_lists_these_ways():
    manual = (ROOT / "docs/internals/stale-paths.md").read_text()
    assert [way.title for way in WAYS if f"| {way.number} | {way.title} | closed |" not in manual] == []
