"""What is measured. Each workload starts one gateway, and yields figures whenever it is that one's turn."""
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rig import BRIDGE, EACH, GATEWAYS, MOSQUITTO, SITE, Rig, Setup, running
from uplink import megabytes_a_month

Figures = dict[str, float]
Turns = Generator[Figures, None, None]
WINDOW = 500
# Mosquitto listens with a backlog of 100, and an overflow costs seconds.
LOGINS_AT_ONCE = 50
OURS = (EACH, SITE)
TURNS = 5


@dataclass(frozen=True)
class Point:
    """A load, and how many messages make a turn."""
    messages: int
    window: int = WINDOW
    rate: int = 0

    @property
    def name(self) -> str:
        return f"{self.rate:,} a second" if self.rate else f"{self.window} in flight"


IN_FLIGHT = (Point(1000, 1), Point(4000, 8), Point(8000, 64), Point(10_000, 500))
RATES = (Point(100, rate=100), Point(500, rate=1000), Point(3000, rate=10_000))
LONE, FULL = IN_FLIGHT[0], IN_FLIGHT[-1]
BROADCAST = Point(10, 1)


@dataclass(frozen=True)
class Trial:
    gateway: str
    build: Path
    scratch: Path
    smoke: bool

    def size(self, full: int) -> int:
        return max(2, full // 1000) if self.smoke else full

    @property
    def turns(self) -> int:
        return 1 if self.smoke else TURNS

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

    def traffic(self, rig: Rig, verb: str, point: Point) -> Figures:
        rig.order("rate", point.rate)
        return rig.order(verb, 0, rig.setup.devices, self.size(point.messages), point.window)


def relay(trial: Trial, verb: str, points: tuple[Point, ...], setup: Setup = Setup(100),
          furnish: tuple[str, int] | None = None) -> Turns:
    with trial.rig(replace(setup, devices=trial.size(setup.devices))) as rig:
        trial.log_in(rig)
        if furnish:
            rig.order(furnish[0], 0, rig.setup.devices, trial.size(furnish[1]))
            trial.pause(2)  # for it to be written
        for point in points:
            trial.traffic(rig, verb, point)  # warms up
            # Turns are measured end to end, so that work which is put off counts too.
            before = rig.gateway.cpu_s()
            for _ in range(trial.turns):
                answer = trial.traffic(rig, verb, point)
                used = (after := rig.gateway.cpu_s()) - before
                before = after
                yield {f"{point.name}: cpu_us": used / answer["sent"] * 1e6,
                       f"{point.name}: median_us": answer["median_us"],
                       f"{point.name}: p99_us": answer["p99_us"]}


def growth(trial: Trial, small: Setup = Setup(100), large: Setup = Setup(100),
           furnish: tuple[str, int] | None = None) -> Turns:
    """What is furnished is tenfold in the larger."""
    more = furnish and (furnish[0], 10 * furnish[1])
    figure = f"{FULL.name}: cpu_us"
    with closing(relay(trial, "commands", (FULL,), small, furnish)) as few, \
            closing(relay(trial, "commands", (FULL,), large, more)) as many:
        for before, after in zip(few, many):
            yield {"growth": after[figure] / before[figure]}


def memory(trial: Trial, count: int = 5000, tls: bool = False) -> Figures:
    with trial.rig(Setup(trial.size(count), tls=tls, uplink_tls=tls)) as rig:
        trial.settle(rig)
        empty = rig.gateway.resident_bytes()
        trial.log_in(rig)
        figures = {"empty_mb": empty / 1e6}
        for figure in ("each_kb", "used_kb"):
            trial.pause(10)  # for what the logins or the commands used to be given back
            figures[figure] = (rig.gateway.resident_bytes() - empty) / rig.setup.devices / 1e3
            trial.traffic(rig, "commands", Point(count))
            if tls:
                break
        return figures


def reconnect(trial: Trial) -> Figures:
    count = trial.size(5000)
    with trial.rig(Setup(count)) as rig:
        trial.log_in(rig)
        trial.leave(rig, 0, count)
        # A CONNACK alone does not show that a device can be reached.
        seconds = rig.order("connect", 0, count, count)["seconds"]
        return {"seconds": seconds + rig.order("commands", 0, count, count, WINDOW)["seconds"]}


def storm(trial: Trial) -> Figures:
    live, returning = trial.size(100), trial.size(2000)
    with trial.rig(Setup(live + returning, tls=True)) as rig:
        # It stands for other machines, so it takes only the processor time that is left.
        crowd = rig.add_generator() if trial.smoke else rig.add_generator("chrt", "--idle", "0")
        rig.order("connect", 0, live, LOGINS_AT_ONCE)
        crowd.order("connect", live, returning, LOGINS_AT_ONCE)
        crowd.order("vanish", live, returning)
        trial.settle(rig)
        rig.order("rate", 1000)
        quiet = rig.order("commands", 0, live, trial.size(2000), WINDOW)["p99_us"]
        rig.load.tell("commands", 0, live, 10**9, WINDOW)
        seconds = crowd.order("connect", live, returning, returning)["seconds"]
        during = rig.order("enough")["p99_us"]
        return {"p99_ms": during / 1e3, "to_quiet": during / quiet, "seconds": seconds}


def disk(trial: Trial) -> Figures:
    with trial.rig(Setup(trial.size(100))) as rig:
        trial.log_in(rig)
        before = rig.gateway.written_bytes()
        trial.traffic(rig, "telemetry", Point(20_000))
        trial.pause(11 if trial.gateway in OURS else 1)  # longer than its probe interval
        return {"written": rig.gateway.written_bytes() - before}


def queue(trial: Trial, point: Point = Point(30_000)) -> Figures:
    if trial.gateway == BRIDGE:  # it rewrites its whole queue at each save, so a short run is in its favour
        point = replace(point, messages=min(point.messages, 1000))
    saves = ("autosave_on_changes true", "autosave_interval 1")
    with trial.rig(Setup(trial.size(100), ttl="1h", tap=True, bridge_saves=saves)) as rig:
        trial.log_in(rig)
        trial.leave(rig, 0, rig.setup.devices)
        before = rig.gateway.written_bytes()
        answer = trial.traffic(rig, "queue", point)
        trial.pause(1.5)  # for the journal
        written = rig.gateway.written_bytes() - before
        rig.order("drain", 0, rig.setup.devices, 0)
        return {"rate": answer["sent"] / answer["seconds"], "written_kb": written / answer["sent"] / 1e3}


def million(trial: Trial) -> Figures:
    with trial.rig(Setup(trial.size(100), ttl="1h", tap=True, bridge_saves=("autosave_interval 0",))) as rig:
        trial.log_in(rig)
        trial.leave(rig, 0, rig.setup.devices)
        trial.traffic(rig, "queue", Point(1_000_000, window=10_000))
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
                Setup(trial.size(40), timestamps="dated" in name, uplink_tls="tls" in name)))
            trial.log_in(rig)
            trial.traffic(rig, "commands", Point(40))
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
    gateways: tuple[str, ...] = GATEWAYS


