"""A broker that takes 100 publishes a second, and answers the rest with 0x97."""
import time

import pytest

from harness import V311, Packet, Type, wait_until


@pytest.mark.parametrize("publish_rate", [0, 50])
def test_nothing_is_lost(site, publish_rate):
    broker = site.mock_broker(receive_maximum=20)  # no more can pile up while the mock is held up
    taken, times, refused = [], [], []

    def take(peer, packet):
        now = time.monotonic()
        if len(times) >= 100 and now - times[-100] < 1:
            refused.append(packet.text)
            return peer.send(Packet(Type.PUBACK, packet.id, reason=0x97))
        taken.append(int(packet.text))
        times.append(now)
        peer.acknowledge(packet)

    broker.on[Type.PUBLISH] = take
    gateway = site.gateway(broker, upstream={"publish_rate": publish_rate})
    device = site.connect(gateway, "meter", V311)
    for number in range(150):
        device.send_publish("reading", number, 1)
    wait_until(lambda: len(taken) == 150, "all readings")
    assert sorted(taken) == list(range(150))
    assert gateway.drops() == []
    if publish_rate:
        assert refused == []
