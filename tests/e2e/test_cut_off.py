"""Service while the broker is unreachable, and what happens when it is back."""
import time

import pytest

from harness import V5, V311, Reason, Type, Will, numbers, wait_until

LOGIN = {"username": "gate", "password": "open sesame"}
CLOUD_LOGIN = {"username": "cloud", "password": "other"}
USERS = {login["username"]: login["password"] for login in (LOGIN, CLOUD_LOGIN)}
WILL = Will("up/status", b"offline", retain=True)
STATE_RULE = {"name": "config", "topics": ["config/#"], "kind": "state"}


class Outage:
    """A gateway whose uplink can be taken away while the broker, and a client there, keep running."""

    def __init__(self, site, acl=None, **upstream):
        self.site = site
        self.broker = site.mosquitto(users=dict(USERS), acl=acl, persistence=True)
        self.cloud = site.subscriber(self.broker, "cloud", "up/#", qos=2, **CLOUD_LOGIN)
        self.uplink = site.relay(self.broker)
        self.gateway = site.gateway(self.uplink, rules=[STATE_RULE], upstream=upstream)

    def connect(self, client_id="device", **options):
        return self.site.connect(self.gateway, client_id, **{"persistent": True, **LOGIN, **options})

    def attempt(self, client_id="device", version=V5, **options):
        """The reason code that a login gets."""
        return self.site.open(self.gateway, version).login(client_id, **{**LOGIN, **options}).reason

    def begin(self, *devices):
        self.uplink.stop()
        for device in devices:
            device.wait_closed()

    def end(self):
        self.uplink.start()

    def cut_off_device(self, **options):
        self.begin(self.connect(**options))
        return self.connect(**options)


@pytest.fixture
def outage(site):
    return Outage(site)


@pytest.mark.parametrize("version", [V311, V5])
def test_device_is_served_while_the_broker_is_stopped(site, version):
    broker = site.mosquitto(users=USERS, persistence=True)
    short_lived = {"name": "position", "topics": ["up/position"], "kind": "event", "ttl": "500ms"}
    gateway = site.gateway(broker, rules=[STATE_RULE, short_lived])
    options = {"version": version, "persistent": True, "will": WILL, **LOGIN}
    cloud = site.subscriber(broker, "cloud", "up/data", "up/position", persistent=True, **CLOUD_LOGIN)
    cloud.publish("config/speed", "slow", retain=True)
    cloud.disconnect()
    device = site.subscriber(gateway, "device", "config/#", **options)
    device.receive()
    device.publish("up/status", "online", retain=True)

    broker.stop()
    device.wait_closed()
    refusal = site.open(gateway, version).login("device", username="gate", password="wrong")
    assert refusal.reason == (Reason.UNAVAILABLE if version == V5 else Reason.V3_UNAVAILABLE)
    device = site.subscriber(gateway, "device", "config/#", **options)
    state = device.receive()
    assert (state.topic, state.text, state.retain) == ("config/speed", "slow", True)
    device.publish("up/status", "online", retain=True)
    device.publish_all("up/data", numbers(20))
    device.publish("up/position", "stale by then")
    device.publish_all("up/data", numbers(20, 40))
    assert [drop["topic"] for drop in gateway.wait_drops()] == ["up/position"]

    cloud = site.connect(broker.start(), "cloud", persistent=True, **CLOUD_LOGIN)
    device.publish("up/data", "end")
    assert cloud.texts_until() == numbers(40)
    cloud.subscribe("up/status")
    assert cloud.receive().text == "online"


def test_online_follows_the_will(outage):
    device = outage.cut_off_device(will=WILL)
    device.publish("up/status", "online", retain=True)
    outage.end()
    device.publish("up/data", "end")
    assert outage.cloud.texts_until() == ["offline", "online"]


def test_spool_keeps_every_qos_in_order_with_its_properties(outage):
    device = outage.cut_off_device()
    for number in range(9):
        device.publish("up/data", number, qos=number % 3, user_properties=[("n", str(number))])
    outage.end()

    for number in range(9):
        message = outage.cloud.receive()
        assert (message.text, message.qos) == (str(number), number % 3)
        assert message.properties == {"user_properties": [("n", str(number))]}


def test_expiry_is_counted_down_in_the_spool(outage):
    device = outage.cut_off_device()
    device.publish("up/data", "long", expiry=300)
    device.publish("up/data", "brief", expiry=2)
    assert [drop["reason"] for drop in outage.gateway.wait_drops()] == ["expired"]

    outage.end()
    device.publish("up/data", "end")

    survivor, = outage.cloud.receive_until()
    assert survivor.text == "long" and 250 < survivor.properties["expiry"] <= 298


def test_only_the_login_that_the_broker_accepted_is_let_in(outage):
    outage.begin(outage.connect())
    assert outage.attempt("stranger") == Reason.UNAVAILABLE
    assert outage.attempt(password="open sesam") == Reason.UNAVAILABLE
    assert outage.attempt(password=None) == Reason.UNAVAILABLE
    assert outage.attempt(**CLOUD_LOGIN) == Reason.UNAVAILABLE
    assert outage.attempt() == Reason.SUCCESS


