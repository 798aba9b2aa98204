"""The same random conversation, straight at Mosquitto and through a gateway without rules, looks the same.
So does one at a site, which has no broker.

FRESHGATE_SEED replays one conversation; FRESHGATE_CONVERSATIONS sets how many are played.
"""
import dataclasses
import math
import os

import pytest

from harness import V5, V31, V311, Type, rounds
from harness.conversation import Player, compose

STEPS = 100
# By the protocol that the gateway speaks to the broker. 3.1.1 cannot carry what an MQTT 5 client says.
CLIENTS = {"5": (V31, V311, V311, V5, V5, V5), "3.1.1": (V31, V311, V311, V311)}


def without_packet_id(packet):
    return dataclasses.replace(packet, id=0)


def without_limits_of_the_hop(packet):
    limits = ("receive_maximum", "topic_alias_maximum", "maximum_packet_size")
    if packet.type != Type.CONNACK:
        return packet
    return dataclasses.replace(packet, properties={name: value for name, value in packet.properties.items()
                                                   if name not in limits})


def with_expiry_as_published(packet):
    if "expiry" not in packet.properties:
        return packet
    rounded = 1000 * math.ceil(packet.properties["expiry"] / 1000)
    return dataclasses.replace(packet, properties={**packet.properties, "expiry": rounded})


def with_one_qos_for_each_client(steps):
    for step in steps:
        if step.action == "subscribe":
            step.options["qos"] = int(step.client_id[-1]) % 3


# The whole list of what may differ.
ALLOWED_IN_A_PACKET = [
    without_packet_id,  # packet ids belong to one hop
    without_limits_of_the_hop,  # so do these limits
    with_expiry_as_published,  # the two plays do not take equally long
]
AVOIDED_OVER_MQTT_311 = [
    # Where filters overlap, Mosquitto 2.0 sends one copy at the QoS of the first, not the highest. If
    # that is 0 it queues the next for an absent client, but a held device does not look absent.
    with_one_qos_for_each_client,
]


def comparable(packet):
    for allow in ALLOWED_IN_A_PACKET:
        packet = allow(packet)
    return packet


def outcome(player, step):
    answer, heard = player.play(step)
    return {"answer": answer and comparable(answer),
            **{name: [comparable(message) for message in messages] for name, messages in heard.items()}}


def seeds():
    if seed := os.environ.get("FRESHGATE_SEED"):
        return [int(seed)]
    return range(rounds("FRESHGATE_CONVERSATIONS", 8, 4))


@pytest.mark.parametrize("seed", seeds())
def test_clients_see_what_they_would_see_at_the_broker(site, front, seed):
    protocol = "3.1.1" if seed % 4 == 3 else "5"
    alone, behind = site.mosquitto(), site.mosquitto()
    direct = Player(site, alone, alone)
    proxied = Player(site, front(behind, upstream={"protocol": protocol}), behind)
    steps, delivered = compose(seed, STEPS, CLIENTS[protocol]), 0
    for avoid in AVOIDED_OVER_MQTT_311 if protocol == "3.1.1" else ():
        avoid(steps)

    for number, step in enumerate(steps):
        print(number, step)
        expected, seen = outcome(direct, step), outcome(proxied, step)
        for name in expected:
            assert seen[name] == expected[name], f"{name} at step {number} of FRESHGATE_SEED={seed}"
        delivered += sum(len(expected[name]) for name in direct.clients)

    assert delivered, "the conversation showed nothing"


def with_a_will_only_where_mosquitto_keeps_to_mqtt(steps):
    """Mosquitto 2.0.11 discards the will of a connection that is taken over, unless its session ends."""
    connected = {}
    for step in steps:
        if step.action == "connect":
            if displaced := connected.get(step.client_id):
                resumes = not step.options.get("clean", not step.options["persistent"])
                if displaced.options["persistent"] and resumes:
                    displaced.options["will"] = None
            connected[step.client_id] = step
        elif step.action in ("disconnect", "vanish"):
            del connected[step.client_id]


def with_overlaps_that_can_be_compared(steps):
    """Mosquitto gives an older client the QoS of its first matching filter, and not the highest. For an
    absent MQTT 5 client it keeps only the copies above QoS 0."""
    for step in steps:
        if step.action == "subscribe":
            own_qos, modern = int(step.client_id[-1]) % 3, "no_local" in step.options
            step.options["qos"] = max(step.options["qos"], 1) if modern and own_qos else own_qos


def with_the_first_options_of_each_filter(steps):
    """Mosquitto 2.0.11 ignores No Local and Retain As Published in a subscription that replaces another."""
    first = {}
    for step in steps:
        if step.action == "subscribe" and "no_local" in step.options:
            options = {name: step.options[name] for name in ("no_local", "retain_as_published")}
            step.options.update(first.setdefault((step.client_id, *step.arguments), options))


def with_copies_merged(messages):
    """Where filters overlap, Mosquitto sends an MQTT 5 client a copy for each. MQTT allows both."""
    merged = []
    for message in messages:
        if not merged or (merged[-1].topic, merged[-1].payload) != (message.topic, message.payload):
            merged.append(message)
            continue
        first = merged.pop()
        ids = first.properties.get("subscription_ids", []) + message.properties.get("subscription_ids", [])
        properties = {**first.properties, **({"subscription_ids": sorted(ids)} if ids else {})}
        merged.append(dataclasses.replace(first, qos=max(first.qos, message.qos), properties=properties,
                                          retain=first.retain or message.retain))
    return merged


# With `with_copies_merged`, the whole list of how a site differs besides.
AVOIDED_AT_A_SITE = [with_a_will_only_where_mosquitto_keeps_to_mqtt, with_overlaps_that_can_be_compared,
                     with_the_first_options_of_each_filter]


def with_ids_in_order(message):
    ids = message.properties.get("subscription_ids")
    return dataclasses.replace(message, properties={**message.properties, "subscription_ids": sorted(ids)}
                               if ids else message.properties)


@pytest.mark.parametrize("seed", seeds())
def test_clients_of_a_site_see_what_they_would_see_at_mosquitto(site, seed):
    alone, cloud = site.mosquitto(), site.mosquitto()
    bridged = {"filter": "t/a/#", "direction": "both", "remote_prefix": "site/", "qos": 2}
    gateway = site.site_gateway(cloud, bridge=[bridged] if seed % 2 else [])
    direct, served = Player(site, alone, alone), Player(site, gateway, gateway)
    steps, delivered = compose(seed, STEPS, CLIENTS["5"]), 0
    for avoid in AVOIDED_AT_A_SITE:
        avoid(steps)

    for number, step in enumerate(steps):
        print(number, step)
        expected, seen = outcome(direct, step), outcome(served, step)
        where = f"at step {number} of FRESHGATE_SEED={seed}"
        assert seen.pop("answer") == expected.pop("answer"), where
        for name in expected:
            theirs, ours = with_copies_merged(expected[name]), list(map(with_ids_in_order, seen[name]))
            if step.action == "subscribe":  # retained messages have no order
                theirs, ours = (sorted(messages, key=lambda one: one.topic) for messages in (theirs, ours))
            assert ours == theirs, f"{name} {where}"
        delivered += sum(len(expected[name]) for name in direct.clients)

    assert delivered, "the conversation showed nothing"
