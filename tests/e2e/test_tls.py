"""TLS on both sides: what works, what is refused, and what the log then says."""
import re
import socket
import ssl

import pytest

from harness import V5, V311, Reason, Type, Will, numbers
from harness.gateway import run_freshgate
from harness.node import start_mqtt_js
from harness.operating import call
from harness.tls import Authority, add_listener, secure_mosquitto, tls_mock_broker, tls_to

TLS_VERSIONS = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3],
                                       ids=lambda version: version.name)


@pytest.fixture
def ca(site):
    return Authority(site)


def assert_shut_out(site, sock):
    """With TLS 1.3 a client learns of the refusal only when it reads."""
    device = site.open(sock)
    device.send(device.connect_packet("device"))
    device.wait_closed()
    assert device.history == []


@pytest.mark.parametrize("scheme", ["mqtts", "wss"])
def test_stock_clients_reach_a_secured_mosquitto(site, ca, scheme):
    broker, url = secure_mosquitto(site, scheme, ca.server())
    gateway = site.gateway(url, start=False, upstream={"tls": {"ca": ca.cert}})
    tls = add_listener(site, gateway, "mqtts", **ca.server().files)
    mutual = add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=ca.cert)
    wss = add_listener(site, gateway, "wss", **ca.server().files)
    gateway.start()
    cloud = site.subscriber(broker, "cloud", "up/#")
    own = ca.issue("mutual")

    browser = start_mqtt_js(site, f"wss://{wss.host}:{wss.port}/mqtt", clientId="js", protocolVersion=V5,
                            ca=ca.cert.read_text())
    devices = [site.mosquitto_sub(tls, "tls", "down/#", version=V311, arguments=["--cafile", ca.cert]),
               site.mosquitto_sub(mutual, "mutual", "down/#",
                                  arguments=["--cafile", ca.cert, "--cert", own.cert, "--key", own.key])]
    browser.wait_line("subscribed")
    for payload in ("open", "0123456789" * 4000):  # the second takes several TLS records
        cloud.publish("down/gate", payload)
        assert [client.receive().text for client in (*devices, cloud)] == [payload] * 3


@pytest.mark.parametrize("scheme, fault, advice", [
    ("mqtts", "name", "not for the name 127.0.0.1: .* set server_name"),
    ("wss", "name", "not for the name 127.0.0.1: .* set server_name"),
    ("mqtts", "ca", "unknown CA: add that CA to ca"),
    ("mqtts", "system store", "unknown CA: add that CA to ca"),
    ("mqtts", "expired", "has expired: renew it"),
    ("mqtts", "early", "not yet valid: .*clock.* behind"),
])
def test_broker_with_a_bad_certificate_hears_nothing(site, ca, scheme, fault, advice):
    issuer = Authority(site, "other CA") if fault == "ca" else ca
    options = {"name": {"names": ["elsewhere.test"]}, "expired": {"days": (-2, -1)},
               "early": {"days": (1, 2)}}
    broker, url = secure_mosquitto(site, scheme, issuer.server(**options.get(fault, {})))
    gateway = site.gateway(url, upstream={} if fault == "system store" else {"tls": {"ca": ca.cert}})

    assert site.open(gateway).login("device").reason == Reason.UNAVAILABLE
    assert gateway.wait_alarm(advice)["message"] == "broker unreachable"
    assert broker.count("New client connected") == 0


@pytest.mark.parametrize("fault, advice", [
    ("revoked", "is revoked: issue a new one"),
    ("expired", "has expired: renew it"),
    ("ca", "unknown CA: add that CA to client_ca"),
    ("none", "sent no certificate, and client_ca demands one"),
    ("plain", "speaks plain text.* check the port and the scheme"),
])
def test_device_with_a_bad_certificate_is_refused(site, ca, fault, advice):
    broker, revoked = site.mock_broker(), ca.issue("device")
    gateway = site.gateway(broker, start=False)
    door = add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=ca.cert,
                        crl=ca.revoke(revoked))
    gateway.start()
    shown = {"revoked": revoked, "expired": ca.issue("device", days=(-2, -1)),
             "ca": Authority(site, "other CA").issue("device")}.get(fault)

    assert_shut_out(site, door if fault == "plain" else tls_to(door, ca, shown))
    assert gateway.wait_alarm(advice)["message"] == "handshake failed"
    assert broker.peers == []
    site.connect(tls_to(door, ca, ca.issue("device")), "device").ping()


def test_a_device_is_shown_with_the_names_in_its_certificate(site, ca):
    gateway = site.gateway(site.mock_broker(), start=False)
    door = add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=ca.cert)
    site.connect(gateway.start(), "plain")
    site.connect(tls_to(door, ca, ca.issue("two\nlines")), "pump")

    assert call(gateway, "devices/{id}", id="plain")["certificate"] is None
    assert call(gateway, "devices/{id}", id="pump")["certificate"] == {"issuer": "CN=test CA",
                                                                       "subject": r"CN=two\0Alines"}
    shown = run_freshgate("devices", "pump", "--config", gateway.config_path).stdout
    assert re.search(r"\ncertificate +CN=two\\0Alines\nissued by +CN=test CA\n", shown)


