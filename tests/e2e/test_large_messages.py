"""Firmware and device lists pass, and memory does not grow with the number of devices that get them."""
import hashlib
import random
import selectors
import signal
import socket

import pytest

from harness import SANITIZED, V5, Packet, Type, rounds
from harness.guarding import MIB, from_address
from harness.packets import encode, take_packet


def read_packet(sock):
    data = bytearray()
    while not (packet := take_packet(data, V5)):
        more = sock.recv(MIB)
        assert more, "the connection was closed"
        data += more
    return packet


def slow_device(site, gateway, name, topic):
    """Nobody reads its socket until the test does."""
    sock = site.adopt(from_address(gateway, 1))
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    sock.settimeout(60)
    for packet in (Packet(Type.CONNECT, client_id=name, clean=True),
                   Packet(Type.SUBSCRIBE, 1, filters=[(topic, 1)])):
        sock.sendall(encode(packet, V5))
        read_packet(sock)
    return sock


def test_four_megabytes_pass_both_ways_and_wait_for_an_absent_device(site):
    broker = site.mosquitto(verbose=False)
    gateway = site.gateway(broker)
    firmware = random.randbytes(4 * MIB)
    site.absent_device(gateway, "sleeper", "firmware")
    device, cloud = site.subscriber(gateway, "device", "firmware"), site.subscriber(broker, "cloud", "photo")
    cloud.publish("firmware", firmware)
    device.publish("photo", firmware)
    gateway.wait_queued("sleeper", 1)
    sleeper = site.connect(gateway, "sleeper", persistent=True)
    assert all(client.receive().payload == firmware for client in (device, cloud, sleeper))


def test_full_queues_of_absent_devices_do_not_hold_up_large_messages_for_others(site):
    broker = site.mosquitto(verbose=False)
    gateway = site.gateway(broker, limits={"queue_size": "5MiB"})
    for number in range(9):
        site.absent_device(gateway, f"s{number}", f"firmware/{number}")
    device, cloud = site.subscriber(gateway, "device", "list"), site.connect(broker, "cloud")
    images = [random.randbytes(4 * MIB) for _ in range(18)]
    for index, image in enumerate(images):
        cloud.publish(f"firmware/{index % 9}", image)
    cloud.publish("list", bytes(MIB))
    assert len(device.receive().payload) == MIB
    sleeper = site.connect(gateway, "s0", persistent=True)
    assert all(sleeper.receive().payload == image for image in images[::9])
    assert gateway.drops() == []


def test_a_paused_connection_keeps_no_turn_at_reading(site):
    broker = site.mosquitto(verbose=False)
    gateway = site.gateway(broker, limits={"queue_size": "5MiB"})
    site.absent_device(gateway, "sleeper", "firmware")
    device, cloud = site.subscriber(gateway, "device", "list"), site.connect(broker, "cloud")
    # So that the read that ends the second, which has no room, begins the third.
    gateway.send_signal(signal.SIGSTOP)
    try:
        for size in (5, 2, 12):
            cloud.publish("firmware", random.randbytes(size * MIB + 777))
    finally:
        gateway.send_signal(signal.SIGCONT)
    gateway.wait_queued("sleeper", 1)
    gateway.wait_log("queue full")
    cloud.publish("list", bytes(5 * MIB))
    assert len(device.receive().payload) == 5 * MIB


@pytest.mark.parametrize("same", [True, False], ids=["one for all", "one for each"])
def test_a_megabyte_for_many_slow_devices(site, same):
    """FRESHGATE_SLOW_DEVICES sets their number, and `pytest -rP` shows the peak memory."""
    broker = site.mosquitto(verbose=False)
    gateway = site.gateway(broker)
    count = rounds("FRESHGATE_SLOW_DEVICES", 100, 40)
    socks = [slow_device(site, gateway, f"d{number}", "firmware" if same else f"firmware/{number}")
             for number in range(count)]
    cloud = site.connect(broker, "cloud")
    digests = set()
    for number in range(1 if same else count):
        firmware = random.randbytes(1_000_000)
        digests.add(hashlib.sha256(firmware).digest())
        cloud.publish("firmware" if same else f"firmware/{number}", firmware)
    for number in range(count):
        gateway.wait_queued(f"d{number}", 1)

    with selectors.DefaultSelector() as selector:
        for sock in socks:
            selector.register(sock, selectors.EVENT_READ)
        for _ in socks:
            sock = selector.select(60)[0][0].fileobj
            selector.unregister(sock)
            packet = read_packet(sock)
            assert hashlib.sha256(packet.payload).digest() in digests
            sock.sendall(encode(Packet(Type.PUBACK, packet.id), V5))
    peak = gateway.rss_bytes(peak=True) / MIB
    print(f"peak {peak:.1f} MiB for {count} devices")
    assert gateway.drops() == []
    assert SANITIZED or peak < (40 if same else 80) + count / 8
