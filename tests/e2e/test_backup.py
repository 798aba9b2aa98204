"""`freshgate backup`, and what a gateway does when the file is put back."""
import json
import shutil
import threading

import pytest

from harness import Packet, Type, wait_until
from harness.fleet import Fleet, policy_with
from harness.gateway import run_freshgate

RULES = [{"name": "gate", "topics": ["cmd"], "kind": "command", "ttl": "1h"}]
BRIDGE = [{"filter": "#", "direction": "in"}]


def back_up(gateway, target):
    result = run_freshgate("backup", target, "--config", gateway.config_path, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def restore(gateway, backup, new_folder=False):
    gateway.kill()
    if new_folder:
        shutil.rmtree(gateway.state_dir)
        gateway.state_dir.mkdir()
    shutil.copy(backup, gateway.database)
    gateway.start().wait_log("restored from a backup")


@pytest.mark.parametrize("new_folder", [False, True], ids=["over_a_crashed_one", "new_folder"])
@pytest.mark.parametrize("bridged", [False, True], ids=["relayed", "site"])
def test_a_restored_gateway_sends_no_command_again_and_keeps_the_rest(site, broker, bridged, new_folder):
    gateway = (site.site_gateway(broker, bridge=[{**BRIDGE[0], "qos": 2}], rules=RULES) if bridged
               else site.gateway(broker, rules=RULES))
    site.subscriber(gateway, "gate", "cmd", "news", qos=2, persistent=True).disconnect()
    gateway.wait_log("caught up")
    cloud = site.connect(broker, "cloud")
    for topic, text, qos in ("cmd", "open", 1), ("news", "once", 2), ("news", "rain", 1):
        cloud.publish(topic, text, qos)
    gateway.wait_queued("gate", queue=3)
    assert back_up(gateway, site.folder / "copy.db")["messages"] == 3
    gate = site.connect(gateway, "gate", persistent=True)
    assert sorted(gate.receive_texts(3)) == ["once", "open", "rain"]
    gate.wait_released()
    gate.disconnect()

    restore(gateway, site.folder / "copy.db", new_folder)
    assert {drop["topic"] for drop in gateway.wait_drops(2, reason="unconfirmed")} == {"cmd", "news"}
    assert not gateway.records("damaged database set aside")
    gate = site.connect(gateway, "gate", persistent=True)
    assert gate.connack.session_present
    assert gate.receive().text == "rain"
    gateway.wait_log("caught up")
    cloud.publish("cmd", "close")
    assert gate.receive().text == "close"
    oldest = gateway.api("commands").json()["commands"][-1]
    assert (oldest["outcome"], oldest["reason"]) == ("dropped", "unconfirmed")


def test_a_command_that_ran_after_the_backup_is_not_taken_again_from_the_broker(site, broker):
    link = site.relay(broker)
    gateway = site.gateway(link, rules=RULES)
    gate = site.subscriber(gateway, "gate", "cmd", persistent=True, auto_ack=False)
    back_up(gateway, site.folder / "copy.db")
    cloud = site.connect(broker, "cloud")
    link.stall("up")  # after a second the gateway stores the command, and would tell the broker
    cloud.publish("cmd", "open")
    assert gate.receive().text == "open"
    link.go_dead()
    link.resume()

    restore(gateway, site.folder / "copy.db")
    gate = site.connect(gateway, "gate", persistent=True, auto_ack=False)
    gateway.wait_drops(reason="unconfirmed")
    cloud.publish("cmd", "close")
    assert gate.receive().text == "close"

    # This one came after the restore, so it is repeated as any other.
    gateway.restart()
    assert site.connect(gateway, "gate", persistent=True).receive().text == "close"


def test_a_reply_that_was_awaited_at_the_backup_is_forgotten(site, broker):
    gateway = site.gateway(broker, rules=[{**RULES[0], "reply": {"topics": ["ack"], "within": "1h"}}])
    gate = site.subscriber(gateway, "gate", "cmd", persistent=True)
    site.connect(broker, "cloud").publish("cmd", "open")
    gate.receive()
    wait_until(lambda: "_awaiting_reply 1\n" in gateway.http("/metrics").text, "the reply is awaited")
    gateway.stop()
    back_up(gateway, site.folder / "copy.db")
    shutil.copy(site.folder / "copy.db", gateway.database)
    assert "_awaiting_reply 0\n" in gateway.start().http("/metrics").text


def test_a_command_is_not_taken_again_from_a_device_at_the_site(site, broker):
    gateway = site.site_gateway(broker, bridge=BRIDGE, rules=RULES)
    site.subscriber(gateway, "gate", "cmd", persistent=True).disconnect()
    back_up(gateway, site.folder / "copy.db")
    restore(gateway, site.folder / "copy.db")
    gate, panel = site.connect(gateway, "gate", persistent=True), site.connect(gateway, "panel")
    panel.publish("status", "online")  # Paho sends what on_connect publishes before its repeats
    panel.send(Packet(Type.PUBLISH, 77, topic="cmd", payload=b"open", qos=1, dup=True))
    panel.publish("cmd", "close")
    assert gate.receive().text == "close"


def test_each_backup_of_a_busy_gateway_holds_an_unbroken_run_of_its_spool(site, broker):
    gateway = site.site_gateway(broker, bridge=[{"filter": "up", "direction": "out"}], log={"format": "json"})
    broker.stop()
    sensor, acknowledged, done = site.connect(gateway, "sensor"), [], threading.Event()

    def publish():
        while not done.is_set() and len(acknowledged) < 2000:
            sensor.publish("up", str(len(acknowledged)).ljust(8192))
            acknowledged.append(True)

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        # More than the log holds, so that it starts over in between.
        while len(acknowledged) < 600:
            at_least = len(acknowledged)
            count = back_up(gateway, site.folder / "copy.db")["messages"]
            assert count >= at_least
    finally:
        done.set()
        thread.join()
    gateway.kill()
    cloud = site.subscriber(broker.start(), "cloud", "up")
    shutil.copy(site.folder / "copy.db", gateway.database)
    gateway.start()
    assert [int(text) for text in cloud.receive_texts(count)] == list(range(count))


def test_a_gateway_restored_on_a_new_machine_takes_no_old_order(site, broker):
    fleet = Fleet(site, broker)
    gateway = fleet.add("a")
    old = fleet.key.seal("fleet/a", policy=policy_with("1d"))
    back_up(gateway, site.folder / "copy.db")
    assert fleet.push(policy_with("30s"))[0] == 0
    fleet.watcher.publish("fleet/a/orders/policy", old, retain=True)
    restore(gateway, site.folder / "copy.db", new_folder=True)
    gateway.wait_log("order refused", result="older")
    assert gateway.policy_file.read_text() == policy_with("30s")
    fleet.wait_status("a", online=False)
    fleet.wait_status("a", online=True)
    assert fleet.push(policy_with("20s"))[0] == 0


def test_what_would_lose_data_is_refused(site, broker):
    gateway = site.gateway(broker)
    site.absent_device(gateway, "gate", "cmd")

    def refusal(target, *where):
        result = run_freshgate("backup", target, *(where or ["--config", gateway.config_path]))
        assert result.returncode == 2
        return result.stderr

    configuration = gateway.config_path.read_text()
    assert "no earlier backup" in refusal(gateway.config_path)
    assert gateway.config_path.read_text() == configuration
    assert "in the state folder" in refusal(gateway.database)
    assert "is a folder" in refusal(site.folder)
    assert "No such file" in refusal(site.folder / "absent/copy.db")
    assert "has no database" in refusal(site.folder / "copy.db", "--state-dir", site.folder)
    disk = site.small_disk("16k")
    assert "KiB free on its disk" in refusal(disk / "copy.db")
    assert not list(disk.iterdir())

    gateway.stop()
    for leftover in "copy.db.partial-Ab12Cd", "copy.db.partial-Ab12Cd-wal":
        (site.folder / leftover).write_text("of a backup that was interrupted")
    assert back_up(gateway, site.folder / "copy.db")["sessions"] == 1
    assert not list(site.folder.glob("copy.db.*"))
    gateway.database.write_bytes((site.folder / "copy.db").read_bytes()[:-4096])
    assert gateway.launch().wait_exit() != 0
    assert "copy it again" in gateway.output()
