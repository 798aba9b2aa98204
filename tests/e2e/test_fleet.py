"""Gateways that are watched and given orders through a real Mosquitto."""
import hashlib
import json
import os
import signal

import pytest

from harness import wait_until
from harness.fleet import Fleet, Key, policy_with
from harness.gateway import run_freshgate
from harness.tls import Authority, secure_mosquitto
from stale.clock import Machine, WallClock
from stale.disk import SlowDisk

POLICY, CANCEL = "fleet/a/orders/policy", "fleet/a/orders/cancel"


@pytest.fixture
def fleet(site, broker):
    return Fleet(site, broker)


def column(rows, key):
    return {name: row.get(key) for name, row in rows.items()}


def answer_to(fleet, gateway, order, topic=POLICY):
    """The log's record of what the gateway made of these bytes."""
    mark = gateway.mark()
    fleet.watcher.publish(topic, order)
    return gateway.wait_log(since=mark, order=hashlib.sha256(order.partition(b"\n")[2]).hexdigest()[:16])


def test_forty_gateways_take_a_policy_though_one_is_offline_and_one_refuses(site, fleet):
    names = [f"site-{number:02}" for number in range(40)]
    stranger = Key(site.folder, "stranger")
    gateways = {
        name: fleet.add(name, start=False, bridged=number % 2, admin=False,
                        keys=[stranger.public] if name == "site-20" else None,
                        upstream={"protocol": "3.1.1" if number % 3 == 0 else "5"}).launch()
        for number, name in enumerate(names)}
    [old] = {fleet.wait_status(name, online=True)["policy_version"] for name in names}
    gateways["site-07"].kill()
    assert fleet.wait_status("site-07", online=False) == {"online": False}
    assert fleet.push(policy_with("1m"), to="fleet/site-07")[0] == 1

    status, rows = fleet.push(policy_with("30s"))
    assert status == 1
    assert column(rows, "result") == {**dict.fromkeys(names, "done"), "site-07": "offline",
                                      "site-20": "refused"}
    assert "trusted_keys" in rows["site-20"]["detail"]
    new = rows["site-00"]["policy_version"]
    assert new != old

    gateways["site-07"].start()
    fleet.wait_status("site-07", policy_version=new)
    gateways["site-07"].wait_log("order carried out")
    assert len(gateways["site-07"].records("reloaded")) == 1, "it took the policy in between too"
    status, rows = fleet.rows("status")
    assert status == 0
    assert column(rows, "policy_version") == {**dict.fromkeys(names, new), "site-20": old}
    for name, gateway in gateways.items():
        assert gateway.policy_file.read_text() == policy_with("1h" if name == "site-20" else "30s")
        gateway.send_signal(signal.SIGTERM)
    for name, gateway in gateways.items():
        assert gateway.wait_exit() == 0
        fleet.wait_status(name, online=False)


def test_bad_orders_are_refused_and_recorded_across_a_crash_with_a_wrong_clock(site, broker, fleet):
    machine = Machine(site.folder, synchronised=False)
    machine.set_clock(False, skip=-400 * 86400)
    gateway = fleet.add("a", env=machine.env, clock="auto")
    spy = site.subscriber(broker, "spy", POLICY)
    assert fleet.push(policy_with("30s"), "--valid-for", "1m")[0] == 0
    captured = spy.receive().payload
    mark = fleet.wait_status("a", online=True)["orders"]["mark"]
    gateway.kill()
    fleet.wait_status("a", online=False)
    gateway.start()
    fleet.wait_status("a", online=True)

    lax = policy_with("1d")
    orders = {"forged": captured.replace(b"30s", b"90s"),
              "replayed": captured,
              "misaddressed": fleet.key.seal("fleet/b", policy=lax),
              "older": fleet.key.seal("fleet/a", age=3600, policy=lax),
              "stale": fleet.key.seal("fleet/a", policy=lax, life_ms=1, mark=mark),
              "unknown_age": fleet.key.seal("fleet/a", policy=lax, life_ms=60000)}
    for result, order in orders.items():
        assert answer_to(fleet, gateway, order)["result"] == result
    gateway.stop()
    fleet.wait_status("a", online=False)
    assert gateway.policy_file.read_text() == policy_with("30s")
    recorded = json.loads((gateway.state_dir / "orders.json").read_text())["refusals"]
    assert [refusal["result"] for refusal in recorded] == list(orders)

    # One with a life waits for the time, which is not known yet when the gateway returns.
    assert column(fleet.push(policy_with("10s"), "--valid-for", "1h")[1], "result") == {"a": "offline"}
    machine.reboot(synchronised=False)
    gateway.start().wait_log("order refused", result="unknown_age")
    machine.set_clock(synchronised=True)
    gateway.wait_log("order carried out")
    assert gateway.policy_file.read_text() == policy_with("10s")


