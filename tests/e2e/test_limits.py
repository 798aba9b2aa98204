"""Each limit refuses quickly and says why, and service goes on."""
import contextlib
import json
import re
import socket
import time
from pathlib import Path

import pytest

from harness import SANITIZED, TIMEOUT, V5, V311, Packet, Reason, Type, wait_until
from harness.connection import Closed
from harness.guarding import COMMANDS, MIB, from_address, send_until_blocked
from harness.packets import encode, varint
from harness.tls import Authority, add_listener

CONNECTION_RATE_EXCEEDED = 0x9F


@pytest.fixture
def mock(site):
    return site.mock_broker()


def try_login(site, server, client_id, address=1, **options):
    """The reason in the CONNACK, or None if the connection is ended without one."""
    with contextlib.suppress(Closed, ConnectionResetError):
        return site.open(from_address(server, address)).login(client_id, **options).reason
    return None


def test_large_packet_is_refused_from_its_header(site, mock):
    gateway = site.gateway(mock, limits={"max_packet_size": 2000, "handshake_timeout": "10m"})
    device = site.connect(gateway, "device")
    assert device.connack.properties["maximum_packet_size"] == 2000
    device.publish("t", bytes(1991))
    assert mock.next_peer("device").receive().size == 2000

    device.send(b"\x30" + varint(1998))
    assert device.wait_closed() == Reason.TOO_LARGE
    gateway.wait_alarm("larger than the maximum packet size")
    stranger = site.open(gateway)
    stranger.send(b"\x10" + varint(1998))
    stranger.wait_closed()


def test_large_packet_from_the_broker_is_dropped_and_the_next_arrives(site, mock):
    gateway = site.gateway(mock, limits={"max_packet_size": 2000})
    device = site.subscriber(gateway, "device", "#")
    peer = mock.next_peer("device")

    peer.publish("large", bytes(MIB))
    peer.publish("small", "end")
    assert device.texts_until() == []
    assert [(drop["topic"], drop["reason"]) for drop in gateway.wait_drops()] == [("large", "too_large")]


def test_connections_in_all_and_from_one_address(site, mock):
    gateway = site.gateway(mock, limits={"max_connections": 3, "max_connections_per_address": 2})
    first, _ = site.connect(gateway, "first"), site.connect(gateway, "second")

    assert try_login(site, gateway, "third") is None
    gateway.wait_alarm("limit of 2 connections from one address")
    site.connect(from_address(gateway, 2), "third")
    assert try_login(site, gateway, "fourth", address=3) is None
    gateway.wait_alarm("limit of 3 connections is reached")

    first.disconnect()
    wait_until(lambda: try_login(site, gateway, "fourth") == Reason.SUCCESS, "the place to be free")


def test_slow_handshakes_are_ended(site, mock):
    gateway = site.gateway(mock, start=False)
    ca = Authority(site)
    doors = [(gateway, b"\x10\xff\x7f"), (add_listener(site, gateway, "ws"), b"GET /"),
             (add_listener(site, gateway, "mqtts", **ca.server().files), b"\x16\x03\x01\x3f\xff")]
    device = site.connect(gateway.start(), "device")
    gateway.config["limits"] = {"handshake_timeout": "500ms"}
    gateway.wait_log("reloaded", gateway.reload())

    began = time.monotonic()
    silent = [site.open(door) for door, _ in doors]
    dripping = [site.open(door) for door, _ in doors]
    for client, (_, opening) in zip(dripping, doors):
        client.send(opening)

    def all_closed():
        for client in dripping:
            client.send(b"a")
        return all(client.closed for client in silent + dripping)

    wait_until(all_closed, "the end of every handshake", timeout=9)  # the default would take longer
    assert time.monotonic() - began > 0.45
    gateway.wait_line("no CONNECT within limits.handshake_timeout")
    gateway.wait_alarm("handshake failed")
    device.ping()


def test_failed_logins_lock_out_only_that_address_and_id(site, mock):
    mock.on[Type.CONNECT] = lambda peer, packet: (
        peer.accept() if packet.password == b"right" else peer.refuse(Reason.BAD_LOGIN))
    gateway = site.gateway(mock, limits={"login_failures": 2})

    def attempt(password, client_id="gate", address=1):
        return try_login(site, gateway, client_id, address, username="gate", password=password)

    assert [attempt("wrong") for _ in range(3)] == [Reason.BAD_LOGIN] * 2 + [CONNECTION_RATE_EXCEEDED]
    assert attempt("right") == CONNECTION_RATE_EXCEEDED
    gateway.wait_alarm("limits.login_failures")
    assert len(mock.peers) <= 2
    assert attempt("right", "pump") == attempt("right", address=2) == Reason.SUCCESS


@pytest.mark.parametrize("version, refusal", [(V5, Reason.QUOTA_EXCEEDED), (V311, Reason.UNSPECIFIED)])
def test_subscriptions(site, mock, version, refusal):
    gateway = site.gateway(mock, limits={"max_subscriptions": 3})
    device = site.subscriber(gateway, "device", "a", "b", version=version)

    assert device.subscribe("c", "d").reasons == [refusal] * 2
    gateway.wait_alarm("limits.max_subscriptions")
    assert device.subscribe("c", "a").reasons == [1, 1]
    assert device.subscribe("d").reasons == [refusal]
    device.unsubscribe("a", "b")
    assert device.subscribe("x" * 60_000, "y" * 60_000).reasons == [refusal] * 2
    assert device.subscribe("d").reasons == [1]
    peer = mock.next_peer("device")
    asked = [name for _ in range(3) for name, _ in peer.expect(Type.SUBSCRIBE).filters]
    assert asked == ["a", "b", "c", "a", "d"]


