"""Threads and sockets as the in-process servers and clients use them."""
import contextlib
import socket
import struct
import threading


def spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def shut(sock, how=socket.SHUT_RDWR):
    """Also wakes a thread that is blocked on the socket, which closing it would not."""
    with contextlib.suppress(OSError):
        sock.shutdown(how)


def reset_on_close(sock):
    with contextlib.suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def tune(sock):
    sock.settimeout(None)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


class Endpoint:
    """Something to connect to, at `host` and `port`."""

    host = "127.0.0.1"
    port = 0

    @property
    def url(self):
        return f"mqtt://[{self.host}]:{self.port}" if ":" in self.host else f"mqtt://{self.host}:{self.port}"


class Address(Endpoint):
    """A further listener of a server."""

    def __init__(self, port, host="127.0.0.1"):
        self.port, self.host = port, host


class Server(Endpoint):
    """A TCP server in this process. It can stop, and start again on the same port."""

    def __init__(self, port):
        self.port = port
        self._listener = self._acceptor = None

    def start(self):
        self._listener = socket.create_server((self.host, self.port), backlog=1024)
        self._prepare(self._listener)
        self._acceptor = spawn(self._accept_all, self._listener)
        return self

    def stop_listening(self):
        if self._listener:
            shut(self._listener)
            self._acceptor.join()
            self._listener.close()
            self._listener = None

    def stop(self):
        """Refuses new connections and cuts the open ones."""
        self.stop_listening()
        self.cut()

    def close(self):
        self.stop()

    def cut(self):
        raise NotImplementedError

    def _prepare(self, listener):
        """For socket options that connections must have from their first packet."""

    def _serve(self, sock):
        raise NotImplementedError

    def _accept_all(self, listener):
        while True:
            try:
                sock, _ = listener.accept()
            except OSError:
                return
            self._serve(tune(sock))
