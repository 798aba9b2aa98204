"""A headless Chromium, driven as a person would: by what is visible."""
import os
import shutil

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from .environment import unavailable, wait_until

_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
          "--disable-background-networking",
          "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars"]


class Browser:
    def __init__(self, folder):
        chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
        if not (chromium and chromedriver):
            unavailable("chromium and chromedriver are not installed")
        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        for flag in [*_FLAGS, f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(chromedriver), options=options)
        self.set_screen(1280, 900)

    def close(self):
        self.driver.quit()

    def start_afresh(self):
        """A new tab has nothing of the old one's: no token, history or question about unsaved edits."""
        old = self.driver.current_window_handle
        self.driver.switch_to.new_window("tab")
        self.driver.execute_cdp_cmd("Target.closeTarget", {"targetId": old})
        self.set_screen(1280, 900)

    def open(self, gateway, view, port=None):
        self.driver.get(f"http://127.0.0.1:{port or gateway.admin_port}/#token={gateway.token()}")
        self.press(view)

    def set_screen(self, width, height, dark=False):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": width, "height": height, "deviceScaleFactor": 1,
                                     "mobile": False})
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def text(self, selector="body"):
        return self.run("const found = document.querySelector(arguments[0]);"
                        "return found?.checkVisibility() ? found.innerText : ''", selector)

    def wait_text(self, text, selector="body"):
        __tracebackhide__ = True
        try:
            wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")
        except AssertionError as error:
            raise AssertionError(f"{error}; the page says:\n{self.text()}\n{self.complaints()}") from None

    def wait_gone(self, text, selector="body"):
        __tracebackhide__ = True
        wait_until(lambda: text not in self.text(selector), f"{text!r} to leave {selector}")

    def is_in_view(self, selector):
        return self.run("const box = document.querySelector(arguments[0]).getBoundingClientRect();"
                        "return box.height > 0 && box.top > -1 && box.bottom < innerHeight + 1", selector)

    def _use(self, xpath, action):
        def attempt():
            try:
                for element in self.driver.find_elements(By.XPATH, xpath):
                    if element.is_displayed() and element.get_attribute("aria-disabled") != "true":
                        action(element)
                        return True
            except StaleElementReferenceException:
                pass  # the page refreshed it just then
            return False

        wait_until(attempt, xpath)

    def press(self, label):
        """Follows a link or presses a button, with the keyboard."""
        self._use(f"//*[self::a or self::button or self::summary][normalize-space() = '{label}']",
                  lambda element: element.send_keys(Keys.ENTER))

    def write(self, label, text):
        """Replaces what is in the field with this label."""
        def replace(element):
            element.send_keys(Keys.CONTROL, "a")
            self.driver.execute_cdp_cmd("Input.insertText", {"text": text})

        named = f"//label[normalize-space(text()) = '{label}']"
        self._use(f"{named}/*[self::input or self::textarea] | //*[@id = {named}/@for]", replace)

    def choose(self, option):
        self._use(f"//option[. = '{option}']", lambda element: element.click())

    def policy(self):
        """The text in the editor."""
        return self.run("return document.getElementById('policy-text').value")

    def edit_policy(self, text):
        wait_until(self.policy, "the editor to be filled")
        self.write("Rules and tests", text)

    def complaints(self):
        """What the console has shown since the last call, apart from requests that the API refused."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if not (entry["source"] == "network" and "/api/v1/" in entry["message"])]
