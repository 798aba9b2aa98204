"""Quotas and a full disk: nothing acknowledged is lost without a record."""
import errno
import resource
import time

import pytest

from harness import Type, numbers, wait_until
from harness.sockets import spawn

KILOBYTE = 1024
COMMAND_RULE = {"name": "gate", "topics": ["cmd"], "kind": "command", "ttl": "10m"}


def padded(payloads, size=KILOBYTE):
    return [payload.ljust(size) for payload in payloads]


def most_queued(gateway, device="device"):
    return max(record["queue_messages"] for record in gateway.records("queued", device=device))


@pytest.fixture
def cloud(site, broker):
    return site.subscriber(broker, "cloud", "up")


quotas = pytest.mark.parametrize("quota", [{"queue_messages": 20}, {"queue_size": 20 * KILOBYTE}],
                                 ids=["messages", "size"])


@quotas
def test_full_queue_makes_the_broker_wait_and_blocks_no_other_device(site, broker, cloud, quota):
    gateway = site.gateway(broker, limits=quota)
    site.absent_device(gateway, "device", "down")
    site.absent_device(gateway, "other", "elsewhere")

    cloud.publish_all("down", padded(numbers(60)))
    gateway.wait_alarm("full")
    cloud.publish("elsewhere")
    broker.wait_count("Received PUBACK from other", 1)
    gateway.wait_queued("device", 10)

    assert broker.count("Received PUBACK from device") <= 20
    assert most_queued(gateway) <= 20
    assert site.connect(gateway, "device", persistent=True).receive_texts(60) == padded(numbers(60))
    assert gateway.drops() == []


@quotas
def test_drop_oldest_keeps_the_newest_and_the_command_and_records_the_rest(site, broker, cloud, quota):
    gateway = site.gateway(broker, rules=[COMMAND_RULE], limits={**quota, "when_full": "drop_oldest"})
    site.absent_device(gateway, "device", "down", "cmd")
    cloud.publish("cmd", "open")
    cloud.publish_all("down", padded(numbers(30)))
    broker.wait_count("Received PUBACK from device", 31)

    device = site.connect(gateway, "device", persistent=True)
    command = device.receive()
    cloud.publish("cmd", "end")
    kept = device.texts_until()

    assert command.text == "open"
    assert 10 <= len(kept) < 20 and kept == padded(numbers(30 - len(kept), 30))
    dropped = 30 - len(kept)
    assert [drop["reason"] for drop in gateway.wait_drops(dropped)] == ["queue_full"] * dropped


def test_full_queue_keeps_room_for_a_command(site, broker, cloud):
    gateway = site.gateway(broker, rules=[COMMAND_RULE], limits={"queue_messages": 20})
    site.absent_device(gateway, "device", "down", "cmd")
    cloud.publish_all("down", numbers(30))
    gateway.wait_alarm("full")
    gateway.wait_queued("device", 10)
    assert most_queued(gateway) < 20


def test_expired_messages_free_their_quota(site, broker, cloud):
    brief = {"name": "brief", "topics": ["down/brief"], "kind": "event", "ttl": "700ms"}
    gateway = site.gateway(broker, rules=[brief], limits={"queue_messages": 20})
    site.absent_device(gateway, "device", "down/#")
    cloud.publish_all("down/brief", numbers(15))
    cloud.publish_all("down/lasting", numbers(15))

    broker.wait_count("Received PUBACK from device", 30)
    gateway.wait_drops(15, reason="ttl_exceeded")

    assert site.connect(gateway, "device", persistent=True).receive().topic == "down/lasting"


def test_store_size_bounds_all_queues_together(site, broker, cloud):
    gateway = site.gateway(broker, limits={"store_size": "2MiB", "queue_size": "2MiB"})
    names, payloads = ("one", "two", "three"), padded(numbers(20), 64 * KILOBYTE)
    for name in names:
        site.absent_device(gateway, name, "down")

    cloud.publish_all("down", payloads)
    gateway.wait_alarm("full")

    assert sum(broker.count(f"Received PUBACK from {name}") for name in names) <= 32
    for name in names:
        assert site.connect(gateway, name, persistent=True).receive_texts(20) == payloads


def cut_off_device(site, uplink, gateway):
    first = site.connect(gateway, "device", persistent=True)
    uplink.stop()
    first.wait_closed()
    return site.connect(gateway, "device", persistent=True)


def test_full_spool_stops_acknowledging_until_the_broker_is_back(site, broker, cloud):
    uplink = site.relay(broker)
    gateway = site.gateway(uplink, limits={"queue_messages": 10})
    device = cut_off_device(site, uplink, gateway)

    sent = [device.send_publish("up", payload) for payload in numbers(15)]
    gateway.wait_alarm("full")
    device.ping()
    assert len(device.seen(Type.PUBACK)) <= 10
    uplink.start()

    assert [device.finish_publish(packet).reason for packet in sent] == [0] * 15
    assert cloud.receive_texts(15) == numbers(15)