@pytest.mark.parametrize("killed", [False, True])
def test_no_result_is_told_before_it_is_on_disk(site, fleet, killed):
    disk = SlowDisk(site.folder)
    gateway = fleet.add("a", env=disk.env)
    order = fleet.key.seal("fleet/a", policy=policy_with("30s"))
    with disk.holding('"result":"done"'):
        fleet.watcher.publish(POLICY, order, retain=True)
        disk.wait_held()
        fleet.watcher.publish(POLICY, order)
        # Its refusal brings a line in the log, and a status, that are later than the held write.
        assert answer_to(fleet, gateway, order.replace(b"30s", b"90s"))["result"] == "forged"
        orders = fleet.wait_orders("a", lambda orders: orders["refused"])
        assert (orders["last_policy"]["result"], orders["refused"]) == ("begun", 1)
        assert '"done"' not in json.dumps(orders) and gateway.records("order carried out") == []
        if killed:
            gateway.kill()
    if killed:
        gateway.start()
    fleet.wait_orders("a", lambda orders: orders["last_policy"]["result"] == "done")
    gateway.wait_log("order carried out")
    gateway.kill()
    recorded = json.loads((gateway.state_dir / "orders.json").read_text())["policy"]["taken"]
    assert [answer["result"] for answer in recorded] == ["done"]


def test_an_earlier_policy_that_is_left_at_the_broker_is_recorded_as_a_replay(site, broker, fleet):
    gateway = fleet.add("a")
    spy = site.subscriber(broker, "spy", POLICY)
    for ttl in ("1d", "30s"):
        assert fleet.push(policy_with(ttl))[0] == 0
    gateway.stop()
    fleet.watcher.publish(POLICY, spy.receive().payload, retain=True)
    gateway.start().wait_log("order refused", result="replayed")
    assert gateway.policy_file.read_text() == policy_with("30s")


def test_a_site_without_a_journal_does_not_pass_for_one_without_the_command(fleet):
    fleet.add("a", journal={"history": 0})
    row = fleet.cancel("open")[1]["a"]
    assert row["result"] == "refused" and "journal is off" in row["detail"]


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 20), os.unlink], ids=["cut", "deleted"])
def test_a_damaged_record_lets_no_old_order_in(fleet, damage):
    gateway = fleet.add("a")
    old = fleet.key.seal("fleet/a", policy=policy_with("1d"))
    gateway.stop()
    fleet.wait_status("a", online=False)
    damage(gateway.state_dir / "orders.json")
    gateway.start().wait_log("record of orders lost")
    fleet.wait_status("a", online=True)
    assert answer_to(fleet, gateway, old)["result"] == "older"
    assert fleet.push(policy_with("30s"))[0] == 0


def test_a_laptop_with_a_wrong_clock_neither_locks_others_out_nor_sees_silence(site, fleet):
    online, offline = fleet.add("a", limits={"max_packet_size": "1MiB"}), fleet.add("b")
    clock = WallClock(site.folder)
    clock.set_offset(3650 * 86400)
    assert fleet.push(policy_with("1d"), env={**os.environ, **clock.env})[0] == 0
    assert fleet.rows("status", env={**os.environ, **clock.env})[0] == 0
    offline.stop()
    fleet.wait_status("b", online=False)
    for ttl in ("1m", "30s"):
        assert column(fleet.push(policy_with(ttl))[1], "result") == {"a": "done", "b": "offline"}
    too_large = json.dumps({"rules": [], "description": "x" * 2**20})
    assert column(fleet.push(too_large, to="fleet/a")[1], "result") == {"a": "not_sent"}
    offline.start().wait_log("order carried out")
    assert online.policy_file.read_text() == offline.policy_file.read_text() == policy_with("30s")