def test_login_and_spool_survive_a_crash_and_the_password_is_not_on_disk(outage):
    outage.begin(outage.connect())
    outage.gateway.restart()  # the slow hash is written behind, and a clean stop waits for it
    outage.connect().publish_all("up/data", numbers(5))
    outage.gateway.restart(kill=True)

    assert outage.attempt(password="wrong") == Reason.UNAVAILABLE
    device = outage.connect()
    assert device.connack.session_present
    for path in outage.gateway.state_dir.iterdir():
        assert LOGIN["password"].encode() not in path.read_bytes()
    outage.end()
    device.publish("up/data", "end")
    assert outage.cloud.texts_until() == numbers(5)


@pytest.mark.parametrize("offline_login", [0, 0.3])
def test_login_counts_only_for_offline_login(site, offline_login):
    outage = Outage(site, offline_login=offline_login)
    outage.begin(outage.connect())
    time.sleep(2 * offline_login)
    assert outage.attempt() == Reason.UNAVAILABLE


def test_enhanced_authentication_is_not_let_in(site):
    broker = site.mock_broker(auth_method="token")
    gateway = site.gateway(broker)
    device = site.connect(gateway, "device", auth_method="token")
    broker.stop()
    device.wait_closed()
    assert site.open(gateway).login("device", auth_method="token").reason == Reason.UNAVAILABLE


def test_login_that_the_broker_has_since_refused_is_forgotten(outage):
    device = outage.cut_off_device()
    outage.broker.users["gate"] = "changed"
    outage.broker.restart()

    outage.end()
    assert device.wait_closed() == Reason.NOT_AUTHORIZED
    outage.begin()

    assert outage.attempt() == Reason.UNAVAILABLE


def test_subscription_changes_reach_the_broker_later(outage):
    first = outage.connect()
    first.subscribe("down/old", "down/kept")
    outage.begin(first)
    device = outage.connect()
    device.subscribe("down/new")
    device.unsubscribe("down/old")
    device.publish("up/data", "changed")

    outage.end()
    outage.cloud.receive()
    for name in ("old", "kept", "new"):
        outage.cloud.publish(f"down/{name}", name)

    assert device.receive_texts(2) == ["kept", "new"]
    assert len(device.seen(Type.SUBACK)) == len(device.seen(Type.UNSUBACK)) == 1


def test_device_finds_out_when_the_broker_refuses_its_subscription(site):
    broker = site.mock_broker()
    broker.on[Type.SUBSCRIBE] = lambda peer, packet: peer.suback(packet, [Reason.NOT_AUTHORIZED])
    gateway = site.gateway(broker)
    first = site.connect(gateway, "device", persistent=True)
    broker.stop()
    first.wait_closed()
    device = site.subscriber(gateway, "device", "forbidden", persistent=True)

    broker.start()

    assert device.wait_closed() >= 0x80


def test_device_is_made_to_subscribe_again_when_the_broker_has_forgotten_it(outage):
    first = outage.connect()
    first.subscribe("down")
    outage.begin(first)
    device = outage.connect()
    assert device.connack.session_present
    outage.broker.kill()
    outage.broker.start()

    outage.end()

    device.wait_closed()
    assert not outage.connect().connack.session_present


@pytest.mark.parametrize("lost", [True, False], ids=["lost", "left normally"])
def test_will_of_a_device_lost_while_cut_off_is_spooled(outage, lost):
    outage.begin(outage.connect(persistent=False))
    device = outage.connect(persistent=False, will=WILL)
    device.publish("up/data", "last words")
    device.vanish() if lost else device.disconnect()
    outage.connect(persistent=False).publish("up/data", "end")

    outage.end()

    assert outage.cloud.texts_until() == ["last words", "offline"][:1 + lost]


def test_spool_outlives_a_clean_session_and_is_drained_in_one_connection(outage):
    device = outage.cut_off_device(persistent=False)
    device.publish_all("up/data", numbers(50))
    device.disconnect()

    outage.end()

    assert outage.cloud.receive_texts(50) == numbers(50)
    outage.gateway.wait_state("device", "gone")
    outage.broker.wait_line("Received DISCONNECT from device")
    assert outage.broker.count("Sending CONNACK to device") == 2


def test_spool_is_given_up_after_spool_for(site):
    outage = Outage(site, spool_for="500ms")
    device = outage.cut_off_device(persistent=False)
    device.publish("up/data", "too old")
    device.disconnect()
    assert [drop["topic"] for drop in outage.gateway.wait_drops()] == ["up/data"]

    outage.end()
    outage.connect().publish("up/data", "end")

    assert outage.cloud.texts_until() == []


def test_queue_is_delivered_while_cut_off(outage):
    outage.site.absent_device(outage.gateway, "device", "down", **LOGIN)
    outage.cloud.publish_all("down", numbers(5))
    outage.gateway.wait_queued("device", 5)
    outage.begin()
    outage.gateway.wait_state("device", "parked")
    assert outage.connect().receive_texts(5) == numbers(5)


