"""The benchmark's tables: the curves, the other figures, and each against its target."""
import math
from collections.abc import Iterator
from dataclasses import dataclass

from rig import BRIDGE, EACH, GATEWAYS, HAPROXY, MOSQUITTO, SITE
from workloads import BROADCAST, FULL, IN_FLIGHT, LONE, OURS, RATES, Point

Averages = dict[str, dict[str, float]]  # by figure, then by gateway
Results = dict[str, Averages]  # by workload
MEASURES = ("cpu_us", "median_us", "p99_us")

CURVES: dict[str, dict[str, tuple[Point, ...]]] = {
    "Commands, QoS 1": {"commands": IN_FLIGHT, "commands-paced": RATES},
    "Telemetry, QoS 0": {"telemetry": IN_FLIGHT, "telemetry-paced": RATES},
    "Device to device, QoS 1": {"local": IN_FLIGHT},
    "One to 1,000, QoS 1": {"broadcast": (BROADCAST,)},
    "Commands with TLS": {"tls-commands": (LONE, FULL)},
    "Telemetry with TLS": {"tls-telemetry": (FULL,)},
}

# Workload, figure, title, unit.
ROWS = (
    ("memory", "empty_mb", "Memory with no device", "MB"),
    ("memory", "each_kb", "Memory for each of 5,000 idle devices", "kB"),
    ("memory", "used_kb", "The same once each has had a command", "kB"),
    ("tls-memory", "each_kb", "Memory for each of 1,000 idle devices with TLS", "kB"),
    ("storm", "p99_ms", "Live commands while 2,000 TLS devices reconnect: 99th percentile", "ms"),
    ("storm", "seconds", "The same: until all are back", "s"),
    ("reconnect", "seconds", "5,000 devices reconnect at once and get a command", "s"),
    ("queue", "rate", "Queueing for 100 absent devices, synced: rate", "a second"),
    ("queue", "written_kb", "Written for each message at that rate", "kB"),
    ("queue-100", "written_kb", "The same at 100 a second", "kB"),
    ("queue-1", "written_kb", "The same at 1 a second", "kB"),
    ("disk", "written", "Written while relaying telemetry, then idle", "bytes"),
    ("million", "peak_mib", "1,000,000 queued and drained: peak memory", "MiB"),
    ("million", "start_s", "The same: from a start to the first delivery", "s"),
    ("drain", "p99_ms", "Live commands while a device drains 100,000: 99th percentile", "ms"),
    ("drain", "seconds", "The same: time to drain", "s"),
    ("rules", "growth", "CPU a command, 1,000 rules against 10", "×"),
    ("devices", "growth", "The same, 5,000 devices against 500", "×"),
    ("subscriptions", "growth", "The same, 5,000 further subscriptions against 500", "×"),
    ("retained", "growth", "The same, 5,000 retained topics against 500", "×"),
    ("idle", "ttl", "An idle site of 40 devices, 30 s `ttl`: uplink data a month", "MB"),
    ("idle", "tls_ttl", "The same with TLS", "MB"),
    ("idle", "dated", "The idle site, commands with timestamps", "MB"),
    ("idle", "tls_dated", "The same with TLS", "MB"),
)


@dataclass(frozen=True)
class Target:
    title: str
    figures: tuple[tuple[str, str], ...]  # workload and figure; the worst of them counts
    limits: dict[str, float]  # by gateway
    peer: str | None = None  # the limits are multiples of its figure


def at(workload: str, points: tuple[Point, ...], measure: str) -> tuple[tuple[str, str], ...]:
    return tuple((workload, f"{point.name}: {measure}") for point in points)


def short_of_full(verb: str) -> tuple[tuple[str, str], ...]:
    return at(verb, IN_FLIGHT[:-1], "cpu_us") + at(f"{verb}-paced", RATES, "cpu_us")


