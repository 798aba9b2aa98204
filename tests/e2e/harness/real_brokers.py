"""Every real broker that the tests can run, by name."""
import os

import pytest

from .nats import Nats
from .node import start_aedes
from .rabbitmq import RabbitMQ

# Name: conda environment. Debian's RabbitMQ is older than its MQTT 5, so CI also installs version 4.
RABBITS = {"rabbitmq": None}
if _prefix := os.environ.get("FRESHGATE_RABBITMQ4"):
    RABBITS["rabbitmq4"] = _prefix

EVERY_BROKER = ["mosquitto", *RABBITS, "nats", "aedes"]


def on_brokers(*names):
    """Runs a `side_by_side` test with each of these as its `broker`, as far as this run has them."""
    return pytest.mark.parametrize("broker", [name for name in names if name in EVERY_BROKER])


class RealBrokers:
    """RabbitMQ is slow to start, so tests share it, and need client ids and topics of their own there."""

    def __init__(self, site, names):
        self._shared = {name: site.adopt(RabbitMQ(*site.place(name), site.port, prefix)).launch()
                        for name, prefix in RABBITS.items() if name in names}
        for broker in self._shared.values():
            broker.wait_ready()

    def get(self, name, site):
        match name:
            case "mosquitto":
                return site.mosquitto(verbose=False)
            case "nats":
                return site.adopt(Nats(*site.place(name), site.port)).start()
            case "aedes":
                return start_aedes(site)
        return self._shared[name]