def test_remembered_ids(site, mock):
    gateway = site.gateway(mock, rules=[{**COMMANDS, "id": {"field": "/id"}}], limits={"max_ids": 3})
    device = site.subscriber(gateway, "device", "#")
    peer = mock.next_peer("device")

    for number in (1, 2, 3, 1, 4, 4, 1):
        peer.publish("gate/cmd", json.dumps({"id": number}))
        time.sleep(0.002)  # so that one of them is the oldest
    peer.publish("gate/cmd", "end")
    assert [json.loads(text)["id"] for text in device.texts_until()] == [1, 2, 3, 4, 1]
    gateway.wait_alarm("limits.max_ids")


@pytest.mark.parametrize("limits", [{"max_state_values": 2}, {"state_size": 2500}], ids=min)
def test_state_values(site, mock, limits):
    gateway = site.gateway(mock, rules=[{"name": "state", "topics": ["#"], "kind": "state"}], limits=limits)
    device = site.subscriber(gateway, "device", "#")
    peer = mock.next_peer("device")

    for topic in "abcd":
        peer.publish(topic, bytes(1000))
        assert device.receive().topic == topic
    gateway.wait_alarm(f"limits.{min(limits)}")
    mock.stop()
    device.wait_closed()
    device = site.subscriber(gateway, "device", "#")
    assert [device.receive().topic for _ in range(2)] == ["c", "d"]


def test_devices(site, mock):
    gateway = site.gateway(mock, limits={"max_devices": 2})
    for _ in range(2):  # without a return and a queue, it would make way
        site.absent_device(gateway, "held", "#")
    mock.peers_of("held")[-1].publish("mail", "kept")
    gateway.wait_queued("held", 1)
    passing = site.connect(gateway, "passing")

    assert try_login(site, gateway, "third") == Reason.QUOTA_EXCEEDED
    assert mock.peers_of("third") == []
    gateway.wait_alarm("limits.max_devices")
    passing.disconnect()
    gateway.wait_state("passing", "gone")
    site.connect(gateway, "third")
    assert site.connect(gateway, "held", persistent=True).connack.session_present


def test_topic_of_an_alias(site, mock):
    device = site.connect(site.gateway(mock), "device")
    device.publish("t" * 1024, topic_alias=1)
    device.publish("", topic_alias=1)

    device.send_publish("t" * 1025, topic_alias=1)
    assert device.wait_closed() == Reason.BAD_TOPIC_ALIAS
    assert "1024 bytes" in device.seen(Type.DISCONNECT)[0].properties["reason_string"]


def test_running_out_of_descriptors(site, mock):
    gateway = site.gateway(mock, prefix=["prlimit", "--nofile=40:64"])
    assert re.search(r"Max open files +64 +64 ", Path(f"/proc/{gateway.pid}/limits").read_text())
    site.absent_device(gateway, "absent", "#")
    device = site.subscriber(gateway, "device", "#")

    crowd = []
    for _ in range(80):
        with contextlib.suppress(ConnectionResetError):
            crowd.append(site.open(gateway, read=False))
    gateway.wait_alarm("raise the limit on open files")
    crowd[0].start_reading().login("one too many")
    assert crowd[0].connack.reason == Reason.UNAVAILABLE
    mock.next_peer("device").publish("down", "live")
    mock.next_peer("absent").publish("down", "stored")
    assert device.receive().text == "live"

    for client in crowd:
        client.close()
    wait_until(lambda: try_login(site, gateway, "new") == Reason.SUCCESS, "descriptors to be free")
    assert site.connect(gateway, "absent", persistent=True).receive().text == "stored"


@pytest.mark.parametrize("slow_side", ["device", "broker"])
def test_slow_receiver_slows_the_sender_and_loses_nothing(site, slow_side):
    listener = site.adopt(socket.create_server(("127.0.0.1", site.port())))
    listener.settimeout(TIMEOUT)
    gateway = site.gateway("mqtt://%s:%d" % listener.getsockname(), upstream={"connect_timeout": "10m"})
    device = site.adopt(socket.create_connection((gateway.host, gateway.port), TIMEOUT))
    device.sendall(encode(Packet(Type.CONNECT, client_id="device", clean=True, keep_alive=600), V5))
    broker = site.adopt(listener.accept()[0])
    broker.recv(1000)
    broker.sendall(encode(Packet(Type.CONNACK), V5))
    device.recv(1000)
    sender, receiver = (broker, device) if slow_side == "device" else (device, broker)

    message = encode(Packet(Type.PUBLISH, topic="data", payload=b"x" * 50_000), V5)
    sent = send_until_blocked(sender, message, 200 * MIB)
    assert sent < 100 * MIB, "the sender was never held back"  # most of what went is in the kernel's buffers
    assert SANITIZED or gateway.rss_bytes(peak=True) < 32 * MIB

    receiver.settimeout(TIMEOUT)
    owed = sent // len(message) * 50_000
    while owed > 0:
        data = receiver.recv(MIB)
        assert data, "the connection was closed"
        owed -= data.count(b"x")