TARGETS = (
    Target("CPU a command, 500 in flight", at("commands", (FULL,), "cpu_us"), {EACH: 1.1, SITE: 0.7},
           HAPROXY),
    Target("CPU a command, other loads", short_of_full("commands"), {EACH: 1.1, SITE: 1}, HAPROXY),
    Target("CPU for telemetry, 500 in flight", at("telemetry", (FULL,), "cpu_us"), {EACH: 1.1, SITE: 0.7},
           HAPROXY),
    Target("CPU for telemetry, other loads", short_of_full("telemetry"), {EACH: 1.1, SITE: 1}, HAPROXY),
    Target("Median latency, 1 in flight", at("commands", (LONE,), "median_us"), {EACH: 1.1, SITE: 1.1},
           HAPROXY),
    Target("Median latency, 8 in flight", at("commands", IN_FLIGHT[1:2], "median_us"),
           {EACH: 1.1, SITE: 0.9}, HAPROXY),
    Target("CPU a command, 500 in flight", at("commands", (FULL,), "cpu_us"), {SITE: 0.5}, BRIDGE),
    Target("Device to device: CPU", at("local", IN_FLIGHT, "cpu_us"), {SITE: 0.8}, MOSQUITTO),
    Target("Device to device: 99th percentile", at("local", IN_FLIGHT, "p99_us"), {SITE: 0.8}, MOSQUITTO),
    Target("One to 1,000: CPU", at("broadcast", (BROADCAST,), "cpu_us"), {SITE: 0.8}, MOSQUITTO),
    Target("One to 1,000: 99th percentile", at("broadcast", (BROADCAST,), "p99_us"), {SITE: 0.8}, MOSQUITTO),
    Target("Memory for an idle device", (("memory", "each_kb"),), {EACH: 1, SITE: 0.6}, HAPROXY),
    Target("The same with TLS", (("tls-memory", "each_kb"),), {EACH: 1.5, SITE: 1}, BRIDGE),
    Target("99th percentile while 2,000 reconnect, to quiet", (("storm", "to_quiet"),),
           dict.fromkeys(OURS, 5)),
    Target("Memory with no device, MB", (("memory", "empty_mb"),), dict.fromkeys(OURS, 12)),
    Target("CPU a command with more rules, devices, subscriptions or retained topics, to fewer",
           tuple((name, "growth") for name in ("rules", "devices", "subscriptions", "retained")),
           dict.fromkeys(OURS, 1.2)),
    Target("Idle site with a 30 s `ttl`, MB a month", (("idle", "ttl"), ("idle", "tls_ttl")), {SITE: 50}),
    Target("Idle site with timestamps, MB a month", (("idle", "dated"), ("idle", "tls_dated")), {SITE: 10}),
)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(heads: list[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        yield from (f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows))
        yield ""


def curve(title: str, results: Results) -> Iterator[str]:
    points = [(point, [results[workload][f"{point.name}: {measure}"] for measure in MEASURES])
              for workload, loads in CURVES[title].items() if workload in results for point in loads]
    gateways = list(points[0][1][0]) if points else []
    return table([title, *gateways], [
        [point.name, *(" / ".join(number(row[gateway]) for row in rows) for gateway in gateways)]
        for point, rows in points])


def verdict(target: Target, gateway: str, results: Results) -> str:
    if gateway not in target.limits:
        return ""
    rows = [results[workload][figure] for workload, figure in target.figures if workload in results]
    scales = [row[target.peer] if target.peer else 1 for row in rows]
    values = [row[gateway] / scale if scale else math.inf for row, scale in zip(rows, scales)]
    span = " to ".join(dict.fromkeys(f"{value:.2f}" for value in (min(values), max(values))))
    limit = target.limits[gateway]
    return f"{span} ({'met' if max(values) <= limit else '**missed**'}: {limit})"


def tables(results: Results) -> Iterator[str]:
    for title in CURVES:
        yield from curve(title, results)
    yield from table(["Work", *GATEWAYS], [
        [title, *(f"{number(row[name])} {unit}" if name in row else "" for name in GATEWAYS)]
        for workload, figure, title, unit in ROWS if (row := results.get(workload, {}).get(figure))])
    yield from table(["Target", "As a multiple of", *OURS], [
        [target.title, target.peer or "", *(verdict(target, gateway, results) for gateway in OURS)]
        for target in TARGETS if any(workload in results for workload, _ in target.figures)])
