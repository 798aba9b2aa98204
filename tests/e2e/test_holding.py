"""Holding for an absent device: honest wills, no fight with a device that moved, and whose queue it is."""
import time

import pytest

from harness import V5, V311, Packet, Reason, Type, Will, numbers, wait_until
from stale.network import Network

WILL = Will("up/status", b"lost")
USERS = {"alice": "one", "bob": "two", "cloud": "three"}


def login(name):
    return {"username": name, "password": USERS[name]}


@pytest.fixture
def cloud(site, broker):
    return site.subscriber(broker, "cloud", "up/#")


def test_queue_keeps_order_across_qos_and_leaves_out_qos_0(site, gateway, cloud):
    site.absent_device(gateway, "device", "down", qos=2)
    for number in range(12):
        cloud.publish("down", number, qos=number % 3)
    gateway.wait_queued("device", 8)

    device = site.connect(gateway, "device", persistent=True)
    cloud.publish("down", "end")

    assert [(message.text, message.qos) for message in device.receive_until()] == [
        (str(number), number % 3) for number in range(12) if number % 3]


def test_delivered_queue_does_not_come_again_after_a_restart(site, gateway, cloud):
    site.absent_device(gateway, "device", "down")
    cloud.publish_all("down", numbers(5))
    gateway.wait_queued("device", 5)
    device = site.connect(gateway, "device", persistent=True)
    assert device.receive_texts(5) == numbers(5)
    device.disconnect()

    device = site.connect(gateway.restart(), "device", persistent=True)
    cloud.publish("down", "end")

    assert device.texts_until() == []


def test_clean_session_is_not_held(site, gateway, cloud):
    site.subscriber(gateway, "device", "down").vanish()
    gateway.wait_state("device", "gone")
    wait_until(lambda: cloud.publish("down").reason == Reason.NO_SUBSCRIBERS, "the end of the session")


def test_clean_start_drops_the_queue_and_says_so(site, gateway, cloud):
    site.absent_device(gateway, "device", "down")
    cloud.publish("down", "old")
    gateway.wait_queued("device", 1)

    device = site.subscriber(gateway, "device", "down", persistent=True, clean=True)
    cloud.publish("down", "end")

    assert device.texts_until() == []
    assert [drop["reason"] for drop in gateway.wait_drops()] == ["session_ended"]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize("lost", [True, False], ids=["lost", "left normally"])
def test_holds_on_a_new_connection_without_the_will(site, protocol, lost):
    broker = site.mock_broker()
    gateway = site.gateway(broker, upstream={"protocol": protocol})
    device = site.connect(gateway, "device", persistent=True, clean=protocol == "5", will=WILL,
                          **login("alice"))
    own = broker.next_peer("device")

    device.vanish() if lost else device.disconnect()

    held = broker.next_peer("device")
    will_asked_for = Reason.DISCONNECT_WITH_WILL if protocol == "5" else None
    assert own.wait_closed() == (will_asked_for if lost else Reason.SUCCESS)
    assert own.connect.will == WILL
    assert (held.connect.will, held.connect.clean) == (None, False)
    assert (held.connect.username, held.connect.password) == ("alice", b"one")


def test_device_without_a_will_needs_no_new_connection(site):
    broker = site.mock_broker()
    gateway = site.gateway(broker)
    site.absent_device(gateway, "device", "down")
    assert broker.next_peer("device").publish("down", "hello").reason == Reason.SUCCESS
    gateway.wait_queued("device", 1)
    assert len(broker.peers) == 1


def test_will_is_published_once_though_the_gateway_dies_while_holding(site, gateway, cloud):
    site.subscriber(gateway, "device", "down", persistent=True, will=WILL).vanish()
    assert cloud.receive().text == "lost"
    cloud.publish("down")
    gateway.wait_queued("device", 1)

    site.connect(gateway.restart(kill=True), "device", persistent=True).publish("up/status", "end")

    assert cloud.texts_until() == []


def test_will_never_follows_the_online_message_of_a_quick_return(site, broker, cloud):
    gateway = site.gateway(site.relay(broker, delay=0.02))
    for _ in range(5):
        device = site.connect(gateway, "device", persistent=True, will=WILL)
        device.publish("up/status", "online")
        device.vanish()
    assert cloud.receive_texts(10) == ["online", "lost"] * 5


def test_will_is_spooled_when_the_broker_never_confirms_the_close(site, broker, cloud):
    uplink = site.relay(broker)
    gateway = site.gateway(uplink, upstream={"connect_timeout": "2s"})
    device = site.connect(gateway, "device", persistent=True, will=WILL)
    uplink.go_dead()

    device.vanish()

    assert cloud.receive().text == "lost"