def test_an_order_is_checked_by_the_gateway_and_reads_no_file(site, fleet):
    gateway = fleet.add("a")
    (gateway.folder / "private.json").write_text('{"rules": [], "hidden": 1}')

    def refusal(**policy):
        answer = answer_to(fleet, gateway, fleet.key.seal("fleet/a", policy=json.dumps(policy)))
        assert answer["result"] == "failed"
        return answer["detail"]

    def in_zone(zone):
        rule = {"topics": ["t"], "kind": "command", "ttl": "1m",
                "timestamp": {"field": "/t", "zone": zone}}
        return refusal(rules=[rule]).replace(zone, "")

    assert "fails 1 of its own tests" in refusal(rules=[], tests=[{"topic": "t", "expect": "drop"}])
    assert refusal(include="private.json") == refusal(include="absent.json")
    assert "cannot include files" in refusal(include="private.json")
    # A zone's file by another way than its name is as unknown as one that does not exist.
    for zone in ("../zoneinfo/UTC", "/usr/share/zoneinfo/UTC", "../../../etc/passwd", "leapseconds", "Etc"):
        assert in_zone(zone) == in_zone("Mars/Olympus")
    assert gateway.policy_file.read_text() == policy_with("1h")
    table = fleet.run("status")
    assert table.returncode == 1 and "refused its last policy" in table.stdout

    local = fleet.run("push", gateway.folder / "private.json", "--key", fleet.key.private)
    assert local.returncode == 2 and "hidden" in local.stderr
    assert fleet.push('{"include": "tasmota"}')[0] == 0
    version = fleet.rows("status")[1]["a"]["policy_version"]
    assert gateway.api("status").json()["policy"]["etag"] == f'"{version}"'


def test_a_push_stops_when_a_first_site_fails(fleet):
    a, b, c = fleet.add("a"), fleet.add("b", keys=[]), fleet.add("c")
    status, rows = fleet.push(policy_with("30s"), "--first", "2")
    assert (status, column(rows, "result")) == (1, {"a": "done", "b": "refused", "c": "skipped"})
    assert rows["b"]["reason"] == "off"
    assert c.policy_file.read_text() == policy_with("1h")

    b.config["upstreams"][0]["control"]["trusted_keys"] = [fleet.key.public]
    b.wait_log("reloaded", b.reload())
    assert fleet.push(policy_with("20s"), "--first", "2", "--pause", "100ms")[0] == 0
    assert {gateway.policy_file.read_text() for gateway in (a, b, c)} == {policy_with("20s")}


def test_a_site_that_is_online_only_in_the_brokers_memory_is_silent(fleet):
    gateway = fleet.add("a")
    left_behind = {**fleet.wait_status("a", online=True), "clock": {"now_ms": 0}}
    fleet.watcher.publish('fleet/b"\\/status', json.dumps(left_behind), retain=True)
    fleet.watcher.publish("fleet/lamp/status", '{"on": true}', retain=True)
    status, rows = fleet.rows("status", "--timeout", "2s")
    assert (status, column(rows, "state")) == (1, {"a": "online", 'b"\\': "silent"})

    gateway.policy_file.write_text("{")
    gateway.reload()
    fleet.wait_status("a", alarms=["reload_failed"])
    metrics = fleet.run("status", "--prometheus", "--timeout", "2s")
    assert metrics.returncode == 0
    assert {'freshgate_site_online{site="fleet/a"} 1', r'freshgate_site_online{site="fleet/b\"\\"} 0',
            'freshgate_site_alarm{site="fleet/a",alarm="reload_failed"} 1'} <= set(metrics.stdout.split("\n"))


