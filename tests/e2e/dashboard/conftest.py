"""The dashboard's tests share a real browser, and each has a tab of its own."""
import pytest

from harness import SANITIZED
from harness.browser import Browser
from harness.operating import GATE, STATE, policy_text, with_policy_file


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    if SANITIZED:
        pytest.skip("the page is the same in every build")
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    try:
        assert chromium.complaints() == []
    finally:
        chromium.start_afresh()


@pytest.fixture
def gateway(site, broker):
    return with_policy_file(site, broker, policy_text(GATE, STATE).replace("\n", "\r\n"))