@pytest.mark.parametrize("version", [V311, V5])
def test_device_that_moved_is_left_alone_until_it_is_back(site, broker, gateway, cloud, version):
    options = {"version": version, "persistent": True}
    site.absent_device(gateway, "device", "down", version=version)
    cloud.publish("down", "before the move")
    broker.wait_count("Received PUBACK from device", 1)

    moved = site.connect(broker, "device", **options)
    gateway.wait_state("device", "parked")
    gateway.restart()
    site.absent_device(gateway, "bystander", "other")
    time.sleep(1.5)  # longer than the gateway's first retry would take
    cloud.publish("down", "after the move")
    assert moved.receive().text == "after the move"
    moved.disconnect()

    back = site.connect(gateway, "device", **options)
    assert back.receive().text == "before the move"
    back.disconnect()
    gateway.wait_state("device", "holding")


def test_holding_stops_when_the_broker_says_taken_over(site):
    broker = site.mock_broker()
    gateway = site.gateway(broker)
    for name in ("moved", "bystander"):
        site.absent_device(gateway, name, "down")

    broker.next_peer("moved").disconnect(Reason.TAKEN_OVER)
    gateway.wait_state("moved", "parked")
    for _ in range(2):
        broker.next_peer("bystander").disconnect(Reason.SHUTTING_DOWN)
    broker.next_peer("bystander")

    assert len(broker.peers_of("moved")) == 1


def test_holding_resumes_after_the_broker_was_down(site):
    broker = site.mosquitto(persistence=True)
    gateway = site.gateway(broker)
    site.absent_device(gateway, "device", "down")
    broker.stop()
    gateway.wait_state("device", "parked")
    time.sleep(0.5)  # an outage, not a blink

    site.connect(broker.start(), "cloud").publish("down", "hello")

    gateway.wait_queued("device", 1)


def test_device_is_told_when_the_broker_has_forgotten_its_session(site, broker, gateway):
    site.absent_device(gateway, "device", "down")
    gateway.stop()
    broker.restart()
    gateway.start()
    gateway.wait_log("session lost", device="device")

    assert not site.connect(gateway, "device", persistent=True).connack.session_present


def test_after_hold_for_the_broker_queues_and_nothing_is_lost(site, broker, cloud):
    gateway = site.gateway(broker, upstream={"hold_for": "1s"})
    site.subscriber(gateway, "device", "down", persistent=True).disconnect()
    cloud.publish("down", "first")
    gateway.wait_state("device", "parked", "gone")
    broker.wait_line("Client device disconnected")
    cloud.publish("down", "second")

    assert site.connect(gateway, "device", persistent=True).receive_texts(2) == ["first", "second"]
    assert gateway.records("device state", state="holding")


def test_session_at_the_broker_ends_when_it_would_have_without_holding(site):
    broker = site.mock_broker()
    device = site.connect(site.gateway(broker, upstream={"hold_for": "2s"}), "device", persistent=True)
    device.disconnect(session_expiry=100)
    goodbye = broker.next_peer("device").expect(Type.DISCONNECT)
    assert 70 <= goodbye.properties["session_expiry"] <= 99


@pytest.mark.parametrize("upstream, topic, options", [
    ({"hold_for": 0}, "down", {}),
    ({}, "down", {"will": Will("up/status", b"lost", properties={"will_delay": 600})}),
    ({}, "$share/pool/down", {}),
    ({}, "down", {"auth_method": "token"}),
], ids=["hold_for is 0", "will delay", "shared subscription", "enhanced authentication"])
def test_session_that_must_not_be_held(site, upstream, topic, options):
    broker = site.mock_broker(**{key: value for key, value in options.items() if key == "auth_method"})
    gateway = site.gateway(broker, upstream=upstream)
    site.subscriber(gateway, "device", topic, persistent=True, **options).vanish()

    broker.next_peer("device").wait_closed()
    gateway.wait_state("device", "parked", "gone")
    site.connect(gateway, "bystander", **options)

    assert len(broker.peers_of("device")) == 1
    assert not gateway.records("device state", state="holding")


def test_message_that_a_slow_device_sits_on_moves_to_its_queue(site):
    broker = site.mock_broker()
    gateway = site.gateway(broker)
    slow = site.subscriber(gateway, "device", "down", persistent=True, auto_ack=False)

    broker.next_peer("device").publish_all("down", numbers(3))
    assert slow.receive_texts(3) == numbers(3)
    gateway.restart(kill=True)

    again = site.connect(gateway, "device", persistent=True)
    assert [(message.text, message.dup) for message in (again.receive() for _ in range(3))] == [
        (text, True) for text in numbers(3)]


