"""Claiming a device's client id gives nothing of its queue, its state values or its upstream certificate."""
import ssl

import pytest

from harness import Reason, Type
from harness.guarding import wait_hashes
from harness.tls import Authority, add_listener, secure_mosquitto, tls_mock_broker, tls_to

USERS = {"gate": "open sesame", "other": "guess", "cloud": "above"}
ACL = """user cloud
topic readwrite #
user gate
topic readwrite site/#
user other
topic readwrite public/#"""
RULES = [{"name": "config", "topics": ["+/config"], "kind": "state"}]


def login_of(user):
    return {"username": user, "password": USERS[user]}


class Plant:
    """The device "gate" is away. It has had a state value, and a command waits for it."""

    def __init__(self, site):
        self.site, self.ca, second_ca = site, Authority(site), Authority(site, "second CA")
        self.broker = site.mosquitto(users=USERS, acl=ACL)
        self.uplink = site.relay(self.broker)
        self.gateway = site.gateway(self.uplink, start=False, rules=RULES)
        both = site.folder / "both.crt"
        both.write_text(self.ca.cert.read_text() + second_ca.cert.read_text())
        self.door = add_listener(site, self.gateway, "mqtts", **self.ca.server().files, client_ca=both)
        self.gateway.start()

        self.owner = {"certificate": self.ca.issue("gate"), **login_of("gate")}
        self.wrong_logins = {"wrong password": {"password": "guess"}, "empty password": {"password": ""},
                             "start of the password": {"password": "open"}, "no password": {"password": None},
                             "no login": {"username": None, "password": None}}
        # The broker takes these: it sees no certificate, and ties no client id to a user.
        self.others = {"other user": login_of("other"),
                       "other certificate": {"certificate": self.ca.issue("other")},
                       "same subject from another CA": {"certificate": second_ca.issue("gate")},
                       "no certificate": {"certificate": None}}

        self.cloud = site.connect(self.broker, "cloud", **login_of("cloud"))
        device = self.claim()
        device.subscribe("site/#")
        self.cloud.publish("site/config", "private")
        device.receive()
        device.disconnect()
        self.gateway.wait_state("gate", "holding")
        self.cloud.publish("site/cmd", "open")
        self.gateway.wait_queued("gate", 1)
        self.broker.wait_count("Received PUBACK from gate", 2)

    def claim(self, client_id="gate", **changes):
        """A client that has had its CONNACK. It is like the owner, but for `changes`."""
        options = {**self.owner, **changes}
        certificate = options.pop("certificate")
        client = self.site.open(tls_to(self.door, self.ca, certificate) if certificate else self.gateway)
        client.login(client_id, persistent=True, **options)
        return client

    def cut_off(self, restart=False):
        self.uplink.stop()
        self.gateway.wait_state("gate", "parked")
        if restart:
            wait_hashes(self.gateway, 1)
            self.gateway.restart()

    def assert_refused(self, claims, reason):
        for name, changes in claims.items():
            client = self.claim(**changes)
            client.wait_closed()
            got = [(packet.type, packet.reason) for packet in client.history]
            assert got == [(Type.CONNACK, reason)], name


def state_served(client):
    """What a client that is cut off gets for subscribing to everything."""
    client.subscribe("#", qos=0)
    client.ping()
    return [message.text for message in client.seen(Type.PUBLISH) if message.retain]


@pytest.fixture
def plant(site):
    return Plant(site)


def test_refused_claims_take_and_disturb_nothing(plant):
    plant.assert_refused(plant.wrong_logins, Reason.NOT_AUTHORIZED)
    device = plant.claim()
    assert device.receive().text == "open"

    plant.assert_refused(plant.wrong_logins, Reason.NOT_AUTHORIZED)
    plant.cloud.publish("site/cmd", "close")
    assert device.receive().text == "close"


@pytest.mark.parametrize("who", ["other user", "other certificate", "same subject from another CA",
                                 "no certificate"])
def test_accepted_claim_inherits_nothing(plant, who):
    claimant = plant.claim(**plant.others[who])
    assert claimant.connack.reason == Reason.SUCCESS
    assert [(drop["topic"], drop["reason"]) for drop in plant.gateway.wait_drops()] == [
        ("site/cmd", "identity_changed")]
    topic = "public/news" if who == "other user" else "site/news"
    claimant.subscribe(topic)
    plant.cloud.publish(topic, "end")
    assert claimant.texts_until() == []

    plant.cut_off()
    claimant = plant.claim(**plant.others[who])
    assert claimant.connack.reason == Reason.SUCCESS
    assert state_served(claimant) == []
    plant.assert_refused({"former owner": {}}, Reason.UNAVAILABLE)


@pytest.mark.parametrize("restart", [False, True], ids=["password in memory", "hash on disk"])
def test_cut_off_only_the_owner_is_let_in(plant, restart):
    plant.cut_off(restart)
    plant.assert_refused({**plant.wrong_logins, **plant.others}, Reason.UNAVAILABLE)

    device = plant.claim()
    assert device.receive().text == "open"
    assert state_served(device) == ["private"]


def test_former_owners_password_does_not_open_the_new_owners_session(plant):
    def set_offline_login(value):
        plant.gateway.config["upstreams"][0]["offline_login"] = value
        plant.gateway.restart()

    wait_hashes(plant.gateway, 1)
    set_offline_login(0)  # no new hash replaces the old one, as after a crash that came too soon
    assert plant.claim(**login_of("other")).connack.reason == Reason.SUCCESS
    plant.uplink.stop()
    set_offline_login("7d")
    plant.assert_refused({"former owner's password": {"username": "other"}}, Reason.UNAVAILABLE)


