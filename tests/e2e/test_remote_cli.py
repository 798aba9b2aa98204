"""The commands that talk to a running gateway."""
import datetime
import json
import os
import re
import socket
import zoneinfo

import pytest

from harness import FRESHGATE, Reason, wait_until
from harness.gateway import run_freshgate
from harness.operating import GATE, STALE, STAMPED, bound_by_modes, call, connect_device, wait_history
from harness.process import Process
from harness.sockets import Address


@pytest.fixture
def gateway(site, broker):
    return site.gateway(broker, rules=[GATE, STAMPED])


def ask(gateway, *words, **options):
    result = run_freshgate(*words, "--config", gateway.config_path, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def ask_json(gateway, *words):
    return json.loads(ask(gateway, *words, "--json"))


def rows(table):
    """Each line by the headings of the first, which must stand above their columns."""
    headings, *lines = table.splitlines()
    columns = [(match[0], match.start()) for match in re.finditer(r"\S+( \S+)*", headings)]
    ends = [start for _, start in columns[1:]] + [None]
    return [{name: line[start:end].rstrip() for (name, start), end in zip(columns, ends)} for line in lines]


def complaint(*words, **options):
    result = run_freshgate(*words, **options)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


def test_status_devices_queue_and_purge(site, broker, gateway):
    assert ask(gateway, "devices") == "No devices.\n"
    site.connect(gateway, "pümp")
    site.absent_device(gateway, "yard/gate", "site/1/#")
    sender = site.connect(broker, "sender")
    sender.publish("site/1/cmd", "open\n\u009b2J")
    sender.publish("site/1/blob", b"\x1b[2J")
    gateway.wait_queued("yard/gate", 2)

    status = ask(gateway, "status")
    for fact in (f"{broker.url}, reachable", "2 rules, enforced", "1 relaying, 1 holding", "2 for devices"):
        assert fact in status
    assert ask_json(gateway, "status")["queued"]["messages"] == 2
    assert [(row["DEVICE"], row["STATE"], row["QUEUE"]) for row in rows(ask(gateway, "devices"))] == [
        ("pümp", "relaying", "0"), ("yard/gate", "holding", "2")]
    assert [device["id"] for device in ask_json(gateway, "devices")["devices"]] == ["pümp", "yard/gate"]
    assert "site/1/#, QoS 1" in ask(gateway, "devices", "yard/gate")

    command, blob = rows(ask(gateway, "queue", "yard/gate"))
    assert (command["RULE"], command["PAYLOAD"]) == ("gate", r"open\n\u009b2J")
    assert re.fullmatch(r"9m\d+s|10m", command["TIME LEFT"])
    assert (blob["TIME LEFT"], blob["PAYLOAD"]) == ("no limit", "0x1B5B324A")
    assert ask(gateway, "purge", "yard/gate") == "Purged 2 messages.\n"
    left = ask_json(gateway, "queue", "yard/gate")
    assert left.pop("next_number") > 2
    assert left == {"messages": [], "spool": [], "unstored": {"queue": 0, "spool": 0}}
    assert 'client id "nobody"' in complaint("purge", "nobody", "--state-dir", gateway.state_dir)
    assert ask(gateway, "dashboard") == f"http://127.0.0.1:{gateway.admin_port}/#token={gateway.token()}\n"


def test_status_claims_no_more_of_an_idle_upstream_than_its_last_attempt(site):
    broker = site.mosquitto(start=False)
    gateway = site.gateway(broker)
    assert site.open(gateway).login("pump").reason == Reason.UNAVAILABLE
    broker.start()
    status = ask(gateway, "status")
    assert f"{broker.url}, the last attempt FAILED" in status and "only when a device needs it" in status

    site.connect(gateway, "pump").disconnect()
    wait_until(lambda: "the last attempt succeeded" in ask(gateway, "status"), "the connection to close")
    assert "ALARM" not in ask(gateway, "status")


def test_a_full_queue_shows_all_that_a_purge_drops(site, broker):
    gateway = site.gateway(broker, limits={"queue_messages": 4})
    site.absent_device(gateway, "pump", "down")
    site.connect(broker, "sender").publish_all("down", list("abcdefg"))
    gateway.wait_queued("pump", 4)
    wait_until(lambda: call(gateway, "devices/{id}/queue", id="pump")["unstored"] == 3, "the rest to arrive")

    assert call(gateway, "devices")["devices"][0]["unstored"] == {"queue": 3, "spool": 0}
    assert ask_json(gateway, "queue", "pump")["unstored"] == {"queue": 3, "spool": 0}
    assert rows(ask(gateway, "devices"))[0]["QUEUE"] == "4+3"
    assert "; 3 more only in memory" in ask(gateway, "devices", "pump")
    _, *listed, rest = ask(gateway, "queue", "pump").splitlines()
    assert len(listed) == 4 and rest.startswith("Not listed: 3 messages only in memory")
    assert ask(gateway, "purge", "pump") == "Purged 7 messages.\n"


def test_a_spool_is_purged_only_on_request(site, broker):
    gateway = site.gateway(broker, limits={"queue_messages": 5})
    site.absent_device(gateway, "pump", "down")
    broker.stop()
    gateway.wait_state("pump", "parked")
    device = site.connect(gateway, "pump", persistent=True)
    for _ in range(8):
        device.send_publish("up")
    gateway.wait_queued("pump", spool=5)
    wait_until(lambda: "Not listed: 3 messages" in ask(gateway, "queue", "pump"), "the rest to arrive")

    assert ask(gateway, "purge", "pump").splitlines() == [
        "Purged 0 messages.", "Its spool still has 8 messages for the broker; --spool purges that."]
    assert ask(gateway, "purge", "pump", "--spool") == "Purged 8 messages from the spool.\n"
    gateway.wait_drops(8, reason="purged", direction="from_device")
    assert ask(gateway, "queue", "pump") == "Nothing is waiting for this device.\n"


def test_lists_longer_than_a_page_come_whole(site):
    broker = site.mosquitto(verbose=False, settings=["max_queued_messages 0"])
    gateway = site.gateway(broker)
    site.absent_device(gateway, "pump", "#")
    sender = site.connect(broker, "sender")
    topics = [str(number) for number in range(1100)]
    for topic in topics:
        sender.send_publish(topic)
    gateway.wait_queued("pump", len(topics))
    assert [message["topic"] for message in ask_json(gateway, "queue", "pump")["messages"]] == topics

    assert ask_json(gateway, "purge", "pump") == {"purged": len(topics)}
    wait_history(gateway, 1, topic=topics[-1])
    for limit, expected, more in [([], topics[-50:], True), (["--limit", 1100], topics, False)]:
        answer = ask_json(gateway, "drops", *limit)
        assert ([drop["topic"] for drop in answer["drops"]], answer["more"]) == (expected, more)


def test_why_the_gate_did_not_open_at_a_local_time(site, broker, gateway):
    connect_device(site, gateway, "gate-7", "site/#")
    site.connect(broker, "sender").publish("site/\u202e7/stamped", STALE)
    drop, = wait_history(gateway, 1)
    local = datetime.datetime.fromtimestamp(drop["time_ms"] / 1000, zoneinfo.ZoneInfo("Asia/Kolkata"))
    there = {"env": {**os.environ, "TZ": "Asia/Kolkata"}}

    row, = rows(ask(gateway, "drops", "--device", "gate-7", "--at", f"{local:%H:%M}", **there))
    assert (row["TIME"], row["TOPIC"]) == (f"{local:%F %T}", r"site/\u202e7/stamped")
    assert (row["RULE"], row["REASON"], row["WHY"]) == ("stamped", "timestamp_stale", drop["detail"])
    minute = f"{local:%H:%M}"
    assert rows(ask(gateway, "drops", "--since", minute, "--until", minute, **there)) == [row]
    for narrower in (["--until", "1h"], ["--at", "1h"], ["--device", "gate"], ["--rule", "gate"],
                     ["--reason", "expired"],
                     ["--topic", "other/#"]):
        assert ask(gateway, "drops", *narrower).startswith("No drops match.")


def test_follow_prints_each_drop_once_across_a_restart(site, broker, gateway):
    sender = site.connect(broker, "sender")
    connect_device(site, gateway, "pump", "site/#")
    sender.publish("site/before/stamped", STALE)
    wait_history(gateway, 1)
    follower = site.adopt(Process(*site.place("follower")))
    follower.spawn([FRESHGATE, "drops", "--follow", "--json", "--state-dir", gateway.state_dir])
    follower.wait_line("site/before/")
    sender.publish("site/live/stamped", STALE)
    follower.wait_line("site/live/")

    gateway.stop()
    follower.wait_line("waiting for it")
    connect_device(site, gateway.start(), "pump", "site/#")
    sender.publish("site/after/stamped", STALE)
    follower.wait_line("site/after/")
    topics = [json.loads(line)["topic"] for line in follower.lines() if line.startswith("{")]
    assert topics == ["site/before/stamped", "site/live/stamped", "site/after/stamped"]


def test_without_flags_the_default_folder_leads_to_any_port(site, broker):
    gateway = site.gateway(broker, admin={"listen": "127.0.0.1:0"})
    result = run_freshgate("status", env={**os.environ, "STATE_DIRECTORY": str(gateway.state_dir)})
    assert gateway.url in result.stdout


def test_status_shows_the_port_that_a_listener_has_taken(site, broker):
    gateway = site.gateway(broker, listeners=[{"url": "mqtt://127.0.0.1:0"}])
    ask(gateway, "reload")
    url, = ask_json(gateway, "status")["listeners"]
    assert url == gateway.wait_log("listening")["url"]
    site.connect(Address(int(url.rpartition(":")[2])), "pump").ping()


def test_the_port_of_a_crashed_gateway_is_not_sent_the_token(site, gateway):
    gateway.kill()
    squatter = site.enter_context(socket.create_server(("127.0.0.1", gateway.admin_port)))
    squatter.setblocking(False)
    for command in ("status", "dashboard"):
        assert f"not running with the state folder {gateway.state_dir}" in complaint(command, "--config",
                                                                                     gateway.config_path)
    with pytest.raises(BlockingIOError):
        squatter.accept()


def test_trouble_with_the_token_is_named(gateway):
    token = gateway.state_dir / "admin.token"
    token.write_text("a-token-that-came-too-late\n")
    assert f"{token} has changed" in complaint("status", "--state-dir", gateway.state_dir)
    token.chmod(0)
    assert f"{token}: permission denied" in complaint("status", "--state-dir", gateway.state_dir,
                                                      prefix=bound_by_modes())
