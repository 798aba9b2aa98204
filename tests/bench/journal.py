"""Measures the journal: searches of a long one, and the bytes that it writes for each command.

    /usr/bin/python3 tests/bench/journal.py --build build [--records N] [--seconds S] [search] [bytes]

The folder for temporary files must be on a real disk: the kernel counts no writes to tmpfs.
"""
import argparse
import heapq
import json
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--build", type=Path, required=True)
parser.add_argument("--records", type=int, default=1_000_000)
parser.add_argument("--seconds", type=int, default=60)
parser.add_argument("parts", nargs="*", default=["search", "bytes"])
arguments = parser.parse_args()
os.environ["FRESHGATE"] = str(arguments.build.resolve() / "freshgate")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Site  # noqa: E402

RATE = 100
DEVICES = 50
PLAIN = {"name": "gate", "topics": ["+/+/cmd"], "kind": "command", "ttl": "1h"}
WITH_ID = {**PLAIN, "name": "once", "topics": ["+/+/once"], "id": {"field": "/id"}}
WITH_REPLY = {**PLAIN, "name": "asked", "topics": ["+/+/asked"],
              "reply": {"topics": ["+/+/ack"], "id": {"field": "/id"}, "command_id": {"field": "/id"},
                        "within": "5s"}}
WITH_PATIENCE = {**WITH_REPLY, "name": "slow", "topics": ["+/+/slow"],
                 "reply": {**WITH_REPLY["reply"], "within": "30s"}}
SLOWEST_ANSWER = 10
SLEEP = 20


def start_gateway(site, broker, records, history):
    gateway = site.gateway(broker, start=False, rules=[PLAIN, WITH_ID, WITH_REPLY, WITH_PATIENCE],
                           journal={"history": history}, log={"level": "info", "format": "json"})
    gateway.state_dir.mkdir(parents=True)
    subprocess.run([arguments.build / "bench_fill_journal", gateway.database, str(records)], check=True)
    return gateway.start()


def command():
    return json.dumps({"id": str(uuid.uuid4()), "action": "open"})


def milliseconds(action):
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def measure_search(site):
    broker = site.mosquitto()
    gateway = start_gateway(site, broker, arguments.records, 2 * arguments.records)
    began = int(time.time()) - arguments.records // RATE
    searches = {
        "a busy device": ("device=device-7", True),
        "a device whose only command is the oldest": ("device=seldom", True),
        "an unknown device": ("device=nobody", False),
        "the oldest id": ("id=0b9c1f4e-7a52-4d1b-9e63-100000000001", True),
        "the oldest minute": (f"since={began - 60}&until={began + 60}", True),
    }

    def search(query, found):
        page = gateway.api(f"commands?{query}").json()
        assert bool(page["commands"]) == found, query
        assert page["next"] is None or len(page["commands"]) == 100, query

    megabytes = gateway.database.stat().st_size / 1e6
    print(f"Search of {arguments.records:,} commands ({megabytes:.0f} MB), over HTTP")
    for name, query in searches.items():
        times = [milliseconds(lambda: search(*query)) for _ in range(11)]
        print(f"  {name}: median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms")

    device = site.subscriber(gateway, "live", "site/live/+")
    cloud = site.connect(broker, "cloud")
    searching, over = threading.Event(), threading.Event()

    def keep_searching():
        while searching.wait() and not over.is_set():
            search(*searches["an unknown device"])

    searcher = threading.Thread(target=keep_searching)
    searcher.start()
    try:
        for level, kind in (("cmd", "relayed"), ("once", "stored, for its id")):
            times = {False: [], True: []}
            for turn in range(10):  # in turns, so that the machine's other work falls on both alike
                searching.set() if turn % 2 else searching.clear()
                time.sleep(0.2)
                for _ in range(100):
                    times[searching.is_set()].append(milliseconds(
                        lambda: (cloud.send_publish(f"site/live/{level}", command()), device.receive())))
                    time.sleep(1 / RATE)
            for busy, each in times.items():
                print(f"  a command that is {kind}, {'during searches' if busy else 'alone'}: median "
                      f"{statistics.median(each):.2f} ms, 99th percentile {sorted(each)[-5]:.2f} ms")
    finally:
        over.set()
        searching.set()
        searcher.join()


