"""Changing the configuration and the policy of a running gateway."""
import concurrent.futures
import json
import re
import shutil
import signal
import stat

import pytest

from harness import wait_until
from harness.gateway import run_freshgate
from harness.operating import (GATE, STALE, STAMPED, bound_by_modes, call, connect_device, policy_text,
                               wait_history, with_policy_file)

LENIENT = "// as first written\r\n" + policy_text(GATE)
STRICT = policy_text(GATE, STAMPED)
MISSPELT = policy_text({**GATE, "tll": "1s"})
FAILING = policy_text(GATE, STAMPED, tests=[{"topic": "site/1/cmd", "retain": True, "expect": "deliver"}])


@pytest.fixture
def gateway(site, broker):
    return with_policy_file(site, broker, LENIENT)


def by_signal(gateway):
    """Each way to reload returns why it failed, or nothing."""
    def counts():
        return re.findall(r"^freshgate_reloads_total.*", gateway.http("/metrics").text, re.MULTILINE)

    before = counts()
    gateway.send_signal(signal.SIGHUP)
    wait_until(lambda: counts() != before, "the end of the reload")
    return call(gateway, "status")["last_reload"]["error"]


def by_command(gateway):
    result = run_freshgate("reload", "--state-dir", gateway.state_dir)
    assert result.returncode in (0, 2)
    return result.stderr if result.returncode else None


def by_api(gateway):
    response = gateway.api("reload", "POST")
    assert response.status in (200, 422)
    return response.json().get("error")


def in_force(gateway):
    return gateway.api("policy").text


def on_disk(gateway):
    return gateway.policy_path.read_bytes().decode()


@pytest.mark.parametrize("reload", [by_signal, by_command, by_api])
def test_a_reload_is_all_or_nothing_and_keeps_devices(site, broker, gateway, reload):
    device = connect_device(site, gateway, "pump", "site/#")
    sender = site.connect(broker, "sender")

    def stale_arrives():
        sender.publish("site/1/stamped", STALE)
        sender.publish("site/1/note", "end")
        return device.texts_until("end") == [STALE]

    def refused(cause):
        gateway.write_config()
        assert cause in reload(gateway)
        gateway.wait_for(lambda: any(cause in line["detail"] for line in gateway.records("reload failed")),
                         "the log to say why")
        status = call(gateway, "status")
        assert cause in status["last_reload"]["error"] and status["alarms"][0]["name"] == "reload_failed"
        assert status["store"]["limit_bytes"] == 2 ** 30 and in_force(gateway) == LENIENT and stale_arrives()

    gateway.config["limits"] = {"store_size": "512MiB"}
    for text, cause in [(MISSPELT, 'did you mean "ttl"'), (FAILING, "expected deliver"), ("", "policy.json")]:
        gateway.policy_path.write_text(text)
        refused(cause)
    gateway.policy_path.write_text(STRICT)
    listen = gateway.config["admin"]["listen"]
    gateway.config["admin"]["listen"] = f"127.0.0.1:{site.port()}"
    refused("restart")

    gateway.config["admin"]["listen"] = listen
    gateway.write_config()
    assert reload(gateway) is None
    status = call(gateway, "status")
    assert (status["alarms"], status["store"]["limit_bytes"]) == ([], 2 ** 29)
    assert not stale_arrives()


def test_another_broker_takes_a_restart(site, broker, gateway):
    other = site.mock_broker()
    gateway.config["upstreams"][0]["urls"] = [other.url]
    gateway.write_config()
    assert "only a restart can change upstreams[].urls" in by_command(gateway)
    assert call(gateway, "status")["upstreams"][0]["url"] == broker.url
    site.connect(gateway.restart(), "pump")
    assert len(other.peers_of("pump")) == 1


