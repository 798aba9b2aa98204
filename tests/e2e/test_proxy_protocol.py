"""`proxy_protocol`, as read by a real HAProxy in front of Mosquitto."""
import os
import shutil
import socket
from urllib.parse import urlsplit

import pytest

from harness.process import Process
from harness.tls import Authority, secure_mosquitto


class HAProxy(Process):
    """Takes no connection without a header, and logs the source that each one names."""

    def __init__(self, site, url):
        super().__init__(*site.place("haproxy"))
        site.adopt(self)
        port, broker = site.port(), urlsplit(url)
        self.url = f"{broker.scheme}://127.0.0.1:{port}"
        (self.folder / "haproxy.cfg").write_text(f"""
            global
              maxconn 100
              log stdout format raw daemon
            listen mqtt
              bind 127.0.0.1:{port} accept-proxy
              log global
              option logasap
              log-format "from %ci %cp"
              timeout connect 10s
              timeout client 1m
              timeout server 1m
              server broker {broker.netloc}
            \n""")
        program = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")
        self.spawn([program, "-W", "-db", "-f", "haproxy.cfg"])
        self.wait_line("Loading success")

    def close(self):
        if self.running:
            self.stop()  # SIGKILL would leave its worker


def device_at(site, gateway, host, client_id):
    sock = socket.create_connection((gateway.host, gateway.port), source_address=(host, 0))
    device = site.open(sock)
    assert device.login(client_id, persistent=True).reason == 0
    device.subscribe("down")
    return device, f"from {host} {sock.getsockname()[1]}"


@pytest.mark.parametrize("scheme", ["mqtt", "mqtts", "ws"])
def test_the_broker_sees_the_devices_address_also_while_it_is_away(site, scheme):
    authority = Authority(site)
    broker, url = secure_mosquitto(site, scheme, authority.server() if scheme == "mqtts" else None)
    haproxy = HAProxy(site, url)
    tls = {"tls": {"ca": authority.cert}} if scheme == "mqtts" else {}
    gateway = site.gateway(haproxy.url, upstream={"proxy_protocol": True, **tls})
    device, origin = device_at(site, gateway, "127.0.0.7", "gate")
    haproxy.wait_line(origin)
    device.disconnect()
    gateway.wait_state("gate", "holding")

    gateway.stop()
    mark = haproxy.mark()
    gateway.start()
    haproxy.wait_line(origin, mark)
    site.connect(broker, "cloud").publish("down", "kept")
    gateway.wait_queued("gate", queue=1)
    device, origin = device_at(site, gateway, "127.0.0.8", "gate")
    haproxy.wait_line(origin)
    assert device.receive().text == "kept"
    assert not any("from 127.0.0.1 " in line for line in haproxy.lines())


def test_the_gateways_own_login_names_the_gateway(site, broker):
    haproxy = HAProxy(site, broker.url)
    gateway = site.site_gateway(haproxy.url, bridge=[{"filter": "up", "direction": "out"}],
                                upstream={"proxy_protocol": True})
    cloud = site.subscriber(broker, "cloud", "up")
    site.connect(gateway, "sensor").publish("up", "21")
    assert cloud.receive().text == "21"
    haproxy.wait_line("from 127.0.0.1 ")


def test_a_broker_that_expects_no_header_is_named_as_the_cause(site, broker):
    gateway = site.gateway(broker, upstream={"proxy_protocol": True})
    assert site.open(gateway).login("gate").reason != 0
    gateway.wait_alarm("expects the PROXY protocol")
