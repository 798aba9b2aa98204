"""Measures freshgate beside HAProxy and Mosquitto, and prints the tables of docs/performance.md."""
import argparse
import os
import platform
import re
import resource
import signal
import subprocess
import sys
import time
from collections import defaultdict, deque
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import mean, median

from picture import draw
from report import Averages, Results, number, tables
from rig import Failure, find_program
from workloads import WORKLOADS, Trial

DESCRIPTORS_NEEDED = 10_500


def measure(name: str, options: argparse.Namespace) -> Averages:
    workload = WORKLOADS[name]
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    trials = [Trial(gateway, options.build, options.scratch, options.smoke) for gateway in workload.gateways]
    for _ in range(options.rounds or (1 if options.smoke else workload.rounds)):
        began = time.monotonic()
        with ExitStack() as stack:
            # Short turns give all gateways the same share of a machine's moods.
            waiting = deque((trial.gateway, stack.enter_context(closing(workload.start(trial))))
                            for trial in trials)
            while waiting:
                gateway, turns = waiting.popleft()
                if (figures := next(turns, None)) is None:
                    continue
                waiting.append((gateway, turns))
                for figure, value in figures.items():
                    samples[figure][gateway].append(value)
                shown = ", ".join(f"{key} {number(value)}" for key, value in figures.items())
                print(f"{name}, {gateway}: {shown}", file=sys.stderr)
        trials.append(trials.pop(0))
        print(f"{name}: the round took {time.monotonic() - began:.1f} s", file=sys.stderr)
    # The journal writes in only some turns, which a median could leave out.
    return {figure: {gateway: (mean if figure.endswith("cpu_us") else median)(values)
                     for gateway, values in row.items()} for figure, row in samples.items()}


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
    if options.picture:
        find_program("gnuplot")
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
    parser.add_argument("--picture", type=Path, help="draw the curves into this SVG file, with gnuplot")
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
    results: Results = {}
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
    print(*tables(results), machine, f"The run took {time.monotonic() - began:.0f} s. {note}", sep="\n")
    if options.picture:
        draw(results, options.picture)
    if failed:
        print(f"Failed: {', '.join(failed)}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