def test_a_reload_takes_up_new_time_zones(site, broker):
    zones = site.small_disk("1m")  # skips the test where nothing can be mounted

    def install(name, like):
        shutil.copy(f"/usr/share/zoneinfo/{like}", zones / name)

    def noon_in(zone):
        gateway.policy_path.write_text(policy_text({**GATE, "timestamp": {"field": "/at", "zone": zone}}))
        call(gateway, "reload", "POST")
        trial = {"topic": "site/1/cmd", "payload": {"at": "2030-01-01 12:00:00"}}
        return call(gateway, "explain", "POST", trial)["issued_at_ms"] // 3_600_000 % 24

    install("Island", like="Etc/GMT-1")
    gateway = with_policy_file(site, broker, LENIENT, prefix=[
        "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/share/zoneinfo && exec "$@"', zones])
    assert noon_in("Island") == 11
    install("Island", like="Etc/GMT-2")
    install("Reef", like="Etc/GMT-3")
    assert (noon_in("Island"), noon_in("Reef")) == (10, 9)


def test_a_stricter_policy_applies_to_what_is_queued(site, broker, gateway):
    site.absent_device(gateway, "pump", "site/#")
    sender = site.connect(broker, "sender")
    for topic, payload in [("site/1/stamped", STALE), ("site/1/cmd", "open"), ("site/1/note", "end")]:
        sender.publish(topic, payload)
    gateway.wait_queued("pump", 3)

    def countdown_is_shorter():
        command = call(gateway, "devices/{id}/queue", id="pump")["messages"][1]
        return command["rule"] == "brief" and command["remaining_ms"] <= 120_000

    call(gateway, "policy", "PUT", policy_text({**GATE, "name": "brief", "ttl": "2m"}))
    wait_until(countdown_is_shorter, "the queue to show the new deadline")
    call(gateway, "policy", "PUT", policy_text({**GATE, "ttl": "1ms"}, STAMPED))
    assert {drop["reason"] for drop in wait_history(gateway, 2)} == {"timestamp_stale", "ttl_exceeded"}
    assert site.connect(gateway, "pump", persistent=True).texts_until("end") == []


def test_a_hundred_reloads_under_load_lose_nothing(site):
    broker = site.mosquitto(verbose=False, settings=["max_queued_messages 0"])
    gateway = with_policy_file(site, broker, LENIENT)
    devices = [connect_device(site, gateway, f"pump-{number}", "site/1/cmd", qos=1) for number in range(3)]
    site.absent_device(gateway, "away", "site/1/cmd")
    sender = site.connect(broker, "sender")
    listener = site.subscriber(broker, "listener", "up")
    texts = []
    for number in range(100):
        # These are still on their way, in both directions and to the disk, when the reload comes.
        for _ in range(10):
            texts.append(str(len(texts)))
            sender.send_publish("site/1/cmd", texts[-1])
            devices[0].send_publish("up", texts[-1])
        text = policy_text({**GATE, "ttl": f"{600 + number}s"})
        if number % 2:
            call(gateway, "policy", "PUT", text)
        else:
            gateway.policy_path.write_text(text)
            assert (by_signal if number % 4 else by_api)(gateway) is None

    assert 'freshgate_reloads_total{outcome="succeeded"} 100\n' in gateway.http("/metrics").text
    assert broker.count("New client connected") == 6
    sender.publish("site/1/cmd", "end")
    devices[0].publish("up", "end")
    for client in (*devices, listener, site.connect(gateway, "away", persistent=True)):
        assert client.texts_until("end") == texts
    assert call(gateway, "status")["messages"]["dropped"] == 0


def test_put_keeps_the_text_the_mode_and_the_link(gateway):
    real = gateway.folder / "real.json"
    gateway.policy_path.rename(real)
    gateway.policy_path.symlink_to(real.name)
    real.chmod(0o640)
    before = set(gateway.folder.iterdir())
    text = '/* é */ {"rules": [\r\n\t{"topics": ["a"], "kind": "command", "ttl": 5}, // why\r\n]}'
    answer = call(gateway, "policy", "PUT", text, {"If-Match": gateway.api("policy").headers["ETag"]})
    assert on_disk(gateway) == in_force(gateway) == text
    assert (answer["rules"], answer["etag"]) == (1, gateway.api("policy").headers["ETag"])
    assert gateway.policy_path.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert set(gateway.folder.iterdir()) == before

    call(gateway, "policy", "PUT", STRICT.encode("utf-16"))
    call(gateway, "policy", "PUT", LENIENT)
    assert in_force(gateway.restart()) == LENIENT


def test_a_bad_policy_changes_nothing_and_neither_does_a_check(gateway):
    for route, method in [("policy", "PUT"), ("policy/check", "POST")]:
        findings = call(gateway, route, method, MISSPELT, status=422)
        assert 'did you mean "ttl"' in findings["error"]
        assert '"tll"' in MISSPELT.splitlines()[findings["line"] - 1]
        assert "expected deliver" in call(gateway, route, method, FAILING, status=422)["failures"][0]
        call(gateway, route, method, "", status=422)
    findings = call(gateway, "policy/check", "POST", policy_text(GATE, {**GATE, "name": "shadowed"}))
    assert (findings["rules"], len(findings["warnings"]), findings["read_only"]) == (2, 1, None)
    assert on_disk(gateway) == in_force(gateway) == LENIENT


@pytest.mark.parametrize("text", ["{}", '{"mode": "enforce"}'])
def test_a_policy_without_rules_is_refused_by_every_way_in(gateway, text):
    advice = 'write "rules": []'
    assert advice in call(gateway, "policy", "PUT", text, status=422)["error"]
    gateway.policy_path.write_text(text)
    assert advice in by_api(gateway) and in_force(gateway) == LENIENT
    inline = gateway.folder / "inline.json"
    inline.write_text(json.dumps({**gateway.config, "policy": json.loads(text)}))
    for file in (gateway.policy_path, gateway.config_path, inline):
        result = run_freshgate("check", file)
        assert result.returncode == 2 and advice in result.stderr


def test_put_overwrites_nobody_unasked(gateway):
    began_from = {"If-Match": gateway.api("policy").headers["ETag"]}
    drafts = [f"// {number}\n{STRICT}" for number in range(6)]
    with concurrent.futures.ThreadPoolExecutor(len(drafts)) as pool:
        statuses = list(pool.map(lambda text: gateway.api("policy", "PUT", text, began_from).status, drafts))
    assert statuses.count(200) == 1 and set(statuses) <= {200, 409, 412}
    call(gateway, "policy", "PUT", STRICT, began_from, status=412)
    assert on_disk(gateway) == in_force(gateway) == drafts[statuses.index(200)]

    gateway.policy_path.write_text(MISSPELT)
    assert call(gateway, "policy", "PUT", STRICT, status=409)["changed_on_disk"]
    assert on_disk(gateway) == MISSPELT
    call(gateway, "policy", "PUT", STRICT, overwrite="true")
    assert on_disk(gateway) == in_force(gateway) == STRICT


def test_put_is_undone_when_the_reload_fails(gateway):
    gateway.config["limitz"] = {}
    gateway.write_config()
    assert "limitz" in call(gateway, "policy", "PUT", STRICT, status=409)["error"]
    assert on_disk(gateway) == in_force(gateway) == LENIENT


def test_put_explains_an_inline_policy(site, broker):
    gateway = site.gateway(broker, rules=[GATE])
    assert gateway.api("policy").json() == {"rules": [GATE]}
    assert "no file of its own" in call(gateway, "policy", "PUT", STRICT, status=409)["error"]


def test_put_explains_what_is_read_only(site, broker):
    gateway = with_policy_file(site, broker, LENIENT, prefix=bound_by_modes())
    site.callback(gateway.folder.chmod, 0o755)
    for path, mode in [(gateway.policy_path, 0o444), (gateway.folder, 0o555)]:
        path.chmod(mode)
        error = call(gateway, "policy", "PUT", STRICT, status=409)["error"]
        assert f"{path} (Permission denied)" in error
        assert call(gateway, "policy/check", "POST", STRICT)["read_only"] == error
    assert on_disk(gateway) == LENIENT


def test_an_included_file_is_read_again_and_must_be_in_the_folder(site, gateway):
    part = gateway.folder / "part.json"
    part.write_text(policy_text(GATE))
    call(gateway, "policy", "PUT", policy_text(include=["part.json", "homie"]))
    assert call(gateway, "explain", "POST", {"topic": "site/1/cmd"})["rule"] == "gate"
    part.write_text(policy_text({**GATE, "name": "door"}))
    call(gateway, "reload", "POST")
    assert call(gateway, "explain", "POST", {"topic": "site/1/cmd"})["rule"] == "door"

    (site.folder / "outside.json").write_text(policy_text())
    (gateway.folder / "link.json").symlink_to(site.folder / "outside.json")
    for name, cause in [("link.json", "leads out"), ("../outside.json", "policy's folder"),
                        ("freshgate.json", "a configuration")]:
        assert cause in call(gateway, "policy/check", "POST", policy_text(include=name), status=422)["error"]