@pytest.mark.parametrize("side", ["listener", "upstream"])
def test_key_that_does_not_match_stops_the_start(site, ca, side):
    files = {"cert": ca.server().cert, "key": ca.server().key}
    gateway = site.gateway(f"mqtts://127.0.0.1:{site.port()}", start=False)
    if side == "listener":
        add_listener(site, gateway, "mqtts", **files)
    else:
        gateway.config["upstreams"][0]["tls"] = files

    result = run_freshgate("run", "--config", gateway.write_config())
    assert result.returncode == 2
    assert f"the key {files['key']} does not match the first certificate in {files['cert']}" in result.stderr


def test_what_has_expired_is_a_warning_at_a_check_and_a_start(site, ca):
    past = {"days": (-2, -1)}
    gateway = site.gateway(f"mqtts://127.0.0.1:{site.port()}", start=False,
                           upstream={"tls": ca.issue("gateway", **past).files})
    add_listener(site, gateway, "mqtts", **ca.server(**past).files)
    add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=ca.cert, crl=ca.revoke(**past))
    gateway.config["admin"]["tls"] = ca.server(**past).files
    keys = ["listeners[1].tls.cert", "listeners[2].tls.crl", "upstreams[0].tls.cert", "admin.tls.cert"]
    warning = r"(\S+): a [a-z ]+ in \S+ expired on \d{4}-.*: renew it, unless .*clock"

    check = run_freshgate("check", gateway.write_config())
    assert check.returncode == 0 and re.findall(warning, check.stderr) == keys
    logged = gateway.start().records("configuration warning")
    assert [re.search(warning, record["detail"])[1] for record in logged] == keys


@TLS_VERSIONS
def test_both_versions_work_and_upstream_sessions_resume(site, ca, version):
    broker = tls_mock_broker(site, ca.server(), version=version)
    gateway = site.gateway(broker, start=False, upstream={"tls": {"ca": ca.cert}})
    door = add_listener(site, gateway, "mqtts", **ca.server().files)
    gateway.start()

    for name, resumed in (("first", False), ("second", True)):
        device = site.connect(tls_to(door, ca, version=version), name)
        device.publish("up/data", name)
        peer = broker.next_peer(name)
        assert peer.receive().text == name
        assert peer.sock.tls.version() == device.sock.tls.version() == version.name.replace("_", ".")
        assert peer.sock.tls.session_reused == resumed


def test_plain_mqtt_to_a_tls_port_hints_at_the_scheme(site, ca):
    _, url = secure_mosquitto(site, "mqtts", ca.server())
    gateway = site.gateway(url.replace("mqtts:", "mqtt:"))
    assert site.open(gateway).login("device").reason == Reason.UNAVAILABLE
    assert "change the URL's scheme" in gateway.wait_log("broker unreachable")["detail"]


def test_tls_before_1_2_is_refused(site, ca):
    gateway = site.gateway(site.mock_broker(), start=False)
    door = add_listener(site, gateway, "mqtts", **ca.server().files)
    gateway.start()
    hello = b"\x03\x02" + bytes(32) + b"\x00" + b"\x00\x02\xc0\x09" + b"\x01\x00"  # TLS 1.1, with one cipher
    record = b"\x01" + len(hello).to_bytes(3, "big") + hello

    site.open(door, read=False).send(b"\x16\x03\x01" + len(record).to_bytes(2, "big") + record)
    gateway.wait_alarm("share no TLS version")


@pytest.mark.parametrize("host, settings, name", [
    ("localhost", {}, "localhost"),
    ("127.0.0.1", {"server_name": "broker.test"}, "broker.test"),
    ("127.0.0.1", {}, None),
])
def test_broker_is_asked_by_name_with_alpn_and_the_gateways_certificate(site, ca, host, settings, name):
    broker = tls_mock_broker(site, ca.server([name or host]), client_ca=ca)
    broker.context.set_alpn_protocols(["x-amzn-mqtt-ca"])
    tls = {"ca": ca.cert, "alpn": ["mqtt", "x-amzn-mqtt-ca"], **ca.issue("gateway").files, **settings}

    site.connect(site.gateway(f"mqtts://{host}:{broker.port}", upstream={"tls": tls}), "device")
    sock = broker.next_peer("device").sock
    assert broker.names == [name]
    assert (sock.tls.selected_alpn_protocol(), sock.peer_name) == ("x-amzn-mqtt-ca", "gateway")


def test_server_name_replaces_the_host_in_the_check(site, ca):
    broker = tls_mock_broker(site, ca.server())
    gateway = site.gateway(broker, upstream={"tls": {"ca": ca.cert, "server_name": "broker.test"}})

    assert site.open(gateway).login("device").reason == Reason.UNAVAILABLE
    gateway.wait_alarm("not for the name broker.test")


