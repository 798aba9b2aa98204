"""Each command's story, as senders, operators and Prometheus hear it."""
import json
import re
import time

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from harness import FRESHGATE, V311, wait_until
from harness.gateway import run_freshgate
from harness.node import run_script
from harness.operating import GATE, call, connect_device
from harness.process import Process

EVERY_OUTCOME = ["queued", "sent", "delivered", "refused", "executed", "rejected", "unanswered", "dropped"]
ANSWERED = {**GATE, "id": {"field": "/id"},
            "reply": {"topics": ["site/+/ack"], "id": {"field": "/id"}, "within": "10m",
                      "rejected_when": {"field": "/status", "in": ["rejected"]}},
            "notify": {"topic": "receipts/{client_id}", "on": EVERY_OUTCOME}}


def stories(gateway, **query):
    """Oldest first."""
    return call(gateway, "commands", **query)["commands"][::-1]


def wait_outcomes(gateway, *outcomes, **query):
    __tracebackhide__ = True
    wait_until(lambda: [story["outcome"] for story in stories(gateway, **query)] == list(outcomes),
               f"the outcomes {outcomes}")
    return stories(gateway, **query)


def freshgate(gateway, *words):
    return run_freshgate(*words, "--config", gateway.config_path)


def start_paho(site, gateway):
    def respond(client, _, request):
        properties = Properties(PacketTypes.PUBLISH)
        properties.CorrelationData = request.properties.CorrelationData
        if request.payload != b"ignore":
            client.publish(request.properties.ResponseTopic, b"did " + request.payload, request.qos,
                           properties=properties)

    device = site.paho(gateway, "gate")
    device.mqtt.on_message = respond
    device.subscribe("site/7/cmd", qos=2)


def start_mqtt_js(site, gateway):
    run_script(site, "responder", gateway.url).wait_line("subscribed")


@pytest.mark.parametrize("start_device", [start_paho, start_mqtt_js])
def test_request_and_response_need_no_setting(site, broker, start_device):
    gateway = site.gateway(broker, rules=[GATE])
    start_device(site, gateway)
    cloud = site.subscriber(broker, "cloud", "replies/#", qos=2)

    cloud.publish("site/7/cmd", "ignore", response_topic="replies/cloud", correlation_data=b"\xff")
    for qos in range(3):
        cloud.publish("site/7/cmd", f"open {qos}", qos, response_topic="replies/cloud",
                      correlation_data=bytes([qos]), user_properties=[("by", "night shift")])
        response = cloud.receive()
        assert (response.topic, response.text, response.qos, response.properties) == (
            "replies/cloud", f"did open {qos}", qos, {"correlation_data": bytes([qos])})

    _, *answered = wait_outcomes(gateway, "delivered", "executed", "executed", "executed")
    for qos, story in enumerate(answered):
        assert (story["client_id"], story["sender"], story["rule"], story["user_properties"]) == (
            "gate", None, "gate", [["by", "night shift"]])
        assert (story["payload"]["preview"], story["reply"]["payload"]["preview"]) == (
            f"open {qos}", f"did open {qos}")
        # At QoS 0 an answer counts as the delivery only if it comes before TCP's acknowledgement is seen.
        assert [event["outcome"] for event in story["events"]] in (
            ["sent", "delivered", "executed"], *[["sent", "executed"]] * (qos == 0))
    metrics = gateway.http("/metrics").text
    for line in ('freshgate_commands_total{rule="gate",outcome="executed"} 3',
                 'freshgate_commands_total{rule="gate",outcome="unanswered"} 0',
                 "freshgate_commands_awaiting_reply 1", "freshgate_command_reply_seconds_count 3",
                 'freshgate_command_reply_seconds_bucket{le="+Inf"} 3'):
        assert line in metrics.splitlines()


