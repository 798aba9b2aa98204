"""What the keys of a rule do in the running proxy."""
import dataclasses
import json
import time

import pytest

from harness import V5, V311, Type, Will, wait_until

COMMANDS, NEWS = "site/7/cmd", "site/7/news"
NUMBERED = {"id": {"field": "/id"}}
DATED = {"timestamp": {"field": "/at", "max_age": "1m"}}
# For a life so short that one slow answer to a probe would change the reason of its end.
NO_UNSEEN_TIME = {"unknown_age": "deliver"}
OLD = json.dumps({"at": "2020-01-01T00:00:00Z"})


def rule(**keys):
    return {"name": "gate", "topics": ["site/+/cmd"], "kind": "command", "ttl": "10m", **keys}


@pytest.fixture
def cloud(site, broker):
    return site.connect(broker, "cloud")


def present(site, gateway, client_id="gate", **options):
    return site.subscriber(gateway, client_id, "site/7/#", persistent=True, **options)


def all_until_now(cloud, receiver):
    cloud.publish(NEWS, "end")
    return receiver.texts_until()


def visit(site, gateway, cloud):
    """What the device gets when it comes back."""
    device = site.connect(gateway, "gate", persistent=True)
    texts = all_until_now(cloud, device)
    device.disconnect()
    return texts


def reasons(gateway, count=1, **fields):
    return [drop["reason"] for drop in gateway.wait_drops(count, **fields)]


def numbered(number):
    return json.dumps({"id": number})


@pytest.mark.parametrize("killed", [False, True])
def test_id_is_remembered_across_a_restart(site, broker, cloud, killed):
    gateway = site.gateway(broker, rules=[rule(**NUMBERED)])
    device = present(site, gateway)
    cloud.publish(COMMANDS, numbered(1))
    assert device.receive().text == numbered(1)
    device.disconnect()
    # Once this is on disk, so is the device's acknowledgement.
    gateway.wait_state("gate", "holding")
    cloud.publish(COMMANDS, numbered(2))
    broker.wait_count("Received PUBACK from gate ", 2)

    gateway.restart(kill=killed)
    cloud.publish_all(COMMANDS, [numbered(1), numbered(2), numbered(3), "no id", "no id"])
    broker.wait_count("Received PUBACK from gate ", 7)

    assert visit(site, gateway, cloud) == [numbered(2), numbered(3), "no id", "no id"]
    assert [(drop["reason"], drop["id"]) for drop in gateway.wait_drops(2)] == [
        ("duplicate", "1"), ("duplicate", "2")]


def test_return_of_a_held_device_repeats_no_command_and_no_drop(site):
    """Its CONNECT overtakes the acknowledgements on the held connection, so the broker sends all again."""
    broker = site.mock_broker()
    gateway = site.gateway(broker, rules=[rule(**NUMBERED, require_expiry=True)])
    site.absent_device(gateway, "gate", "site/7/#")
    held = broker.next_peer("gate")
    broker.ignore(Type.CONNECT)
    device = site.open(gateway)
    device.send(device.connect_packet("gate", persistent=True))
    new = broker.next_peer("gate")
    sent = [held.send_publish(COMMANDS, "refused"),
            *(held.send_publish(COMMANDS, text, expiry=100) for text in ("not again", "toggle", numbered(1)))]
    gateway.wait_queued("gate", 3)

    broker.ignore(Type.PINGREQ)  # a real broker's repeats come ahead of its answer
    new.accept()
    new.send(*(dataclasses.replace(packet, dup=True) for packet in sent if packet.text != "not again"))
    new.send_publish(NEWS, "end", qos=0)

    assert device.texts_until() == ["not again", "toggle", numbered(1)]
    assert reasons(gateway) == ["expiry_missing"]


def test_each_device_gets_an_id_once(site, broker, cloud):
    gateway = site.gateway(broker, rules=[rule(**NUMBERED)])
    devices = [present(site, gateway, name) for name in ("gate", "horn")]
    cloud.publish_all(COMMANDS, [numbered(1)] * 2)
    cloud.publish(NEWS, "end")
    assert [device.texts_until() for device in devices] == [[numbered(1)]] * 2


def test_id_of_a_command_that_never_arrived_can_be_used_again(site, broker, cloud):
    gateway = site.gateway(broker, rules=[rule(**NUMBERED, **NO_UNSEEN_TIME)])
    site.absent_device(gateway, "gate", "site/7/#")
    cloud.publish(COMMANDS, numbered(1), expiry=1)
    assert reasons(gateway) == ["expired"]
    cloud.publish(COMMANDS, numbered(1))
    assert visit(site, gateway, cloud) == [numbered(1)]


