"""Clocks that a test sets for one program, and not for the machine."""
import os
import subprocess
import time
import uuid
from pathlib import Path

from harness import unavailable


def preloading(library):
    """The environment in which a program, also one built with ASan, loads this library first."""
    # With an interval, ASan's allocator reads the clock before libfaketime can be ready.
    options = [os.environ.get("ASAN_OPTIONS"), "verify_asan_link_order=0",
               "allocator_release_to_os_interval_ms=-1"]
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": ":".join(filter(None, options))}


def build_library(name, folder):
    """From NAME.c beside this file."""
    library = folder / f"{name}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name(f"{name}.c")],
                   check=True)
    return library


def _replace(path, value):
    """In one step, since the program may read it at any moment."""
    draft = path.with_suffix(".new")
    draft.write_text(f"{value}\n")
    draft.replace(path)


class WallClock:
    """Set through libfaketime, for the program started with `env`. Its other clocks run on."""

    def __init__(self, folder):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        if library is None:
            unavailable("libfaketime is not installed")
        self._path = folder / "faketime"
        self.set_offset(0)
        self.env = {**preloading(library), "FAKETIME_TIMESTAMP_FILE": str(self._path),
                    "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}

    def set_offset(self, seconds):
        _replace(self._path, f"{seconds:+d}")


class Machine:
    """A machine that can be rebooted, as the program started with `env` sees it."""

    def __init__(self, folder, synchronised):
        self._folder = folder / "machine"
        self._folder.mkdir()
        library = build_library("machine", self._folder)
        self.env = {**preloading(library), "FRESHGATE_TEST_MACHINE": str(self._folder)}
        self.reboot(synchronised)

    def reboot(self, synchronised, skip=0):
        """While the program is stopped. From then on the wall clock is `skip` seconds ahead."""
        _replace(self._folder / "boot_id", uuid.uuid4())
        _replace(self._folder / "booted_at", int(time.clock_gettime(time.CLOCK_BOOTTIME)))
        self.set_clock(synchronised, skip)

    def set_uptime(self, seconds):
        _replace(self._folder / "booted_at", int(time.clock_gettime(time.CLOCK_BOOTTIME)) - seconds)

    def restart_container(self):
        """As under LXC: the boot id is new, but the boot-time clock is the host's and runs on."""
        _replace(self._folder / "boot_id", uuid.uuid4())

    def set_clock(self, synchronised, skip=0):
        _replace(self._folder / "skipped", skip)
        _replace(self._folder / "synchronised", int(synchronised))
