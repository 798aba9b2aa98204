"""Everything one test starts, in one folder, stopped in the reverse order."""
import contextlib
import socket
import subprocess

from .client import Client
from .environment import TIMEOUT, unavailable
from .gateway import Gateway
from .mock_broker import MockBroker
from .mosquitto import Mosquitto
from .packets import V5
from .ports import Ports
from .process import Process
from .relay import Relay
from .stock_clients import MosquittoSub, Paho

_LINES_SHOWN = 120
_CONNECTIONS_SHOWN = 8


class Site(contextlib.ExitStack):
    """A `server`, `target` or `broker` is anything with `host`, `port` and `url`."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._parts = []
        self._ports = self.adopt(Ports())

    def adopt(self, part):
        """Calls `part.close()` when the test ends. The output of a `Process` is shown on failure."""
        self._parts.append(part)
        self.callback(part.close)
        return part

    def port(self):
        return self._ports.take()

    def place(self, kind):
        """A name and a folder for a `Process`."""
        name = f"{kind}-{len(self._parts)}"
        return name, self.folder / name

    def small_disk(self, size):
        """A folder on a file system of its own. Mounting one takes privilege."""
        _, folder = self.place("disk")
        folder.mkdir()
        mount = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder],
                               capture_output=True, text=True)
        if mount.returncode:
            unavailable(f"cannot mount a small file system: {mount.stderr}")
        self.callback(subprocess.run, ["umount", folder], check=True)
        return folder

    def mosquitto(self, start=True, **options):
        broker = self.adopt(Mosquitto(*self.place("mosquitto"), self.port(), **options))
        return broker.start() if start else broker

    def gateway(self, *brokers, start=True, **options):
        """A gateway in front of brokers or URLs, in the order of failover."""
        urls = [getattr(broker, "url", broker) for broker in brokers]
        gateway = self.adopt(Gateway(*self.place("gateway"), self.port(), self.port(), urls, **options))
        return gateway.start() if start else gateway

    def site_gateway(self, *brokers, bridge=(), login=None, access=None, upstream=None, **options):
        """A gateway that serves its devices itself, and logs in to the broker as "site"."""
        own = {"login": {"client_id": "site", **(login or {})}, "bridge": list(bridge), **(upstream or {})}
        return self.gateway(*brokers, upstream=own, access=access or {"anonymous": True}, **options)

    def mock_broker(self, **options):
        return self.adopt(MockBroker(self.port(), **options)).start()

    def relay(self, target, delay=0, up_rate=None):
        return self.adopt(Relay(self.port(), target, delay, up_rate)).start()

    def open(self, server, version=V5, name="client", auto_ack=True, read=True):
        """A client that has sent nothing yet. `server` may also be a connected socket."""
        if not isinstance(server, socket.socket):
            server = socket.create_connection((server.host, server.port), TIMEOUT)
        client = self.adopt(Client(server, version, name, auto_ack))
        return client.start_reading() if read else client

    def connect(self, server, client_id, version=V5, auto_ack=True, **options):
        """A client that has been accepted. `Client.connect_packet` lists the options."""
        __tracebackhide__ = True
        client = self.open(server, version, f"client {client_id!r}", auto_ack)
        connack = client.login(client_id, **options)
        assert connack.reason == 0, f"{client.name} was refused with {connack.reason:#x}"
        return client

    def subscriber(self, server, client_id, *filters, qos=1, **options):
        """A client that has been accepted and has subscribed."""
        __tracebackhide__ = True
        client = self.connect(server, client_id, **options)
        assert max(client.subscribe(*filters, qos=qos).reasons) < 0x80
        return client

    def absent_device(self, gateway, client_id, *filters, **options):
        """Leaves a session behind that the gateway holds."""
        __tracebackhide__ = True
        self.subscriber(gateway, client_id, *filters, persistent=True, **options).disconnect()
        gateway.wait_state(client_id, "holding")

    def paho(self, server, client_id, **options):
        return self.adopt(Paho(server, client_id, **options))

    def mosquitto_sub(self, server, client_id, topic, **options):
        return self.adopt(MosquittoSub(*self.place("mosquitto_sub"), server, client_id, topic, **options))

    def logs(self):
        """(title, text) for the end of each process's output, and for the latest connections."""
        connections = []
        for part in self._parts:
            if isinstance(part, Process):
                yield f"{part.name} in {part.folder}", "\n".join(part.output().splitlines()[-_LINES_SHOWN:])
            elif isinstance(part, MockBroker):
                connections += part.peers
            elif isinstance(part, Client):
                connections.append(part)
        for connection in connections[-_CONNECTIONS_SHOWN:]:
            yield connection.name, "\n".join(f"{event} {item}" for event, item in list(connection.trace))