@pytest.mark.parametrize("resend", [True, False])
@pytest.mark.parametrize("killed", [False, True])
def test_unacknowledged_command_comes_again_only_with_resend(site, broker, cloud, resend, killed):
    gateway = site.gateway(broker, rules=[rule(resend=resend)])
    device = present(site, gateway, auto_ack=False)
    device.publish("up", qos=2)  # once this is on disk, so is the session
    cloud.publish(COMMANDS, "toggle")
    device.receive()

    if killed:
        gateway.restart(kill=True)
    else:
        device.vanish()

    assert visit(site, gateway, cloud) == (["toggle"] if resend else [])
    if not resend:
        assert "unconfirmed" in reasons(gateway)


def test_latest_keeps_one_command_for_each_topic_of_an_absent_device(site, broker, cloud):
    gateway = site.gateway(broker, rules=[rule(queue="latest")])
    site.absent_device(gateway, "gate", "site/#")
    for topic, payload in ((COMMANDS, "10"), ("site/8/cmd", "other"), (COMMANDS, "20"), (COMMANDS, "30")):
        cloud.publish(topic, payload)
    assert reasons(gateway, 2) == ["superseded"] * 2

    assert visit(site, gateway, cloud) == ["other", "30"]


@pytest.mark.parametrize("queue", ["latest", "none"])
def test_device_that_is_there_gets_every_command(site, broker, cloud, queue):
    gateway = site.gateway(broker, rules=[rule(queue=queue)])
    device = present(site, gateway)
    cloud.publish_all(COMMANDS, ["10", "20", "30"])
    assert all_until_now(cloud, device) == ["10", "20", "30"]


@pytest.mark.parametrize("hold_for", ["7d", 0], ids=["held", "queued by the broker"])
def test_none_keeps_nothing_for_an_absent_device(site, broker, cloud, hold_for):
    gateway = site.gateway(broker, rules=[rule(queue="none")], upstream={"hold_for": hold_for})
    present(site, gateway).disconnect()
    gateway.wait_state("gate", "holding" if hold_for else "parked")
    cloud.publish(COMMANDS, "jog")
    cloud.publish(NEWS, "news")
    if hold_for:
        broker.wait_count("Received PUBACK from gate ", 2)
    else:
        time.sleep(1.1)  # a shorter gap passes for part of the login

    assert visit(site, gateway, cloud) == ["news"]
    assert reasons(gateway) == ["not_queued"]


def test_require_expiry(site, broker, cloud):
    gateway = site.gateway(broker, rules=[rule(require_expiry=True)])
    device = present(site, gateway)
    cloud.publish(COMMANDS, "without")
    cloud.publish(COMMANDS, "with", expiry=100)
    assert all_until_now(cloud, device) == ["with"]
    assert reasons(gateway) == ["expiry_missing"]


@pytest.mark.parametrize("version", [V311, V5])
@pytest.mark.parametrize("qos", [1, 2])
@pytest.mark.parametrize("keys, options, reason", [
    ({"retain": "reject"}, {"retain": True}, "retained_command"),
    (DATED, {}, "timestamp_stale"),
], ids=["retain", "timestamp"])
def test_publish_of_a_device_is_refused(site, broker, cloud, keys, options, reason, qos, version):
    gateway = site.gateway(broker, rules=[rule(**keys)])
    cloud.subscribe("site/7/#")
    panel = site.connect(gateway, "panel", version)
    fresh = json.dumps({"at": time.time()})

    answer = panel.publish(COMMANDS, OLD, qos, **options)
    panel.publish(COMMANDS, fresh, qos)

    assert cloud.receive().text == fresh
    assert reasons(gateway, direction="from_device") == [reason]
    if version == V5:
        assert answer.reason >= 0x80 and reason in answer.properties["reason_string"]


def test_command_of_a_device_leaves_with_its_ttl_as_expiry(site, broker, cloud):
    gateway = site.gateway(broker, rules=[rule()])
    cloud.subscribe(COMMANDS)
    site.connect(gateway, "panel", V311).publish(COMMANDS, "open")
    assert 500 < cloud.receive().properties["expiry"] <= 600


def test_will_loses_its_retain_flag_and_gets_an_expiry(site, broker, cloud):
    gateway = site.gateway(broker, rules=[rule()])
    cloud.subscribe(COMMANDS, retain_as_published=True)
    site.connect(gateway, "panel", will=Will(COMMANDS, "close", retain=True)).vanish()
    will = cloud.receive()
    assert (will.text, will.retain) == ("close", False)
    assert 500 < will.properties["expiry"] <= 600


@pytest.mark.parametrize("keys, will, reason", [
    ({"retain": "reject"}, Will(COMMANDS, "open", retain=True), "retained_command"),
    (DATED, Will(COMMANDS, OLD), "timestamp_stale"),
], ids=["retain", "timestamp"])
def test_will_that_breaks_a_rule_is_dropped_and_recorded(site, broker, cloud, keys, will, reason):
    gateway = site.gateway(broker, rules=[rule(**keys)])
    cloud.subscribe("site/7/#")
    site.connect(gateway, "panel", will=will).vanish()
    assert reasons(gateway, direction="from_device") == [reason]
    gateway.wait_state("panel", "gone")
    assert all_until_now(cloud, cloud) == []