def test_receipts_follow_a_command_through_a_restart(site, broker):
    gateway = site.gateway(broker, rules=[ANSWERED])
    cloud = site.subscriber(broker, "cloud", "receipts/#")
    site.absent_device(gateway, "gate", "site/7/cmd", version=V311)
    cloud.publish("site/7/cmd", '{"id": "a"}')
    first = json.loads(cloud.receive().text)
    assert (first["outcome"], first["id"]) == ("queued", "a")

    site.connect(gateway, "gate", V311, persistent=True).receive()
    wait_outcomes(gateway, "delivered")
    gateway.restart()
    device = site.connect(gateway, "gate", V311, persistent=True)
    device.publish("site/7/ack", '{"id": "a", "status": "rejected"}')

    # A receipt whose acknowledgement the restart has cut off comes twice, as QoS 1 may.
    receipts = {}
    while "rejected" not in receipts:
        receipt = json.loads(cloud.receive().text)
        receipts[receipt["outcome"]] = receipt["number"]
    assert list(receipts.items()) == [(each, first["number"]) for each in ("sent", "delivered", "rejected")]
    story, = stories(gateway, id="a")
    assert (story["number"], story["outcome"]) == (first["number"], "rejected")
    assert story["away"]["from_ms"] <= story["time_ms"] <= story["away"]["until_ms"]
    assert call(gateway, "commands")["gaps"] == []


def test_the_journal_is_read_while_stopped_and_shows_a_crash(site, broker):
    gateway = site.gateway(broker, rules=[GATE])
    device = connect_device(site, gateway, "gate", "site/7/cmd")
    site.connect(broker, "cloud").publish("site/7/cmd", "open\x1b[2J", qos=1)
    device.receive()
    device.publish("site/8/cmd", "call the lift")
    wait_outcomes(gateway, "delivered", "delivered", device="gate")
    running = json.loads(freshgate(gateway, "commands", "--json").stdout)
    assert [(story["sender"], story["client_id"]) for story in running["commands"]] == [
        (None, "gate"), ("gate", None)]

    gateway.stop()
    assert json.loads(freshgate(gateway, "commands", "--json").stdout) == running
    table = freshgate(gateway, "commands", "--topic", "site/8/#", "--at", time.strftime("%H:%M")).stdout
    assert re.fullmatch(r"NUMBER .*\n\d+ .* gate +\(broker\) +site/8/cmd .* delivered after .*\n", table)
    assert "\x1b" not in freshgate(gateway, "commands").stdout
    assert "not running" in freshgate(gateway, "cancel", "--id", "a").stderr

    site.absent_device(gateway.start(), "gate", "site/7/cmd")
    site.connect(broker, "cloud").publish("site/7/cmd", "close")
    gateway.wait_queued("gate", 1)
    gateway.kill()
    assert "stopped without warning" in freshgate(gateway, "commands").stdout
    wait_outcomes(gateway.start(), "delivered", "delivered", "queued")
    assert [gap["cause"] for gap in call(gateway, "commands")["gaps"]] == ["crash"]
    assert call(gateway, "commands", until="2020-01-01T00:00:00Z")["gaps"] == []


def test_cancel_says_plainly_when_it_is_too_late(site, broker):
    gateway = site.gateway(broker, rules=[ANSWERED])
    follower = site.adopt(Process(*site.place("follower")))
    follower.spawn([FRESHGATE, "commands", "--follow", "--json", "--state-dir", gateway.state_dir])
    site.absent_device(gateway, "gate", "site/7/cmd")
    site.connect(broker, "cloud").publish_all("site/7/cmd", [json.dumps({"id": each}) for each in "abcd"])
    numbers = [story["number"] for story in wait_outcomes(gateway, *["queued"] * 4)]

    assert call(gateway, "commands/{id}", "DELETE", id=str(numbers[0])) == {"cancelled": numbers[0]}
    assert freshgate(gateway, "cancel", numbers[1]).stdout == (
        f"Cancelled command {numbers[1]}; it was never sent.\n")
    by_id = freshgate(gateway, "cancel", "--id", "c", "--json")
    assert json.loads(by_id.stdout) == {"cancelled": [numbers[2]]}
    assert json.loads(site.connect(gateway, "gate", persistent=True).receive().text) == {"id": "d"}

    told = wait_outcomes(gateway, "dropped", "dropped", "dropped", "delivered")
    assert [story["reason"] for story in told] == ["cancelled"] * 3 + [None]
    for words, complaint in ((["--id", "d"], "too late: it has already been delivered"),
                             ([numbers[0]], "already been cancelled"),
                             ([999_999], "the journal knows of none"),
                             (["--id", "z"], 'no command with the id "z"'),
                             (["order-7"], "use --id"), ([], "a NUMBER or --id is required")):
        result = freshgate(gateway, "cancel", *words)
        assert (result.returncode, result.stdout) == (2, "") and complaint in result.stderr, result.stderr
    call(gateway, "commands/{id}", "DELETE", id=str(numbers[3]), status=409)
    call(gateway, "commands/{id}", "DELETE", id="1e3", status=400)
    assert 'did you mean "executed"' in call(gateway, "commands", outcome="execute", status=400)["error"]

    follower.wait_line('"outcome":"delivered"')
    lines = [line for line in follower.lines() if line.startswith("{")]
    assert len(set(lines)) == len(lines)
    assert {story["number"]: story["outcome"] for story in map(json.loads, lines)} == {
        story["number"]: story["outcome"] for story in told}


