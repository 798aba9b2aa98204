"""What an idle connection costs on the wire, by the kernel's counts as `ss` shows them."""
import re
import subprocess
import time

from rig import Failure, find_program

MONTH_S = 30 * 86_400
# A ping, its answer and the last acknowledgement have all come by then.
EXCHANGE_S = 1.5


def wire_bytes(port: int) -> int:
    """Of the one connection to this port, both ways, with TCP and IPv4 headers."""
    shown = subprocess.run([find_program("ss"), "-Htino", "state", "established", f"dport = :{port}"],
                           capture_output=True, text=True, check=True).stdout
    if shown.count("segs_out:") - shown.count("data_segs_out:") != 1:
        raise Failure(f"there is not exactly one connection to port {port}")
    counts = {name: int(value) for name, value in re.findall(r"\b(\w+):(\d+)\b", shown)}
    header = 52 if "ts" in shown.split() else 40  # TCP timestamps, which only -o shows
    return counts["bytes_sent"] + counts["bytes_received"] + header * (counts["segs_out"] + counts["segs_in"])


def next_exchange(port: int) -> tuple[float, int]:
    """When the silence is next broken, and the bytes once that is over."""
    before = wire_bytes(port)
    deadline = time.monotonic() + 120
    while wire_bytes(port) == before:
        if time.monotonic() > deadline:
            raise Failure("the uplink has no keep-alive")
        time.sleep(0.1)
    began = time.monotonic()
    time.sleep(EXCHANGE_S)
    return began, wire_bytes(port)


def megabytes_a_month(port: int, span_s: float) -> float:
    """From one exchange to the first that is `span_s` later, so that no period is cut."""
    if span_s == 0:
        return wire_bytes(port) / 1e6
    start, first = end, last = next_exchange(port)
    while end - start < span_s:
        end, last = next_exchange(port)
    return (last - first) / (end - start) * MONTH_S / 1e6
