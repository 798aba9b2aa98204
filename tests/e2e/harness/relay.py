"""A TCP relay that stands for a bad link: it can delay, throttle, stall and cut."""
import contextlib
import queue
import socket
import struct
import threading
import time

from .sockets import Server, reset_on_close, shut, spawn, tune

_SEGMENT = 1400
# bytes_acked, bytes_received, segs_out and segs_in of Linux's struct tcp_info.
_TCP_COUNTERS = struct.Struct("120xQQII")
_HEADER_BYTES = 52  # IPv4, and TCP with timestamps


class _Link:
    """One relayed connection."""

    def __init__(self, relay, near, far):
        self.relay, self.near, self.far = relay, near, far
        self.dead = False
        self._ended = False
        self._readers = [self._carry(near, far, "up"), self._carry(far, near, "down")]

    def cut(self, reset):
        self._ended = True
        for sock in (self.near, self.far):
            if reset:
                reset_on_close(sock)
            shut(sock, socket.SHUT_RD if reset else socket.SHUT_RDWR)
        for reader in self._readers:
            reader.join(1)
        self.near.close()
        self.far.close()

    def _carry(self, source, sink, direction):
        chunks = queue.SimpleQueue()
        spawn(self._write, chunks, sink, direction)
        return spawn(self._read, source, chunks, self.relay.up_rate if direction == "up" else None)

    def _read(self, source, chunks, rate):
        with contextlib.suppress(OSError):
            while data := source.recv(_SEGMENT if rate else 65536):
                if rate:
                    time.sleep(len(data) / rate)
                chunks.put((time.monotonic() + self.relay.delay, data))
        chunks.put((time.monotonic() + self.relay.delay, b""))

    def _write(self, chunks, sink, direction):
        while True:
            due, data = chunks.get()
            time.sleep(max(0, due - time.monotonic()))
            while not self.relay.flowing[direction].wait(0.1) and not self._ended:
                pass
            if self._ended or self.dead:
                return
            if not data:
                shut(sink, socket.SHUT_WR)
                return
            with contextlib.suppress(OSError):
                sink.sendall(data)


class Relay(Server):
    """"up" is towards `target`. `delay` is in seconds, each way.

    A stall holds back data and closes, but the relay's own TCP still acknowledges what it is sent.
    `up_rate` is in bytes a second, for each connection. What exceeds it stays in the sender's socket.
    """

    def __init__(self, port, target, delay=0, up_rate=None):
        super().__init__(port)
        self.target, self.delay, self.up_rate = target, delay, up_rate
        self.flowing = {"up": threading.Event(), "down": threading.Event()}
        self.connections = 0
        self._links = []
        self.resume()

    def traffic(self):
        """IP packets and their bytes so far, both ways, between the relay and its clients. `cut` forgets."""
        packets = payload = 0
        for link in list(self._links):
            sent, received, segments_out, segments_in = _TCP_COUNTERS.unpack(
                link.near.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_COUNTERS.size))
            packets += segments_out + segments_in
            payload += sent + received
        return packets, payload + packets * _HEADER_BYTES

    def stall(self, *directions):
        for direction in directions or self.flowing:
            self.flowing[direction].clear()

    def resume(self):
        for event in self.flowing.values():
            event.set()

    def go_dead(self):
        """The open connections never carry anything again, not even a close. New ones work."""
        for link in list(self._links):
            link.dead = True

    def cut(self, reset=False):
        """Closes the open connections at both ends. What was held back is lost."""
        for link in list(self._links):
            self._links.remove(link)
            link.cut(reset)

    def _prepare(self, listener):
        if self.up_rate:
            # With the loopback's own sizes, TCP would acknowledge seconds of an upload in advance.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * _SEGMENT)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, _SEGMENT)

    def _serve(self, sock):
        self.connections += 1
        try:
            far = socket.create_connection((self.target.host, self.target.port))
        except OSError:
            sock.close()
        else:
            self._links.append(_Link(self, sock, tune(far)))
