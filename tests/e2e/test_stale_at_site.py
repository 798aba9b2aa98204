"""The sixteen ways are closed at a site too, for a sender at the broker and for one on the site."""
import time

import pytest

from harness.side_by_side import side_by_side
from stale.setups import BRIEF, SHORT, CloudToSite, WithinSite
from stale.ways import WAYS, names_until_fresh

# A site never retains a command, so it has no replay to drop.
NOT_RETAINED = 7
# A local sender's command meets the uplink only on its way out. See the last two tests.
ON_THE_UPLINK = (15, 16)


def ways(*left_out):
    return pytest.mark.parametrize("way", [way for way in WAYS if way.number not in left_out],
                                   ids=lambda way: f"{way.number}-{way.play.__name__}")


def check(setup, way):
    assert tuple(way.play(setup)) == way.fresh
    if way.reason and way.number != NOT_RETAINED:
        assert {drop["reason"] for drop in setup.front.wait_drops()} == {way.reason}


@ways()
@side_by_side
def test_way_from_the_cloud_is_closed(site, way):
    check(CloudToSite(site, **way.needs), way)


@ways(*ON_THE_UPLINK)
@side_by_side
def test_way_within_the_site_is_closed(site, way):
    check(WithinSite(site, **way.needs), way)


@pytest.mark.parametrize("lost_first, reason", [(True, "ttl_exceeded"), (False, "unconfirmed")],
                         ids=["15-waited_through_outage", "16-stuck_in_uplink"])
@side_by_side
def test_way_out_of_the_site_is_closed(site, lost_first, reason):
    setup = WithinSite(site, lossy=True, impatient=lost_first)
    remote = site.subscriber(setup.broker, "remote", BRIEF)
    setup.network.drop(setup.uplink)
    if lost_first:
        setup.wait_uplink_lost()
    mark = setup.front.mark()
    setup.send("stale", f"remote/{BRIEF}")
    time.sleep(SHORT + 0.3)
    assert {drop["reason"] for drop in setup.front.wait_drops()} == {reason}
    setup.network.mend()
    setup.wait_uplink_back(mark)
    setup.send("fresh", f"remote/{BRIEF}")
    assert names_until_fresh(remote) == ["fresh"]
