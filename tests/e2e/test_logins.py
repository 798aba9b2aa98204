"""Closes that are no outage, spools that must wait, abandoned ids and the mailbox, against Mosquitto."""
import pytest

from harness.gateway import run_freshgate
from harness.packets import V5, V311, Packet, Type, Will
from harness.tls import Authority, secure_mosquitto


def command(gateway, *words):
    return run_freshgate(*words, "--state-dir", gateway.state_dir)


def alarms(gateway):
    return [alarm["name"] for alarm in gateway.api("status").json()["alarms"]]


def test_a_removed_user_does_not_get_in_by_making_the_broker_close(site):
    broker = site.mosquitto(users={"gate": "secret", "other": "secret"})
    gateway = site.gateway(broker, upstream={"hold_for": 0})
    site.subscriber(gateway, "gate", "cmd", persistent=True, username="gate", password="secret").disconnect()
    del broker.users["gate"]
    broker.restart()

    answer = site.open(gateway).login("gate", persistent=True, username="gate", password="secret",
                                      will=Will("w\x01", b"x"))
    assert answer.reason >= 0x80
    assert site.open(gateway).login("x\n").reason >= 0x80
    assert alarms(gateway) == []
    assert not gateway.records("broker unreachable")


@pytest.mark.parametrize("tls", [False, True])
def test_a_sleeper_with_a_new_id_at_each_waking_gets_into_a_full_broker(site, tls):
    if tls:
        ca = Authority(site)
        broker, url = secure_mosquitto(site, "mqtts", ca.server())
        broker.settings.append("max_connections 3")
        broker.restart()
        gateway = site.gateway(url, upstream={"tls": {"ca": ca.cert}})
    else:
        gateway = site.gateway(site.mosquitto(settings=["max_connections 3"]))
    for number in range(6):
        site.absent_device(gateway, f"sleeper-{number}", "cmd", version=V311)
    assert not gateway.records("device connected while cut off")
    assert alarms(gateway) == ["broker_full"]

    for number in range(3):
        assert command(gateway, "forget", f"sleeper-{number}").stdout == "Forgotten, with 0 messages.\n"
    assert alarms(gateway) == []
    assert command(gateway, "devices", "sleeper-0").returncode == 2


def test_a_spool_outlives_a_change_of_user_name_and_is_released(site):
    broker = site.mosquitto(users={"pump/1.0": "secret", "pump/1.1": "secret"}, persistence=True)
    gateway = site.gateway(broker)
    old = {"persistent": True, "username": "pump/1.0", "password": "secret"}
    new = {**old, "username": "pump/1.1"}
    site.connect(gateway, "pump", **old).disconnect()
    gateway.wait_state("pump", "holding")
    broker.stop()
    device = site.connect(gateway, "pump", **old)
    device.publish("level", b"7", qos=1)
    device.disconnect()
    gateway.restart()
    assert alarms(gateway) == ["spool_stranded"]

    broker.start()
    backend = site.subscriber(broker, "backend", "level", **new | {"persistent": False})
    device = site.connect(gateway, "pump", **new)
    device.publish("level", b"8", qos=1)
    assert backend.expect(Type.PUBLISH).payload == b"8"
    assert "release or purge its spool" in command(gateway, "devices").stdout
    assert command(gateway, "purge", "pump", "--spool").returncode == 2
    assert command(gateway, "release", "pump").stdout == "Released 1 message under the user name pump/1.1.\n"
    assert backend.expect(Type.PUBLISH).payload == b"7"
    assert alarms(gateway) == []
    assert not gateway.drops()


def test_subscriptions_that_share_a_packet_id_all_take_effect(site, broker, server):
    device = site.connect(server, "device", version=V311)
    device.send(*(Packet(Type.SUBSCRIBE, 42, filters=[(topic, 0)]) for topic in "abc"), Packet(Type.PINGRESP))
    sender = site.connect(broker, "sender")
    for _ in "abc":
        device.expect(Type.SUBACK, id=42)
    for topic in "abc":
        sender.publish(topic, b"x")
        assert device.expect(Type.PUBLISH).topic == topic


def test_a_brokers_odd_packets_do_not_end_the_connection(site):
    def publish(topic, payload, **properties):
        return Packet(Type.PUBLISH, topic=topic, payload=payload, properties=properties)

    def hasty_connack(peer, _):
        peer.send(publish("a", b"early"))
        peer.accept()

    broker = site.mock_broker()
    broker.on[Type.CONNECT] = hasty_connack
    device = site.connect(site.gateway(broker), "device")
    peer = broker.next_peer("device")
    peer.send(Packet(Type.CONNACK), Packet(Type.PINGREQ), publish("b", b"named", topic_alias=1),
              publish("", b"aliased", topic_alias=1))
    received = [device.expect(Type.PUBLISH) for _ in range(3)]
    assert [(message.topic, message.payload, message.properties) for message in received] == [
        ("a", b"early", {}), ("b", b"named", {}), ("b", b"aliased", {})]
    peer.expect(Type.PINGRESP)


def test_a_broker_that_ties_ids_to_user_names_keeps_two_devices_with_one_id(site):
    broker = site.mosquitto(settings=["use_username_as_clientid true"])
    gateway = site.gateway(broker)
    devices = {user: site.subscriber(gateway, "same", user, username=user) for user in ("one", "two")}
    sender = site.connect(broker, "sender", username="sender")
    for user, device in devices.items():
        sender.publish(user, user.encode())
        assert device.expect(Type.PUBLISH).payload == user.encode()

    first = gateway.api("devices?limit=1").json()
    second = gateway.api(f"devices?limit=1&cursor={first['next']}").json()
    assert [page["devices"][0]["user_name"] for page in (first, second)] == ["one", "two"]


@pytest.mark.parametrize("version", [V311, V5])
def test_a_sleeper_with_a_clean_session_gets_its_mail(site, broker, version):
    gateway = site.gateway(broker, rules=[
        {"name": "power", "topics": ["cmnd/+/POWER"], "kind": "command", "ttl": "5m", "mailbox": True}])
    backend = site.subscriber(broker, "backend", "tele/plug/LWT")
    options = {"version": version, "will": Will("tele/plug/LWT", b"Offline")}
    site.subscriber(gateway, "plug", "cmnd/plug/#", qos=0, **options).vanish()
    assert backend.expect(Type.PUBLISH).payload == b"Offline"
    backend.publish("cmnd/plug/Status", b"not kept", qos=1)
    backend.publish("cmnd/plug/POWER", b"ON", qos=1)
    gateway.wait_state("plug", "holding")
    backend.publish("cmnd/plug/POWER", b"OFF")
    gateway.wait_queued("plug", queue=2)

    for mail in ([b"ON", b"OFF"], []):
        device = site.connect(gateway, "plug", **options)
        assert not device.connack.session_present
        assert device.subscribe("cmnd/plug/#", qos=0).reasons == [0]
        backend.publish("cmnd/plug/Status", b"live", qos=1)
        for payload in (*mail, b"live"):
            message = device.expect(Type.PUBLISH)
            assert (message.payload, message.qos) == (payload, 0)
        device.disconnect()


def test_without_a_mailbox_the_drops_say_why_a_command_left_no_trace(site, gateway):
    site.subscriber(gateway, "plug", "cmnd/plug/#").disconnect()
    gateway.wait_state("plug", "gone")
    assert '"mailbox": true' in command(gateway, "drops", "--device", "plug").stdout
    assert '"mailbox": true' in command(gateway, "queue", "plug").stdout
