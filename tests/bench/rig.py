"""Starts a broker, one of the gateways and the load generator, and reads what a process has used."""
import ctypes
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

EACH, SITE, HAPROXY, BRIDGE = GATEWAYS = ("freshgate", "freshgate site", "HAProxy", "Mosquitto bridge")
MOSQUITTO = "Mosquitto alone"
HOST = "127.0.0.1"
COMMANDS = "site/+/gate/cmd"
# Below the ports of outgoing connections, and those of the end-to-end tests.
PORTS = range(10000, 12000)
PATIENCE_S = 120


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Setup:
    devices: int
    rules: int = 10
    ttl: str = "30s"
    tls: bool = False  # between devices and gateway
    uplink_tls: bool = False
    grouped: bool = False  # all devices take their commands from one topic
    timestamps: bool = True  # the rules demand them
    tap: bool = False  # the load generator watches what the gateway acknowledges
    bridge_saves: tuple[str, ...] = ()  # with any of these settings, the bridge has a database


def find_program(name: str) -> str:
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/usr/local/sbin")
    if found is None:
        raise Failure(f"{name} is not installed; scripts/install-packages.sh bench installs it")
    return found


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in random.sample(PORTS, len(PORTS)):
        with socket.socket() as trial:
            try:
                trial.bind((HOST, port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise Failure(f"no free ports from {PORTS.start} to {PORTS.stop}")


class Process:
    def __init__(self, command: list[str], log: Path) -> None:
        self.command, self.log = command, log
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                          stderr=log, text=True)

    def stop(self, cleanly: bool = False) -> None:
        self.child.terminate() if cleanly else self.child.kill()
        self.child.communicate(timeout=PATIENCE_S)

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{self.command[0]} did not {what}")
            time.sleep(0.005)

    def cpu_s(self) -> float:
        """User and system time of all threads, from the scheduler's count of nanoseconds."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.child.pid, ctypes.byref(clock)) != 0:
            raise Failure(f"{self.command[0]} has ended")
        return time.clock_gettime(clock.value)

    def resident_bytes(self) -> int:
        return self._read("smaps_rollup", "Rss") * 1024

    def peak_bytes(self) -> int:
        return self._read("status", "VmHWM") * 1024

    def written_bytes(self) -> int:
        return self._read("io", "write_bytes")

    def _read(self, file: str, key: str) -> int:
        text = Path(f"/proc/{self.child.pid}/{file}").read_text()
        return int(text.partition(f"\n{key}:")[2].split()[0])


class Generator(Process):
    """The orders are listed in load.cpp."""

    def tell(self, *words: object) -> None:
        assert self.child.stdin
        os.write(self.child.stdin.fileno(), " ".join(map(str, words)).encode() + b"\n")

    def answer(self) -> dict[str, float]:
        assert self.child.stdout
        line = self.child.stdout.readline()
        if not line:
            raise Failure("the load generator failed")
        answer: dict[str, float] = json.loads(line)
        return answer

    def order(self, *words: object) -> dict[str, float]:
        self.tell(*words)
        return self.answer()


class Rig:
    def __init__(self, name: str, setup: Setup, build: Path, folder: Path, stack: ExitStack) -> None:
        self.name, self.setup, self.build, self.folder, self._stack = name, setup, build, folder, stack
        self.port, self.upstream_port, broker_port = free_ports(3)
        self.cert, self.key = folder / "tls.crt", folder / "tls.key"
        if setup.tls or setup.uplink_tls:
            self._make_certificate()
        listeners = [f"listener {broker_port} {HOST}"]
        if not setup.tap:
            listeners += self._mosquitto_listener(self.upstream_port, setup.uplink_tls)
        self.broker = self._spawn("broker", self._mosquitto("broker", [*listeners, "log_type subscribe"]))
        self.broker.wait_until(lambda: is_listening(broker_port), "listen")
        self.load = self.add_generator()
        self.order = self.load.order
        self.order("service", broker_port)
        if setup.tap:
            self.order("tap", self.upstream_port, broker_port)
        command = {EACH: self._freshgate, SITE: self._freshgate, HAPROXY: self._haproxy, BRIDGE: self._bridge,
                   MOSQUITTO: self._mosquitto_alone}[name]()
        self.gateway = self._spawn("gateway", command)
        self.wait_for_gateway()
        if name in (SITE, BRIDGE):
            self.gateway.wait_until(lambda: COMMANDS in self.broker.log.read_text(), "subscribe")

    def add_generator(self, *launcher: str) -> Generator:
        generator = Generator([*launcher, str(self.build / "bench_load")], self.folder / "load.log")
        self._stack.callback(generator.stop)
        setup = self.setup
        generator.order("fleet", setup.devices, int(setup.grouped), self.port, self.cert if setup.tls else "")
        return generator

    def wait_for_gateway(self) -> None:
        self.gateway.wait_until(lambda: is_listening(self.port), "listen")

    def settle(self, span_s: float) -> None:
        """Waits for a span in which gateway and broker hardly work, and the gateway writes nothing."""
        def is_quiet() -> bool:
            cpu, written = self.gateway.cpu_s() + self.broker.cpu_s(), self.gateway.written_bytes()
            time.sleep(span_s)
            busy_s = self.gateway.cpu_s() + self.broker.cpu_s() - cpu
            return busy_s < span_s / 20 and self.gateway.written_bytes() == written
        self.gateway.wait_until(is_quiet, "come to rest")

    def _spawn(self, role: str, command: list[str]) -> Process:
        process = Process(command, self.folder / f"{role}.log")
        self._stack.callback(process.stop)
        return process

    def _write(self, name: str, lines: list[str]) -> str:
        (self.folder / name).write_text("\n".join(lines) + "\n")
        return str(self.folder / name)

    def _make_certificate(self) -> None:
        subprocess.run([find_program("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={HOST}", "-addext",
                        f"subjectAltName=IP:{HOST}", "-keyout", self.key, "-out", self.cert],
                       check=True, capture_output=True)

    def _mosquitto_listener(self, port: int, tls: bool) -> list[str]:
        return [f"listener {port} {HOST}", *([f"certfile {self.cert}", f"keyfile {self.key}"] if tls else [])]

    def _mosquitto(self, role: str, settings: list[str]) -> list[str]:
        # The bridge has one connection for all devices, which the default window of 20 would starve.
        common = ["allow_anonymous true", "set_tcp_nodelay true", "max_inflight_messages 1000",
                  "max_queued_messages 0", "log_dest stderr", "log_type error", "log_type warning"]
        if os.geteuid() == 0:
            common.append("user root")  # or it becomes a user who cannot enter the folder
        return [find_program("mosquitto"), "-c", self._write(f"{role}.conf", common + settings)]

    def _mosquitto_alone(self) -> list[str]:
        return self._mosquitto("alone", self._mosquitto_listener(self.port, self.setup.tls))

    def _bridge(self) -> list[str]:
        settings = self._mosquitto_listener(self.port, self.setup.tls)
        if self.setup.bridge_saves:
            settings += ["persistence true", f"persistence_location {self.folder}/", *self.setup.bridge_saves]
        settings += ["connection uplink", f"address {HOST}:{self.upstream_port}", "cleansession false",
                     "bridge_protocol_version mqttv50", "notifications false", f"topic {COMMANDS} in 1",
                     "topic site/+/telemetry out 0"]
        if self.setup.uplink_tls:
            settings.append(f"bridge_cafile {self.cert}")
        return self._mosquitto("bridge", settings)

    def _haproxy(self) -> list[str]:
        accept = connect = ""
        if self.setup.tls:
            accept = "ssl crt " + self._write("tls.pem", [self.cert.read_text(), self.key.read_text()])
        if self.setup.uplink_tls:
            connect = f"ssl verify required ca-file {self.cert}"
        # It sizes tables by maxconn. The room to spare is for connections that are still closing.
        lines = ["global", "  nbthread 1", f"  maxconn {self.setup.devices + 100}",
                 "listen mqtt", "  mode tcp", "  timeout connect 2m", "  timeout client 15m",
                 "  timeout server 15m", f"  bind {HOST}:{self.port} {accept}",
                 f"  server broker {HOST}:{self.upstream_port} {connect}"]
        return [find_program("haproxy"), "-db", "-f", self._write("haproxy.cfg", lines)]

    def _freshgate(self) -> list[str]:
        # The rule that matches comes last, after others of every shape.
        shapes = ("site/+/pump-{}/cmd", "site/{}/valve/+", "plant-{}/#", "site/**/relay-{}")
        topics = [shapes[n % len(shapes)].format(n) for n in range(self.setup.rules - 1)] + [COMMANDS]
        dated: dict[str, object] = {"timestamp": {"field": "/issuedAt"}} if self.setup.timestamps else {}
        rules: list[dict[str, object]] = [
            {"name": f"rule-{n}", "topics": [topic], "kind": "command", "ttl": self.setup.ttl, **dated}
            for n, topic in enumerate(topics)]
        listener: dict[str, object] = {"url": f"mqtt://{HOST}:{self.port}"}
        if self.setup.tls:
            listener = {"url": f"mqtts://{HOST}:{self.port}",
                        "tls": {"cert": str(self.cert), "key": str(self.key)}}
        upstream: dict[str, object] = {"urls": [f"mqtt://{HOST}:{self.upstream_port}"]}
        if self.setup.uplink_tls:
            upstream = {"urls": [f"mqtts://{HOST}:{self.upstream_port}"], "tls": {"ca": str(self.cert)}}
        config: dict[str, object] = {
            "listeners": [listener], "upstreams": [upstream], "state_dir": "state",
            "limits": {"store_size": "1GiB", "max_connections": 20000},  # or they would follow the machine
            "admin": {"listen": f"{HOST}:0"}, "clock": "assume_correct", "policy": {"rules": rules}}
        if self.name == SITE:
            config["access"] = {"anonymous": True}
            upstream["login"] = {"client_id": "site"}
            upstream["bridge"] = [{"filter": COMMANDS, "direction": "in"}, {"filter": "site/+/telemetry"}]
        path = self._write("freshgate.json", [json.dumps(config)])
        return [str(self.build / "freshgate"), "run", "--config", path]


@contextmanager
def running(name: str, setup: Setup, build: Path, scratch: Path) -> Iterator[Rig]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="freshgate-", dir=scratch)))
        try:
            yield Rig(name, setup, build, folder, stack)
        except Failure as failure:
            tails = [f"{log.name}: {line}" for log in sorted(folder.glob("*.log"))
                     for line in log.read_text(errors="replace").splitlines()[-10:]]
            raise Failure("\n".join([f"{name}: {failure}", *tails])) from None