def test_the_desk_logs_in_over_tls_and_names_what_stops_it(site):
    authority = Authority(site)
    broker, secure = secure_mosquitto(site, "mqtts", authority.server(), users={"desk": "pw", "g": "pw"},
                                      settings=[f"cafile {authority.cert}", "require_certificate true"],
                                      acl="user g\ntopic readwrite fleet/#\nuser desk\ntopic read fleet/#")
    password, key = site.folder / "password", Key(site.folder, "operations")
    password.write_text("pw\r\n")
    site.gateway(broker, upstream={"login": {"client_id": "a", "username": "g", "password_file": password},
                                   "control": {"topic": "fleet/a"}})
    wait_until(lambda: broker.count("'fleet/a/status'"), "the status")
    own = authority.issue("desk")
    way = ["--broker", secure, "--ca", authority.cert, "--cert", own.cert, "--cert-key", own.key,
           "--username", "desk", "--password-file", password, "--to", "fleet/a"]
    assert "1 of 1 site online" in run_freshgate("fleet", "status", *way).stdout
    denied = run_freshgate("fleet", "cancel", "--id", "1", "--key", key.private, *way)
    assert denied.returncode == 1 and "not authorized" in denied.stdout
    password.write_text("wrong")
    refused = run_freshgate("fleet", "status", *way)
    assert refused.returncode == 2 and "refuses the login" in refused.stderr


@pytest.mark.parametrize("bridged", [False, True])
def test_a_waiting_command_is_cancelled_from_the_desk(site, fleet, bridged):
    gateway, _ = fleet.add("a", bridged=bridged), fleet.add("b")
    site.absent_device(gateway, "gate", "gate/cmd")
    for command_id in ("open 1&2", "kept"):
        fleet.watcher.publish("gate/cmd", json.dumps({"id": command_id}))
    gateway.wait_queued("gate", queue=2)

    status, rows = fleet.cancel("open 1&2")
    assert (status, column(rows, "result")) == (0, {"a": "done", "b": "not_found"})
    assert fleet.cancel("never sent")[0] == 1
    stale = fleet.key.seal("fleet/a", age=301, cancel="kept", life_ms=300000)
    assert answer_to(fleet, gateway, stale, CANCEL)["result"] == "stale"
    gate = site.connect(gateway, "gate", persistent=True)
    assert json.loads(gate.receive().payload) == {"id": "kept"}
    assert [drop["reason"] for drop in gateway.drops()] == ["cancelled"]
    status, rows = fleet.cancel("kept", to="fleet/a")
    assert status == 1 and "too late" in rows["a"]["detail"]
    assert min(fleet.wait_status("a", online=True)["uplink"].values()) > 0


def test_a_command_is_cancelled_after_the_journal_has_let_its_story_go(site, fleet):
    gateway = fleet.add("a", journal={"history": 10})
    site.absent_device(gateway, "gate", "gate/#")
    fleet.watcher.publish("gate/cmd", json.dumps({"id": "far"}))
    fleet.watcher.publish_all("gate/news", ["between"] * 1000)  # more than the store examines at once
    for command_id in ("near", "kept"):
        fleet.watcher.publish("gate/cmd", json.dumps({"id": command_id}))
    gateway.wait_queued("gate", queue=1003)
    panel = site.connect(gateway, "panel")
    gateway.policy_file.write_text(json.dumps({"rules": [
        {**json.loads(policy_with("1h"))["rules"][0], "clients": ["gate"]},
        {"topics": ["other"], "kind": "command", "ttl": "1h"}]}))
    gateway.wait_log("reloaded", gateway.reload())

    def forgotten():
        panel.publish_all("other", ["x" * 128] * 100)
        return gateway.api("commands?device=gate").json()["commands"] == []

    wait_until(forgotten, "the stories to go")
    assert fleet.cancel("far")[1]["a"]["detail"] == "1 cancelled"
    assert run_freshgate("cancel", "--id", "near", "--state-dir", gateway.state_dir).returncode == 0
    gate = site.connect(gateway, "gate", persistent=True)
    assert gate.texts_until('{"id": "kept"}') == ["between"] * 1000
