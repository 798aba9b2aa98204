"""Choosing and reaching a broker: several upstreams, failover, names and IPv6."""
import socket

from harness import Reason, Type, unavailable
from harness.sockets import Address


def assert_echo(site, server, client_id="device"):
    device = site.subscriber(server, client_id, "echo")
    device.publish("echo", "hello")
    assert device.receive().text == "hello"
    return device


def client_ids(broker):
    return [peer.connect.client_id for peer in broker.peers]


def test_upstream_is_chosen_by_client_id(site):
    pumps, rest = site.mock_broker(), site.mock_broker()
    gateway = site.gateway(upstreams=[{"name": "pumps", "urls": [pumps.url], "clients": ["pump-*"]},
                                      {"name": "rest", "urls": [rest.url]}])
    for client_id in ("pump-1", "gate-1", "my-pump-2", "pump-"):
        site.connect(gateway, client_id)
    assert (client_ids(pumps), client_ids(rest)) == (["pump-1", "pump-"], ["gate-1", "my-pump-2"])


def test_device_that_no_upstream_takes_is_refused(site):
    broker = site.mock_broker()
    gateway = site.gateway(broker, upstream={"clients": ["pump-*"]})
    assert site.open(gateway).login("gate-1").reason >= 0x80
    site.connect(gateway, "pump-1")
    assert client_ids(broker) == ["pump-1"]


def test_upstream_is_chosen_by_listener_and_each_has_its_own_sessions(site):
    brokers = {"north": site.mosquitto(), "south": site.mosquitto()}
    doors = {name: Address(site.port()) for name in brokers}
    gateway = site.gateway(listeners=[{"url": door.url, "upstream": name} for name, door in doors.items()],
                           upstreams=[{"name": name, "urls": [it.url]} for name, it in brokers.items()])
    for door in doors.values():
        site.subscriber(door, "device", "down", persistent=True).disconnect()
    for name, broker in brokers.items():
        site.connect(broker, "cloud").publish_all("down", [name, "end"])
        broker.wait_count("Received PUBACK from device", 2)
    gateway.restart()

    devices = {name: site.connect(door, "device", persistent=True) for name, door in doors.items()}

    for name, device in devices.items():
        assert device.texts_until() == [name]
        device.ping()


def test_upstream_that_is_down_does_not_affect_another(site, broker):
    gateway = site.gateway(upstreams=[
        {"name": "down", "urls": [Address(site.port()).url], "clients": ["pump-*"]},
        {"name": "up", "urls": [broker.url]}])
    assert site.open(gateway).login("pump-1").reason == Reason.UNAVAILABLE
    assert_echo(site, gateway)


def test_urls_are_tried_in_order(site):
    second, third = site.mock_broker(), site.mock_broker()
    site.connect(site.gateway(Address(site.port()), second, third), "device")
    assert (client_ids(second), client_ids(third)) == (["device"], [])


def test_broker_that_does_not_answer_is_passed_over(site, broker):
    silent = site.mock_broker()
    silent.ignore(Type.CONNECT)
    assert_echo(site, site.gateway(silent, broker, upstream={"connect_timeout": "700ms"}))
    assert silent.peers


def test_failover_when_the_broker_in_use_stops(site):
    first, second = site.mosquitto(), site.mosquitto()
    gateway = site.gateway(first, second)
    cloud = site.subscriber(second, "cloud", "up")
    device = site.connect(gateway, "device")

    first.stop()
    device.wait_closed()
    site.connect(gateway, "device").publish("up", "hello")

    assert cloud.receive().text == "hello"


def test_return_to_an_earlier_broker_does_not_pass_off_its_backlog_as_fresh(site):
    first, second = site.mosquitto(), site.mosquitto()
    link = site.relay(first)
    gateway = site.gateway(link, second, rules=[{"topics": ["cmd"], "kind": "command", "ttl": "1h"}])
    device = site.subscriber(gateway, "device", "cmd", "plain", persistent=True)
    link.stop()
    device.wait_closed()
    device = site.subscriber(gateway, "device", "cmd", persistent=True)
    cloud = site.connect(first, "cloud")
    cloud.publish("cmd", "of unknown age")
    cloud.publish("plain", "end")

    link.start()
    second.stop()
    device.wait_closed()

    assert site.connect(gateway, "device", persistent=True).texts_until() == []
    assert [drop["reason"] for drop in gateway.wait_drops()] == ["unknown_age"]


def test_status_names_the_address_that_its_error_is_about(site):
    gateway = site.gateway(Address(site.port()), Address(site.port()))
    assert site.open(gateway).login("device").reason == Reason.UNAVAILABLE

    upstream, = gateway.api("status").json()["upstreams"]

    assert upstream["url"].removeprefix("mqtt://") in upstream["last_error"]


def test_refused_login_is_not_tried_at_the_next_broker(site):
    strict, lax = site.mosquitto(users={"gate": "secret"}), site.mock_broker()
    assert site.open(site.gateway(strict, lax)).login("device").reason == Reason.NOT_AUTHORIZED
    assert lax.peers == []


def test_broker_is_found_by_name(site, broker):
    assert_echo(site, site.gateway(f"mqtt://localhost:{broker.port}"))


def test_name_that_does_not_resolve_is_passed_over(site, broker):
    # No label may be longer than 63 bytes, so the resolver fails without asking a server.
    assert_echo(site, site.gateway(f"mqtt://{'x' * 64}.invalid", broker))


def test_ipv6_on_both_sides(site):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        unavailable("this machine has no IPv6")
    assert_echo(site, site.gateway(site.mosquitto(host="::1"), host="::1"))
