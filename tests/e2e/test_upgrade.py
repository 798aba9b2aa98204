"""The state folder that a release left behind when it was killed: all of it is listed, and delivered."""
import tarfile

import pytest

from harness import ROOT, Packet, Reason, Type
from released_state import GATE, LARGE, PROPERTIES, PUMP, READINGS, WRITTEN_AT, command, gateway_at

SWITCHED_OFF_FOR = 600


@pytest.fixture
def uplink(site, broker):
    """Down at first."""
    relay = site.relay(broker)
    relay.stop()
    return relay


@pytest.fixture
def gateway(site, uplink):
    gateway = gateway_at(site, uplink, SWITCHED_OFF_FOR)
    with tarfile.open(ROOT / "tests/data/state_version_1.tar.xz") as files:
        assert "freshgate.db-wal" in files.getnames()
        files.extractall(gateway.state_dir)
    return gateway.start()


def stored(gateway, device, direction="to_device"):
    messages = gateway.api(f"devices/{device}/queue?direction={direction}").json()["messages"]
    return [(message["topic"], message["qos"], message["stage"]) for message in messages]


def drops(gateway):
    return [(drop["number"], drop["device"], drop["topic"], drop["reason"], drop["id"])
            for drop in gateway.api("drops").json()["drops"]]


def test_everything_is_listed_also_after_a_further_crash(gateway):
    gateway.wait_for(lambda: len(drops(gateway)) == 2, "the drop of what expired while switched off")
    gateway.wait_queued("valve", spool=2)

    for _ in range(2):
        assert "store_damaged" not in gateway.api("status").text
        assert drops(gateway) == [(2, "gate", "gate/brief", "ttl_exceeded", None),
                                  (1, "gate", "gate/cmd", "duplicate", "1")]
        assert stored(gateway, "gate") == [("gate/cmd", 1, "waiting"), ("gate/firmware", 2, "waiting")]
        assert stored(gateway, "pump") == [("pump/a", 2, "released"), ("pump/b", 2, "sent"),
                                           ("pump/c", 1, "waiting")]
        assert stored(gateway, "meter", "from_device") == [
            ("up/readings", qos, "waiting") for qos in [1] * len(READINGS) + [2]]
        assert stored(gateway, "valve", "from_device") == [("up/status", 1, "waiting")] * 2

        devices = {name: gateway.api(f"devices/{name}").json() for name in ("gate", "pump", "meter")}
        assert {name: (device["user_name"], device["protocol"],
                       [(each["filter"], each["qos"]) for each in device["subscriptions"]])
                for name, device in devices.items()} == {
            "gate": ("gate", "5", [("gate/#", 2), ("config/#", 2)]),
            "pump": (None, "3.1.1", [("pump/+", 2)]),
            "meter": (None, "5", [("meter/#", 1)])}
        value, = gateway.api("retained").json()["values"]
        assert (value["topic"], value["payload"]["preview"]) == ("config/speed", "slow")
        assert 0 <= value["arrived_ms"] / 1000 - WRITTEN_AT < 60
        gateway.restart(kill=True)


def test_waiting_commands_join_the_journal(site, gateway):
    def told():
        return [(story["topic"], story["id"], [event["outcome"] for event in story["events"]])
                for story in gateway.api("commands").json()["commands"]]

    expired = ("gate/brief", None, ["queued", "dropped"])
    gateway.wait_for(lambda: told() == [expired, ("gate/cmd", "2", ["queued"])], "their stories")
    assert gateway.api("commands").json()["gaps"] == []

    gate = site.connect(gateway, "gate", **GATE)
    gate.receive()
    gate.publish(PROPERTIES["response_topic"], "done", correlation_data=PROPERTIES["correlation_data"])
    gateway.restart()
    assert told() == [expired, ("gate/cmd", "2", ["queued", "sent", "delivered", "executed"])]


def test_login_queue_state_value_and_ids_serve_their_device(site, broker, uplink, gateway):
    assert site.open(gateway).login("gate", **{**GATE, "password": "wrong"}).reason == Reason.UNAVAILABLE
    gate = site.connect(gateway, "gate", **GATE)
    assert gate.connack.session_present
    first = gate.receive()
    assert first.text == command(2)
    assert 3600 - SWITCHED_OFF_FOR - 120 < first.properties.pop("expiry") < 3600 - SWITCHED_OFF_FOR + 60
    assert first.properties == PROPERTIES
    assert gate.receive().payload == LARGE
    gate.subscribe("config/#")
    state = gate.receive()
    assert (state.text, state.retain) == ("slow", True)
    gate.disconnect()

    cloud = site.subscriber(broker, "cloud", "up/status")
    uplink.start()
    cloud.receive()  # so the gateway has found the broker
    gate = site.subscriber(gateway, "gate", "gate/#", **GATE)
    gateway.wait_caught_up("gate")
    for number in (1, 2, 3):
        cloud.publish("gate/cmd", command(number))
    assert gate.texts_until(command(3)) == []


def test_exchanges_with_a_device_go_on_where_they_stopped(site, gateway):
    pump = site.connect(gateway, "pump", **PUMP)
    pump.expect(Type.PUBREL, id=1)
    resent, waiting = pump.receive(), pump.receive()
    assert (resent.text, resent.id, resent.dup) == ("sent", 2, True)
    assert (waiting.text, waiting.dup) == ("waiting", False)


def test_spools_a_will_and_a_subscription_reach_the_broker(site, broker, uplink, gateway):
    cloud = site.subscriber(broker, "cloud", "up/readings", qos=2)
    presence = site.subscriber(broker, "presence", "up/status")
    site.connect(broker, "meter", persistent=True).disconnect()  # the broker has kept its session
    meter = site.connect(gateway, "meter", persistent=True)
    repeat = Packet(Type.PUBLISH, 7, topic="up/readings", payload=b"once", qos=2, dup=True)
    meter.send(repeat)
    meter.finish_publish(repeat)
    meter.publish("up/readings", "end", qos=2)
    meter.disconnect()

    uplink.start()

    assert cloud.texts_until() == [*READINGS, "once"]
    assert presence.receive_texts(2) == ["online", "offline"]
    broker.wait_count("meter 1 meter/#", 1)
