"""What the page says when the broker or the gateway stops, hangs and returns."""
import contextlib
import signal

from harness.operating import connect_device


@contextlib.contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_the_broker_is_watched_with_no_device_connected(site, broker, gateway, browser):
    browser.open(gateway, "Overview")
    browser.wait_text("Healthy", "#health")
    with frozen(broker):
        browser.wait_text("Not answering", "#tiles")
        assert browser.text("#health") == "1 alarm"
    browser.wait_text("Reachable", "#tiles")
    broker.stop()
    assert site.open(gateway).login("pump").reason != 0  # so the last attempt stays a failure
    browser.wait_text('The upstream "main" cannot be reached', "#alarms")
    broker.start()
    browser.wait_text("Healthy", "#health")


def test_the_data_that_was_used_is_shown_and_then_a_month_of_it(site, gateway, browser):
    site.connect(gateway, "camera").publish("picture", "x" * 990_000)
    site.connect(gateway, "camera").publish("picture", "x" * 990_000)
    browser.open(gateway, "Overview")
    browser.wait_text("2 MB since the start", "#tiles")
    # The gateway takes over a minute to project one.
    browser.run("""const real = fetch;
        window.fetch = async (...request) => {
          const answer = await real(...request);
          const text = (await answer.text()).replace(/"month_bytes":null/, '"month_bytes":41500000');
          return new Response(text, answer);
        };""")
    browser.wait_text("41.5 MB a month", "#tiles")


def test_a_gateway_that_hangs_or_stops_is_shown_as_out_of_date(site, gateway, browser):
    connect_device(site, gateway, "pump", "site/#")
    browser.open(gateway, "Devices")
    browser.press("pump")
    browser.wait_text("Relaying", "#device-state")
    with frozen(gateway):
        browser.wait_text("No answer", "#health")
        assert "What is shown is out of date, from " in browser.text(".stale #problem")
    browser.wait_text("Healthy", "body:not(.stale) #health")
    gateway.stop()
    browser.wait_text("The gateway does not answer")
    gateway.start()
    browser.wait_gone("The gateway does not answer")
