"""No command arrives after its life, wherever it waited, and fresh ones get through afterwards."""
import signal
import time

import pytest

from harness import V5, Type, numbers, wait_until
from harness.commands import Commands, Device, publisher, rule
from harness.gateway import run_freshgate
from harness.queueing_broker import PacingBroker, ResendingBroker
from harness.real_brokers import EVERY_BROKER, on_brokers
from harness.side_by_side import side_by_side


def served_device(site, broker, its_rule, ack_after=0, **options):
    device = site.adopt(Device(site.gateway(broker, rules=[its_rule], **options), ack_after=ack_after))
    device.wait_online()
    return device


def outage(server, commands, count, seconds):
    """The server is out of reach, and commands are sent for its clients at the start."""
    server.stop()
    time.sleep(0.3)  # for the broker to notice
    commands.send(count)
    time.sleep(seconds)
    server.start()


def stall(link, commands, seconds):
    """A command is on its way when the link stops carrying, on a connection that had been quiet."""
    time.sleep(2)
    link.stall()
    commands.send()
    time.sleep(seconds)
    link.resume()


def expect_none_late_and_recovery(commands):
    __tracebackhide__ = True
    commands.expect_recovery()
    commands.expect_none_late()


@on_brokers(*EVERY_BROKER)
@side_by_side
def test_a_backlog_after_an_outage(site, broker):
    link = site.relay(broker)
    commands = Commands.to(served_device(site, link, rule("5s")), publisher(site, broker), life=5)
    commands.expect(commands.send())

    for _ in range(3):
        outage(link, commands, 100, seconds=7)
        connections = link.connections
        wait_until(lambda: link.connections > connections, "the gateway to connect", 60)
        time.sleep(1)  # fresh commands among the backlog would help to reveal it
        commands.expect_recovery()
    commands.expect_none_late()


@on_brokers(*EVERY_BROKER)
@side_by_side
def test_a_wait_behind_the_window_of_the_broker(site, broker):
    device = served_device(site, broker, rule("5s"), ack_after=1.5)
    commands = Commands.to(device, publisher(site, broker), life=5)

    burst = commands.send(150)
    time.sleep(8)

    expect_none_late_and_recovery(commands)
    assert commands.missing(burst[:10]) == []


@pytest.mark.parametrize("protocol", ["auto", "3.1.1"])
@side_by_side
def test_a_wait_behind_a_window_of_one(site, protocol):
    """Over MQTT 5, Mosquitto 2.0.11 lets the client's Receive Maximum override its own setting."""
    broker = site.mosquitto(settings=["max_inflight_messages 1"])
    device = served_device(site, broker, rule("3s"), ack_after=0.6, upstream={"protocol": protocol})
    cloud = publisher(site, broker)
    commands = Commands.to(device, cloud, life=3)

    cloud.publish_all(device.news, numbers(12))
    commands.send()
    wait_until(lambda: len(device.messages()) >= 12, "the messages ahead")

    expect_none_late_and_recovery(commands)
    assert [message.text for message in device.messages() if message.topic == device.news] == numbers(12)


@side_by_side
def test_a_backlog_that_is_paced(site):
    broker = site.adopt(PacingBroker(site.port())).start()
    commands = Commands.to(served_device(site, broker, rule("5s")), broker, life=5)
    commands.expect(commands.send())

    outage(broker, commands, 30, seconds=7)
    wait_until(lambda: broker.drained, "the backlog to be sent", 60)

    expect_none_late_and_recovery(commands)


@side_by_side
def test_an_expired_command_that_is_resent_with_a_second_to_live(site):
    broker = site.adopt(ResendingBroker(site.port())).start()
    commands = Commands.to(served_device(site, broker, rule("90s")), broker, life=3, expiry=3)
    commands.expect(commands.send())

    outage(broker, commands, 1, seconds=6)

    expect_none_late_and_recovery(commands)


@on_brokers("nats")
@side_by_side
def test_a_command_that_is_resent_long_after_the_backlog(site, broker):
    """NATS resends nothing at a reconnect, but 30 s after the first try, and so behind newer messages."""
    link = site.relay(broker)
    commands = Commands.to(served_device(site, link, rule("5s")), publisher(site, broker), life=5)

    link.stall()
    commands.send()
    time.sleep(0.3)
    link.cut()
    link.resume()
    time.sleep(32)

    expect_none_late_and_recovery(commands)


@pytest.mark.parametrize("its_rule, expiry, seconds", [
    pytest.param(rule("90s"), 6, 10, id="under a long ttl"),
    pytest.param(rule("30s", timestamp={"field": "/at"}), 2, 12, id="with a timestamp")])
@side_by_side
def test_a_stall_that_outlasts_the_expiry(site, its_rule, expiry, seconds):
    broker = site.mosquitto()
    link = site.relay(broker)
    device = served_device(site, link, its_rule)
    commands = Commands.to(device, publisher(site, broker, V5), life=expiry, expiry=expiry)
    commands.expect(commands.send(3, interval=0.5))

    stall(link, commands, seconds)

    expect_none_late_and_recovery(commands)


@side_by_side
def test_a_stall_within_a_probe_interval_that_is_longer_than_the_ttl(site):
    broker = site.mosquitto()
    link = site.relay(broker)
    device = served_device(site, link, rule("10s"), upstream={"probe_interval": "20s"})
    commands = Commands.to(device, publisher(site, broker), life=10)
    commands.expect(commands.send())

    stall(link, commands, 15)

    expect_none_late_and_recovery(commands)


def test_check_names_a_probe_interval_that_is_longer_than_the_ttl(site):
    gateway = site.gateway(f"mqtt://127.0.0.1:{site.port()}", start=False, rules=[rule("30s")],
                           upstream={"probe_interval": "60s"})

    result = run_freshgate("check", gateway.write_config())

    assert "probe_interval" in result.stdout + result.stderr


@side_by_side
def test_a_command_from_a_device_while_the_gateway_stands_still(site):
    broker = site.mosquitto()
    gateway = site.gateway(broker, rules=[rule("3s")])
    pump = site.subscriber(broker, "pump", "pump/cmd")
    commands = Commands(site.connect(gateway, "switch"), "pump/cmd", lambda: pump.seen(Type.PUBLISH), life=3)
    commands.expect(commands.send())

    gateway.send_signal(signal.SIGSTOP)
    try:
        time.sleep(0.2)  # for the signal to take effect
        commands.send(confirmed=False)
        time.sleep(8)
    finally:
        gateway.send_signal(signal.SIGCONT)

    expect_none_late_and_recovery(commands)


@side_by_side
def test_a_failover_to_a_broker_with_an_old_session_of_its_own(site):
    first, second = site.mosquitto(), site.mosquitto()
    device = site.adopt(Device(site.gateway(first, second, rules=[rule("5s")])))
    device.wait_online()
    site.subscriber(second, device.name, device.commands, persistent=True).disconnect()
    commands = Commands.to(device, publisher(site, second), life=5)
    commands.send(10)
    time.sleep(7)

    first.kill()

    expect_none_late_and_recovery(commands)