def test_message_that_crosses_the_return_of_the_device_arrives_once(site):
    broker = site.mock_broker()
    gateway = site.gateway(broker)
    site.absent_device(gateway, "device", "down")
    held = broker.next_peer("device")
    broker.ignore(Type.CONNECT)
    device = site.open(gateway)
    device.send(device.connect_packet("device", persistent=True))
    own = broker.next_peer("device")

    # The broker has given the session to the new connection, and reads no more from the old one.
    message = held.send_publish("down", "toggle")
    gateway.wait_queued("device", 1)
    held.close()
    broker.ignore(Type.PINGREQ)  # a real broker's repeat comes ahead of its answer
    own.accept()
    message.dup, message.id = True, own.next_id()
    own.send(message)
    own.publish("down", "end")

    assert device.texts_until() == ["toggle"]


def test_unfinished_qos_2_exchange_is_finished_after_a_return(site, gateway, cloud):
    device = site.subscriber(gateway, "device", "down", qos=2, persistent=True, auto_ack=False)
    cloud.publish("down", "once", qos=2)
    message = device.receive()
    device.send(Packet(Type.PUBREC, message.id))
    device.expect(Type.PUBREL)
    device.vanish()

    device = site.connect(gateway, "device", persistent=True)
    cloud.publish("down", "end", qos=2)

    device.expect(Type.PUBREL, id=message.id)
    assert device.texts_until() == []


class TestIdentity:
    @pytest.fixture
    def broker(self, site):
        return site.mosquitto(users=USERS)

    @pytest.fixture
    def cloud(self, site, broker):
        return site.connect(broker, "cloud", **login("cloud"))

    def test_refused_login_disturbs_no_live_device(self, site, gateway, cloud):
        device = site.subscriber(gateway, "device", "down", persistent=True, **login("alice"))
        assert site.open(gateway).login("device", username="alice", password="wrong").reason
        cloud.publish("down", "hello")
        assert device.receive().text == "hello"

    def test_refused_login_disturbs_no_held_session(self, site, gateway, cloud):
        site.absent_device(gateway, "device", "down", **login("alice"))
        cloud.publish("down", "before")
        gateway.wait_queued("device", 1)

        assert site.open(gateway).login("device", username="alice", password="wrong").reason
        cloud.publish("down", "after")

        gateway.wait_queued("device", 2)
        device = site.connect(gateway, "device", persistent=True, **login("alice"))
        assert device.receive_texts(2) == ["before", "after"]

    def test_queue_is_not_handed_to_another_user(self, site, gateway, cloud):
        site.absent_device(gateway, "device", "down", **login("alice"))
        cloud.publish("down", "for alice")
        gateway.wait_queued("device", 1)

        bob = site.subscriber(gateway, "device", "down", persistent=True, **login("bob"))
        cloud.publish("down", "end")

        assert bob.texts_until() == []
        assert [drop["reason"] for drop in gateway.wait_drops()] == ["identity_changed"]

    def test_session_with_a_password_stays_parked_after_a_restart(self, site, broker, gateway, cloud):
        site.absent_device(gateway, "device", "down", **login("alice"))
        site.absent_device(gateway, "bystander", "down", **login("bob"))
        cloud.publish("down", "at the gateway")
        gateway.wait_queued("device", 1)
        gateway.restart()
        cloud.publish("down", "at the broker")
        site.connect(gateway, "bystander", persistent=True, **login("bob")).receive()
        assert broker.count("Sending CONNACK to device") == 1
        assert broker.count("not authorised") == 0

        device = site.connect(gateway, "device", persistent=True, **login("alice"))

        assert device.receive_texts(2) == ["at the gateway", "at the broker"]


def test_failed_path_is_not_taken_for_a_close_by_the_broker(site):
    """After a close without a reason, the session may be in use elsewhere, and holding would stop."""
    network = site.adopt(Network())
    broker = site.mosquitto()
    gateway = site.gateway(broker)
    device = site.subscriber(gateway, "device", "down", persistent=True)

    network.make_unreachable(broker.port)
    device.send_publish("up", qos=0)
    ended = gateway.wait_log("broker connection ended")
    network.mend()

    assert ended["detail"] == "the path to the peer failed: No route to host"
    site.connect(broker, "cloud").publish("down", "held")
    gateway.wait_queued("device", 1)
