"""An operator's way through every view."""
import re

from harness import wait_until
from harness.gateway import run_freshgate
from harness.operating import GATE, STATE, call, policy_text
from harness.tls import Authority, add_listener, tls_to
from stale.clock import Machine

DEVICE = "<b>gate-7</b>"
TOPIC = "site/<script>alert(1)<script>/cmd"
MARKUP = "<img src=x onerror=alert(2)>"


def test_an_operator_follows_a_command_and_tightens_the_policy(site, broker, gateway, browser):
    site.absent_device(gateway, DEVICE, "site/#")
    sender = site.connect(broker, "sender")
    sender.publish("site/7/config", MARKUP)
    browser.driver.get(run_freshgate("dashboard", "--config", gateway.config_path).stdout.strip())
    for fact in ("Reachable", "Enforcing", "1 away"):
        browser.wait_text(fact, "#tiles")
    assert gateway.token() not in browser.driver.current_url

    def assert_only_text():
        assert browser.run("return document.querySelector('main :is(script, img, td b, h1 b)')") is None

    browser.press("Devices")
    browser.press(DEVICE)
    sender.publish(TOPIC, MARKUP)
    browser.wait_text(TOPIC, "#queue-list")
    assert_only_text()
    left = re.search(r"10 min|9 min \d+ s", browser.text("#queue-list"))[0]
    wait_until(lambda: left not in browser.text("#queue-list"), "the countdown to move")

    sender.publish("site/brief/news", "soon over", expiry=3)  # a command might go as of unknown age
    browser.press("Its drops")
    browser.wait_text("Expired", "#drops-list")
    assert "site/brief/news" in browser.text("#drops-list")

    browser.press("Policy")
    browser.edit_policy(policy_text({**GATE, "tll": "1s"}))
    browser.wait_text('did you mean "ttl"', "#policy-findings")
    stricter = "// every command needs an expiry\n" + policy_text({**GATE, "require_expiry": True}, STATE)
    browser.write("Rules and tests", stricter)
    browser.write("Topic", TOPIC)
    browser.press("Judge it")
    browser.wait_text("Drop: No expiry", "#try-result")
    assert call(gateway, "explain", "POST", {"topic": TOPIC})["verdict"] == "deliver"
    browser.press("Save and apply")
    browser.wait_text("Saved and in force")
    assert gateway.policy_path.read_bytes().decode() == stricter.replace("\n", "\r\n")

    browser.press("Drops")
    browser.write("Device, topic, rule or id", TOPIC)
    browser.press("Search")
    wait_until(lambda: re.findall("No expiry|Expired",
                                  browser.text("#drops-list")) == ["No expiry"],
               "the queued command to be the one drop on its topic")
    browser.press("State")
    browser.wait_text(MARKUP, "#state-list")
    browser.press("Overview")
    browser.wait_text(f"Dropped {len(gateway.drops())}", "#overview")
    assert browser.run("return document.getElementById('dropped-bars').getBBox().height") > 0
    assert_only_text()

    browser.set_screen(360, 740, dark=True)
    for view, text in [("Overview", TOPIC), ("Devices", DEVICE), (DEVICE, MARKUP), ("State", MARKUP),
                       ("Topics", MARKUP), ("Drops", TOPIC),
                       ("Policy", "Try a message")]:
        browser.press(view)
        browser.wait_text(text, "main")
        assert browser.run("return document.documentElement.scrollWidth") <= 360, view


def test_a_command_leaves_the_queue_on_the_page_when_it_expires(site, broker, browser):
    machine = Machine(site.folder, synchronised=True)
    gateway = site.gateway(broker, rules=[GATE], env=machine.env)
    site.absent_device(gateway, "pump", "site/#")
    sender = site.connect(broker, "sender")
    sender.publish("site/brief/cmd", "open", expiry=120)
    sender.publish("site/lasting/cmd", "open")
    browser.open(gateway, "Devices")
    browser.press("pump")
    browser.wait_text("site/brief/cmd", "#queue-list")
    gateway.stop()
    machine.set_uptime(300)
    gateway.start()
    browser.wait_gone("site/brief/cmd", "#queue-list")
    browser.wait_text("site/lasting/cmd", "#queue-list")


def test_a_queue_is_paged_and_purged(site, broker, gateway, browser):
    site.absent_device(gateway, "pump", "site/#")
    sender = site.connect(broker, "sender")
    for number in range(51):
        sender.send_publish(f"site/{number}/cmd")
    gateway.wait_queued("pump", 51)
    browser.open(gateway, "Devices")
    browser.press("pump")
    browser.wait_text("site/49/cmd")
    browser.press("Next")
    browser.wait_text("site/50/cmd")
    browser.press("Purge…")
    browser.driver.switch_to.alert.accept()
    browser.wait_text("Nothing is waiting")
    gateway.wait_drops(51, reason="purged")


def test_a_stranded_spool_is_released_and_its_device_forgotten(site, broker, gateway, browser):
    site.connect(gateway, "pump", username="old", password="secret").disconnect()
    broker.stop()
    device = site.connect(gateway, "pump", username="old", password="secret")
    device.publish("level", "7")
    device.disconnect()
    gateway.restart()
    backend = site.subscriber(broker.start(), "backend", "level")
    device = site.connect(gateway, "pump", username="new", persistent=True)

    browser.open(gateway, "Devices")
    browser.wait_text("its spool waits")
    browser.press("pump")
    browser.press("Release…")
    browser.driver.switch_to.alert.accept()
    assert backend.receive().text == "7"

    device.disconnect()
    browser.press("Devices")
    browser.wait_gone("Parked", "#devices-list")
    browser.wait_text("Holding", "#devices-list")
    browser.press("pump")
    browser.press("Forget…")
    browser.driver.switch_to.alert.accept()
    gateway.wait_state("pump", "gone")


def test_a_full_queue_counts_what_it_cannot_list(site, broker, browser):
    gateway = site.gateway(broker, limits={"queue_messages": 4})
    site.absent_device(gateway, "pump", "down")
    site.connect(broker, "sender").publish_all("down", list("abcdefg"))
    browser.open(gateway, "Devices")
    browser.wait_text("+3 in memory", "#devices-list")
    browser.press("pump")
    browser.wait_text("not listed: 3 messages only in memory", "#queue-total")


def test_a_device_is_shown_with_the_names_in_its_certificate(site, broker, browser):
    ca, gateway = Authority(site), site.gateway(broker, start=False)
    door = add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=ca.cert)
    gateway.start()
    site.connect(tls_to(door, ca, ca.issue("pump-7")), "pump")
    browser.open(gateway, "Devices")
    browser.press("pump")
    browser.wait_text("Certificate\nCN=pump-7\nIssued by\nCN=test CA", "#device-facts")
