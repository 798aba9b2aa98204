"""Measures freshgate beside HAProxy and a Mosquitto bridge, and prints the table of docs/performance.md."""
import argparse
import os
import platform
import re
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from rig import BRIDGE, FRESHGATE, GATEWAYS, HAPROXY, Failure, find_program
from workloads import WORKLOADS, Figures, Trial

Samples = dict[str, list[Figures]]  # by gateway
DESCRIPTORS_NEEDED = 10_500


@dataclass(frozen=True)
class Row:
    workload: str
    figure: str
    title: str
    unit: str
    limit: float | None = None
    times: str | None = None  # the limit is a multiple of this gateway's figure
    at_least: bool = False


ROWS = (
    Row("commands", "cpu_us", "Commands to 100 devices, QoS 1: CPU a message", "µs", 1.15, HAPROXY),
    Row("telemetry", "cpu_us", "Telemetry from 100 devices, QoS 0: CPU a message", "µs", 1.15, HAPROXY),
    Row("latency", "median_us", "One command at a time: median latency", "µs", 1.1, HAPROXY),
    Row("memory", "each_kb", "Memory for each of 5,000 idle devices", "kB", 1.25, HAPROXY),
    Row("memory", "empty_mb", "Memory with no device", "MB", 12),
    Row("queue", "rate", "Queueing for 100 absent devices, synced: rate", "a second", 10, BRIDGE, True),
    Row("queue", "written_kb", "The same: written a message", "kB"),
    Row("million", "peak_mib", "1,000,000 queued and drained: peak memory", "MiB", 64),
    Row("million", "start_s", "The same: from a start to the first delivery", "s", 2),
    Row("disk", "written", "Written to disk while relaying telemetry, then idle", "bytes", 0),
    Row("rules", "growth", "CPU a command, 1,000 rules against 10", "×", 1.2),
    Row("devices", "growth", "CPU a command, 5,000 devices against 500", "×", 1.2, HAPROXY),
    Row("tls-commands", "cpu_us", "TLS, commands: CPU a message", "µs"),
    Row("tls-telemetry", "cpu_us", "TLS, telemetry: CPU a message", "µs"),
    Row("tls-latency", "median_us", "TLS, one command at a time: median latency", "µs"),
    Row("tls-memory", "each_kb", "TLS, memory for each of 500 idle devices", "kB"),
    Row("reconnect", "seconds", "5,000 devices reconnect at once and get a command", "s"),
    Row("drain", "p99_ms", "Live commands while a device drains 100,000: 99th percentile", "ms"),
    Row("drain", "seconds", "The same: time to drain", "s"),
    Row("idle", "ttl", "An idle site of 40 devices, 30 s `ttl`: uplink data a month", "MB", 50),
    Row("idle", "dated", "The same, commands with timestamps", "MB", 10),
    Row("idle", "tls_ttl", "TLS, the idle site with a 30 s `ttl`", "MB", 50),
    Row("idle", "tls_dated", "TLS, the idle site with timestamps", "MB", 10),
)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def judge(row: Row, medians: dict[str, float]) -> tuple[str, str]:
    """The target and the result."""
    if row.limit is None:
        return "", ""
    value, unit, ratio = medians[FRESHGATE], row.unit, ""
    if row.times is not None:
        value = value / medians[row.times] if medians[row.times] else float("inf")
        unit, ratio = f"× {row.times}", f" ({number(value)} ×)"
    met = value >= row.limit if row.at_least else value <= row.limit
    return f"{'≥' if row.at_least else '≤'} {row.limit} {unit}", ("met" if met else "**not met**") + ratio


def table(results: dict[str, Samples]) -> Iterator[str]:
    heads = ["Name", "Work", *GATEWAYS, "Target", "Result"]
    yield f"| {' | '.join(heads)} |"
    yield "|---" * len(heads) + "|"
    for row in ROWS:
        if row.workload not in results:
            continue
        medians = {gateway: statistics.median(figures[row.figure] for figures in samples)
                   for gateway, samples in results[row.workload].items()}
        cells = [f"{number(medians[name])} {row.unit}" if name in medians else "" for name in GATEWAYS]
        yield f"| {' | '.join([f'`{row.workload}`', row.title, *cells, *judge(row, medians)])} |"


