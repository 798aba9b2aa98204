"""MQTT over WebSocket, on both sides, and what a listener does with peers that get it wrong."""
import socket

import pytest

from harness import TIMEOUT, V5, Packet, Type
from harness.browser import Browser
from harness.gateway import run_freshgate
from harness.packets import encode, take_packet
from harness.tls import add_listener, secure_mosquitto

MORE, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
# The example of RFC 6455.
KEY, ACCEPT = "dGhlIHNhbXBsZSBub25jZQ==", b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
CONNECT = encode(Packet(Type.CONNECT, client_id="device", clean=True), V5)


def request(**changes):
    headers = {"Host": "gateway", "Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Key": KEY,
               "Sec-WebSocket-Version": "13", "Sec-WebSocket-Protocol": "mqtt"}
    headers.update((name.replace("_", "-"), value) for name, value in changes.items())
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
    return f"GET /mqtt HTTP/1.1\r\n{lines}\r\n".encode()


def frame(kind, payload=b"", last=True, mask=b"\x01\x02\x03\x04", announced=None):
    size, masked = announced or len(payload), 0x80 if mask else 0
    length = bytes([masked | size]) if size < 126 else bytes([masked | 127]) + size.to_bytes(8, "big")
    body = bytes(byte ^ mask[index % 4] for index, byte in enumerate(payload)) if mask else payload
    return bytes([last << 7 | kind]) + length + mask + body


class Raw:
    """A WebSocket client that sends whatever it is given. It reads only short frames."""

    def __init__(self, site, door, opening):
        self.sock = site.adopt(socket.create_connection((door.host, door.port), TIMEOUT))
        self._input = site.adopt(self.sock.makefile("rb"))
        self.sock.sendall(opening)
        self.answer = b""
        while (line := self._input.readline()).strip():
            self.answer += line

    def read(self):
        first, size = self._input.read(2)
        return first & 15, self._input.read(size)

    def read_packets(self, count):
        packets = []
        while len(packets) < count:
            kind, payload = self.read()
            assert kind == BINARY
            data = bytearray(payload)
            packets += iter(lambda: take_packet(data, V5), None)
        return packets


@pytest.fixture
def door(site):
    broker = site.mock_broker()
    gateway = site.gateway(broker, start=False)
    address = add_listener(site, gateway, "ws")
    address.gateway, address.broker = gateway.start(), broker
    return address


def test_paho_reaches_mosquitto_with_websocket_on_both_sides(site):
    broker, url = secure_mosquitto(site, "ws")
    gateway = site.gateway(url, start=False)
    door = add_listener(site, gateway, "ws")
    gateway.start()
    cloud = site.subscriber(broker, "cloud", "up/#")
    device = site.paho(door, "device", transport="websockets")
    device.subscribe("down/#")

    for size in (1, 200, 70_000):  # each form of a frame's length
        payload = bytes(index % 251 for index in range(size))
        cloud.publish("down/data", payload)
        device.publish("up/data", device.receive().payload)
        assert cloud.receive().payload == payload


def test_packets_need_not_line_up_with_frames(site, door):
    publish = encode(Packet(Type.PUBLISH, 1, topic="up/data", payload=b"split", qos=1), V5)
    client = Raw(site, door, request(Sec_WebSocket_Protocol="chat, mqttv3.1"))
    assert client.answer.startswith(b"HTTP/1.1 101")
    assert ACCEPT in client.answer and b"mqttv3.1" in client.answer

    client.sock.sendall(frame(BINARY, CONNECT[:5], last=False) + frame(PING, b"there?"))
    assert client.read() == (PONG, b"there?")
    client.sock.sendall(frame(MORE, CONNECT[5:] + publish[:3]) + frame(BINARY) + frame(BINARY, publish[3:]))
    assert [packet.type for packet in client.read_packets(2)] == [Type.CONNACK, Type.PUBACK]
    peer = door.broker.next_peer("device")
    assert peer.receive().text == "split"

    client.sock.sendall(frame(CLOSE))
    assert client.read()[0] == CLOSE
    peer.wait_closed()


def test_bad_upgrades_get_an_http_refusal(site, door):
    for opening in (request(Upgrade=None), request(Sec_WebSocket_Key=None),
                    request(Sec_WebSocket_Version="8"), request(Sec_WebSocket_Protocol="chat"),
                    request(Cookie="x" * 20_000), CONNECT):
        mark = door.gateway.mark()
        assert Raw(site, door, opening).answer.startswith(b"HTTP/1.1 4"), opening[:200]
        door.gateway.wait_log("handshake failed", mark)
    assert door.broker.peers == []


