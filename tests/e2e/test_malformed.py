"""The tables of packets, over sockets: a malformed one closes its connection, and a bent one does not."""
from typing import NamedTuple

import pytest

from harness import ROOT, V5, V31, V311, Packet, Reason, Type
from harness.connection import Closed
from harness.packets import take_packet

VERSIONS = {"3.1": V31, "3.1.1": V311, "5": V5}


class Row(NamedTuple):
    clause: str
    data: bytes
    reason: int
    description: str

    def begins_with(self, kind):
        return self.data[0] >> 4 == kind


def read_table(name):
    lines = (ROOT / "tests/data" / name).read_text().splitlines()
    return [[cell.strip() for cell in line.split("|")] for line in lines if line and line[0] != "#"]


def bent_rows(version, sender):
    """(bytes, the packet that they mean, description), but for those that end a connection anyway."""
    for of_version, of_sender, data, meant, description in read_table("bent_packets.txt"):
        packet = take_packet(bytearray.fromhex(meant), VERSIONS[of_version])
        ends = packet.type == Type.DISCONNECT or (packet.type == Type.CONNACK and packet.reason)
        if (of_version, of_sender) == (version, sender) and not ends:
            yield bytes.fromhex(data), packet, description


def rows(version, sender):
    table = read_table("malformed_packets.txt")
    chosen = [Row(clause, bytes.fromhex(data), int(reason, 16), description)
              for clause, of_version, of_sender, data, reason, description in table
              if (of_version, of_sender) == (version, sender)]
    assert chosen
    return chosen


def last_words(connection):
    """Waits for the close, and returns the refusals and DISCONNECTs that came before it."""
    connection.wait_closed()
    return [(packet.type, packet.reason) for packet in connection.history
            if packet.type == Type.DISCONNECT or (packet.type == Type.CONNACK and packet.reason)]


def right_answers(row, version):
    if not row.begins_with(Type.CONNECT):
        return [[(Type.DISCONNECT, row.reason)] if version == V5 else []]
    if row.reason == Reason.BAD_VERSION:
        # What the client speaks is unknown, so either form of the refusal will do.
        refusals = [[(Type.CONNACK, code)] for code in (Reason.V3_BAD_VERSION, Reason.BAD_VERSION)]
        return refusals + [[]] * ("name" in row.description)
    if row.data[0] != Type.CONNECT << 4:
        return [[], [(Type.CONNACK, row.reason)]]  # refused before the version was read
    return [[(Type.CONNACK, row.reason)] if version == V5 else []]


@pytest.mark.parametrize("name", VERSIONS)
def test_malformed_packet_from_a_device(site, broker, gateway, name):
    version, wrong = VERSIONS[name], []
    bystander = site.subscriber(gateway, "bystander", "#")

    for number, row in enumerate(rows(name, "client")):
        print(row.clause, row.description)
        device = site.open(gateway, version)
        if not row.begins_with(Type.CONNECT):
            assert device.login(f"device-{number}").reason == Reason.SUCCESS
        device.send(row.data)
        if (answer := last_words(device)) not in right_answers(row, version):
            wrong.append(f"{row.clause}, {row.description}: {answer}")
        device.close()

    assert wrong == []
    bystander.publish("alive", "end")
    assert bystander.texts_until() == []
    assert broker.count("protocol error") == broker.count("malformed packet") == 0


@pytest.mark.parametrize("name", ["3.1.1", "5"])
def test_malformed_packet_from_the_broker(site, name):
    broker, wrong = site.mock_broker(), []
    gateway = site.gateway(broker, upstream={"protocol": name})
    bystander = site.connect(gateway, "bystander")
    broker.ignore(Type.CONNECT)

    for number, row in enumerate(rows(name, "server")):
        print(row.clause, row.description)
        device = site.open(gateway)
        device.send(device.connect_packet(f"device-{number}"))
        peer = broker.next_peer(f"device-{number}")
        logged_in = not row.begins_with(Type.CONNACK)
        if logged_in:
            peer.accept()
            device.expect(Type.CONNACK, reason=Reason.SUCCESS)
        peer.send(row.data)
        if row.begins_with(Type.PUBLISH):  # a close would only bring it again
            gateway.wait_drops(device=f"device-{number}", reason="malformed")
            device.ping()
            assert device.seen(Type.PUBLISH) == [] and not peer.closed
            continue

        told = [(Type.DISCONNECT, row.reason)] if name == "5" else []
        if (answer := last_words(peer)) != told and (logged_in or answer):
            wrong.append(f"{row.clause}, {row.description}: {answer}")
        device.wait_closed()
        assert device.seen(Type.PUBLISH) == []

    assert wrong == []
    assert bystander.publish("alive").reason == Reason.SUCCESS


@pytest.mark.parametrize("name", ["3.1.1", "5"])
def test_bent_packet_from_a_device_is_taken(site, broker, gateway, name):
    cloud = site.subscriber(broker, "cloud", "t")
    for number, (data, meant, description) in enumerate(bent_rows(name, "client")):
        print(description)
        device = site.open(gateway, VERSIONS[name])
        if meant.type != Type.CONNECT:
            device.login(f"device-{number}")
        device.send(data)
        device.publish("t", "end")
        assert cloud.texts_until() == ["x"] * (meant.type == Type.PUBLISH)
        device.disconnect()


@pytest.mark.parametrize("name", ["3.1.1", "5"])
def test_bent_packet_from_the_broker_is_taken(site, name):
    broker = site.mock_broker()
    gateway = site.gateway(broker, upstream={"protocol": name})
    broker.ignore(Type.CONNECT)
    for number, (data, meant, description) in enumerate(bent_rows(name, "server")):
        print(description)
        device = site.open(gateway)
        device.send(device.connect_packet(f"device-{number}"))
        peer = broker.next_peer(f"device-{number}")
        if meant.type != Type.CONNACK:
            peer.accept()
        peer.send(data)
        peer.publish("t", "end")
        got = [(message.topic, message.properties.keys()) for message in device.receive_until()]
        assert got == [(meant.topic, meant.properties.keys())] * (meant.type == Type.PUBLISH)


@pytest.mark.parametrize("name", VERSIONS)
def test_mosquitto_takes_no_more_of_the_malformed_packets_than_stray_answers(site, broker, name):
    for number, row in enumerate(rows(name, "client")):
        if row.data[0] >> 4 in (Type.SUBACK, Type.UNSUBACK, Type.PINGRESP):
            continue
        print(row.clause, row.description)
        client = site.open(broker, VERSIONS[name])
        if not row.begins_with(Type.CONNECT):
            client.login(f"client-{number}")
        client.send(row.data)
        with pytest.raises(Closed):
            client.ping()


def test_first_packet_must_be_connect(site, gateway):
    device = site.open(gateway)
    device.send(Packet(Type.PINGREQ))
    device.wait_closed()
    assert device.history == []


def test_second_connect_is_a_protocol_error(site, gateway):
    device = site.connect(gateway, "device")
    device.send(device.connect_packet("device"))
    assert device.wait_closed() == Reason.PROTOCOL_ERROR


def test_session_expiry_cannot_begin_in_disconnect(site, gateway):
    device = site.connect(gateway, "device")
    device.send(Packet(Type.DISCONNECT, properties={"session_expiry": 60}))
    assert device.wait_closed() == Reason.PROTOCOL_ERROR