def measure(name: str, options: argparse.Namespace) -> Samples:
    workload = WORKLOADS[name]
    gateways = workload.gateways
    samples: Samples = {gateway: [] for gateway in gateways}
    trials = [Trial(gateway, options.build, options.scratch, options.smoke) for gateway in gateways]
    for _ in range(options.rounds or (1 if options.smoke else workload.rounds)):
        began = time.monotonic()
        with ExitStack() as stack:
            order = deque((trial.gateway, stack.enter_context(closing(workload.start(trial))))
                          for trial in trials)
            for _ in range(workload.turns):
                for gateway, turns in order:
                    figures = next(turns)
                    samples[gateway].append(figures)
                    shown = ", ".join(f"{key} {number(value)}" for key, value in figures.items())
                    print(f"{name}, {gateway}: {shown}", file=sys.stderr)
                order.rotate()
        trials.append(trials.pop(0))
        print(f"{name}: the round took {time.monotonic() - began:.1f} s", file=sys.stderr)
    return samples


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def file_system(folder: Path) -> str:
    return output_of("df", "--output=fstype", folder).split()[-1]


def describe_machine(options: argparse.Namespace) -> str:
    def version(program: str | Path, flag: str) -> str:
        return "".join(re.findall(r"\d+\.\d+\.\d+", output_of(program, flag))[:1])

    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1] or ["unnamed"]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"{len(os.sched_getaffinity(0))} cores ({model[0]}, {platform.machine()}), {memory_gib:.0f} GiB, "
            f"Linux {platform.release().partition('-')[0]}, {file_system(options.scratch)}. "
            f"freshgate {version(options.build / 'freshgate', '--version')}, "
            f"HAProxy {version(find_program('haproxy'), '-v')}, "
            f"Mosquitto {version(find_program('mosquitto'), '-h')}.")


def busy_cores() -> float:
    def idle_s() -> float:
        fields = Path("/proc/stat").read_text().split()
        return (int(fields[4]) + int(fields[5])) / os.sysconf("SC_CLK_TCK")
    before = idle_s()
    time.sleep(1)
    return max(0, (os.cpu_count() or 1) - (idle_s() - before))


def prepare(options: argparse.Namespace) -> None:
    _, allowed = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, allowed))
    for program in ("freshgate", "bench_load"):
        if not (options.build / program).is_file():
            raise Failure(f"there is no {options.build / program}; tests/bench/run.sh builds it")
    if not os.access(options.scratch, os.W_OK):
        raise Failure(f"cannot write to {options.scratch}; name another folder with --scratch")
    if options.smoke:
        return
    if allowed < DESCRIPTORS_NEEDED:
        raise Failure(f"5,000 devices need {DESCRIPTORS_NEEDED} open files, and `ulimit -Hn` is {allowed}")
    if file_system(options.scratch) in ("tmpfs", "ramfs"):
        raise Failure(f"{options.scratch} is in memory; name a folder on a disk with --scratch")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(WORKLOADS)} (all)")
    parser.add_argument("--build", type=Path, required=True, help="the folder with freshgate and bench_load")
    parser.add_argument("--scratch", type=Path, default="/var/tmp", help="on the disk to measure (/var/tmp)")
    parser.add_argument("--rounds", type=int, help="in place of each workload's own number")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, only to see that everything runs")
    options = parser.parse_args()
    for name in set(options.names) - set(WORKLOADS):
        parser.error(f"unknown name {name!r}; the names are {', '.join(WORKLOADS)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.build, options.scratch = options.build.resolve(), options.scratch.resolve()
    return options


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that its processes and folders go too
    began = time.monotonic()
    results: dict[str, Samples] = {}
    try:
        prepare(options)
        machine = describe_machine(options)
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 2
    note = "A smoke run: the figures mean nothing." if options.smoke else \
        f"Other work kept {busy_cores():.1f} cores busy at the start."
    failed = []
    for name in options.names or WORKLOADS:
        try:
            results[name] = measure(name, options)
        except Failure as failure:
            print(f"{name} failed with {failure}", file=sys.stderr)
            failed.append(name)
    print(*table(results), "", machine, f"The run took {time.monotonic() - began:.0f} s. {note}", sep="\n")
    if failed:
        print(f"Failed: {', '.join(failed)}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
