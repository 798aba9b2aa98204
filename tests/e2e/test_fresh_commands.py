"""A command that is still fresh arrives, whatever else the link or the gateway is busy with."""
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

from harness import V5, V311, rounds, wait_until
from harness.commands import Commands, Device, publisher, rule, steady_traffic
from harness.distance import Distance
from harness.real_brokers import EVERY_BROKER, RABBITS, on_brokers
from harness.side_by_side import side_by_side
from harness.sockets import Address
from stale.clock import Machine
from stale.network import Network

COMMANDS = rounds("FRESHGATE_COMMANDS", 300, 300)
SEED = os.environ.get("FRESHGATE_SEED", "1")
DAY = 86400


def online_device(site, server, **options):
    device = site.adopt(Device(server, **options))
    device.wait_online(60)
    return device


@on_brokers(*EVERY_BROKER)
@side_by_side
def test_under_steady_traffic_after_a_reconnect(site, broker):
    device = online_device(site, site.gateway(site.relay(broker, delay=0.1), rules=[rule("5s")]))
    commands = Commands.to(device, publisher(site, broker), life=5)

    with steady_traffic(publisher(site, broker), [device.news], interval=0.05):
        time.sleep(1)
        device.vanish()
        time.sleep(1)
        device.wait_online()
        commands.expect(commands.send(20, interval=1))


@side_by_side
def test_during_an_upload(site):
    broker = site.mosquitto()
    device = online_device(site, site.gateway(site.relay(broker, up_rate=32_000), rules=[rule("5s")]))
    commands = Commands.to(device, publisher(site, broker), life=5)
    archive = site.subscriber(broker, "archive", "photos")

    device.wait_online().send_publish("photos", bytes(400_000))

    commands.expect(commands.send(14, interval=1))
    assert len(archive.receive().payload) == 400_000


@side_by_side
def test_over_a_crash_of_an_idle_gateway(site):
    broker = site.mosquitto()
    gateway = site.gateway(broker, rules=[rule("10s")])
    commands = Commands.to(online_device(site, gateway), publisher(site, broker), life=10)
    time.sleep(14)

    gateway.kill()
    commands.send()
    gateway.start()

    commands.expect()


@side_by_side
def test_from_the_suback_on_over_a_round_trip_of_five_seconds(site):
    broker = site.mosquitto()
    device = online_device(site, site.gateway(site.relay(broker, delay=2.5), rules=[rule("30s")]))
    commands = Commands.to(device, publisher(site, broker), life=30)

    commands.expect(commands.send(16, interval=1))


@side_by_side
def test_over_the_restart_of_a_container(site):
    broker, machine = site.mosquitto(), Machine(site.folder, synchronised=True)
    machine.set_uptime(30 * DAY)
    gateway = site.gateway(broker, rules=[rule("20s")], clock="auto", env=machine.env)
    device = online_device(site, gateway)
    commands = Commands.to(device, publisher(site, broker), life=20)
    device.vanish(seconds=5)
    gateway.wait_state(device.name, "holding")
    commands.send()
    gateway.wait_queued(device.name, 1)

    gateway.stop()
    machine.restart_container()
    gateway.start()

    commands.expect()


@side_by_side
def test_over_a_failover_between_brokers_that_share_sessions(site):
    cluster = site.mosquitto()
    first, second = site.relay(cluster), site.relay(cluster)
    device = online_device(site, site.gateway(first, second, rules=[rule("30s")]))
    commands = Commands.to(device, publisher(site, cluster), life=30)
    commands.expect(commands.send())

    second.stall()
    first.stop()
    commands.send(10)
    second.resume()

    commands.expect()


@side_by_side
def test_a_device_stays_connected_when_a_command_has_less_than_a_round_trip_to_live(site):
    site.adopt(Network())
    distance = site.adopt(Distance(delay=0.2))
    broker = site.mosquitto()
    gateway = site.gateway(broker, host=distance.near,
                           rules=[rule("30s", timestamp={"field": "/until", "means": "deadline"})])
    device = online_device(site, Address(gateway.port, distance.far))
    commands = Commands.to(device, publisher(site, broker), life=0.3)

    commands.send(5, interval=1)
    time.sleep(1)

    assert len(device.connections) == 1, "a healthy device was disconnected"
    device.wait_online().ping()
    commands.expect_none_late()


@on_brokers("mosquitto", "rabbitmq4")
@side_by_side
def test_sent_expiry_tells_the_last_second_of_an_outage_from_its_first(site, broker):
    link = site.relay(broker)
    device = online_device(site, site.gateway(link, rules=[rule("5s", sent_expiry=600)]))
    commands = Commands.to(device, publisher(site, broker, V5), life=5, expiry=600)

    link.stop()
    commands.send(30)
    time.sleep(12)
    # The outage ends with the gateway's next try, however long it has backed off.
    connections = link.connections
    link.stall()
    link.start()
    wait_until(lambda: link.connections > connections, "the gateway to connect", 60)
    last = commands.send()
    link.resume()

    commands.expect(last)


def be_busy(device, chance, until):
    """Uploads and reconnects in turn, every few seconds. Returns how many of both it did."""
    turns, uploads = 0, chance.random() < 0.5
    while time.monotonic() + (pause := chance.uniform(2, 5)) < until:
        time.sleep(pause)
        if uploads:
            device.wait_online().publish(f"{device.name}/photo", bytes(48_000))
        else:
            device.vanish(chance.uniform(0, 1))
        turns, uploads = turns + 1, not uploads
    return turns


@on_brokers("mosquitto", *RABBITS)
@side_by_side
def test_under_steady_traffic_uploads_and_reconnects(site, broker):
    """Each device gets five commands and ten other messages a second. FRESHGATE_COMMANDS sets the total."""
    link = site.relay(broker, delay=0.1, up_rate=32_000)
    gateway = site.gateway(link, rules=[rule("5s")], log={"level": "info", "format": "json"})
    devices = [online_device(site, gateway, version=(V5, V311)[number % 2])
               for number in range(4 if COMMANDS < 2000 else 25)]
    streams = [Commands.to(device, publisher(site, broker), life=5) for device in devices]
    each = COMMANDS // len(devices)
    until = time.monotonic() + each * 0.2

    with steady_traffic(publisher(site, broker), [device.news for device in devices], interval=0.1):
        with ThreadPoolExecutor(2 * len(devices)) as pool:
            sending = [pool.submit(stream.send, each, interval=0.2) for stream in streams]
            busy = [pool.submit(be_busy, device, random.Random(f"{SEED}/{number}"), until)
                    for number, device in enumerate(devices)]
        sent, turns = sum(len(task.result()) for task in sending), sum(task.result() for task in busy)
        for stream in streams:
            stream.wait_out()

    lost = sum(len(stream.missing()) for stream in streams)
    oldest = max(age for stream in streams for _, age in stream.arrivals())
    summary = f"{lost} of {sent} lost over {turns} uploads and reconnects; the slowest took {oldest:.1f} s"
    assert lost == 0, summary
    for stream in streams:
        stream.expect_none_late()
    return summary
