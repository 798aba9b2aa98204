"""What the uplink costs: the count, topic aliases, resumed TLS sessions, and devices that sleep."""
import re

import pytest

from harness import Type, wait_until
from harness.gateway import run_freshgate
from harness.tls import Authority, secure_mosquitto, tls_mock_broker
from stale.network import Network

BRIDGE = [{"filter": "cmnd/#", "direction": "in", "remote_prefix": "site7/"},
          {"filter": "tele/#", "direction": "out", "remote_prefix": "site7/", "qos": 2}]
LONG_TOPIC = "tele/" + "north-field/" * 15


def used(gateway):
    data = gateway.api("status").json()["upstreams"][0]["data"]
    return data["sent_bytes"], data["received_bytes"]


def test_the_count_is_what_the_firewall_sees_also_over_a_reconnect(site):
    network = site.adopt(Network())
    ca = Authority(site)
    broker, url = secure_mosquitto(site, "mqtts", ca.server())
    network.count(url.rpartition(":")[2])
    gateway = site.site_gateway(url, bridge=BRIDGE, upstream={"tls": {"ca": ca.cert}})
    device = site.subscriber(gateway, "pump", "cmnd/#")
    cloud = site.subscriber(broker, "cloud", "site7/tele/#")
    for connection in (1, 2):
        wait_until(lambda: len(gateway.records("caught up", device="site")) >= connection, "the uplink")
        for size in range(0, 3000, 100):
            device.publish("tele/level", "x" * size)
            cloud.receive()
            cloud.publish("site7/cmnd/pump", "on")
            device.receive()
        if connection == 1:
            site.connect(broker, "site", persistent=True)

    wait_until(lambda: used(gateway) == pytest.approx(network.counted(), rel=0.02), "the counts to agree")
    metrics = re.findall(r"upstream_bytes_total{.*} (\d+)", gateway.http("/metrics").text)
    assert tuple(map(int, metrics)) == pytest.approx(network.counted(), rel=0.05)
    status = run_freshgate("status", "--state-dir", gateway.state_dir).stdout
    shown = re.search(r"data +([\d.]+) kB sent", status)
    assert float(shown[1]) * 1000 == pytest.approx(network.counted()[0], rel=0.05)


def test_aliases_shorten_what_leaves_and_mosquitto_restores_each_topic(site, broker):
    gateway = site.site_gateway(broker, bridge=BRIDGE)
    gateway.wait_caught_up("site")
    cloud = site.subscriber(broker, "cloud", "site7/tele/#", qos=0)
    device = site.connect(gateway, "pump")

    def cost_of(sensors):
        before, _ = used(gateway)
        for sensor in sensors:
            device.publish(f"{LONG_TOPIC}{sensor}", f"{sensor}", qos=sensor % 3)
            message = cloud.receive()
            assert (message.topic, message.text) == (f"site7/{LONG_TOPIC}{sensor}", f"{sensor}")
        return used(gateway)[0] - before

    cost_of([*range(20)] * 3)  # Mosquitto offers ten aliases
    assert cost_of([1] * 30) < cost_of([19] * 30) - 30 * len(LONG_TOPIC) * 0.8


def test_the_broker_may_use_aliases_too(site):
    broker = site.mock_broker()
    gateway = site.site_gateway(broker, f"mqtt://127.0.0.1:{site.port()}", bridge=BRIDGE)
    uplink = broker.next_peer("site")
    gateway.wait_caught_up("site")
    device = site.subscriber(gateway, "pump", "cmnd/#")
    topic = "cmnd/" + "x" * 2000
    alias = uplink.history[0].properties["topic_alias_maximum"]
    for written in (f"site7/{topic}", ""):
        uplink.publish(written, "on", topic_alias=alias, content_type="text/plain")
        message = device.receive()
        assert (message.topic, message.properties) == (topic, {"content_type": "text/plain"})


def test_the_uplink_resumes_its_tls_session(site):
    ca = Authority(site)
    broker = tls_mock_broker(site, ca.server())
    gateway = site.site_gateway(broker, bridge=BRIDGE, upstream={"tls": {"ca": ca.cert}})
    for connection, resumed in enumerate((False, True), 1):
        peer = broker.next_peer("site")
        assert peer.sock.tls.session_reused == resumed
        wait_until(lambda: len(gateway.records("uplink connected")) == connection, "the CONNACK")
        broker.cut()


def test_a_device_that_wakes_and_sleeps_costs_the_uplink_nothing(site):
    broker = site.mock_broker()
    gateway = site.site_gateway(broker, bridge=BRIDGE, login={"keep_alive": "1h"})
    gateway.wait_caught_up("site")
    uplink = broker.next_peer("site")
    before, packets = sum(used(gateway)), len(uplink.history)
    for _ in range(50):
        sleeper = site.subscriber(gateway, "sleeper", "cmnd/sleeper/#", persistent=True)
        sleeper.publish("local/awake", "1")
        sleeper.disconnect()

    # The end of the first replay is found with a few pings, whatever devices do.
    cost = sum(used(gateway)) - before
    pings = uplink.history[packets:]
    assert {packet.type for packet in pings} <= {Type.PINGREQ} and len(pings) <= 3
    assert cost <= 220 * (len(pings) + 1)
    assert len(broker.peers) == 1
