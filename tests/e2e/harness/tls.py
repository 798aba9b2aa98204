"""Certificates made at test time, and TLS for the harness's own clients and brokers."""
import contextlib
import datetime
import ipaddress
import itertools
import socket
import ssl
import threading
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .environment import TIMEOUT
from .mock_broker import MockBroker
from .sockets import Address

_PEM = serialization.Encoding.PEM


def _day(offset):
    return datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days=offset)


def _name(common_name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _alternative(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Credentials(NamedTuple):
    cert: Path
    key: Path
    serial: int

    @property
    def files(self):
        """As a `tls` section of the configuration names them."""
        return {"cert": self.cert, "key": self.key}


class Authority:
    """A CA, whose certificate is in the file `cert`."""

    def __init__(self, site, name="test CA"):
        _, self.folder = site.place(name.replace(" ", "-"))
        self.folder.mkdir()
        self._name, self._key = _name(name), ec.generate_private_key(ec.SECP256R1())
        self._numbers = itertools.count()
        self.cert = self.folder / "ca.crt"
        self._sign(self.cert, self._name, self._key, (-10, 10), x509.BasicConstraints(True, None))

    def issue(self, common_name, names=(), days=(-1, 1), stem=None):
        """`days` are the first and last of its validity, from today; `stem` is the path without a suffix."""
        stem = stem or self.folder / str(next(self._numbers))
        cert, key_path = Path(f"{stem}.crt"), Path(f"{stem}.key")
        cert.parent.mkdir(parents=True, exist_ok=True)
        key = ec.generate_private_key(ec.SECP256R1())
        key_path.write_bytes(
            key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        extensions = [x509.SubjectAlternativeName(map(_alternative, names))] if names else []
        return Credentials(cert, key_path, self._sign(cert, _name(common_name), key, days, *extensions))

    def server(self, names=("127.0.0.1",), **options):
        return self.issue("server", names, **options)

    def revoke(self, *revoked, days=(-1, 1)):
        """Writes the revocation list anew, and returns its path."""
        builder = x509.CertificateRevocationListBuilder().issuer_name(self._name)
        for credentials in revoked:
            entry = x509.RevokedCertificateBuilder().serial_number(credentials.serial)
            builder = builder.add_revoked_certificate(entry.revocation_date(_day(-1)).build())
        builder = builder.last_update(_day(days[0])).next_update(_day(days[1]))
        signed = builder.sign(self._key, hashes.SHA256())
        path = self.folder / "ca.crl"
        path.write_bytes(signed.public_bytes(_PEM))
        return path

    def _sign(self, path, subject, key, days, *extensions):
        builder = (x509.CertificateBuilder().issuer_name(self._name).subject_name(subject)
                   .public_key(key.public_key()).serial_number(x509.random_serial_number())
                   .not_valid_before(_day(days[0])).not_valid_after(_day(days[1])))
        for extension in extensions:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(self._key, hashes.SHA256())
        path.write_bytes(certificate.public_bytes(_PEM))
        return certificate.serial_number


class TlsSocket(socket.socket):
    """Unlike ssl.SSLSocket, it may be read by one thread while another writes."""

    def __init__(self, plain, context, server_hostname=None):
        super().__init__(fileno=plain.detach())
        self._incoming, self._outgoing, self._lock = ssl.MemoryBIO(), ssl.MemoryBIO(), threading.Lock()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, not server_hostname, server_hostname)
        self.settimeout(TIMEOUT)
        try:
            self._drive(self.tls.do_handshake)
        except OSError:
            self.close()
            raise

    def recv(self, size):
        return self._drive(self.tls.read, size)

    def sendall(self, data):
        self._drive(self.tls.write, data)

    def say_last(self, data):
        """Sends `data` and the end of TLS in one piece."""
        with self._lock:
            self.tls.write(data)
            with contextlib.suppress(ssl.SSLWantReadError):
                self.tls.unwrap()
            super().sendall(self._outgoing.read())

    @property
    def peer_name(self):
        certificate = self.tls.getpeercert()
        return certificate and certificate["subject"][0][0][1]

    def _drive(self, call, *arguments):
        while True:
            with self._lock:
                try:
                    return call(*arguments)
                except ssl.SSLWantReadError:
                    pass
                finally:
                    if self._outgoing.pending:
                        super().sendall(self._outgoing.read())
            data = super().recv(65536)
            with self._lock:
                self._incoming.write(data) if data else self._incoming.write_eof()


def _context(protocol, ca, credentials, version):
    context = ssl.SSLContext(protocol)
    if ca:
        context.load_verify_locations(ca.cert)
    if credentials:
        context.load_cert_chain(credentials.cert, credentials.key)
    if version:
        context.minimum_version = context.maximum_version = version
    return context


def tls_to(server, ca, credentials=None, version=None, plain=None):
    """A socket for `site.open` or `site.connect`. `plain` is one that is connected already."""
    return TlsSocket(plain or socket.create_connection((server.host, server.port), TIMEOUT),
                     _context(ssl.PROTOCOL_TLS_CLIENT, ca, credentials, version), server.host)


class TlsMockBroker(MockBroker):
    """`peer.sock.tls` tells how a connection was made, and `names` what was sent as SNI.

    With `client_ca` it asks for a certificate, but takes a client that has none.
    """

    def __init__(self, port, credentials, client_ca=None, version=None):
        super().__init__(port)
        self.names = []
        self.context = _context(ssl.PROTOCOL_TLS_SERVER, client_ca, credentials, version)
        self.context.verify_mode = ssl.CERT_OPTIONAL if client_ca else ssl.CERT_NONE
        self.context.sni_callback = lambda _, name, __: self.names.append(name)

    @property
    def url(self):
        return f"mqtts://{self.host}:{self.port}"

    def _serve(self, sock):
        with contextlib.suppress(OSError):
            super()._serve(TlsSocket(sock, self.context))


def tls_mock_broker(site, credentials, **options):
    return site.adopt(TlsMockBroker(site.port(), credentials, **options)).start()


def secure_mosquitto(site, scheme, credentials=None, settings=(), **options):
    """A Mosquitto, and the URL of its second listener, to which `settings` apply."""
    port = site.port()
    lines = [f"listener {port} 127.0.0.1", *settings]
    if scheme.startswith("ws"):
        lines += ["protocol websockets", "socket_domain ipv4"]
    if credentials:
        lines += [f"certfile {credentials.cert}", f"keyfile {credentials.key}"]
    return site.mosquitto(settings=lines, **options), f"{scheme}://127.0.0.1:{port}"


def add_listener(site, gateway, scheme, **tls):
    """A further listener for a gateway that has not started yet."""
    address = Address(site.port())
    listener = {"url": f"{scheme}://{address.host}:{address.port}"}
    gateway.config["listeners"].append({**listener, "tls": tls} if tls else listener)
    return address
