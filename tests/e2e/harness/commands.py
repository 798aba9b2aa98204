"""Commands judged by true times alone: when the broker had each, and when its receiver read it."""
import contextlib
import json
import socket
import threading
import time
import uuid

from .client import Client
from .environment import TIMEOUT, wait_until
from .packets import V5, V311, Packet, Type
from .sockets import spawn

# For the way from the gateway's last check to the receiver's thread, on a busy machine.
SLACK = 0.5


def rule(ttl, **keys):
    return {"name": "gate", "topics": ["+/cmd"], "kind": "command", "ttl": ttl, **keys}


class Device:
    """Keeps a persistent session, and connects again whenever its connection ends, as firmware does.

    It subscribes to NAME/cmd and NAME/news, and acknowledges each message after `ack_after` seconds.
    """

    def __init__(self, server, version=V5, ack_after=0):
        self.name = f"gate-{uuid.uuid4().hex[:8]}"  # some brokers are shared between tests
        self.commands, self.news = f"{self.name}/cmd", f"{self.name}/news"
        self.connections = []
        self._server, self._version, self._ack_after = server, version, ack_after
        self._online, self._ended = threading.Event(), threading.Event()
        self._away_until = 0
        self._thread = spawn(self._live)

    def wait_online(self, timeout=TIMEOUT):
        """Returns the connection, once it is accepted and its subscriptions are granted."""
        __tracebackhide__ = True
        wait_until(lambda: self._online.is_set() and not self.connections[-1].closed,
                   f"{self.name} to be online", timeout)
        return self.connections[-1]

    def vanish(self, seconds=0):
        self._away_until = time.monotonic() + seconds
        self.connections[-1].close()

    def messages(self):
        return [message for connection in self.connections for message in connection.seen(Type.PUBLISH)]

    def close(self):
        self._ended.set()
        self._thread.join()

    def _live(self):
        while not self._ended.wait(max(0.1, self._away_until - time.monotonic())):
            with contextlib.suppress(OSError, AssertionError):  # refused, or cut short
                self._visit()

    def _visit(self):
        sock = socket.create_connection((self._server.host, self._server.port), TIMEOUT)
        with contextlib.closing(_SlowClient(sock, self._version, self.name, self._ack_after)) as client:
            self._online.clear()
            self.connections.append(client.start_reading())
            connack = client.login(self.name, persistent=True, keep_alive=60)
            if connack.reason:
                return
            if not (connack.session_present and any(past.seen(Type.SUBACK) for past in self.connections)):
                client.subscribe(self.commands, self.news)
            self._online.set()
            while not client.closed and not self._ended.wait(0.05):
                if time.monotonic() > client.pinged_at + 60:
                    client.pinged_at = time.monotonic()
                    client.send(Packet(Type.PINGREQ))


class _SlowClient(Client):
    def __init__(self, sock, version, name, ack_after):
        super().__init__(sock, version, name)
        self.pinged_at, self._ack_after = time.monotonic(), ack_after

    def _on_packet(self, packet):
        if self._ack_after and packet.type == Type.PUBLISH:
            threading.Timer(self._ack_after, self.acknowledge, [packet]).start()
        else:
            super()._on_packet(packet)


def publisher(site, broker, version=V311):
    """A client at the broker. Every broker speaks 3.1.1; Message Expiry takes version 5."""
    return site.connect(broker, f"cloud-{uuid.uuid4().hex[:8]}", version)


def paced(count, interval):
    """Counts, one number every `interval` seconds."""
    began = time.monotonic()
    for number in range(count):
        time.sleep(max(0, began + number * interval - time.monotonic()))
        yield number


@contextlib.contextmanager
def steady_traffic(client, topics, interval):
    """Meanwhile, a QoS 1 message goes to each topic every `interval` seconds."""
    ended = threading.Event()

    def publish():
        for _ in paced(1 << 30, interval):
            if ended.is_set():
                return
            for packet in [client.send_publish(topic, "news") for topic in topics]:
                client.finish_publish(packet)

    thread = spawn(publish)
    try:
        yield
    finally:
        ended.set()
        thread.join()


class Commands:
    """Numbered commands on one topic, each good for `life` seconds. `received()` lists what has arrived."""

    def __init__(self, sender, topic, received, life, **properties):
        self._sender, self._topic, self._received = sender, topic, received
        self._life, self._properties = life, properties
        self._published_at = []

    @classmethod
    def to(cls, device, sender, life, **properties):
        return cls(sender, device.commands, device.messages, life, **properties)

    def send(self, count=1, interval=0, confirmed=True):
        """Returns their numbers. Age counts from the acknowledgement or, if not `confirmed`, the write."""
        first = len(self._published_at)
        for number in paced(count, interval):
            now = time.time()
            payload = json.dumps({"number": first + number, "at": now, "until": now + self._life})
            publish = self._sender.publish if confirmed else self._sender.send_publish
            publish(self._topic, payload, **self._properties)
            self._published_at.append(time.monotonic())
        return range(first, first + count)

    def arrivals(self):
        """(number, age) of each command that has arrived, repeats too."""
        messages = [message for message in self._received() if message.topic == self._topic]
        numbers = [json.loads(message.payload)["number"] for message in messages]
        return [(number, message.read_at - self._published_at[number])
                for number, message in zip(numbers, messages)]

    def missing(self, numbers=None):
        wanted = range(len(self._published_at)) if numbers is None else numbers
        return sorted(set(wanted) - {number for number, _ in self.arrivals()})

    def expect(self, numbers=None):
        """These commands, or all so far, must arrive, and none may be late."""
        __tracebackhide__ = True
        self.wait_out(numbers)
        self.expect_none_late()
        missing = self.missing(numbers)
        assert not missing, f"{len(missing)} of {len(numbers or self._published_at)} fresh commands were lost"

    def wait_out(self, numbers=None):
        """Until they have arrived, or no longer may."""
        end = self._published_at[-1] + self._life + SLACK
        while self.missing(numbers) and time.monotonic() < end:
            time.sleep(0.1)

    def expect_none_late(self):
        __tracebackhide__ = True
        late = [age for _, age in self.arrivals() if age > self._life + SLACK]
        assert not late, (f"{len(late)} of {len(self._published_at)} commands with {self._life} s to live "
                          f"arrived late, after up to {max(late):.1f} s")

    def expect_recovery(self):
        """Fresh commands must get through again, or dropping everything would pass for a cure."""
        __tracebackhide__ = True
        fresh = []
        for _ in range(int(2 * TIMEOUT)):
            fresh += self.send()
            time.sleep(1)
            if len(self.missing(fresh)) < len(fresh):
                return
        raise AssertionError(f"none of {len(fresh)} fresh commands arrived afterwards")
