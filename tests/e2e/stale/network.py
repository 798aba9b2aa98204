"""A network namespace of the test's own, in which nftables drops real packets."""
import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import unavailable, wait_until

_CLONE_NEWNET = 0x40000000
_CURRENT = "/proc/thread-self/ns/net"
_LIBC = ctypes.CDLL(None, use_errno=True)

# On input, so that the sender's TCP takes it for loss on the way, and not for an error of its own.
_FIREWALL = """
table ip link {
  set dead { type inet_service; }
  set unreachable { type inet_service; }
  chain input {
    type filter hook input priority 0;
    tcp sport @dead drop
    tcp dport @dead drop
    tcp dport @unreachable reject with icmp type host-unreachable
  }
}
"""


def _program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")


class Network:
    """Moves the calling thread, and so all that it starts and opens from then on, until `close`."""

    def __init__(self):
        self._home = os.open(_CURRENT, os.O_RDONLY)
        if _LIBC.unshare(_CLONE_NEWNET) != 0:
            reason = os.strerror(ctypes.get_errno())
            os.close(self._home)
            unavailable(f"cannot make a network namespace: {reason}")
        self._identity = os.readlink(_CURRENT)
        if problem := self._run("ip", "link", "set", "lo", "up") or self._run("nft", _FIREWALL):
            self.close()
            unavailable(f"cannot drop packets: {problem}")

    def close(self):
        assert _LIBC.setns(self._home, _CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        os.close(self._home)

    def drop(self, port):
        """Loses every packet to or from this port."""
        problem = self._run("nft", f"add element ip link dead {{ {port} }}")
        assert not problem, problem

    def make_unreachable(self, port):
        """Answers as a router does that has lost its way there. From now on TCP gives up within seconds."""
        problem = self._run("nft", f"add element ip link unreachable {{ {port} }}")
        assert not problem, problem
        Path("/proc/sys/net/ipv4/tcp_retries2").write_text("1")  # of this namespace

    def mend(self):
        problem = self._run("nft", "flush set ip link dead; flush set ip link unreachable")
        assert not problem, problem

    def count(self, port):
        """Begins to count the IP packets to and from this port."""
        problem = self._run("nft", f"add rule ip link input tcp dport {port} counter; "
                                   f"add rule ip link input tcp sport {port} counter")
        assert not problem, problem

    def counted(self):
        """Their bytes: to it, and from it."""
        rules = subprocess.check_output([_program("nft"), "list", "ruleset"], text=True)
        return tuple(int(count) for count in re.findall(r"bytes (\d+)", rules))

    def unacknowledged(self, port):
        """The bytes that a server on this port has written and TCP still holds, in closed sockets too."""
        rows = [line.split() for line in Path("/proc/thread-self/net/tcp").read_text().splitlines()[1:]]
        return sum(int(row[4].split(":")[0], 16) for row in rows if int(row[1].split(":")[1], 16) == port)

    def wait_stuck(self, port):
        wait_until(lambda: self.unacknowledged(port) > 0, "bytes to be stuck in a socket")

    def wait_unstuck(self, port):
        """Until TCP has delivered or discarded what it held. It backs off, so this can take seconds."""
        wait_until(lambda: self.unacknowledged(port) == 0, "TCP to deliver or discard its bytes", 60)

    def _run(self, name, *arguments):
        """Returns what went wrong, if anything."""
        assert os.readlink(_CURRENT) == self._identity, "this thread is outside the test's namespace"
        program = _program(name)
        if program is None:
            return f"{name} is not installed"
        result = subprocess.run([program, *arguments], capture_output=True, text=True)
        return f"{name}: {result.stderr}" if result.returncode else None