WITH_TLS = Setup(100, tls=True, uplink_tls=True)
STORING = (*OURS, BRIDGE)

WORKLOADS = {
    "commands": Workload(partial(relay, verb="commands", points=IN_FLIGHT), 3),
    "commands-paced": Workload(partial(relay, verb="commands", points=RATES), 1),
    "telemetry": Workload(partial(relay, verb="telemetry", points=IN_FLIGHT), 3),
    "telemetry-paced": Workload(partial(relay, verb="telemetry", points=RATES), 1),
    "local": Workload(partial(relay, verb="local", points=IN_FLIGHT), 2, (SITE, MOSQUITTO)),
    "broadcast": Workload(partial(relay, verb="broadcast", points=(BROADCAST,),
                                  setup=Setup(1000, grouped=True)), 2, (SITE, MOSQUITTO)),
    "tls-commands": Workload(partial(relay, verb="commands", points=(LONE, FULL), setup=WITH_TLS), 1),
    "tls-telemetry": Workload(partial(relay, verb="telemetry", points=(FULL,), setup=WITH_TLS), 1),
    "memory": Workload(once(memory), 1),
    "tls-memory": Workload(once(partial(memory, count=1000, tls=True)), 1),
    "storm": Workload(once(storm), 3),
    "reconnect": Workload(once(reconnect), 1),
    "queue": Workload(once(queue), 1, STORING),
    "queue-100": Workload(once(partial(queue, point=Point(2000, rate=100))), 1, STORING),
    "queue-1": Workload(once(partial(queue, point=Point(15, rate=1))), 1, OURS),
    "million": Workload(once(million), 1, (EACH, BRIDGE)),
    "drain": Workload(once(drain), 1),
    "disk": Workload(once(disk), 1, OURS),
    "rules": Workload(partial(growth, large=Setup(100, rules=1000)), 2, OURS),
    "devices": Workload(partial(growth, small=Setup(500), large=Setup(5000)), 1),
    "subscriptions": Workload(partial(growth, furnish=("subscribe", 500)), 2, OURS),
    "retained": Workload(partial(growth, furnish=("retain", 500)), 2, OURS),
    "idle": Workload(once(idle), 1, (SITE, BRIDGE)),
}
