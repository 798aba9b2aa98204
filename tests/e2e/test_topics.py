"""`freshgate topics` and `freshgate suggest`, and their routes."""
import json
import re

from harness.gateway import run_freshgate
from harness.operating import call, policy_text, with_policy_file


def ask(gateway, *words):
    result = run_freshgate(*words, "--config", gateway.config_path)
    assert result.returncode == 0, result.stderr
    return result


def test_from_traffic_to_a_policy_on_the_command_line(site, broker):
    gateway = with_policy_file(site, broker, policy_text())
    assert "No message has passed" in ask(gateway, "topics").stdout
    assert "looks like a command" in ask(gateway, "suggest").stderr
    sender = site.connect(broker, "sender")
    sender.publish("plant/pump/set", "on", retain=True)
    device = site.subscriber(gateway, "plc", "plant/+/set", "news")
    sender.publish("plant/valve/set", "on", expiry=600)
    sender.publish("news", "\x1b[2J")
    device.receive_texts(3)
    device.publish("plant/pump/state", "on")
    assert re.search(r"^plant/\+/set +to device +2 +2 +\S+ ago +1 +(10m|9m59s) in 1 +none$",
                     ask(gateway, "topics").stdout, re.MULTILINE)

    suggested = ask(gateway, "suggest")
    assert "no rule for news" in suggested.stderr and "plant/pump/set: retained_command" in suggested.stderr
    assert suggested.stdout == call(gateway, "suggestion")["policy"]
    gateway.policy_path.write_text(suggested.stdout)
    assert "1 rule in force, 5 tests passed" in ask(gateway, "reload").stdout
    listed = json.loads(ask(gateway, "topics", "--json").stdout)["topics"]
    assert [(row["filter"], row["direction"], row["count"], row["rule"]) for row in listed] == [
        ("news", "to_device", 1, None), ("plant/+/set", "to_device", 2, "plant-set"),
        ("plant/pump/state", "from_device", 1, None)]
    first = call(gateway, "topics", limit=2)
    (last,) = call(gateway, "topics", cursor=first["next"])["topics"]
    assert last["filter"] == "plant/pump/state"


def test_endless_topics_are_counted_in_a_bounded_list(site, gateway):
    device = site.connect(gateway, "chatty")
    for number in range(1500):
        device.send_publish(f"job/{number}/done", qos=0)
        device.send_publish(f"{number}/{number}", qos=0)
    device.ping()
    answer = json.loads(ask(gateway, "topics", "--json").stdout)
    counts = {row["filter"]: row["count"] for row in answer["topics"]}
    assert counts["job/+/done"] == 1500 and len(counts) <= 1024
    assert sum(counts.values()) + answer["forgotten"] == 3000


def test_at_a_site_a_message_counts_once_each_way(site, broker):
    gateway = site.site_gateway(broker, bridge=[{"filter": "yard/#", "direction": "out"}])
    controller = site.connect(gateway, "controller")
    controller.publish("yard/config", "slow", retain=True)
    gate = site.subscriber(gateway, "gate", "yard/#")
    controller.publish("yard/cmd", "open")
    gate.receive_texts(2)
    assert [(row["filter"], row["direction"], row["count"]) for row in call(gateway, "topics")["topics"]] == [
        (topic, way, 1) for topic in ("yard/cmd", "yard/config") for way in ("to_device", "from_device")]
    assert [guess["kind"] for guess in call(gateway, "suggestion")["guesses"]] == ["command", "state"]
