"""Mocks of hosted and clustered brokers that cannot be run here: how each hands over a session's backlog."""
import time

from .mock_broker import MockBroker
from .packets import Packet, Type
from .sockets import spawn


class QueueingBroker(MockBroker):
    """Serves one client. The test publishes on it directly; filters must be whole topics."""

    def __init__(self, port, **connack_properties):
        super().__init__(port, **connack_properties)
        self._identifiers = {}
        self._backlog = []
        self._peer = None
        self.on[Type.CONNECT], self.on[Type.SUBSCRIBE] = self._connect, self._subscribe

    def publish(self, topic, payload, **properties):
        if self._identifiers[topic]:
            properties["subscription_ids"] = self._identifiers[topic]
        if self._peer and not self._peer.closed:
            self._peer.send_publish(topic, payload, **properties)
        else:
            self._backlog.append((time.monotonic(), topic, payload, properties))

    def _subscribe(self, peer, packet):
        for name, _ in packet.filters:
            self._identifiers[name] = packet.properties.get("subscription_ids")
        peer.answer(packet)

    def _connect(self, peer, packet):
        peer.answer(packet)
        self._resume(peer)
        self._peer = peer

    def _resume(self, peer):
        raise NotImplementedError


class PacingBroker(QueueingBroker):
    """Like AWS IoT Core: ten stored messages a second, while pings and live messages pass at once."""

    def __init__(self, port):
        super().__init__(port, maximum_qos=1, receive_maximum=100, subscription_ids_available=0)

    @property
    def drained(self):
        return not self._backlog

    def _resume(self, peer):
        spawn(self._pace, peer)

    def _pace(self, peer):
        while self._backlog:
            time.sleep(0.1)
            if peer.closed:
                return
            _, topic, payload, properties = self._backlog.pop(0)
            peer.send_publish(topic, payload, **properties)


class ResendingBroker(QueueingBroker):
    """Like EMQX: what was in flight comes again with DUP, and with an expiry of 1 if that has run out.

    What is published while the client is away stands for messages that were written into a dead link.
    """

    def _resume(self, peer):
        while self._backlog:
            queued_at, topic, payload, properties = self._backlog.pop(0)
            properties["expiry"] = max(1, int(queued_at + properties["expiry"] - time.monotonic()))
            peer.send(Packet(Type.PUBLISH, peer.next_id(), topic=topic, payload=payload.encode(), qos=1,
                             dup=True, properties=properties))
