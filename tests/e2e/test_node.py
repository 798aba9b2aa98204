"""A second kind of broker, Aedes, and a third kind of client, MQTT.js."""
import pytest

from harness import V5, V311, VERSIONS, Will, numbers
from harness.node import start_aedes, start_mqtt_js


def test_in_front_of_aedes(site):
    aedes = start_aedes(site)
    gateway = site.gateway(aedes, rules=[
        {"name": "horn", "topics": ["+/down/horn"], "kind": "command", "ttl": "300ms"},
        {"name": "gate", "topics": ["+/down/gate"], "kind": "command", "ttl": "10m"}])
    cloud = site.subscriber(aedes, "cloud", "+/up", qos=2, version=V311)

    for version in VERSIONS:
        name = f"device-{version}"
        options = {"version": version, "persistent": True, "will": Will(f"{name}/up", b"lost")}
        cloud.publish(f"{name}/down/gate", "replay", retain=True)
        device = site.subscriber(gateway, name, f"{name}/down/#", qos=2, **options)
        gateway.wait_drops(device=name, reason="retained_command")
        for qos in range(3):
            cloud.publish(f"{name}/down/gate", qos, qos)
            device.publish(f"{name}/up", device.receive().payload, qos)
            assert cloud.receive().text == str(qos)

        device.wait_released()
        mark = gateway.mark()
        device.vanish()
        assert cloud.receive().text == "lost"
        gateway.wait_caught_up(name, mark)
        cloud.publish(f"{name}/down/horn", "stale by then")
        for payload in numbers(5):
            cloud.publish(f"{name}/down/gate", payload)
        gateway.wait_drops(device=name, topic=f"{name}/down/horn")

        assert site.connect(gateway, name, **options).receive_texts(5) == numbers(5)


@pytest.mark.parametrize("version", [V311, V5])
def test_mqtt_js_as_a_device(site, broker, gateway, version):
    cloud = site.subscriber(broker, "cloud", "up/#", qos=2)
    options = {"clientId": "device", "protocolVersion": version, "clean": False,
               "will": {"topic": "up/status", "payload": "lost", "qos": 1},
               "properties": {"sessionExpiryInterval": 3600}}
    device = start_mqtt_js(site, gateway.url, **options)
    device.wait_line("subscribed")

    for qos in (2, 1, 0):
        cloud.publish("down/data", qos, qos, correlation_data=b"7")
        answer = cloud.receive()
        assert (answer.topic, answer.text, answer.qos) == ("up/data", str(qos), qos)
        assert answer.properties == ({"correlation_data": b"7"} if version == V5 else {})

    mark = gateway.mark()
    device.kill()
    assert cloud.receive().text == "lost"
    gateway.wait_caught_up("device", mark)  # or the broker might be the one to discard it
    cloud.publish("down/data", "expired by then", expiry=2)
    cloud.publish_all("down/data", numbers(10), qos=2)
    gateway.wait_drops(reason="expired")
    start_mqtt_js(site, gateway.url, **options).wait_line("resumed")

    assert cloud.receive_texts(10) == numbers(10)
