"""The gateway's plain work, in front of each real broker."""
import uuid

import pytest

from harness import V5, V311, Will, numbers
from harness.real_brokers import EVERY_BROKER, on_brokers
from harness.side_by_side import side_by_side


@on_brokers(*EVERY_BROKER)
@pytest.mark.parametrize("version", [V311, V5])
@side_by_side
def test_it_relays_and_holds(site, broker, version):
    name = uuid.uuid4().hex
    gateway = site.gateway(broker, rules=[{"topics": ["+/cmd"], "kind": "command", "ttl": "10m"}])
    cloud = site.subscriber(broker, f"{name}-cloud", f"{name}/up", version=V311)
    device = site.subscriber(gateway, name, f"{name}/cmd", version=version, persistent=True)

    cloud.publish(f"{name}/cmd", "open")
    device.publish(f"{name}/up", device.receive().payload)
    assert cloud.receive().text == "open"

    device.disconnect()
    gateway.wait_state(name, "holding")
    cloud.publish_all(f"{name}/cmd", numbers(30))
    gateway.wait_queued(name, 30)

    assert site.connect(gateway, name, version, persistent=True).receive_texts(30) == numbers(30)


@on_brokers("rabbitmq", "rabbitmq4")
@side_by_side
def test_an_older_device_with_a_qos_2_will_gets_in(site, broker):
    gateway = site.gateway(broker)
    for _ in range(2):
        name = uuid.uuid4().hex
        site.connect(gateway, name, V311, will=Will(f"{name}/status", b"offline", qos=2)).ping()
        assert gateway.api(f"devices/{name}").json()["upstream_protocol"] == "3.1.1"
