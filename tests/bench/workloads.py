"""What is measured. Each workload starts one gateway, and yields figures whenever it is that one's turn."""
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig import BRIDGE, FRESHGATE, GATEWAYS, Rig, Setup, running
from uplink import megabytes_a_month

Figures = dict[str, float]
Turns = Generator[Figures, None, None]
WINDOW = 500
# Mosquitto listens with a backlog of 100, and an overflow costs seconds.
LOGINS_AT_ONCE = 50


@dataclass(frozen=True)
class Trial:
    gateway: str
    build: Path
    scratch: Path
    smoke: bool

    def size(self, full: int) -> int:
        return max(2, full // 1000) if self.smoke else full

    def pause(self, seconds: float) -> None:
        time.sleep(0 if self.smoke else seconds)

    def rig(self, setup: Setup) -> AbstractContextManager[Rig]:
        return running(self.gateway, setup, self.build, self.scratch)

    def settle(self, rig: Rig) -> None:
        rig.settle(0.02 if self.smoke else 0.15)

    def log_in(self, rig: Rig) -> None:
        rig.order("connect", 0, rig.setup.devices, LOGINS_AT_ONCE)
        self.settle(rig)

    def leave(self, rig: Rig, first: int, count: int) -> None:
        rig.order("vanish", first, count)
        self.settle(rig)

    def traffic(self, rig: Rig, verb: str, messages: int, window: int = WINDOW) -> Figures:
        cpu, written = rig.gateway.cpu_s(), rig.gateway.written_bytes()
        answer = rig.order(verb, 0, rig.setup.devices, messages, window)
        return {"cpu_us": (rig.gateway.cpu_s() - cpu) / messages * 1e6, "rate": messages / answer["seconds"],
                "median_us": answer["median_us"], "written": rig.gateway.written_bytes() - written}


def relay(trial: Trial, verb: str = "commands", messages: int = 10_000, window: int = WINDOW,
          devices: int = 100, rules: int = 10, tls: bool = False) -> Turns:
    with trial.rig(Setup(trial.size(devices), rules, tls=tls)) as rig:
        trial.log_in(rig)
        trial.traffic(rig, verb, trial.size(messages // 2), window)  # warms up
        while True:
            yield trial.traffic(rig, verb, trial.size(messages), window)


def growth(small: Turns, large: Turns) -> Turns:
    with closing(small), closing(large):
        for few, many in zip(small, large):
            yield {"growth": many["cpu_us"] / few["cpu_us"]}


def rules(trial: Trial) -> Turns:
    return growth(relay(trial, rules=10), relay(trial, rules=1000))


def devices(trial: Trial) -> Turns:
    return growth(relay(trial, devices=500), relay(trial, devices=5000))


def memory(trial: Trial, count: int = 5000, tls: bool = False) -> Figures:
    with trial.rig(Setup(trial.size(count), tls=tls)) as rig:
        trial.settle(rig)
        empty = rig.gateway.resident_bytes()
        trial.log_in(rig)
        trial.pause(2)  # for what the logins used to be given back
        each = (rig.gateway.resident_bytes() - empty) / rig.setup.devices
        trial.traffic(rig, "commands", rig.setup.devices)
        return {"empty_mb": empty / 1e6, "each_kb": each / 1e3}


def reconnect(trial: Trial) -> Figures:
    count = trial.size(5000)
    with trial.rig(Setup(count)) as rig:
        trial.log_in(rig)
        trial.leave(rig, 0, count)
        # A CONNACK alone does not show that a device can be reached.
        seconds = rig.order("connect", 0, count, count)["seconds"]
        return {"seconds": seconds + rig.order("commands", 0, count, count, WINDOW)["seconds"]}


def disk(trial: Trial) -> Figures:
    with trial.rig(Setup(trial.size(100))) as rig:
        trial.log_in(rig)
        before = rig.gateway.written_bytes()
        trial.traffic(rig, "telemetry", trial.size(20_000))
        trial.pause(11 if trial.gateway == FRESHGATE else 1)  # longer than its probe interval
        return {"written": rig.gateway.written_bytes() - before}


def queue(trial: Trial) -> Figures:
    # The bridge rewrites its whole queue at each save, so a short run is in its favour.
    messages = trial.size(1000 if trial.gateway == BRIDGE else 30_000)
    saves = ("autosave_on_changes true", "autosave_interval 1")
    with trial.rig(Setup(trial.size(100), ttl="1h", tap=True, bridge_saves=saves)) as rig:
        trial.log_in(rig)
        trial.leave(rig, 0, rig.setup.devices)
        figures = trial.traffic(rig, "queue", messages)
        rig.order("drain", 0, rig.setup.devices, 0)
        return {**figures, "written_kb": figures["written"] / messages / 1e3}


def million(trial: Trial) -> Figures:
    with trial.rig(Setup(trial.size(100), ttl="1h", tap=True, bridge_saves=("autosave_interval 0",))) as rig:
        trial.log_in(rig)
        trial.leave(rig, 0, rig.setup.devices)
        trial.traffic(rig, "queue", trial.size(1_000_000), window=10_000)
        trial.settle(rig)
        peak = rig.gateway.peak_bytes()
        rig.gateway.stop(cleanly=trial.gateway == BRIDGE)  # killed, the bridge would lose them all
        started = time.monotonic()
        rig.gateway.start()
        rig.wait_for_gateway()
        serving = rig.order("drain", 0, rig.setup.devices, 0)["first_drained_at"]
        return {"peak_mib": max(peak, rig.gateway.peak_bytes()) / 2**20, "start_s": serving - started}


def drain(trial: Trial) -> Figures:
    live = trial.size(100)
    with trial.rig(Setup(live + 1, ttl="1h")) as rig:
        trial.log_in(rig)
        trial.leave(rig, live, 1)
        rig.order("queue", live, 1, trial.size(100_000), WINDOW)
        trial.settle(rig)
        answer = rig.order("drain", live, 1, live)
        return {"p99_ms": answer["p99_us"] / 1e3, "seconds": answer["seconds"]}


def idle(trial: Trial) -> Figures:
    """Four sites wait at the same time."""
    ports = {}
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        for name in ("ttl", "dated", "tls_ttl", "tls_dated"):
            rig = stack.enter_context(trial.rig(
                Setup(trial.size(40), site=True, timestamps="dated" in name, tls="tls" in name)))
            trial.log_in(rig)
            trial.traffic(rig, "commands", rig.setup.devices)
            ports[name] = rig.upstream_port
        trial.pause(20)  # for what follows a start
        span_s = 0 if trial.smoke else 50
        figures = dict(zip(ports, pool.map(partial(megabytes_a_month, span_s=span_s), ports.values())))
    return figures


def once(measure: Callable[[Trial], Figures]) -> Callable[[Trial], Turns]:
    """For work that needs new processes each time."""
    def turns(trial: Trial) -> Turns:
        yield measure(trial)
    return turns


@dataclass(frozen=True)
class Workload:
    start: Callable[[Trial], Turns]
    rounds: int  # each with new processes
    turns: int = 1  # in a round; short turns give all gateways the same share of a machine's moods
    gateways: tuple[str, ...] = GATEWAYS


telemetry = partial(relay, verb="telemetry", messages=20_000)
latency = partial(relay, messages=500, window=1)

WORKLOADS = {
    "commands": Workload(relay, 3, 7),
    "telemetry": Workload(telemetry, 3, 7),
    "latency": Workload(latency, 5, 9),
    "memory": Workload(once(memory), 3),
    "queue": Workload(once(queue), 3, gateways=(FRESHGATE, BRIDGE)),
    "million": Workload(once(million), 1, gateways=(FRESHGATE, BRIDGE)),
    "disk": Workload(once(disk), 1),
    "rules": Workload(rules, 3, 5, (FRESHGATE,)),
    "devices": Workload(devices, 1, 7),
    "tls-commands": Workload(partial(relay, tls=True), 1, 7),
    "tls-telemetry": Workload(partial(telemetry, tls=True), 1, 7),
    "tls-latency": Workload(partial(latency, tls=True), 1, 9),
    "tls-memory": Workload(once(partial(memory, count=500, tls=True)), 1),
    "reconnect": Workload(once(reconnect), 3),
    "drain": Workload(once(drain), 3),
    "idle": Workload(once(idle), 1, gateways=(FRESHGATE, BRIDGE)),
}
