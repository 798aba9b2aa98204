"""The box that tries a message."""
import json
import time

from harness.operating import GATE, STAMPED, policy_text
from stale.clock import Machine


def judge(browser, verdict):
    __tracebackhide__ = True
    browser.press("Judge it")
    browser.wait_text(verdict, "#try-result")


def test_a_verdict_lasts_only_as_long_as_its_message_and_its_policy(gateway, browser):
    browser.open(gateway, "Policy")
    browser.edit_policy(policy_text({**GATE, "require_expiry": True}))
    browser.write("Topic", "site/7/cmd")
    judge(browser, "Drop: No expiry")
    browser.press("Revert")
    browser.driver.switch_to.alert.accept()
    assert browser.text("#try-result") == ""
    judge(browser, "10 min after it arrives")
    browser.write("Topic", "elsewhere")
    assert browser.text("#try-result") == ""
    judge(browser, "unchecked: no rule matches")


def test_observe_mode_says_what_enforcing_would_do(gateway, browser):
    browser.open(gateway, "Policy")
    browser.edit_policy(policy_text(GATE, mode="observe"))
    browser.write("Topic", "site/7/cmd")
    judge(browser, "Only observed")
    assert "Deadline if enforced\n10 min" in browser.text("#try-result .warn")
    browser.write("Waited for", "2h")
    judge(browser, "Enforcing would drop it: Waited too long")


def test_on_a_phone_errors_are_at_their_fields_and_the_verdict_is_in_view(gateway, browser):
    browser.set_screen(360, 640)
    browser.open(gateway, "Policy")
    browser.edit_policy(policy_text(GATE))
    for topic, waited, field, problem in [("site/+/cmd", "", "topic", "is not a topic"),
                                          ("site/7/cmd", "a while", "waited", "duration")]:
        browser.write("Topic", topic)
        browser.write("Waited for", waited)
        browser.press("Judge it")
        browser.wait_text(problem, f"[name={field}] + .field-error")
        assert browser.is_in_view(".field-error") and "line" not in browser.text("#try-form").lower()
    browser.write("Waited for", "2 Hours")
    judge(browser, "It had 10 min to live on arrival, and waited 2 h.")
    assert browser.is_in_view("#try-result")
    browser.choose("At the broker")
    judge(browser, "Drop: Age unknown")
    browser.edit_policy('{"rules": 1}')
    judge(browser, "Mend the policy first. Line 1: rules")


def test_a_timestamp_vouches_for_a_command_only_while_the_clock_is_trusted(site, broker, browser):
    machine = Machine(site.folder, synchronised=True)
    rule = {**STAMPED, "timestamp": {"field": "/at", "max_age": "5m"}}
    gateway = site.gateway(broker, rules=[rule], clock="auto", env=machine.env)
    browser.open(gateway, "Policy")
    browser.wait_text("It cannot be saved from here")
    browser.write("Topic", "site/7/stamped")
    browser.write("Payload", json.dumps({"at": int(time.time())}))
    browser.write("Waited for", "2h")
    judge(browser, "Drop: Too old")
    browser.choose("At the broker")
    judge(browser, "Deliver")
    machine.set_clock(synchronised=False)
    browser.wait_text("1 alarm", "#health")
    judge(browser, "Drop: Age unknown")
