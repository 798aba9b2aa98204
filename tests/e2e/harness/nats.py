"""A real NATS server, which speaks MQTT 3.1.1 only, on loopback ports."""
import json
import os
import shutil

from .environment import unavailable
from .process import Process
from .sockets import Endpoint


class Nats(Process, Endpoint):
    """`settings` are further top-level keys of its configuration."""

    def __init__(self, name, folder, take_port, **settings):
        super().__init__(name, folder)
        self.port = take_port()
        self._settings = {"server_name": name, "listen": f"{self.host}:{take_port()}",
                          "jetstream": {"store_dir": str(folder)},
                          "mqtt": {"listen": f"{self.host}:{self.port}"}, **settings}

    def start(self):
        program = shutil.which("nats-server", path=os.environ["PATH"] + ":/usr/sbin")
        if not program:
            unavailable("NATS is not installed")
        path = self.folder / "nats.conf"
        path.write_text(json.dumps(self._settings, indent=2))
        self.spawn([program, "--config", path]).wait_line("Server is ready")
        return self
