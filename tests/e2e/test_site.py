"""A gateway that is its site's own server, with one connection to a real Mosquitto."""
import json
import signal
import subprocess

import pytest

from harness import V311, Reason, Will, wait_until
from harness.tls import Authority, add_listener, secure_mosquitto, tls_to

BRIDGE = [{"filter": "cmnd/#", "direction": "in", "remote_prefix": "site7/"},
          {"filter": "tele/#", "direction": "out", "remote_prefix": "site7/"},
          {"filter": "conf/#", "direction": "both", "remote_prefix": "site7/"}]
RULES = [{"name": "pump", "topics": ["cmnd/+/power"], "kind": "command", "ttl": "60s",
          "notify": {"topic": "tele/dropped/{client_id}"}}]


def wait_subscribed(broker):
    broker.wait_line("Sending SUBACK to site")
    broker.wait_line("site7/conf/#")


def unread_connections(server):
    shown = subprocess.run(["ss", "-Htn", "state", "established", f"sport = :{server.port}"],
                           capture_output=True, text=True, check=True).stdout
    return sum(line.split()[0] != "0" for line in shown.splitlines())


def retained(gateway):
    return {value["topic"]: value["payload"]["preview"] for value in gateway.api("retained").json()["values"]}


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_one_connection_carries_the_bridged_topics_without_echo(site, broker, protocol):
    gateway = site.site_gateway(broker, bridge=BRIDGE, rules=RULES, upstream={"protocol": protocol})
    wait_subscribed(broker)
    cloud = site.connect(broker, "cloud")
    cloud.subscribe("#", no_local=True)
    pump = site.subscriber(gateway, "pump", "#", version=V311)
    controller = site.connect(gateway, "controller")

    for topic in ("private", "cmnd/pump/power", "conf/a", "tele/level"):
        controller.publish(topic, "from here")
    assert [cloud.receive().topic for _ in range(2)] == ["site7/conf/a", "site7/tele/level"]
    for topic in ("site8/cmnd/pump/power", "site7/tele/level", "site7/conf/a", "site7/cmnd/pump/power"):
        cloud.publish(topic, "from there")
    cloud.publish("site7/cmnd/end", "end")

    assert [(message.topic, message.text) for message in pump.receive_until()][4:] == [
        ("conf/a", "from there"), ("cmnd/pump/power", "from there")]
    controller.publish("tele/end", "end")
    assert cloud.texts_until() == []
    assert broker.count(" as pump ") + broker.count(" as controller ") == 0


def test_no_echo_by_the_subscriptions_that_were_made_before_mqtt_5(site, broker):
    gateway = site.site_gateway(broker, bridge=BRIDGE, rules=RULES, upstream={"protocol": "3.1.1"})
    wait_subscribed(broker)
    gateway.config["upstreams"][0]["protocol"] = "5"
    gateway.restart()
    cloud = site.subscriber(broker, "cloud", "site7/conf/#")
    pump = site.subscriber(gateway, "pump", "conf/#")

    site.connect(gateway, "controller").publish("conf/a", "from here")
    assert cloud.receive().text == "from here"
    cloud.publish("site7/conf/end", "end")

    assert pump.texts_until() == ["from here"]


def test_a_request_is_answered_across_the_bridge_in_both_directions(site, broker):
    gateway = site.site_gateway(broker, bridge=BRIDGE, rules=RULES)
    wait_subscribed(broker)
    cloud = site.subscriber(broker, "cloud", "site7/tele/#")
    pump = site.subscriber(gateway, "pump", "cmnd/#")

    cloud.publish("site7/cmnd/pump/power", "on", response_topic="site7/tele/answer")
    pump.publish(pump.receive().properties["response_topic"], "is on")
    assert cloud.receive().topic == "site7/tele/answer"
    pump.publish("tele/ask", "time?", response_topic="cmnd/answer")
    cloud.publish(cloud.receive().properties["response_topic"], "noon")
    assert pump.receive().topic == "cmnd/answer"


def test_site_works_through_an_outage_and_a_crash(site):
    broker = site.mosquitto(persistence=True)
    site.subscriber(broker, "cloud", "site7/tele/#", persistent=True).disconnect()
    broker.stop()
    gateway = site.site_gateway(broker, bridge=BRIDGE, rules=RULES)
    site.absent_device(gateway, "pump", "cmnd/pump/#")
    controller = site.connect(gateway, "controller", will=Will("tele/controller", b"offline"))
    controller.publish("cmnd/pump/power", "too late", expiry=1)
    controller.publish("cmnd/pump/power", "start", retain=True)
    controller.publish("tele/level", "3.2", retain=True)
    gateway.wait_drops(reason="expired")
    gateway.wait_queued("site", spool=2)

    gateway.restart(kill=True)
    assert site.connect(gateway, "pump", persistent=True).receive().text == "start"
    assert retained(gateway) == {"tele/level": "3.2"}
    wait_until(lambda: "devices reach only each other" in gateway.api("status").text, "the alarm")
    broker.start()

    cloud = site.connect(broker, "cloud", persistent=True)
    heard = {message.topic: message.text for message in [cloud.receive() for _ in range(3)]}
    assert json.loads(heard.pop("site7/tele/dropped/pump"))["reason"] == "expired"
    assert heard == {"site7/tele/level": "3.2", "site7/tele/controller": "offline"}


