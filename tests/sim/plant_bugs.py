#!/usr/bin/python3
"""Plants one bug at a time in a scratch copy of the source, and expects the simulator to find it."""
import argparse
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
    wrong: str

    def pattern(self) -> re.Pattern[str]:
        """Any white space matches any other, so that reformatting the source does not matter."""
        return re.compile(r"\s+".join(map(re.escape, self.right.split())))


BUGS = [
    Bug("acknowledge before the commit", "core/flow/message_queue.cpp",
        "acks_.settle(*ack, last_put_);", "acks_.settle(*ack, 0);"),
    Bug("send PUBREL before it is stored", "core/flow/delivery.cpp",
        "entry->ticket = queue_.services().writes.update(*entry);",
        "queue_.services().writes.update(*entry);"),
    Bug("forget QoS 2 exchanges at a restart", "core/gateway/gateway.cpp",
        "session->flows()[exchange.direction].acks().restore(exchange);", "session->handle().touch();"),
    Bug("resend a command after its deadline", "core/flow/message_queue.cpp",
        "entry.written && !entry.guarded() ? never", "entry.written ? never"),
    Bug("leave a stale command in the socket", "core/link/socket_watch.cpp",
        "return alarm.reached(first_deadline_); }", "return false; }"),
    Bug("flush sockets at a crash", "core/link/connection.cpp", "transport_->discard_on_crash();", "{}"),
    Bug("round expiry down", "core/age/deadline.cpp", "std::chrono::ceil<", "std::chrono::floor<"),
    Bug("charge no backlog", "core/age/backlog_watch.cpp", "if (!behind_) return Duration{0};",
        "return Duration{0};"),
    Bug("charge a backlog for ever", "core/age/backlog_watch.cpp", "behind_ = false; caught_up_",
        "caught_up_"),
    Bug("exceed Receive Maximum", "core/flow/inflight.hpp",
        "abandoned_.size() < receiver_->window(qos)", "abandoned_.size() <= receiver_->window(qos)"),
    Bug("forget ids at a restart", "core/gateway/gateway.cpp",
        "session->flows().ids.restore(id);", "session->handle().touch();"),
    Bug("take a moved session back", "core/session/session.hpp",
        "return ownership_.is_ours() && could_connect()", "return could_connect()"),
]


def all_apply() -> bool:
    stale = [bug for bug in BUGS if len(bug.pattern().findall((ROOT / bug.file).read_text())) != 1]
    for bug in stale:
        print(f"{bug.name}: {bug.file} must contain this exactly once: {bug.right}")
    return not stale


def simulate(scratch: Path, seeds: int, jobs: int) -> str | None:
    """Builds what has changed, and returns the first failure."""
    subprocess.run(["cmake", "--build", scratch / "build", "--target", "sim", "--parallel", str(jobs)],
                   check=True, stdout=subprocess.DEVNULL)
    result = subprocess.run([scratch / "build/sim", "--seeds", str(seeds), "--failures", "1"],
                            capture_output=True, text=True)
    # A crash or a situation never reached would fail the run too, but only an invariant counts here.
    found = re.search(r"^seed \d+: \[[^]]+]", result.stdout, re.MULTILINE)
    return found and found[0]


def plant(bugs: list[Bug], scratch: Path, seeds: int, jobs: int) -> bool:
    shutil.copytree(ROOT, scratch, ignore=NOT_SOURCE, dirs_exist_ok=True)
    subprocess.run(["cmake", "-S", scratch, "-B", scratch / "build", "-G", "Ninja", "-DFRESHGATE_TESTS=ON"],
                   check=True, stdout=subprocess.DEVNULL)
    if failure := simulate(scratch, seeds, jobs):
        print(f"The simulator fails without any planted bug: {failure}")
        return False

    missed = 0
    for bug in bugs:
        path = scratch / bug.file
        original = path.read_text()
        path.write_text(bug.pattern().sub(lambda _: bug.wrong, original))
        failure = simulate(scratch, seeds, jobs)
        path.write_text(original)
        print(f"{bug.name}: {failure or 'MISSED'}", flush=True)
        missed += failure is None
    print(f"{len(bugs) - missed} of {len(bugs)} planted bugs were found")
    return missed == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the bugs whose names contain one of these")
    parser.add_argument("--check", action="store_true", help="only check that each bug can still be planted")
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    bugs = [bug for bug in BUGS if any(name in bug.name for name in options.names or [""])]
    if not bugs:
        parser.error("no bug has such a name")
    if not all_apply():
        return 1
    if options.check:
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if plant(bugs, Path(scratch), options.seeds, options.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