def test_broker_that_demands_a_certificate_is_explained(site, ca):
    _, url = secure_mosquitto(site, "mqtts", ca.server(), [f"cafile {ca.cert}", "require_certificate true"])
    gateway = site.gateway(url, upstream={"tls": {"ca": ca.cert}})

    assert site.open(gateway).login("device").reason == Reason.UNAVAILABLE
    gateway.wait_alarm("demands a client certificate: set cert and key")


def test_certificates_reload_without_dropping_devices(site, ca):
    broker = tls_mock_broker(site, ca.server(), client_ca=ca)
    front, back = site.folder / "front", site.folder / "back"
    gateway = site.gateway(broker, start=False,
                           upstream={"tls": {"ca": ca.cert, **ca.issue("old", stem=back).files}})
    door = add_listener(site, gateway, "mqtts", **ca.issue("old", ["127.0.0.1"], stem=front).files,
                        client_ca=ca.cert, crl=ca.revoke())
    gateway.start()
    good, stolen = ca.issue("good"), ca.issue("stolen")

    def names_seen(client_id, credentials=good):
        """What the device and the broker each see of the gateway."""
        device = site.connect(tls_to(door, ca, credentials), client_id)
        return device.sock.peer_name, broker.next_peer(client_id).sock.peer_name

    device = site.connect(tls_to(door, ca, good), "device")
    assert names_seen("before", stolen) == ("old", "old")

    ca.issue("new", stem=back)
    renewed = ca.issue("new", ["127.0.0.1"], stem=front)
    ca.revoke(stolen)
    gateway.wait_log("reloaded", gateway.reload())
    assert names_seen("after") == ("new", "new")
    assert_shut_out(site, tls_to(door, ca, stolen))

    renewed.key.write_bytes(good.key.read_bytes())
    assert "does not match" in gateway.wait_log("reload failed", gateway.reload())["detail"]
    assert names_seen("after a failure") == ("new", "new")

    [peer] = broker.peers_of("device")
    peer.publish("down/gate", "open")
    assert device.receive().text == "open"


def test_burst_that_ends_with_the_connection_arrives_whole(site, ca):
    broker = site.mock_broker()
    gateway = site.gateway(broker, start=False)
    door = add_listener(site, gateway, "mqtts", **ca.server().files)
    gateway.start()
    device = site.open(tls_to(door, ca))
    device.login("device")
    count = 6000

    device.sock.say_last(b"\x30\x04\x00\x01t\x00" * count + b"\xe0\x00")
    peer = broker.next_peer("device")
    assert peer.wait_closed() == Reason.SUCCESS
    assert len(peer.seen(Type.PUBLISH)) == count


@pytest.mark.parametrize("change, advice", [("crl", "is revoked"), ("client_ca", "unknown CA")])
def test_reload_disconnects_the_devices_that_it_distrusts_and_no_others(site, broker, ca, change, advice):
    other = Authority(site, "other CA")
    authorities, lists = site.folder / "authorities.crt", site.folder / "lists.crl"
    authorities.write_bytes(ca.cert.read_bytes() + other.cert.read_bytes())
    lists.write_bytes(ca.revoke().read_bytes() + other.revoke().read_bytes())
    gateway = site.gateway(broker, start=False)
    door = add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=authorities, crl=lists)
    gateway.start()
    cloud, shown = site.subscriber(broker, "cloud", "status"), other.issue("stolen")
    stolen = [site.connect(tls_to(door, ca, shown), f"stolen-{number}", will=Will("status", b"lost"))
              for number in range(3)]
    good = [site.connect(tls_to(door, ca, ca.issue(name)), name) for name in numbers(20)]
    good.append(site.connect(gateway, "plain"))
    not_yet_in_handshake = site.adopt(socket.create_connection((door.host, door.port)))
    good[-1].ping()

    if change == "crl":
        # A list that is overdue keeps new devices out, but must not throw out those that are in.
        lists.write_bytes(ca.revoke(days=(-2, -1)).read_bytes() + other.revoke(shown).read_bytes())
    else:
        authorities.write_bytes(ca.cert.read_bytes())
    gateway.wait_log("reloaded", gateway.reload())

    for device in stolen:
        device.wait_closed()
    assert cloud.receive_texts(3) == ["lost"] * 3
    assert gateway.wait_alarm(advice)["message"] == "certificate no longer accepted"
    for device in good:
        device.ping()
    assert_shut_out(site, tls_to(door, ca, shown, plain=not_yet_in_handshake))


def test_reload_that_demands_certificates_disconnects_devices_without_one(site, broker, ca):
    gateway = site.gateway(broker, start=False)
    door = add_listener(site, gateway, "mqtts", **ca.server().files)
    gateway.start()
    device = site.connect(tls_to(door, ca), "device")
    gateway.wait_log("reloaded", gateway.reload())
    device.publish("still", "here")

    gateway.config["listeners"][1]["tls"]["client_ca"] = ca.cert
    gateway.reload()

    device.wait_closed()
