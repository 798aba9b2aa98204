"""A link on which TCP itself has a round trip, which a relay's prompt acknowledgements would hide."""
import fcntl
import os
import queue
import select
import struct
import subprocess
import threading
import time

from .environment import unavailable
from .sockets import spawn

_TUNSETIFF, _IFF_TUN, _IFF_NO_PI = 0x400454CA, 0x0001, 0x1000


class Distance:
    """What is sent to `far` reaches `near` after `delay` seconds, and the answers take as long.

    Make it inside a network namespace of the test's own.
    """

    near, far = "192.0.2.1", "192.0.2.2"

    def __init__(self, delay):
        try:
            self._device = os.open("/dev/net/tun", os.O_RDWR)
        except OSError as error:
            unavailable(f"cannot delay packets: {error}")
        fcntl.ioctl(self._device, _TUNSETIFF, struct.pack("16sH22x", b"distance", _IFF_TUN | _IFF_NO_PI))
        subprocess.run(["ip", "address", "add", f"{self.near}/30", "dev", "distance"], check=True)
        subprocess.run(["ip", "link", "set", "distance", "up"], check=True)
        self._delay, self._packets, self._ended = delay, queue.SimpleQueue(), threading.Event()
        self._threads = [spawn(self._read), spawn(self._write)]

    def close(self):
        self._ended.set()
        for thread in self._threads:
            thread.join()
        os.close(self._device)

    def _read(self):
        while not self._ended.is_set():
            if select.select([self._device], [], [], 0.1)[0]:
                self._packets.put((time.monotonic() + self._delay, os.read(self._device, 65536)))
        self._packets.put(None)

    def _write(self):
        for due, packet in iter(self._packets.get, None):
            time.sleep(max(0, due - time.monotonic()))
            if packet[0] >> 4 == 4:
                # Swapping the two addresses turns the packet round, and keeps its checksums right.
                os.write(self._device, packet[:12] + packet[16:20] + packet[12:16] + packet[20:])