def test_retained_values_from_the_cloud_are_right_after_an_outage(site, broker):
    cloud = site.connect(broker, "cloud")
    for name in ("same", "changed", "cleared", "forgotten"):
        cloud.publish(f"site7/conf/{name}", "old", retain=True)
    gateway = site.site_gateway(broker, bridge=BRIDGE)
    wait_until(lambda: len(retained(gateway)) == 4, "the replay")
    gateway.stop()
    cloud.publish("site7/conf/changed", "new", qos=0, retain=True)  # the broker does not queue these
    cloud.publish("site7/conf/cleared", "", qos=0, retain=True)
    cloud.ping()
    gateway.start()

    wait_until(lambda: "conf/cleared" not in retained(gateway), "the clear", timeout=60)
    answer = gateway.api("retained/clear", "POST", {"topic": "conf/forgotten", "upstream": "main"})
    assert answer.json()["cleared"]
    assert retained(gateway) == {"conf/same": "old", "conf/changed": "new"}


def test_what_finds_no_room_among_the_retained_is_recorded(site, broker):
    cloud = site.connect(broker, "cloud")
    gateway = site.site_gateway(broker, bridge=BRIDGE, limits={"max_state_values": 1})
    wait_subscribed(broker)
    sensor = site.connect(gateway, "sensor")
    sensor.publish("local/kept", "1", retain=True)
    sensor.publish("local/beyond", "2", retain=True)
    gateway.wait_drops(1, reason="queue_full")
    cloud.publish("site7/conf/beyond", "3", retain=True)
    gateway.wait_drops(2, reason="queue_full")

    assert {(drop["device"], drop["topic"]) for drop in gateway.drops()} == {
        ("sensor", "local/beyond"), ("site", "conf/beyond")}
    assert retained(gateway) == {"local/kept": "1"}
    assert "retained_full" in [alarm["name"] for alarm in gateway.api("status").json()["alarms"]]
    sensor.publish("local/kept", "", retain=True)
    wait_until(lambda: "retained_full" not in gateway.api("status").text, "the alarm's end")


def test_a_retained_command_passes_right_after_connecting_and_its_replay_never(site, broker):
    cloud = site.connect(broker, "cloud")
    cloud.publish("site7/cmnd/pump/power", "stale", retain=True)
    link = site.relay(broker)
    link.stall("down")
    gateway = site.site_gateway(link, bridge=BRIDGE, rules=RULES)
    pump = site.subscriber(gateway, "pump", "cmnd/#")
    link.resume()
    for connection in (1, 2):
        gateway.wait_drops(connection, reason="retained_command", topic="cmnd/pump/power")
        cloud.publish("site7/cmnd/pump/power", f"live {connection}", retain=True)
        assert pump.receive().text == f"live {connection}"
        broker.wait_count("Received PUBACK from site", 2 * connection)
        link.cut()
    assert retained(gateway) == {}


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_taking_over_a_bridges_session_neither_loses_nor_doubles_a_message(site, protocol):
    broker = site.mosquitto(settings=["max_inflight_messages 200"])
    old = site.subscriber(broker, "site", "site7/cmnd/#", "site7/conf/#", version=V311, persistent=True)
    old.disconnect()
    link = site.relay(broker)
    link.stall("down")
    gateway = site.site_gateway(link, bridge=BRIDGE, upstream={"protocol": protocol})
    pump = site.subscriber(gateway, "pump", "cmnd/#", qos=0)
    cloud = site.connect(broker, "cloud")
    broker.wait_count("Sending CONNACK to site", 2)
    # Mosquitto reads a packet of each client in turn, so those of the gateway will fall among these.
    broker.send_signal(signal.SIGSTOP)
    link.resume()
    numbers = [str(number) for number in range(100)]
    for text in (*numbers, "end"):
        cloud.send_publish("site7/cmnd/pump/count", text)
    wait_until(lambda: unread_connections(broker) == 2, "the gateway's packets")
    broker.send_signal(signal.SIGCONT)
    assert pump.texts_until() == numbers