def test_cut_off_a_known_device_gets_only_its_own_state_values(plant):
    neighbour = plant.claim("neighbour", **login_of("other"))
    neighbour.subscribe("#")
    plant.cloud.publish("site/config", "still private")
    plant.cloud.publish("public/config", "public")
    assert neighbour.receive().text == "public"

    plant.cut_off()
    neighbour.wait_closed()
    assert state_served(plant.claim("neighbour", **login_of("other"))) == ["public"]


def gateway_with_device_certificates(site, ca, *brokers):
    """Also returns its listener for devices with certificates. Upstream ones are in the folder "devices"."""
    stem = site.folder / "devices/{client_id}"
    gateway = site.gateway(*brokers, start=False,
                           upstream={"tls": {"ca": ca.cert, "cert": f"{stem}.crt", "key": f"{stem}.key"}})
    door = add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=ca.cert)
    return gateway.start(), door


def test_upstream_certificate_is_only_for_the_device_that_its_own_names(site):
    ca = Authority(site)
    broker = tls_mock_broker(site, ca.server(), client_ca=ca)
    for name in ("gate", "pump", "../outside", "below/gate", ".hidden"):
        ca.issue(f"upstream {name}", stem=site.folder / "devices" / name)
    gateway, door = gateway_with_device_certificates(site, ca, broker)

    def shown(client_id, certificate):
        site.connect(tls_to(door, ca, certificate) if certificate else gateway, client_id).disconnect()
        return broker.next_peer(client_id).sock.peer_name

    # Each comes after a connection whose TLS session it must not resume.
    assert shown("gate", ca.issue("gate")) == "upstream gate"
    assert shown("gate", ca.issue("pump")) is None
    assert shown("gate", ca.issue("gate\0pump")) is None
    assert shown("gate", None) is None
    assert shown("pump", ca.issue("serial 7", ["pump"])) == "upstream pump"
    for path in ("../outside", "below/gate", "./gate", ".hidden"):
        assert shown(path, ca.issue(path)) is None, path

    assert site.open(tls_to(door, ca, ca.issue("new"))).login("new").reason == Reason.UNAVAILABLE
    gateway.wait_alarm("cannot read the certificate .*devices/new.crt")
    assert gateway.records("broker unreachable") == []


def test_broker_knows_each_device_by_its_upstream_certificate(site):
    ca = Authority(site)
    broker, url = secure_mosquitto(
        site, "mqtts", ca.server(), [f"cafile {ca.cert}", "require_certificate true",
                                     "use_identity_as_username true"],
        acl="topic write #\npattern read site/%u/#")
    for name in ("gate", "pump"):
        ca.issue(name, stem=site.folder / "devices" / name)
    gateway, door = gateway_with_device_certificates(site, ca, url)
    gate, pump = ca.issue("gate"), ca.issue("pump")
    site.subscriber(tls_to(door, ca, gate), "gate", "site/#", persistent=True).disconnect()
    gateway.wait_state("gate", "holding")
    cloud = site.connect(broker, "cloud")
    cloud.publish("site/pump/cmd", "start")
    cloud.publish("site/gate/cmd", "open")
    gateway.wait_queued("gate", 1)

    for server in (tls_to(door, ca, pump), gateway):
        assert site.open(server).login("gate", persistent=True).reason == Reason.UNAVAILABLE
    assert site.connect(tls_to(door, ca, gate), "gate", persistent=True).receive().text == "open"


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
@pytest.mark.parametrize("fault", ["expired", "unknown CA", "none"])
def test_one_refused_upstream_certificate_does_not_move_the_other_devices(site, fault, version):
    ca = Authority(site)
    broker = tls_mock_broker(site, ca.server(), client_ca=ca, version=ssl.TLSVersion[version])
    broker.context.verify_mode = ssl.CERT_REQUIRED
    spare = tls_mock_broker(site, ca.server())
    for name in ("gate", "pump"):
        ca.issue(name, stem=site.folder / "devices" / name)
    issuer = Authority(site, "other CA") if fault == "unknown CA" else ca
    issuer.issue("odd", days=(-2, -1 if fault == "expired" else 1), stem=site.folder / "devices" / "odd")
    gateway, door = gateway_with_device_certificates(site, ca, broker, spare)
    site.connect(tls_to(door, ca, ca.issue("gate")), "gate")

    odd = site.open(gateway if fault == "none" else tls_to(door, ca, ca.issue("odd")))
    assert odd.login("odd").reason == Reason.UNAVAILABLE
    site.connect(tls_to(door, ca, ca.issue("pump")), "pump")

    gateway.wait_log("device certificate unusable", device="odd")
    assert ([peer.connect.client_id for peer in broker.peers], spare.peers) == (["gate", "pump"], [])
    assert gateway.records("broker unreachable") == []


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_a_device_whose_upstream_certificate_is_revoked_is_not_served_as_cut_off(site, version):
    ca = Authority(site)
    broker = tls_mock_broker(site, ca.server(), client_ca=ca, version=ssl.TLSVersion[version])
    upstream_certificate = ca.issue("gate", stem=site.folder / "devices" / "gate")
    gateway, door = gateway_with_device_certificates(site, ca, broker)
    gate = ca.issue("gate")
    site.connect(tls_to(door, ca, gate), "gate").disconnect()

    broker.context.load_verify_locations(ca.revoke(upstream_certificate))
    broker.context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    gateway.restart()  # so that no TLS session is resumed
    assert site.open(tls_to(door, ca, gate)).login("gate").reason == Reason.NOT_AUTHORIZED
    broker.stop()
    assert site.open(tls_to(door, ca, gate)).login("gate").reason == Reason.UNAVAILABLE