@pytest.mark.parametrize("where", ["rule", "policy"])
def test_observe_mode_delivers_and_records(site, broker, cloud, where):
    rules = [rule(**NUMBERED, timestamp={"field": "/at", "missing": "deliver"}, notify={"topic": "drops"}),
             {"name": "brief", "topics": [NEWS], "kind": "command", "ttl": "200ms", **NO_UNSEEN_TIME}]
    policy = {"mode": "observe", "rules": rules}
    if where == "rule":
        policy = {"rules": [{**each, "mode": "observe"} for each in rules]}
    gateway = site.gateway(broker, policy=policy)
    cloud.subscribe("drops")
    site.absent_device(gateway, "gate", "site/7/#")
    sent = [(COMMANDS, OLD), (COMMANDS, numbered(1)), (COMMANDS, numbered(1)), (NEWS, "slow")]
    for topic, payload in sent:
        cloud.publish(topic, payload)
    broker.wait_count("Received PUBACK from gate ", len(sent))
    time.sleep(0.3)

    device = site.connect(gateway, "gate", persistent=True)
    got = [device.receive() for _ in sent]

    assert [(message.topic, message.text) for message in got] == sent
    assert [message.properties for message in got] == [{}] * len(sent)
    wait_until(lambda: len(gateway.records("would have dropped")) >= 3, "three records")
    assert [record["reason"] for record in gateway.records("would have dropped")] == [
        "timestamp_stale", "duplicate", "ttl_exceeded"]
    device.publish("drops", "end")
    assert (gateway.drops(), cloud.texts_until()) == ([], [])


def test_sender_hears_of_an_expired_command_while_the_device_is_away(site, broker, cloud):
    """That it hears within a second is for the simulator to show, whose clock no busy machine holds up."""
    gateway = site.gateway(broker, rules=[rule(**NUMBERED, notify={"response_topics": ["replies/#"]})])
    site.absent_device(gateway, "gate", "site/7/#", will=Will("site/7/status", "offline"))
    cloud.subscribe("replies/#")
    cloud.publish(COMMANDS, numbered(0), expiry=2, response_topic="replies/cloud",
                  correlation_data=b"\x00\xff")

    notice = cloud.receive()

    report = json.loads(notice.payload)
    assert (notice.topic, notice.properties["correlation_data"]) == ("replies/cloud", b"\x00\xff")
    assert report == {"reason": "expired", "rule": "gate", "topic": COMMANDS, "client_id": "gate", "id": "0",
                      "age_ms": report["age_ms"], "age_is_bound": report["age_is_bound"],
                      "outcome": "dropped", "number": report["number"]}
    assert report["age_ms"] >= 1000  # the broker counts in whole seconds
    assert gateway.state("gate") == "holding"


def test_notice_goes_only_to_a_response_topic_that_the_rule_allows(site, broker, cloud):
    gateway = site.gateway(broker, rules=[rule(**DATED, notify={"response_topics": ["replies/#"]})])
    present(site, gateway)
    cloud.subscribe("replies/#", "valve/#")
    cloud.publish(COMMANDS, OLD, response_topic="valve/open")
    cloud.publish(COMMANDS, OLD)
    cloud.publish(COMMANDS, OLD, response_topic="replies/cloud")
    assert cloud.receive().topic == "replies/cloud"
    assert reasons(gateway, 3) == ["timestamp_stale"] * 3


@pytest.mark.parametrize("client_id, level", [
    ("gate", "gate"), ('a/+/#", "x": "\\', 'a%2F%2B%2F%23", "x": "\\'), ("$SYS{id}", "%24SYS{id}")])
def test_client_id_stays_text_in_a_notice(site, broker, cloud, client_id, level):
    notify = {"topic": "{client_id}/drops", "payload": {"who": "{client_id}", "why": "{reason}"}}
    gateway = site.gateway(broker, rules=[rule(**DATED, notify=notify, topics=[COMMANDS])])
    present(site, gateway, client_id)
    cloud.subscribe("+/drops")
    cloud.publish(COMMANDS, OLD)
    notice = cloud.receive()
    assert notice.topic == f"{level}/drops"
    assert json.loads(notice.payload) == {"who": client_id, "why": "timestamp_stale"}


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_notice_that_is_dropped_causes_no_other(site, broker, cloud, protocol):
    """Each notice comes back under the rule, without a timestamp, on a topic that no earlier one had."""
    gateway = site.gateway(broker, upstream={"protocol": protocol},
                           rules=[rule(**DATED, topics=[f"{COMMANDS}/#"], notify={"topic": "{topic}/x"})])
    device = present(site, gateway)
    cloud.subscribe(f"{COMMANDS}/x/#", "done")
    cloud.publish(COMMANDS, OLD)
    assert reasons(gateway, 2) == ["timestamp_stale", "timestamp_missing"]

    device.publish("done", "end")

    assert [notice.topic for notice in cloud.receive_until()] == [f"{COMMANDS}/x"]
    assert device.seen(Type.PUBLISH) == []
