"""The set-ups that are compared. In each, a sender at `broker` commands a device that connects to `front`."""
import json
import time

from harness import Type

from .clock import WallClock
from .network import Network

DEVICE = "gate"
COMMAND, BRIEF, DATED, NUMBERED = (f"gate/cmd/{name}" for name in ("plain", "brief", "dated", "numbered"))
VALUES = "gate/value"
# In seconds: the life of a command that is to go stale, and of one that is not.
SHORT, LONG = 3, 600

RULES = [
    {"name": "plain", "topics": [COMMAND], "kind": "command", "ttl": LONG},
    {"name": "brief", "topics": [BRIEF, f"remote/{BRIEF}"], "kind": "command", "ttl": SHORT},
    {"name": "dated", "topics": [DATED], "kind": "command", "ttl": LONG, "timestamp": {"field": "/at"}},
    {"name": "numbered", "topics": [NUMBERED], "kind": "command", "ttl": LONG, "id": {"field": "/id"}},
    {"name": "values", "topics": [f"{VALUES}/+"], "kind": "state"},
]
# Mosquitto at its most careful: it saves after every change, not every half hour.
_DURABLE = ["autosave_on_changes true", "autosave_interval 1"]


def name_of(message):
    return json.loads(message.payload)["name"]


class Setup:
    """`lossy` provides `network`; `steppable` provides `clock`, the wall clock of `front`.

    `impatient` makes `front` give a dead uplink up within seconds.
    """

    title = ""
    uplink_client = None  # the client id under which `front` is connected to `broker`

    def __init__(self, site, lossy=False, steppable=False, impatient=False):
        self.site, self.impatient = site, impatient
        self.network = site.adopt(Network()) if lossy else None
        self.clock = WallClock(site.folder) if steppable else None
        self.uplink = site.port()
        self.broker, self.front = self._start(self.clock and self.clock.env)
        self._sender = None
        self._sent = 0

    def _start(self, env):
        raise NotImplementedError

    def _start_broker(self, settings=(), **options):
        """The sender has a listener of its own, which a dead uplink leaves alone."""
        return self.site.mosquitto(settings=[*settings, f"listener {self.uplink} 127.0.0.1"], **options)

    def _sender_server(self):
        return self.broker

    def connect(self, persistent=True, **options):
        return self.site.connect(self.front, DEVICE, persistent=persistent, **options)

    def subscribe(self, qos=1, **options):
        device = self.connect(**options)
        assert device.subscribe("gate/cmd/+", qos=qos).reasons == [qos]
        return device

    def leave(self, **options):
        """Leaves the session of a device that is away."""
        self.subscribe(**options).disconnect()

    def send(self, name, topic=COMMAND, fields=None, **options):
        if self._sender is None or self._sender.closed:
            self._sender = self.site.connect(self._sender_server(), "sender")
        answer = self._sender.publish(topic, json.dumps({"name": name, **(fields or {})}), **options)
        # freshgate tells its own clients of a command that is stale on arrival.
        assert answer.reason < 0x80 or (name == "stale" and self._sender_server() is self.front)
        self._sent += 1

    def wait_taken(self):
        """Until `front` has acknowledged all that was sent."""
        answers = [f"Received {kind.name} from {self.uplink_client} " for kind in (Type.PUBACK, Type.PUBREC)]
        self.broker.wait_for(lambda: sum(map(self.broker.count, answers)) >= self._sent, "acknowledgements")

    def outlive(self, seconds=SHORT, by=None):
        """Lets the life of all that was sent run out."""
        self.wait_taken()
        time.sleep(seconds + (self.margin if by is None else by))

    # Mosquitto counts in whole seconds. That is row 4, and must not open other rows.
    margin = 1.2

    def restart(self):
        self.front.start()

    def stop_broker(self):
        """Leaves `front` on its own."""
        self.broker.stop()

    def wait_uplink_lost(self):
        raise NotImplementedError

    def wait_uplink_back(self, since):
        """`since` is a mark in the output of `front`."""
        raise NotImplementedError


class Freshgate(Setup):
    title = "freshgate"
    uplink_client = DEVICE
    margin = 0.1

    def _start(self, env):
        broker = self._start_broker()
        upstream = {"connect_timeout": SHORT} if self.impatient else {}
        url = f"mqtt://127.0.0.1:{self.uplink}"
        return broker, self.site.gateway(url, rules=RULES, upstream=upstream, env=env)

    def leave(self, **options):
        super().leave(**options)
        self.front.wait_state(DEVICE, "holding")

    def wait_uplink_lost(self):
        self.front.wait_state(DEVICE, "parked")

    def wait_uplink_back(self, since):
        self.front.wait_caught_up(DEVICE, since)


class CloudToSite(Freshgate):
    """freshgate serves the device itself, and the sender is at the broker."""

    uplink_client = "site"
    bridge = [{"filter": "gate/#", "direction": "in", "qos": 2}]

    def _start(self, env):
        broker = self._start_broker()
        login, upstream = ({"keep_alive": SHORT}, {"connect_timeout": SHORT}) if self.impatient else ({}, {})
        front = self.site.site_gateway(f"mqtt://127.0.0.1:{self.uplink}", bridge=self.bridge, login=login,
                                       rules=RULES, upstream=upstream, env=env)
        broker.wait_line("Sending SUBACK to site")
        return broker, front

    def wait_uplink_lost(self):
        self.front.wait_state("site", "cut_off")

    def wait_uplink_back(self, since):
        self.front.wait_caught_up("site", since)


class WithinSite(CloudToSite):
    """The sender is served by freshgate too. Commands under "remote/" go to the broker."""

    bridge = [*CloudToSite.bridge, {"filter": "#", "local_prefix": "remote/"}]

    def _sender_server(self):
        return self.front

    def wait_taken(self):
        """The sender has had its acknowledgements from freshgate itself."""


class Alone(Setup):
    """The device connects to the broker itself, so what befalls the gateway befalls the broker."""

    title = "Mosquitto alone"

    def _start(self, env):
        broker = self._start_broker(_DURABLE, persistence=True, env=env)
        return broker, _SecondListener(broker, self.uplink)

    def wait_taken(self):
        pass

    def stop_broker(self):
        pass

    def wait_uplink_lost(self):
        pass

    def wait_uplink_back(self, since):
        pass


class _SecondListener:
    """A server, as reached on another of its ports."""

    def __init__(self, server, port):
        self._server, self.port = server, port

    def __getattr__(self, name):
        return getattr(self._server, name)


class Bridge(Setup):
    title = "Mosquitto bridge"
    uplink_client = "bridge"

    def _start(self, env):
        broker = self._start_broker()
        bridge = ["connection uplink", f"address 127.0.0.1:{self.uplink}", "remote_clientid bridge",
                  "bridge_protocol_version mqttv50", "cleansession false", "restart_timeout 1",
                  f"keepalive_interval {5 if self.impatient else 60}", "topic gate/# in 2"]
        front = self.site.mosquitto(settings=[*_DURABLE, *bridge], persistence=True, env=env)
        front.wait_line("Received SUBACK")
        return broker, front

    def restart(self):
        self.front.start().wait_line("Received SUBACK")

    def wait_uplink_lost(self):
        self.front.wait_for(lambda: self.front.count("sending CONNECT") > 1, "a second attempt", timeout=60)

    def wait_uplink_back(self, since):
        self.front.wait_line("Received SUBACK", since, timeout=60)


SETUPS = (Freshgate, Alone, Bridge)
