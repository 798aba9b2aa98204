"""Has a release write a state folder, for test_upgrade.py. The folders that are kept are never made again.

    FRESHGATE=PROGRAM /usr/bin/python3 tests/e2e/released_state.py tests/data/state_version_1.tar.xz

Version 1 was written by commit d229a61. The gateway's clock is set, so today's date does not matter.
"""
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from harness import V311, Site, Type, Will, numbers
from stale.clock import Machine

WRITTEN_AT = 1_767_225_600
RULES = [
    {"name": "gate", "topics": ["gate/cmd"], "kind": "command", "ttl": "1h", "id": {"field": "/id"}},
    {"name": "brief", "topics": ["gate/brief"], "kind": "command", "ttl": "5m"},
    {"name": "config", "topics": ["config/#"], "kind": "state"},
]
GATE = {"persistent": True, "username": "gate", "password": "open sesame"}
PUMP = {"persistent": True, "version": V311}
PROPERTIES = {"user_properties": [("unit", "°C")], "correlation_data": b"\x00\xff",
              "response_topic": "replies/1"}
LARGE = bytes(range(256)) * 40  # more than a page of the database
READINGS = numbers(5)


def command(number):
    return f'{{"id": {number}}}'


def gateway_at(site, broker, seconds_later):
    """A gateway, not yet started, on a machine that has just booted."""
    machine = Machine(site.folder, synchronised=True)
    machine.set_clock(synchronised=True, skip=WRITTEN_AT + seconds_later - int(time.time()))
    return site.gateway(broker, start=False, rules=RULES, env=machine.env, clock="auto")


def fill_queues(site, gateway, cloud):
    gate = site.subscriber(gateway, "gate", "gate/#", "config/#", qos=2, **GATE)
    cloud.publish("config/speed", "slow", retain=True)
    assert gate.receive().text == "slow"
    gate.disconnect()
    gateway.restart()  # so that some is in the database, and the rest only in its log

    gate = site.connect(gateway, "gate", **GATE)
    gateway.wait_caught_up("gate")
    cloud.publish("gate/cmd", command(1))
    assert gate.receive().text == command(1)
    cloud.publish("gate/cmd", command(1))
    gateway.wait_drops(reason="duplicate")
    gate.disconnect()
    gateway.wait_state("gate", "holding")
    cloud.publish("gate/cmd", command(2), **PROPERTIES)
    cloud.publish("gate/brief", "too late by then")
    cloud.publish("gate/firmware", LARGE, qos=2)
    gateway.wait_queued("gate", 3)

    pump = site.subscriber(gateway, "pump", "pump/+", qos=2, auto_ack=False, **PUMP)
    cloud.publish("pump/a", "released", qos=2)
    pump.acknowledge(pump.receive())
    pump.expect(Type.PUBREL, id=1)
    cloud.publish("pump/b", "sent", qos=2)
    assert pump.receive().id == 2
    pump.vanish()
    cloud.publish("pump/c", "waiting")
    gateway.wait_queued("pump", 3)


def fill_spools(site, gateway, uplink):
    will = Will("up/status", b"offline", retain=True)
    first = [site.connect(gateway, "meter", persistent=True),
             site.connect(gateway, "valve", persistent=True, will=will)]
    uplink.stop()
    for device in first:
        device.wait_closed()

    site.connect(gateway, "valve", persistent=True, will=will).publish("up/status", "online", retain=True)
    meter = site.subscriber(gateway, "meter", "meter/#", auto_ack=False, persistent=True)
    meter.publish_all("up/readings", READINGS)
    meter.expect(Type.PUBREC, id=meter.send_publish("up/readings", "once", qos=2).id)
    assert meter.seen(Type.PUBREC)[0].id == 7


def main(archive):
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        broker = site.mosquitto()
        uplink = site.relay(broker)
        gateway = gateway_at(site, uplink, 0).start()
        fill_queues(site, gateway, site.connect(broker, "cloud"))
        fill_spools(site, gateway, uplink)
        gateway.kill()
        with tarfile.open(archive, "w:xz") as files:
            for path in sorted(gateway.state_dir.glob("freshgate.*")):
                files.add(path, path.name)


if __name__ == "__main__":
    main(sys.argv[1])
