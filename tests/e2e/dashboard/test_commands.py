"""The Commands view follows a story as it happens."""
import re

from harness.operating import GATE, call

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_operator_watches_stories_and_cancels_a_command(site, broker, browser):
    brief = {**GATE, "name": "brief", "topics": ["site/+/brief"], "ttl": "1s", "unknown_age": "deliver"}
    gateway = site.gateway(broker, rules=[GATE, brief])
    site.absent_device(gateway, "gate-7", "site/#")
    gateway.wait_for(lambda: call(gateway, "devices/{id}", id="gate-7")["catching_up_ms"] is None,
                     "its backlog")
    cloud = site.connect(broker, "cloud")
    browser.open(gateway, "Commands")
    browser.wait_text("No command has passed yet")

    cloud.publish("site/7/cmd", "by mistake")
    browser.wait_text("Waiting; the device has been away since", "#commands-list")
    browser.press("Cancel…")
    browser.driver.switch_to.alert.accept()
    browser.wait_text("An operator cancelled it", "#commands-list")

    cloud.publish("site/7/brief", "open")
    cloud.publish("site/7/cmd", MARKUP, response_topic="replies", user_properties=[("by", MARKUP)])
    browser.wait_text("Expired after", "#commands-list")
    device = site.connect(gateway, "gate-7", persistent=True)
    assert device.receive().text == MARKUP
    device.publish("replies", MARKUP)
    browser.wait_text("Executed: the device answered after", "#commands-list")
    assert re.search(r"Expired after \d+ s; the device was away from [\d: -]+ to [\d:]+", browser.text())
    assert browser.text("#commands-list").count(MARKUP) == 3
    assert browser.run("return document.querySelector('main img')") is None

    browser.choose("Dropped")
    browser.press("Search")
    browser.wait_gone("Executed:", "#commands-list")
    browser.press("gate-7")
    browser.wait_text("Executed:", "#device-commands-list")
    gateway.restart(kill=True)
    browser.press("All its commands")
    browser.wait_text("stopped without warning", "#commands-gaps")
