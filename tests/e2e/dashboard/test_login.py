"""Logging in and out."""
from harness.gateway import run_freshgate
from harness.operating import GATE, policy_text


def test_the_token_or_the_whole_link_logs_in(gateway, browser):
    link = run_freshgate("dashboard", "--config", gateway.config_path).stdout.strip()
    browser.driver.get(f"http://localhost:{gateway.admin_port}/#/policy")
    browser.write("Token", "not-the-token")
    browser.press("Log in")
    browser.wait_text("The token is wrong")
    for pasted in (f" {gateway.token()} ", link):
        browser.write("Token", pasted)
        browser.press("Log in")
        browser.wait_text("In force", "#policy-state")
        browser.press("Log out")
        browser.wait_text("Log in", "#login")
        assert browser.run("return sessionStorage.length") == 0


def test_neither_a_cancelled_logout_nor_an_old_link_logs_out(gateway, browser):
    browser.open(gateway, "Policy")
    browser.edit_policy(policy_text(GATE))
    browser.press("Log out")
    browser.driver.switch_to.alert.dismiss()
    browser.driver.get(f"http://127.0.0.1:{gateway.admin_port}/#token={'0' * 64}")
    browser.wait_text("You are still logged in")
    browser.press("Policy")
    browser.press("Save and apply")
    browser.wait_text("Saved and in force")
    assert gateway.policy_path.read_text() == policy_text(GATE)
