"""Fresh commands all arrive, though devices keep vanishing and the link is slow.

FRESHGATE_COMMANDS=10000 runs it at full size. FRESHGATE_RATE sets the commands a second for each device, on
top of the answers to "online", and FRESHGATE_SEED picks their timing.
"""
import os
import random
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from harness import TIMEOUT, V5, V311, Type, Will, rounds, wait_until
from harness.client import Client

COMMANDS = rounds("FRESHGATE_COMMANDS", 160, 80)
DEVICES = min(max(COMMANDS // 20, 2), 50)
RATE = float(os.environ.get("FRESHGATE_RATE", "2"))
SEED = int(os.environ.get("FRESHGATE_SEED", "1"))
DELAY = 0.1  # each way
TTL = 5
RULE = {"name": "gate", "topics": ["site/+/cmd"], "kind": "command", "ttl": TTL}


class Device:
    """Says "online", takes commands for a while, vanishes, and is back within a second."""

    def __init__(self, server, number):
        self.server, self.name = server, f"gate-{number}"
        self.version = (V5, V311)[number % 2]
        self.random = random.Random(f"{SEED}/{number}")
        self.client = None
        self.returns = 0
        self._got_earlier = []

    def connect(self):
        sock = socket.create_connection((self.server.host, self.server.port), TIMEOUT)
        self.client = Client(sock, self.version, self.name).start_reading()
        will = Will(f"site/{self.name}/status", "offline", retain=True)
        assert self.client.login(self.name, persistent=True, keep_alive=60, will=will).reason == 0

    def subscribe(self):
        self.connect()
        assert self.client.subscribe(f"site/{self.name}/cmd").reasons == [1]

    def flap(self, finished):
        while True:
            self.client.send_publish(f"site/{self.name}/status", "online", retain=True)
            if finished.wait(self.random.uniform(0.3, 2)):
                return
            self.client.close(reset=self.random.random() < 0.5)
            self._got_earlier = self.got()
            time.sleep(self.random.uniform(0, 1))
            self.connect()
            self.returns += 1

    def got(self):
        return self._got_earlier + [message.text for message in self.client.seen(Type.PUBLISH)]

    def close(self):
        if self.client:
            self.client.close()


class Sender:
    """Sends commands at random moments, and one in answer to each "online"."""

    def __init__(self, site, broker):
        self.client = site.subscriber(broker, "sender", "site/+/status")
        self.sent = []
        self._lock = threading.Lock()

    def command(self, device_name, kind):
        with self._lock:
            if len(self.sent) < COMMANDS:
                self.sent.append(f"{kind} {len(self.sent)} for {device_name}")
                assert self.client.publish(f"site/{device_name}/cmd", self.sent[-1]).reason == 0

    def answer(self):
        while (status := self.client.receive()).text != "end":
            if status.text == "online":
                self.command(status.topic.split("/")[1], "answer")

    def send_all(self, devices):
        chance, due = random.Random(SEED), time.monotonic()
        while len(self.sent) < COMMANDS:
            due += chance.expovariate(RATE * len(devices))
            time.sleep(max(0, due - time.monotonic()))
            self.command(chance.choice(devices).name, "command")


def freezes_until(finished):
    """When, and for how long, this process stood still, and with it the devices and their link."""
    freezes, before = [], time.monotonic()
    while not finished.wait(0.01):
        if (pause := time.monotonic() - before) > DELAY:
            freezes.append((time.time(), pause))
        before = time.monotonic()
    return freezes


def frozen_before(drop, freezes):
    """The seconds by which freezes have added to the age that this one command may have had."""
    dropped = datetime.fromisoformat(drop["time"]).timestamp()
    return sum(pause for end, pause in freezes if dropped - TTL < end < dropped + pause)


@pytest.mark.parametrize("slow", ["uplink", "device link"])
def test_every_fresh_command_arrives(site, slow):
    # The relay keeps the sockets of every connection until it stops.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    broker = site.mosquitto(verbose=False)
    gateway = site.gateway(site.relay(broker, DELAY) if slow == "uplink" else broker, rules=[RULE])
    server = site.relay(gateway, DELAY) if slow == "device link" else gateway
    devices = [site.adopt(Device(server, number)) for number in range(DEVICES)]
    sender = Sender(site, broker)
    finished = threading.Event()

    with ThreadPoolExecutor(DEVICES + 2) as pool:
        list(pool.map(Device.subscribe, devices))
        watch = pool.submit(freezes_until, finished)
        tasks = [pool.submit(sender.answer), *(pool.submit(device.flap, finished) for device in devices)]
        try:
            sender.send_all(devices)
        finally:
            finished.set()
            site.connect(broker, "director").publish("site/all/status", "end")
        for task in tasks:
            task.result()

    def got():
        return [text for device in devices for text in device.got()]

    wait_until(lambda: len(set(sender.sent) - set(got())) <= len(gateway.drops()), "every command")
    answers = sum(text.startswith("answer") for text in sender.sent)
    returns = sum(device.returns for device in devices)
    drops, freezes = gateway.drops(), watch.result()
    print(f"{slow}: {len(set(got()))} of {len(sender.sent)} commands arrived ({answers} were answers) at "
          f"{DEVICES} devices, which returned {returns} times; {len(got()) - len(set(got()))} repeats, "
          f"{len(drops)} drops; the machine froze {len(freezes)} times")
    assert returns > 0 and answers > DEVICES
    # To the gateway a freeze is a stalled link, and it rightly charges that to the commands of the moment.
    assert {drop["reason"] for drop in drops} <= {"ttl_exceeded", "unknown_age", "unconfirmed"}
    assert [drop for drop in drops if frozen_before(drop, freezes) < 1] == []