class FullDisk:
    """A small file system for the gateway's state, and a file that takes what is left of it."""

    def __init__(self, site):
        folder = site.small_disk("8m")
        self.state_dir, self._ballast = str(folder / "state"), folder / "ballast"

    def fill(self):
        with self._ballast.open("wb", buffering=0) as ballast, pytest.raises(OSError) as raised:
            while True:
                ballast.write(bytes(4096))
        assert raised.value.errno == errno.ENOSPC

    def make_room(self):
        self._ballast.unlink()


@pytest.mark.parametrize("killed", [False, True])
def test_full_disk_loses_nothing_for_an_absent_device(site, broker, cloud, killed):
    disk = FullDisk(site)
    gateway = site.gateway(broker, state_dir=disk.state_dir)
    site.absent_device(gateway, "device", "down")
    payloads = padded(numbers(60), 16 * KILOBYTE)
    cloud.publish_all("down", payloads[:10])
    broker.wait_count("Received PUBACK from device", 10)

    disk.fill()
    cloud.publish_all("down", payloads[10:])
    gateway.wait_alarm("full|space")
    live = site.subscriber(gateway, "live", "echo")
    live.publish("echo", "relaying needs no disk")
    live.receive()
    assert broker.count("Received PUBACK from device") < 60
    if killed:
        gateway.kill()
    disk.make_room()
    if killed:
        gateway.start()

    broker.wait_count("Received PUBACK from device", 60)
    device = site.connect(gateway, "device", persistent=True)
    cloud.publish("down", "end")
    assert list(dict.fromkeys(device.texts_until())) == payloads
    assert gateway.drops() == []


def test_full_disk_acknowledges_nothing_that_it_could_not_spool(site, broker, cloud):
    disk, uplink = FullDisk(site), site.relay(broker)
    gateway = site.gateway(uplink, state_dir=disk.state_dir)
    device = cut_off_device(site, uplink, gateway)
    device.publish("up", "first")
    payloads = padded(numbers(10), 64 * KILOBYTE)

    disk.fill()
    sent = [device.send_publish("up", payload) for payload in payloads]
    gateway.wait_alarm("full|space")
    assert len(device.seen(Type.PUBACK)) < 11
    disk.make_room()
    assert [device.finish_publish(packet).reason for packet in sent] == [0] * 10
    gateway.restart(kill=True)
    uplink.start()

    assert cloud.receive_texts(11) == ["first", *payloads]


def test_a_purge_that_the_disk_does_not_take_says_so(site, broker, cloud):
    gateway = site.gateway(broker)
    site.absent_device(gateway, "device", "down")
    cloud.publish("down", "purged")
    gateway.wait_queued("device", 1)

    limits = resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    answer = gateway.api("devices/device/queue", "DELETE")
    assert answer.status == 507 and "a restart would undo it" in answer.json()["error"]
    resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, limits)

    wait_until(lambda: gateway.api("drops").json()["drops"], "the purge to reach the disk")
    device = site.connect(gateway.restart(kill=True), "device", persistent=True)
    cloud.publish("down", "end")
    assert device.texts_until() == []


def test_the_default_store_size_leaves_half_of_a_small_disk_and_grows_with_it(site):
    disk, broker, mebibyte = site.small_disk("160m"), site.mock_broker(), KILOBYTE * KILOBYTE
    (disk / "ballast").write_bytes(bytes(80 * mebibyte))
    gateway = site.gateway(broker, start=False, state_dir=disk / "state", limits={"queue_size": "1GiB"})
    gateway.pinned_limits = {}
    site.absent_device(gateway.start(), "device", "down")

    def limit():
        return gateway.api("status").json()["store"]["limit_bytes"] / mebibyte

    assert 32 < limit() <= 40
    peer = broker.next_peer("device")
    sending = spawn(peer.publish_all, "down", [bytes(60 * KILOBYTE)] * 700)
    gateway.wait_log("queue full")
    assert gateway.records("disk full") == [] and len(peer.seen(Type.PUBACK)) < 700
    (disk / "ballast").unlink()
    sending.join()
    assert len(peer.seen(Type.PUBACK)) == 700 and 45 < limit() <= 80 and gateway.drops() == []


def test_relaying_and_idling_write_nothing(site, broker, gateway, cloud):
    site.absent_device(gateway, "absent", "elsewhere")
    device = site.subscriber(gateway, "device", "down", persistent=True)

    def files():
        return {path.name: path.stat().st_mtime_ns for path in gateway.state_dir.iterdir()}

    def quiet_through_traffic():
        before = files()
        for qos in (0, 1):
            cloud.publish_all("down", numbers(20), qos)
            device.publish_all("up", numbers(20), qos)
            assert device.receive_texts(20) == cloud.receive_texts(20) == numbers(20)
        time.sleep(1.2)
        return files() == before

    wait_until(quiet_through_traffic, "a round without a write; the logins are written behind")
