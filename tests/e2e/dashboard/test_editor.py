"""The policy editor, while other tabs, the file and the link do as they please."""
import pytest

from harness import wait_until
from harness.operating import GATE, STATE, call, policy_text
from harness.sockets import Address

MINE = policy_text({**GATE, "ttl": "11m"}, STATE)
THEIRS = policy_text({**GATE, "ttl": "12m"}, STATE)
IN_FILE = policy_text({**GATE, "ttl": "13m"}, STATE)


def in_force(gateway):
    return gateway.api("policy").text.replace("\r", "")


def save(browser, text):
    browser.edit_policy(text)
    browser.press("Save and apply")
    browser.wait_text("Saved and in force", "#policy-outcome")


def test_a_saved_policy_that_is_replaced_is_told_of_and_brought_back(gateway, browser):
    browser.open(gateway, "Policy")
    save(browser, MINE)
    gateway.policy_path.write_text(THEIRS)
    gateway.wait_log("reloaded", gateway.reload())
    browser.wait_text("Another policy was put in force", "#policy-outcome")
    assert browser.policy() == THEIRS and "Saved" not in browser.text("#policy")
    assert "11m" in browser.text("#policy-outcome del") and "12m" in browser.text("#policy-outcome ins")
    browser.press("Bring back the text I had")
    assert (browser.policy(), browser.text("#policy-state")) == (MINE, "Not saved")


def test_a_conflict_shows_both_changes_and_loses_neither(gateway, browser):
    browser.open(gateway, "Policy")
    browser.edit_policy(MINE)
    call(gateway, "policy", "PUT", THEIRS)
    gateway.policy_path.write_text(IN_FILE)
    browser.press("Save and apply")
    browser.wait_text("Not saved: the policy was changed elsewhere")
    for change in ('+       "ttl": "12m"', '+       "ttl": "13m"'):
        browser.wait_text(change, "#policy-standing")
    assert (browser.policy(), in_force(gateway), gateway.policy_path.read_text()) == (MINE, THEIRS, IN_FILE)

    browser.press("Save mine over theirs")
    browser.wait_text("Saved and in force")
    assert in_force(gateway) == gateway.policy_path.read_text() == MINE
    browser.press("Earlier versions")
    wait_until(lambda: browser.text("#versions-list").count("Compare") == 3, "three earlier versions")
    browser.press("Compare")
    browser.wait_text("13m", "#version-shown ins")
    browser.press("Open in the editor")
    assert browser.policy() == IN_FILE


def test_the_file_is_told_from_the_policy_in_force(gateway, browser):
    browser.open(gateway, "Policy")
    browser.wait_text("In force", "#policy-state")
    gateway.policy_path.write_text(IN_FILE.replace("ttl", "tll"))
    browser.wait_text('did you mean "ttl"', "#policy-standing")
    assert browser.text("#policy-state") == "In force, but the file differs"
    browser.press("Open the file in the editor")
    browser.wait_text('did you mean "ttl"', "#policy-findings")
    save(browser, IN_FILE)

    gateway.policy_path.write_text(THEIRS)
    browser.press("Put the file in force")
    wait_until(lambda: browser.policy() == in_force(gateway) == THEIRS, "the file to be in force")
    gateway.policy_path.unlink()
    browser.wait_text("The next start would fail", "#policy-standing")
    browser.press("Write the policy in force to the file")
    browser.wait_text("Saved and in force")
    assert gateway.policy_path.read_text() == THEIRS


def test_a_save_whose_answer_is_lost_is_found_to_have_worked(site, gateway, browser):
    link = site.relay(Address(gateway.admin_port))
    browser.open(gateway, "Policy", link.port)
    browser.edit_policy(MINE)
    link.stall("down")
    browser.press("Save and apply")
    wait_until(lambda: in_force(gateway) == MINE, "the save to arrive")
    link.cut()
    link.resume()
    browser.wait_text("Saved and in force")
    assert (browser.text("#policy-state"), browser.text("#policy-standing")) == ("In force", "")


def test_the_editor_recovers_from_an_outage(gateway, browser):
    browser.open(gateway, "Policy")
    browser.wait_text("valid: 2 rules", "#policy-findings")
    gateway.stop()
    browser.edit_policy(policy_text(GATE))
    browser.wait_text("The gateway does not answer", "#policy-findings")
    browser.press("Save and apply")
    browser.wait_text("not known yet whether it was saved", "#policy-outcome")
    browser.write("Topic", "site/7/cmd")
    browser.press("Judge it")
    browser.wait_text("did not answer", "#try-result")

    gateway.start()
    browser.wait_text("valid: 1 rule", "#policy-findings")
    browser.wait_text("Not saved", "#policy-outcome")
    browser.wait_gone("does not answer")


@pytest.mark.parametrize("ttl, minutes_left", [("1h", 9), ("5m", 4)])
def test_saving_tells_the_truth_about_what_is_queued(site, broker, gateway, browser, ttl, minutes_left):
    site.absent_device(gateway, "pump", "site/#")
    site.connect(broker, "sender").publish("site/7/cmd", "open")
    gateway.wait_queued("pump", 1)
    browser.open(gateway, "Policy")
    save(browser, policy_text({**GATE, "ttl": ttl}))
    assert "can bring their deadline forward, but a longer one counts only for new" in browser.text()
    (message,) = call(gateway, "devices/{id}/queue", id="pump")["messages"]
    assert message["remaining_ms"] // 60_000 == minutes_left