@pytest.mark.parametrize("retain", [False, True])
def test_overlapping_filters_bring_a_command_once(site, broker, retain):
    bridge = [{"filter": name, "direction": "in"} for name in ("cmnd/+/power", "cmnd/pump/+")]
    gateway = site.site_gateway(broker, bridge=bridge, rules=RULES)
    broker.wait_count("Sending SUBACK to site", 4)
    pump = site.subscriber(gateway, "pump", "cmnd/#", "cmnd/pump/#")
    site.connect(broker, "cloud").publish_all("cmnd/pump/power", ["toggle", "toggle", "end"], retain=retain)
    assert pump.texts_until() == ["toggle", "toggle"]


def test_passwords_are_reloaded_and_the_gateways_own_is_never_shown(site):
    secret = "uplink-s3cret"
    broker = site.mosquitto(users={"site7": secret})
    own, users = site.folder / "cloud.password", site.folder / "passwd"
    own.write_text(f"wrong-{secret}\n")
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "pump", "first"], check=True)
    gateway = site.site_gateway(broker, bridge=BRIDGE, login={"username": "site7", "password_file": own},
                                access={"password_file": users})
    gateway.wait_alarm("refuses the gateway's own login")
    assert "refuses the gateway's own login" in gateway.api("status").text
    assert site.open(gateway).login("pump").reason == Reason.NOT_AUTHORIZED
    pump = site.connect(gateway, "pump", username="pump", password=b"first")

    own.write_text(f"{secret}\n")
    subprocess.run(["mosquitto_passwd", "-b", users, "pump", "second"], check=True)
    gateway.reload()

    assert pump.wait_closed() == Reason.NOT_AUTHORIZED
    site.connect(gateway, "pump", username="pump", password=b"second")
    wait_subscribed(broker)
    shown = [gateway.api(path).text for path in ("status", "devices", "devices/site", "policy")]
    assert secret not in "".join([*shown, gateway.http("/metrics").text, gateway.output()])
    files = [path for path in gateway.state_dir.rglob("*") if path.is_file()]
    assert all(secret.encode() not in path.read_bytes() for path in files)


def test_certificates_name_the_users_and_the_uplink_fails_over_to_wss(site):
    ca = Authority(site)
    broker, url = secure_mosquitto(site, "wss", ca.server())
    acl = site.folder / "acl"
    acl.write_text("pattern write tele/%u\npattern read cmnd/%u/#\n")
    gateway = site.site_gateway(f"mqtts://127.0.0.1:{site.port()}", url, bridge=BRIDGE, start=False,
                                upstream={"tls": {"ca": ca.cert}},
                                access={"certificate_user": "common_name", "acl_file": acl})
    door = add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=ca.cert)
    gateway.start()
    wait_subscribed(broker)
    cloud = site.subscriber(broker, "cloud", "site7/tele/#")

    assert site.open(gateway).login("p1", username="pump").reason == Reason.NOT_AUTHORIZED
    pump = site.subscriber(tls_to(door, ca, ca.issue("pump")), "p1", "#", username="valve")
    assert site.open(tls_to(door, ca, ca.issue("valve"))).login("p1").reason >= 0x80
    assert pump.publish("tele/valve", "forged").reason == Reason.NOT_AUTHORIZED
    pump.publish("tele/pump", "3.2")
    assert cloud.receive().text == "3.2"
    cloud.publish("site7/cmnd/valve/power", "not for the pump")
    cloud.publish("site7/cmnd/pump/power", "start")
    assert pump.receive().text == "start"


def test_the_will_of_a_revoked_certificate_is_not_published(site, broker):
    ca = Authority(site)
    revoked = site.folder / "revoked.pem"
    revoked.write_bytes(ca.revoke().read_bytes())
    gateway = site.site_gateway(broker, start=False, access={"certificate_user": "common_name"})
    door = add_listener(site, gateway, "mqtts", **ca.server().files, client_ca=ca.cert, crl=revoked)
    gateway.start()
    watcher = site.subscriber(tls_to(door, ca, ca.issue("watcher")), "watcher", "#")
    shown = ca.issue("stolen")
    stolen = site.connect(tls_to(door, ca, shown), "stolen", will=Will("status", b"forged"))
    good = site.connect(tls_to(door, ca, ca.issue("good")), "good", will=Will("status", b"end"))

    revoked.write_bytes(ca.revoke(shown).read_bytes())
    gateway.reload()
    stolen.wait_closed()
    good.close()
    assert watcher.texts_until() == []


def test_a_full_spool_raises_the_alarm_and_names_the_login(site):
    nowhere = f"mqtt://127.0.0.1:{site.port()}"
    gateway = site.site_gateway(nowhere, bridge=BRIDGE, limits={"queue_messages": 5})
    site.connect(gateway, "sensor").publish_all("tele/level", ["1"] * 6)
    alarms = {alarm["name"]: alarm["text"] for alarm in gateway.api("status").json()["alarms"]}
    assert '"site"' in alarms["queue_full"]
