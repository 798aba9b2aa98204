"""SIGKILL at random moments, under QoS 1 and 2 traffic in both directions.

FRESHGATE_KILLS sets the number of kills, and FRESHGATE_SEED the choice of moments.
"""
import collections
import os
import random
import socket
import threading
import time

from harness import Packet, Type, rounds, wait_until
from harness.client import Client

WINDOW = 10


class Courier:
    """A client that keeps its session across connections as MQTT demands, and notes what happened."""

    def __init__(self, site, client_id, sends_to):
        self.site, self.client_id, self.sends_to = site, client_id, sends_to
        self.connection = None
        self.acknowledged = []  # (qos, number)
        self.received = []
        self._unfinished = {}  # packet id: the PUBLISH or PUBREL to repeat on a new connection
        self._unreleased = set()
        self._count = 0
        self._lock = threading.Lock()

    def connect(self, server):
        """Returns the CONNACK."""
        self.leave()
        self.connection = self.site.adopt(_Connection(server, self)).start_reading()
        with self._lock:
            repeats = list(self._unfinished.values())
        if (connack := self.connection.login(self.client_id, persistent=True)).reason == 0:
            for packet in repeats:
                packet.dup = packet.type == Type.PUBLISH
                self.connection.send(packet)
        return connack

    def leave(self):
        if self.connection:
            self.connection.close()

    def send_more(self, chooser):
        with self._lock:
            while len(self._unfinished) < WINDOW and not self.connection.closed:
                self._count += 1
                packet = Packet(Type.PUBLISH, self._count % 65535 + 1, topic=self.sends_to,
                                payload=str(self._count).encode(), qos=chooser.choice((1, 2)))
                self._unfinished[packet.id] = packet
                self.connection.send(packet)

    def finish(self):
        self.connection.wait_for(lambda: not self._unfinished, "the last acknowledgements")

    def handle(self, packet):
        with self._lock:
            if packet.type == Type.PUBLISH:
                if packet.qos == 1 or packet.id not in self._unreleased:
                    self.received.append((packet.qos, int(packet.payload)))
                if packet.qos == 2:
                    self._unreleased.add(packet.id)
            elif packet.type == Type.PUBREL:
                self._unreleased.discard(packet.id)
            elif packet.type in (Type.PUBACK, Type.PUBREC, Type.PUBCOMP):
                assert packet.reason < 0x80 or packet.type == Type.PUBCOMP, packet
                answered = self._unfinished.pop(packet.id, None)
                if answered and answered.type == Type.PUBLISH:
                    self.acknowledged.append((answered.qos, int(answered.payload)))
                if packet.type == Type.PUBREC:
                    self._unfinished[packet.id] = Packet(Type.PUBREL, packet.id)


class _Connection(Client):
    def __init__(self, server, courier):
        super().__init__(socket.create_connection((server.host, server.port)), name=courier.client_id)
        self.courier = courier

    def _on_packet(self, packet):
        self.courier.handle(packet)
        self.acknowledge(packet)


def assert_all_arrived(sender, receiver):
    def missing():
        return sorted(set(sender.acknowledged) - set(receiver.received))

    try:
        while left := len(missing()):  # many kills leave a long spool
            wait_until(lambda: len(missing()) < left, "the next of the last messages")
    finally:
        assert not missing(), f"acknowledged to {sender.client_id}, but lost"
    copies = collections.Counter(receiver.received)
    assert [number for (qos, number), count in copies.items() if qos == 2 and count > 1] == []
    for qos in (1, 2):
        arrivals = [number for level, number in copies if level == qos]
        assert arrivals and arrivals == sorted(arrivals)


def test_kills_lose_nothing_acknowledged_and_repeat_no_qos_2(site):
    seed = int(os.environ.get("FRESHGATE_SEED") or random.randrange(10**6))
    print(f"FRESHGATE_SEED={seed}")
    chooser = random.Random(seed)
    broker = site.mosquitto(settings=["max_queued_messages 0"], verbose=False)
    uplink = site.relay(broker)
    gateway = site.gateway(uplink)
    cloud, device = Courier(site, "cloud", "down"), Courier(site, "device", "up")
    for courier, server, topic in ((cloud, broker, "up"), (device, gateway, "down")):
        courier.connect(server)
        courier.connection.subscribe(topic, qos=2)
    gateway.stop()

    def traffic(seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            cloud.send_more(chooser)
            device.send_more(chooser)
            time.sleep(0.01)

    kills = rounds("FRESHGATE_KILLS", 20, 10)
    for _ in range(kills):
        scene = chooser.choice(["relaying", "relaying", "holding", "cut off"])
        if scene == "cut off":
            # Never a reset: if Mosquitto 2.0.11 fails to write a repeated PUBREL, it sends the PUBLISH
            # again on the next connection, which no client can tell from a new message.
            uplink.stop_listening()
        gateway.start()
        connack = device.connect(gateway)
        assert (connack.reason, connack.session_present) == (0, True)
        traffic(chooser.uniform(0, 0.15))
        if scene == "holding":
            device.leave()
            traffic(chooser.uniform(0, 0.1))
        cloud.send_more(chooser)
        device.send_more(chooser)
        time.sleep(chooser.uniform(0, 0.005))
        gateway.kill()
        if scene == "cut off":
            uplink.start()

    assert device.connect(gateway.start()).session_present
    cloud.finish()
    device.finish()
    assert_all_arrived(cloud, device)
    assert_all_arrived(device, cloud)
    assert gateway.drops() == []
    print(f"{kills} kills; acknowledged: {len(cloud.acknowledged)} down, {len(device.acknowledged)} up")