def written(gateway):
    return int(re.search(r"^write_bytes: (\d+)", Path(f"/proc/{gateway.pid}/io").read_text(), re.M)[1])


def written_until_exit(gateway):
    """With the last copying of the log into the database."""
    gateway.send_signal(signal.SIGTERM)
    os.waitid(os.P_PID, gateway.pid, os.WEXITED | os.WNOWAIT)
    total = written(gateway)
    assert gateway.wait_exit() == 0
    return total


def measure_bytes(site, name, level, devices_do):
    """Beside a gateway without a journal, which gets the same commands. The journal begins full."""
    broker = site.mosquitto()
    gateways = {"on": start_gateway(site, broker, 100_000, 100_000), "off": start_gateway(site, broker, 0, 0)}
    devices = {(way, number): site.subscriber(gateway, f"{way}-{number}", f"site/device-{number}/{level}",
                                              persistent=True)
               for way, gateway in gateways.items() for number in range(DEVICES)}
    if devices_do in ("stay away", "sleep"):
        for device in devices.values():
            device.disconnect()
    cloud = site.connect(broker, "cloud")
    time.sleep(3)
    before = {way: written(gateway) for way, gateway in gateways.items()}
    count, start = RATE * arguments.seconds, time.monotonic()
    chooser, answers, waiting = random.Random(1), [], [0] * DEVICES
    for sent in range(count):
        time.sleep(max(0, start + sent / RATE - time.monotonic()))
        number, payload = sent * 7 % DEVICES, command()
        cloud.publish(f"site/device-{number}/{level}", payload)
        waiting[number] += 1
        if devices_do in ("answer", "answer late"):
            delay = chooser.uniform(0, SLOWEST_ANSWER * RATE) if devices_do == "answer late" else 0
            heapq.heappush(answers, (sent + delay, number, payload.replace("open", "done")))
            for way in gateways:
                devices[way, number].receive()
        while answers and answers[0][0] <= sent:
            _, number, payload = heapq.heappop(answers)
            for way in gateways:
                devices[way, number].send_publish(f"site/device-{number}/ack", payload)
        turn, early = divmod(sent * DEVICES, SLEEP * RATE)
        if devices_do == "sleep" and not early:
            number = turn % DEVICES
            for way, gateway in gateways.items():
                device = site.connect(gateway, f"{way}-{number}", persistent=True)
                for _ in range(waiting[number]):
                    device.receive()
                device.disconnect()
            waiting[number] = 0
    rate = count / (time.monotonic() - start)
    each = {way: (written_until_exit(gateway) - before[way]) / count for way, gateway in gateways.items()}
    print(f"  {name}: {each['on'] - each['off']:.0f} bytes ({each['on']:.0f} with the journal, "
          f"{each['off']:.0f} without; {rate:.0f} a second)", flush=True)


def run(measure, *parameters):
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        measure(site, *parameters)


if "search" in arguments.parts:
    run(measure_search)
if "bytes" in arguments.parts:
    print(f"Written for each command, at {RATE} a second to {DEVICES} devices")
    run(measure_bytes, "relayed", "cmd", "acknowledge")
    run(measure_bytes, "relayed and answered", "asked", "answer")
    run(measure_bytes, f"relayed and answered within {SLOWEST_ANSWER} s", "slow", "answer late")
    run(measure_bytes, "relayed and never answered", "asked", "acknowledge")
    run(measure_bytes, "stored, for its id", "once", "acknowledge")
    run(measure_bytes, "queued", "cmd", "stay away")
    run(measure_bytes, f"queued for a device that wakes every {SLEEP} s", "cmd", "sleep")
