"""Searching and paging the lists, and reading what is in them."""
import json
import re

import pytest

from harness import wait_until
from harness.operating import STAMPED, STATE, call, connect_device, leave_device, wait_history


@pytest.fixture
def gateway(site, broker):
    return site.gateway(broker, rules=[STAMPED, STATE])


def test_every_search_forgives(site, broker, gateway, browser):
    sender = site.connect(broker, "sender")
    for name, number in [("gate-7", 7), ("pump-8", 8)]:
        device = connect_device(site, gateway, name, f"site/{number}/#")
        sender.publish(f"site/{number}/stamped", "{}")
        sender.publish(f"site/{number}/config", name)
        device.receive()
    site.connect(gateway, "gate-9").disconnect()
    gateway.wait_state("gate-9", "gone")

    for view, label, words, found in [("Devices", "Client id", "Gate ", "gate-9\n"),
                                      ("State", "Topic or filter", " Site/7", "gate-7"),
                                      ("Drops", "Device, topic, rule or id", "GATE site/7 ", "gate-7")]:
        shown = f"#{view.lower()}-list"
        browser.open(gateway, view)
        browser.wait_text("pump-8", shown)
        browser.write(label, words)
        browser.press("Search")
        wait_until(lambda: found in (text := browser.text(shown)) and "pump-8" not in text, f"only {found}")


def test_a_drop_is_told_in_plain_words_and_local_time(site, broker, gateway, browser):
    connect_device(site, gateway, "gate-7", "site/#")
    site.connect(broker, "sender").publish("site/7/stamped", json.dumps({"at": "2020-01-01T00:00:00.807Z"}))
    browser.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    browser.open(gateway, "Drops")
    browser.wait_text("Too old", "#drops-list")
    assert re.fullmatch(r"It was issued at 2020-01-01 05:30:00, \d+ d( \d+ h)? ago, and max_age is 30 s\.",
                        browser.text("#drops-list td.prose").strip())
    assert "timestamp_stale" not in browser.text()


def test_a_state_value_shows_its_age_and_is_cleared_for_good(site, broker, gateway, browser):
    device, sender = connect_device(site, gateway, "pump", "site/#"), site.connect(broker, "sender")
    for topic in (f"site/{'1' * 20_000}/config", "site/2/config"):
        sender.publish(topic, "slow")
        device.receive()
    gateway.restart()  # so that both are on disk
    browser.open(gateway, "State")
    wait_until(lambda: re.search(r"\d s\s+arrived \d", browser.text("#state-list")), "an age")
    browser.press("Clear…")
    browser.driver.switch_to.alert.accept()
    browser.wait_gone("site/111", "#state-list")
    assert [value["topic"] for value in call(gateway.restart(), "retained")["values"]] == ["site/2/config"]
    unknown = {"topic": "site/2/config", "upstream": "other"}
    assert call(gateway, "retained/clear", "POST", unknown) == {"cleared": False}
    assert "topic" in call(gateway, "retained/clear", "POST", {}, status=400)["error"]


def test_the_page_and_the_position_are_kept(site, gateway, browser):
    for number in range(100):
        site.connect(gateway, f"pump-{number:02}")
    browser.open(gateway, "Devices")
    browser.wait_text("pump-49")
    browser.press("Next")
    browser.wait_text("pump-99")
    assert browser.is_in_view("#devices-list tbody tr")
    browser.press("pump-90")
    browser.wait_text("Relaying", "#device-state")
    browser.driver.back()
    wait_until(lambda: browser.text(":focus") == "pump-90" and browser.is_in_view(":focus"), "the same row")
    browser.driver.refresh()
    browser.wait_text("Page 2")


@pytest.mark.parametrize("name", ["..", "é" * 10_000], ids=["dots", "long"])
def test_any_client_id_has_a_page(site, broker, gateway, browser, name):
    leave_device(site, gateway, name, "site/#")
    sender = site.connect(broker, "sender")
    sender.publish("site/7/stamped", "{}")
    sender.publish("site/7/news", "waiting")
    wait_history(gateway, 1)
    shown = name if name == ".." else "é" * 100 + "…" + "é" * 19
    browser.set_screen(360, 740)
    browser.open(gateway, "Devices")
    browser.press(shown)
    browser.wait_text("site/7/news", "#queue-list")
    assert browser.run("return document.documentElement.scrollWidth") <= 360
    browser.press("Its drops")
    browser.wait_text("No timestamp", "#drops-list")
    browser.press(shown)
    browser.wait_text("site/7/news", "#queue-list")
    browser.press("Purge…")
    browser.driver.switch_to.alert.accept()
    browser.wait_text("Nothing is waiting")