def test_libraries_that_send_an_origin_need_no_setting(site, door):
    for headers in ({"Origin": "http://gateway"},
                    {"Origin": "file://", "User_Agent": "arduino-WebSocket-Client"},
                    {"Origin": "https://github.com/gilmaimon/TinyWebsockets"},
                    {"User_Agent": "Mozilla/5.0"}):
        assert Raw(site, door, request(**headers)).answer.startswith(b"HTTP/1.1 101"), headers


def test_only_listed_pages_may_connect(site, door):
    def status(origin, **headers):
        opening = request(Origin=origin, **(headers or {"User_Agent": "Mozilla/5.0"}))
        return int(Raw(site, door, opening).answer.split()[1])

    def allow(*origins):
        door.gateway.config["listeners"][1]["origins"] = origins
        door.gateway.wait_log("reloaded", door.gateway.reload())

    # The last is what a page has that points its own DNS name at the gateway.
    others = ["null", "file://", "http://panel.example", "https://panel.example:8443",
              "https://panel.example.net", "http://gateway"]
    assert {status(origin) for origin in ["https://panel.example", *others]} == {403}
    assert status("http://gateway", User_Agent="kiosk", Accept_Language="en", Pragma="no-cache") == 403
    door.gateway.wait_alarm("https://panel.example may not connect.*origins")

    allow("HTTPS://Panel.example:443/", "http://[::1]:1880")
    assert status("https://panel.example") == status("http://[::1]:1880") == 101
    assert {status(origin) for origin in others} == {403}
    allow("*")
    assert {status(origin) for origin in others} == {101}


def test_origin_that_could_never_match_is_an_error(site):
    gateway = site.gateway("mqtt://127.0.0.1:1", start=False)
    gateway.config["listeners"][0]["origins"] = ["https://panel.example"]
    assert "no web page can connect" in run_freshgate("check", gateway.write_config()).stderr
    for origin in ("panel.example", "https://panel.example/app", "https://*.example", "ws://gateway", "null"):
        gateway.config["listeners"] = [{"url": "ws://127.0.0.1:0", "origins": [origin]}]
        assert "no path or wildcard" in run_freshgate("check", gateway.write_config()).stderr


def test_chromium_connects_only_from_a_listed_page(site, door):
    page = f"http://127.0.0.1:{door.gateway.admin_port}"
    browser = site.adopt(Browser(site.folder / "profile"))
    browser.driver.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})
    browser.driver.get(page)

    def opens():
        return browser.run("const socket = new WebSocket(arguments[0], 'mqtt');"
                           "return new Promise(done => {"
                           "  socket.onopen = () => done(true); socket.onerror = () => done(false) })",
                           f"ws://127.0.0.1:{door.port}")

    assert not opens()
    door.gateway.wait_alarm(f"{page} may not connect")
    door.gateway.config["listeners"][1]["origins"] = [page]
    door.gateway.wait_log("reloaded", door.gateway.reload())
    assert opens()


def test_bad_frames_close_with_the_right_code(site, door):
    for data, code in ((frame(TEXT, CONNECT), 1003), (frame(BINARY, CONNECT, mask=b""), 1002),
                       (frame(MORE, CONNECT), 1002), (frame(3, CONNECT), 1002),
                       (frame(0x40 | BINARY, CONNECT), 1002), (frame(PING, b"x", announced=1 << 20), 1002)):
        client = Raw(site, door, request())
        client.sock.sendall(data)
        assert client.read() == (CLOSE, code.to_bytes(2, "big")), data
    assert door.broker.peers == []


def test_frame_is_not_waited_for_whatever_size_it_announces(site, door):
    client = Raw(site, door, request())
    client.sock.sendall(frame(BINARY, CONNECT, announced=1 << 62))
    assert client.read_packets(1)[0].type == Type.CONNACK


def test_upstream_that_is_no_websocket_server_is_explained(site, door):
    gateway = site.gateway(f"ws://127.0.0.1:{door.gateway.admin_port}/nothing")

    assert site.open(gateway).login("device").reason != 0
    gateway.wait_alarm("broker unreachable.*404")
