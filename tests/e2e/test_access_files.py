"""Mosquitto's password and ACL files mean the same to Mosquitto and to a site."""
import json

import pytest

from harness import ROOT

DATA = ROOT / "tests/data/access"
CASES = json.loads((DATA / "cases.json").read_text())


@pytest.fixture(params=["mosquitto", "freshgate"])
def program(request):
    return request.param


@pytest.fixture(params=["\n", "\r\n"], ids=["LF", "CRLF"])
def guarded(request, site, program):
    for name in ("passwd", "acl"):
        (site.folder / name).write_bytes((DATA / name).read_text().replace("\n", request.param).encode())
    if program == "freshgate":
        files = {"password_file": site.folder / "passwd", "acl_file": site.folder / "acl"}
        return site.site_gateway(f"mqtt://127.0.0.1:{site.port()}", access={"anonymous": True, **files})
    return site.mosquitto(settings=[f"password_file {site.folder}/passwd", f"acl_file {site.folder}/acl"])


def test_it_lets_in_whom_the_table_says(site, guarded):
    for number, (user, password, accepted) in enumerate(CASES["logins"]):
        client = site.open(guarded)
        connack = client.login(f"c{number}", username=user or None, password=password.encode() or None)
        assert (connack.reason == 0) == accepted, (user, password)


def test_it_grants_what_the_table_says(site, guarded, program):
    admin = site.connect(guarded, "admin", username="admin", password=b"secret")
    for user, client_id, topic, *rights in CASES["rights"]:
        client = site.connect(guarded, client_id, username=user or None, password=b"secret" if user else None)
        assert client.subscribe(topic, no_local=True).reasons == [1], "every subscription is granted"
        admin.publish(topic, "to read")
        writes = client.publish(topic, "written").reason < 0x80
        client.ping()
        reads = any(packet.payload == b"to read" for packet in client.history if packet.topic == topic)
        expected = rights[-1 if program == "mosquitto" else 0]
        assert "r" * reads + "w" * writes == expected, (user, client_id, topic)
        client.disconnect()
