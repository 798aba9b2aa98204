#!/usr/bin/python3
"""Plants bugs in a scratch copy of the source, and expects the simulator to find each.

All are planted at once, each behind its own switch, so one build serves for all."""
import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
NOT_SOURCE = shutil.ignore_patterns(".git", "build", "build-*", "node_modules")


class Bug(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str  # the same as `right` unless BUG is true

    def pattern(self) -> re.Pattern[str]:
        """Any white space matches any other, so that reformatting the source does not matter."""
        return re.compile(r"\s+".join(map(re.escape, self.right.split())))


BUGS = [
    Bug("acknowledge before the commit", "core/flow/message_queue.cpp",
        "acks_.settle(*ack, last_put_);", "acks_.settle(*ack, BUG ? 0 : last_put_);"),
    Bug("send PUBREL before it is stored", "core/flow/delivery.cpp",
        "entry->ticket = queue_.services().writes.update(*entry);",
        "if (const Ticket ticket = queue_.services().writes.update(*entry); !BUG) entry->ticket = ticket;"),
    Bug("forget QoS 2 exchanges at a restart", "core/gateway/gateway.cpp",
        "session->flows()[exchange.direction]->acks().restore(exchange);",
        "if (!BUG) session->flows()[exchange.direction]->acks().restore(exchange);"),
    Bug("resend a command after its deadline", "core/flow/message_queue.cpp",
        "entry.written && !entry.guarded() ? never", "entry.written && (BUG || !entry.guarded()) ? never"),
    Bug("leave a stale command in the socket", "core/link/socket_watch.cpp",
        "return alarm.reached(first_deadline_); }", "return !BUG && alarm.reached(first_deadline_); }"),
    Bug("flush sockets at a crash", "core/link/connection.cpp", "transport_->discard_on_crash();",
        "{ if (!BUG) transport_->discard_on_crash(); }"),
    Bug("round expiry down", "core/age/deadline.cpp", "(message.deadline - now).count()",
        "(message.deadline - now - Duration(BUG ? 999 : 0)).count()"),
    Bug("charge no backlog", "core/age/age_watch.cpp", "waited ? backlog_bound()",
        "waited && !BUG ? backlog_bound()"),
    Bug("charge a backlog for ever", "core/age/backlog_watch.cpp", "if (!had_room && !sent_all) return;",
        "if (BUG || (!had_room && !sent_all)) return;"),
    Bug("exceed Receive Maximum", "core/flow/inflight.hpp",
        "abandoned_.size() < receiver_->window(qos)", "abandoned_.size() < receiver_->window(qos) + BUG"),
    Bug("forget ids at a restart", "core/gateway/gateway.cpp",
        "session->flows().ids.restore(id);", "if (!BUG) session->flows().ids.restore(id);"),
    Bug("take a moved session back", "core/session/session_parts.hpp",
        "return ownership.is_ours() && could_connect()",
        "return (BUG || ownership.is_ours()) && could_connect()"),
    Bug("call a queue full at half its quota", "core/runtime/quota.cpp",
        "flow.messages < share(limits.queue_messages, all)",
        "flow.messages < share(limits.queue_messages, all) / (1 + BUG)"),
    Bug("acknowledge a copy that is only in memory", "core/flow/admission.cpp",
        "return queue_.traits().holds_copies() && entry.qos == QoS::at_least_once",
        "return !BUG && queue_.traits().holds_copies() && entry.qos == QoS::at_least_once"),
    Bug("take a full disk for a stuck one", "core/runtime/quota.hpp",
        "return disk_ == DiskState::stuck;", "return disk_ >= (BUG ? DiskState::full : DiskState::stuck);"),
]

SWITCH = """#include <cstdlib>
inline const int planted_bug = std::atoi(std::getenv("PLANTED_BUG"));
"""


def all_apply() -> bool:
    stale = [bug for bug in BUGS if len(bug.pattern().findall((ROOT / bug.file).read_text())) != 1]
    for bug in stale:
        print(f"{bug.name}: {bug.file} must contain this exactly once: {bug.right}")
    always_on = [bug for bug in BUGS if "BUG" not in bug.wrong]
    for bug in always_on:
        print(f"{bug.name}: the wrong text must depend on BUG")
    return not stale and not always_on


def build(scratch: Path, jobs: int) -> None:
    shutil.copytree(ROOT, scratch, ignore=NOT_SOURCE, dirs_exist_ok=True)
    (scratch / "switch.hpp").write_text("#pragma once\n" + SWITCH)
    for number, bug in enumerate(BUGS):
        path = scratch / bug.file
        wrong = bug.wrong.replace("BUG", f"(planted_bug == {number})")
        path.write_text('#include "switch.hpp"\n' + bug.pattern().sub(lambda _: wrong, path.read_text()))
    configure = ["-S", ".", "-B", "build", "-G", "Ninja", "-DFRESHGATE_TESTS=ON", "-DCMAKE_UNITY_BUILD=ON"]
    for command in (configure, ["--build", "build", "--target", "sim", "--parallel", str(jobs)]):
        subprocess.run(["cmake", *command], cwd=scratch, check=True, stdout=subprocess.DEVNULL)


def simulate(scratch: Path, bug: int, seeds: int, jobs: int) -> str | None:
    """Returns the first failure."""
    command = [f"{scratch}/build/sim", "--seeds", str(seeds), "--failures", "1", "--jobs", str(jobs)]
    result = subprocess.run(command, env={**os.environ, "PLANTED_BUG": str(bug)}, capture_output=True,
                            text=True)
    # A crash or a situation never reached would fail the run too, but only an invariant counts here.
    found = re.search(r"^seed \d+: \[[^]]+]", result.stdout, re.MULTILINE)
    return found and found[0]


def plant(bugs: list[Bug], scratch: Path, seeds: int, jobs: int) -> bool:
    build(scratch, jobs)
    if failure := simulate(scratch, -1, seeds, jobs):
        print(f"The simulator fails without any planted bug: {failure}")
        return False

    missed = 0
    for bug in bugs:
        failure = simulate(scratch, BUGS.index(bug), seeds, jobs)
        print(f"{bug.name}: {failure or 'MISSED'}", flush=True)
        missed += failure is None
    print(f"{len(bugs) - missed} of {len(bugs)} planted bugs were found")
    return missed == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the bugs whose names contain one of these")
    parser.add_argument("--check", action="store_true", help="only check that each bug can still be planted")
    parser.add_argument("--seeds", type=int, default=4000, help="by default as many as CI runs")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--scratch", type=Path, help="a folder to build in, which is kept for the next time")
    options = parser.parse_args()
    bugs = [bug for bug in BUGS if any(name in bug.name for name in options.names or [""])]
    if not bugs:
        parser.error("no bug has such a name")
    if not all_apply():
        return 1
    if options.check:
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if plant(bugs, options.scratch or Path(scratch), options.seeds, options.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
