"""A real RabbitMQ with its MQTT plugin, on loopback ports."""
import os
import shutil
from pathlib import Path

from .environment import TIMEOUT, unavailable
from .process import Process
from .sockets import Endpoint

# Debian's /usr/sbin/rabbitmq-server insists on the service's user and folders; this script does not.
_DEBIAN = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
# Erlang would otherwise spin on every core while it waits.
_ONE_QUIET_SCHEDULER = "+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none"
# It outlives single tests, so it must also end with a test run that is killed.
_ENDS_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]


class RabbitMQ(Process, Endpoint):
    """`prefix` is a conda environment that has RabbitMQ; without one, it is Debian's.

    settings  further lines of rabbitmq.conf
    """

    def __init__(self, name, folder, take_port, prefix=None, settings=()):
        super().__init__(name, folder)
        self.port, self._node_port, self._mapper_port = take_port(), take_port(), take_port()
        self.settings = list(settings)
        self._script = Path(prefix, "lib/rabbitmq/sbin/rabbitmq-server") if prefix else _DEBIAN
        self._path = (f"{prefix}/bin:" if prefix else "") + os.environ["PATH"]
        self._mapper = Process(f"{name}-epmd", folder / "epmd")

    def launch(self):
        """Starts without waiting."""
        if not self._script.exists():
            unavailable(f"RabbitMQ is not installed at {self._script}")
        (self.folder / "rabbitmq.conf").write_text("\n".join([
            "listeners.tcp = none",
            f"mqtt.listeners.tcp.1 = {self.host}:{self.port}",
            "mqtt.tcp_listen_options.nodelay = true",
            *self.settings, ""]))
        (self.folder / "enabled_plugins").write_text("[rabbitmq_mqtt].\n")
        # Left to itself, Erlang starts its port mapper as a daemon that nothing ends.
        self._mapper.spawn([*_ENDS_WITH_PARENT, shutil.which("epmd", path=self._path),
                            "-address", self.host, "-port", self._mapper_port])
        return self.spawn([*_ENDS_WITH_PARENT, self._script, "-noinput"], self._environment())

    def wait_ready(self):
        self.wait_line("Server startup complete", timeout=9 * TIMEOUT)
        return self

    def close(self):
        super().close()
        self._mapper.close()

    def _environment(self):
        return {
            "PATH": self._path,
            "HOME": str(self.folder),
            "ERL_EPMD_PORT": str(self._mapper_port),
            "ERL_FLAGS": f"-start_epmd false {_ONE_QUIET_SCHEDULER}",
            "RABBITMQ_ALLOW_INPUT": "1",  # the script then becomes the server, instead of forking it
            "RABBITMQ_NODENAME": f"rabbit{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_LOGS": "-",
            **{f"RABBITMQ_{key}": str(self.folder / name) for key, name in {
                "CONF_ENV_FILE": "rabbitmq-env.conf", "CONFIG_FILE": "rabbitmq.conf",
                "CONFIG_FILES": "conf.d", "ADVANCED_CONFIG_FILE": "advanced.config",
                "ENABLED_PLUGINS_FILE": "enabled_plugins",
                "MNESIA_BASE": "data", "LOG_BASE": "log"}.items()},
        }