def test_devices_do_not_reach_each_other_without_the_broker(outage):
    outage.begin(outage.connect("one"), outage.connect("two"))
    listener, talker = outage.connect("one"), outage.connect("two")
    listener.subscribe("chat")
    talker.publish("chat", "hello")
    listener.ping()
    assert listener.seen(Type.PUBLISH) == []


def state_served(device):
    """The state values that a cut-off device gets for subscribing."""
    device.subscribe("config/#")
    # Values come at once, so the one that is asked for last marks the end.
    device.subscribe("config/end")
    messages = []
    while sum(message.topic == "config/end" for message in messages) < 2:
        messages.append(device.receive())
    assert all(message.retain for message in messages)
    return {message.topic: message.text for message in messages if message.topic != "config/end"}


@pytest.mark.parametrize("restarted", [False, True])
def test_state_is_replaced_cleared_and_expires(outage, restarted):
    first = outage.connect()
    first.subscribe("config/#", "plain")
    for topic, payload, properties in [("config/a", "old", {}), ("config/a", "new", {}),
                                       ("config/cleared", "set", {}), ("config/cleared", "", {}),
                                       ("config/brief", "set", {"expiry": 2}), ("plain", "no state", {}),
                                       ("config/end", "end", {})]:
        outage.cloud.publish(topic, payload, retain=True, **properties)
    first.receive_until()
    first.ping()
    outage.begin(first)
    if restarted:
        outage.gateway.restart()
    time.sleep(2)

    device = outage.connect()
    device.subscribe("plain")

    assert state_served(device) == {"config/a": "new"}


def test_state_that_the_broker_has_since_changed_is_not_served(outage):
    def rule(name, kind, **keys):
        return {"topics": [f"config/{name}"], "kind": kind, **keys}

    only_old = {"field": "", "equals": "old"}
    outage.gateway.config["policy"]["rules"] = [
        rule("unmatched", "state", when=only_old),
        rule("shared", "state", when=only_old), rule("shared", "event"),
        rule("replaced", "state", when=only_old), rule("replaced", "event"),
        rule("dropped", "state", require_expiry=True), rule("end", "state")]
    outage.gateway.restart()
    first = outage.connect()
    first.subscribe("config/#", retain_as_published=True)
    for name in ("unmatched", "shared", "replaced", "dropped"):
        outage.cloud.publish(f"config/{name}", "old", retain=True, expiry=600)
    for name, payload, retain in [("unmatched", "new", False), ("shared", "new", False),
                                  ("replaced", "new", True), ("dropped", "new", True), ("end", "end", True)]:
        outage.cloud.publish(f"config/{name}", payload, retain=retain)
    first.receive_until()
    first.ping()
    outage.begin(first)

    assert state_served(outage.connect()) == {"config/shared": "old"}


def test_state_whose_successor_is_too_large_is_not_served(site):
    outage = Outage(site, protocol="3.1.1")  # over MQTT 5 the broker would leave it out
    outage.gateway.config["limits"] = {"max_packet_size": 2048}
    outage.gateway.restart()
    first = outage.connect()
    first.subscribe("config/#")
    for topic, payload in [("config/a", "old"), ("config/a", "x" * 4096), ("config/end", "end")]:
        outage.cloud.publish(topic, payload, retain=True)
    first.receive_until()
    first.ping()
    outage.begin(first)

    assert state_served(outage.connect()) == {}


def test_state_is_served_only_to_the_identity_that_the_broker_gave_it_to(site):
    outage = Outage(site, acl="user cloud\ntopic #\npattern config/%c\npattern config/end")
    devices = [outage.connect(name) for name in ("one", "two")]
    for device in devices:
        device.subscribe("config/#")
    for name in ("one", "two", "end"):
        outage.cloud.publish(f"config/{name}", name, retain=True)
    for device in devices:
        device.receive_until()
        device.ping()
    outage.begin(*devices)

    assert state_served(outage.connect("two")) == {"config/two": "two"}


def test_spooled_message_gets_through_a_tunnel_that_takes_longer_than_the_patience(site):
    broker = site.mock_broker()
    link = site.relay(broker)
    gateway = site.gateway(link)
    device = site.connect(gateway, "device", persistent=True, keep_alive=2)
    gateway.config["upstreams"][0]["connect_timeout"] = "1s"  # only now, since that login had but one try
    gateway.wait_log("reloaded", gateway.reload())
    link.stop()
    device.wait_closed()
    device = site.connect(gateway, "device", persistent=True, keep_alive=2)
    device.publish("up/large", "x" * 10_000)
    device.publish("up/small", "end")
    device.disconnect()
    arrived = []

    def take_slowly(peer, packet):
        if packet.topic == "up/large":
            time.sleep(3)  # TCP has acknowledged it long ago
        arrived.append(packet.topic)
        peer.acknowledge(packet)

    broker.on[Type.PUBLISH] = take_slowly
    link.start()

    wait_until(lambda: "up/small" in arrived, "the message behind the large one")