def test_at_a_site_each_receiver_has_a_story_that_names_the_sender(site, broker):
    gateway = site.site_gateway(broker, rules=[ANSWERED])
    gate = site.subscriber(gateway, "gate", "site/7/cmd")
    site.absent_device(gateway, "spare", "site/7/cmd")
    controller = site.subscriber(gateway, "controller", "receipts/gate")
    controller.publish("site/7/cmd", '{"id":"a"}')
    gate.receive()
    wait_outcomes(gateway, "delivered", device="gate")
    gate.publish("site/7/ack", '{"id":"a"}')
    receipts = []
    while "executed" not in receipts:
        receipts.append(json.loads(controller.receive().text)["outcome"])
    assert receipts[-3:] == ["sent", "delivered", "executed"]
    wait_outcomes(gateway, "executed", device="gate")
    waiting, = wait_outcomes(gateway, "queued", device="spare")
    assert freshgate(gateway, "cancel", str(waiting["number"])).returncode == 0
    wait_outcomes(gateway, "dropped", device="spare")
    assert sorted((story["sender"], story["client_id"]) for story in stories(gateway)) == [
        ("controller", "gate"), ("controller", "spare")]
    assert call(gateway, "devices/{id}", id="spare")["subscriptions"] == [
        {"filter": "site/7/cmd", "qos": 1, "pending": None}]


def test_a_search_that_finds_nothing_says_where_to_look(site, broker):
    gateway = site.gateway(broker, rules=[GATE])
    site.subscriber(gateway, "gate-7", "site/7/cmd")
    site.connect(broker, "cloud").publish("site/7/cmd", "open")
    story, = wait_outcomes(gateway, "delivered")
    said = freshgate(gateway, "drops", "--device", "gate-7").stdout
    assert f"number {story['number']}, is delivered" in said and "never" not in said
    for verb in ("drops", "commands"):
        assert 'did you mean "gate-7"?' in freshgate(gateway, verb, "--device", "Gate").stdout


def test_a_site_names_the_mailbox_wherever_a_sleepers_command_is_looked_for(site, broker):
    gateway = site.site_gateway(broker, rules=[GATE])
    site.subscriber(gateway, "gate", "site/7/cmd").disconnect()
    gateway.wait_for(lambda: gateway.api("devices/gate").status == 404, "the end of its session")
    site.connect(gateway, "controller").publish("site/7/cmd", "open")
    for words in (["commands"], ["commands", "--device", "gate"], ["commands", "--id", "7"], ["drops"],
                  ["drops", "--device", "gate"], ["devices", "gate"], ["queue", "gate"]):
        result = freshgate(gateway, *words)
        assert '"mailbox": true' in result.stdout + result.stderr, words


def test_payloads_can_be_left_out(site, broker):
    gateway = site.gateway(broker, rules=[GATE], journal={"payloads": False})
    device = site.subscriber(gateway, "gate", "site/7/cmd")
    site.connect(broker, "cloud").publish("site/7/cmd", "open sesame", response_topic="replies")
    device.receive()
    device.publish("replies", "sesame opened")
    story, = wait_outcomes(gateway, "executed")
    assert (story["payload"], story["reply"]["payload"]) == (None, None)
    assert "clean session" in freshgate(gateway, "commands", "--device", "gate").stdout
    gateway.stop()
    assert b"site/7/cmd" in gateway.database.read_bytes() and b"sesame" not in gateway.database.read_bytes()
