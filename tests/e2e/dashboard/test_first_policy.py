"""From no rules to an enforced policy, on the page alone."""
import json
import time
import uuid
from datetime import datetime, timezone

from harness import wait_until
from harness.operating import GATE, policy_text, with_policy_file
from harness.packets import V311

MARKUP = "<img src=x onerror=alert(1)>"


def gate_command(age=0):
    issued = datetime.fromtimestamp(time.time() - age, timezone.utc)
    return json.dumps({"action": "open", "id": str(uuid.uuid4()), "issuedAt": issued.isoformat()})


class Farm:
    """Tasmota plugs, a Zigbee2MQTT bridge and home-made gates, and a server that talks to them all."""

    def __init__(self, site, broker, gateway):
        self.server = site.connect(broker, "server")
        self.plugs = {name: site.subscriber(gateway, f"DVES_{name}", f"cmnd/{name}/#", version=V311)
                      for name in ("pump", "lamp")}
        self.zigbee = site.subscriber(gateway, "mqttjs_4f2a", "zigbee2mqtt/+/set", "homeassistant/status")
        self.gates = {name: site.subscriber(gateway, name, f"farm/{name}/cmd", f"farm/{name}/config",
                                            "weather", persistent=True) for name in ("gate-7", "gate-8")}
        self.listener = site.subscriber(broker, "listener", "stat/#", "tele/#", "zigbee2mqtt/+", "farm/+/ack",
                                        "farm/+/telemetry")

    def down(self, device, topic, payload):
        self.server.publish(topic, payload)
        assert device.receive_texts(1) == [payload], topic

    def up(self, device, topic, payload, **options):
        device.publish(topic, payload, **options)
        assert self.listener.receive_texts(1) == [payload], topic

    def all_passes(self):
        for name, plug in self.plugs.items():
            self.up(plug, f"tele/{name}/LWT", "Online", retain=True)
            self.up(plug, f"tele/{name}/STATE", json.dumps({"Time": "1970-01-01T00:03:00", "POWER": "OFF"}))
            self.down(plug, f"cmnd/{name}/POWER", "ON")
            self.up(plug, f"stat/{name}/RESULT", '{"POWER":"ON"}')
        self.down(self.zigbee, "homeassistant/status", "online")
        for name in ("Barn light", "0x00158d0001a2b3c4"):
            self.down(self.zigbee, f"zigbee2mqtt/{name}/set", '{"brightness_step":40}')
            self.up(self.zigbee, f"zigbee2mqtt/{name}", json.dumps({"action": MARKUP}), retain=True)
        for name, gate in 2 * list(self.gates.items()):
            command = gate_command()
            self.down(gate, f"farm/{name}/cmd", command)
            self.up(gate, f"farm/{name}/ack", json.dumps({"id": json.loads(command)["id"], "ok": True}))
            self.up(gate, f"farm/{name}/telemetry", json.dumps({"open": True, "ts": 1600000000}))
        self.server.publish("weather", MARKUP)
        for gate in self.gates.values():
            assert gate.receive_texts(1) == [MARKUP]


def test_the_page_alone_leads_to_a_policy_that_stops_only_what_is_stale(site, broker, browser):
    gateway = with_policy_file(site, broker, policy_text())
    site.connect(broker, "setup").publish("farm/gate-7/config", '{"speed":2}', retain=True)
    farm = Farm(site, broker, gateway)
    gate = farm.gates["gate-7"]
    assert gate.receive_texts(1) == ['{"speed":2}']
    farm.all_passes()

    browser.set_screen(360, 740)
    browser.open(gateway, "See what passes, and get a policy for it")
    for shown in ("farm/+/cmd", "cmnd/+/POWER", "zigbee2mqtt/+/set", "none", "retained", MARKUP):
        browser.wait_text(shown, "#topics-list")
    browser.press("Suggest a policy")
    for shown in ("tasmota Guess", "zigbee2mqtt Guess", "farm-cmd Guess: commands",
                  "farm-config Guess: state", '"/issuedAt"', '"farm/+/ack"', "weather"):
        browser.wait_text(shown, "#suggestion")
    assert browser.run("return [document.documentElement.scrollWidth <= 360, "
                       "document.querySelector('main img')]") == [True, None]
    browser.press("Open in the editor")
    browser.wait_text("tests passed", "#policy-findings")
    browser.press("Save and apply")
    browser.wait_text("Saved and in force")

    farm.down(gate, "farm/gate-7/cmd", gate_command(age=7200))
    browser.wait_text("let 1 message pass", "#policy-rollout")
    browser.press("Change the text to enforce")
    browser.press("Save and apply")
    browser.wait_text("Saved and in force")
    browser.press("Overview")
    browser.wait_text("Enforcing", "#tiles")

    farm.server.publish("farm/gate-7/cmd", gate_command(age=7200))
    farm.server.publish("cmnd/heater/POWER", "ON", retain=True)
    heater = site.subscriber(gateway, "DVES_heater", "cmnd/heater/#", version=V311)
    farm.down(heater, "cmnd/heater/POWER", "OFF")
    farm.all_passes()
    assert sorted((drop["topic"], drop["reason"]) for drop in gateway.wait_drops(2)) == [
        ("cmnd/heater/POWER", "retained_command"), ("farm/gate-7/cmd", "timestamp_stale")]
    browser.press("Topics")
    browser.write("Topic, device or rule", " Gate-8/CMD")
    browser.press("Search")
    wait_until(lambda: "farm-cmd" in (text := browser.text("#topics-list")) and "cmnd" not in text, "one row")


def test_a_suggestion_says_what_it_lacks_and_what_it_would_replace(site, gateway, browser):
    browser.open(gateway, "Topics")
    browser.press("Suggest a policy")
    browser.wait_text("Nothing that has passed looks like a command", "#suggestion")
    site.connect(gateway, "plug").publish("tele/plug/LWT", "Online")
    browser.press("Suggest a policy")
    browser.wait_text("tasmota", "#suggestion")
    browser.wait_text("replaces the 2 rules now enforced", "#suggestion")


def test_enforcing_changes_only_the_mode_of_the_whole_policy(site, broker, browser):
    text = '// "mode": "observe" {\n' + policy_text({**GATE, "mode": "observe"},
                                                    description='"mode": "observe"', mode="observe")
    browser.open(with_policy_file(site, broker, text), "Policy")
    browser.press("Change the text to enforce")
    assert browser.policy() == text.replace('"observe"\n}', '"enforce"\n}') != text
    assert browser.text("#policy-rollout") == ""
