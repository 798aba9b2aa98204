"""One end of an MQTT connection, with full control of packets: what client and mock broker share."""
import collections
import contextlib
import socket
import threading
import time

from .environment import TIMEOUT
from .packets import Packet, Type, as_bytes, encode, take_packet
from .sockets import reset_on_close, shut, spawn


class Closed(AssertionError):
    """The connection ended before the expected packet came."""


class Connection:
    """A thread reads packets into `history`, and into an inbox from which `expect` takes them.

    With `auto_ack`, PUBLISH, PUBREC and PUBREL are answered after they enter the one and before the other.
    """

    def __init__(self, sock, version, name, auto_ack=True):
        self.sock, self.version, self.name, self.auto_ack = sock, version, name, auto_ack
        self.history = []
        self.closed = False
        self.trace = collections.deque(maxlen=40)
        self._inbox = collections.defaultdict(collections.deque)
        self._changed = threading.Condition()
        self._writing = threading.Lock()
        self._unreleased = set()
        self._last_id = 0
        self._reader = None

    def start_reading(self):
        self._reader = spawn(self._read_all)
        return self

    def next_id(self):
        self._last_id = self._last_id % 65535 + 1
        return self._last_id

    def send(self, *packets):
        """Writes packets or plain bytes in one piece. A failure shows as the end of the connection."""
        data = b"".join(item if isinstance(item, bytes) else encode(item, self.version) for item in packets)
        with self._writing, contextlib.suppress(OSError):
            self.trace.extend(("sent", item[:60] if isinstance(item, bytes) else item) for item in packets)
            self.sock.sendall(data)

    def wait_for(self, condition, what, timeout=TIMEOUT):
        """Returns the first true result of `condition()`, which is tried after every packet."""
        __tracebackhide__ = True
        result = None

        def finished():
            nonlocal result
            result = condition()
            return result or self.closed

        with self._changed:
            if not self._changed.wait_for(finished, timeout):
                raise AssertionError(f"{self.name} waited {timeout:g} s for {what}")
        if not result:
            raise Closed(f"{self.name} was closed before {what}; it last got {self.history[-1:]}")
        return result

    def expect(self, kind, timeout=TIMEOUT, **fields):
        """Takes the oldest packet of this type with these fields from the inbox."""
        __tracebackhide__ = True

        def take():
            for index, packet in enumerate(self._inbox[kind]):
                if all(getattr(packet, key) == value for key, value in fields.items()):
                    del self._inbox[kind][index]
                    return packet
            return None

        return self.wait_for(take, f"{kind.name} {fields or ''}", timeout)

    def seen(self, kind):
        """Every packet of this type so far, taken or not."""
        return [packet for packet in self.history if packet.type == kind]

    def receive(self, timeout=TIMEOUT):
        """The next PUBLISH."""
        __tracebackhide__ = True
        return self.expect(Type.PUBLISH, timeout)

    def receive_texts(self, count):
        """The payloads of the next messages."""
        __tracebackhide__ = True
        return [self.receive().text for _ in range(count)]

    def receive_until(self, marker="end"):
        """The messages before the one whose payload is `marker`: the way to show that one never came."""
        __tracebackhide__ = True
        messages = []
        while (message := self.receive()).payload != as_bytes(marker):
            messages.append(message)
        return messages

    def texts_until(self, marker="end"):
        __tracebackhide__ = True
        return [message.text for message in self.receive_until(marker)]

    def send_publish(self, topic, payload=b"", qos=1, retain=False, **properties):
        """Publishes without waiting, and returns the packet."""
        packet = Packet(Type.PUBLISH, self.next_id() if qos else 0, topic=topic, payload=as_bytes(payload),
                        qos=qos, retain=retain, properties=properties)
        self.send(packet)
        return packet

    def finish_publish(self, packet):
        """Waits for the whole exchange, and returns its PUBACK or PUBREC."""
        __tracebackhide__ = True
        if packet.qos == 0:
            return None
        answer = self.expect(Type.PUBACK if packet.qos == 1 else Type.PUBREC, id=packet.id)
        if packet.qos == 2 and answer.reason < 0x80:
            if not self.auto_ack:
                self.acknowledge(answer)
            self.expect(Type.PUBCOMP, id=packet.id)
        return answer

    def publish(self, topic, payload=b"", qos=1, retain=False, **properties):
        __tracebackhide__ = True
        return self.finish_publish(self.send_publish(topic, payload, qos, retain, **properties))

    def publish_all(self, topic, payloads, qos=1, **options):
        """Publishes in order, with fewer in flight than Mosquitto's Receive Maximum."""
        __tracebackhide__ = True
        in_flight = collections.deque()
        for payload in payloads:
            if len(in_flight) == 10:
                self.finish_publish(in_flight.popleft())
            in_flight.append(self.send_publish(topic, payload, qos, **options))
        for packet in in_flight:
            self.finish_publish(packet)

    def acknowledge(self, packet, reason=0, **properties):
        """Sends the answer that the packet calls for, if any."""
        if packet.type == Type.PUBLISH and packet.qos:
            kind = Type.PUBACK if packet.qos == 1 else Type.PUBREC
        elif packet.type == Type.PUBREC and packet.reason < 0x80:
            kind = Type.PUBREL
        elif packet.type == Type.PUBREL:
            kind = Type.PUBCOMP
        else:
            return
        if kind == Type.PUBREC and reason < 0x80:
            self._unreleased.add(packet.id)
        self.send(Packet(kind, packet.id, reason, properties))
        if kind == Type.PUBCOMP:
            self._unreleased.discard(packet.id)

    def wait_released(self):
        """Waits until every QoS 2 message that was received is complete."""
        __tracebackhide__ = True
        self.wait_for(lambda: not self._unreleased, "PUBREL")

    def wait_closed(self, timeout=TIMEOUT):
        """Waits for the other end to close, and returns the reason in its DISCONNECT, if it sent one."""
        __tracebackhide__ = True
        self.wait_for(lambda: self.closed, "the end of the connection", timeout)
        return next((packet.reason for packet in self.seen(Type.DISCONNECT)), None)

    def close(self, reset=False):
        """Ends the connection without a DISCONNECT."""
        if reset:
            reset_on_close(self.sock)
        shut(self.sock, socket.SHUT_RD if reset else socket.SHUT_RDWR)
        if self._reader not in (None, threading.current_thread()):
            self._reader.join(TIMEOUT)
        self.sock.close()

    def _on_packet(self, packet):
        if self.auto_ack:
            self.acknowledge(packet)

    def _read_some(self):
        try:
            return self.sock.recv(65536)
        except OSError:
            return b""

    def _read_all(self):
        # Bytes that are not MQTT raise here, and pytest fails the test for it.
        buffer = bytearray()
        try:
            while data := self._read_some():
                buffer += data
                while packet := take_packet(buffer, self.version):
                    packet.read_at = time.monotonic()
                    self.trace.append(("got", packet))
                    self.history.append(packet)
                    self._on_packet(packet)
                    with self._changed:
                        self._inbox[packet.type].append(packet)
                        self._changed.notify_all()
        finally:
            with self._changed:
                self.trace.append(("closed", ""))
                self.closed = True
                self._changed.notify_all()
