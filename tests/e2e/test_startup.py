"""Starting and stopping: what is refused with a sentence, and what is never lost over it."""
import contextlib
import json
import os
import socket
import sqlite3
import stat

import pytest

from harness import Reason, Will, numbers, wait_until
from harness.gateway import run_freshgate

RULE = {"name": "gate", "topics": ["cmd/#"], "kind": "command", "ttl": "30s"}


def refusal(gateway, prefix=()):
    """What the program says when it refuses to run the gateway's configuration."""
    result = run_freshgate("run", "--config", gateway.write_config(), prefix=prefix)
    assert result.returncode == 2, result.stderr
    return result.stderr


@pytest.fixture
def unstarted(site):
    return site.gateway(site.mock_broker(), start=False)


@pytest.fixture
def cloud(site, broker):
    return site.subscriber(broker, "cloud", "up/#")


@pytest.fixture
def loaded(site, broker, gateway, cloud):
    """A gateway that alone has three messages for an absent device."""
    site.absent_device(gateway, "device", "down")
    cloud.publish_all("down", numbers(3))
    broker.wait_count("Received PUBACK from device", 3)
    return gateway


def assert_nothing_lost(site, gateway):
    assert site.connect(gateway, "device", persistent=True).receive_texts(3) == numbers(3)


def test_runs_without_a_configuration_file(site, broker):
    gateway = site.gateway(start=False)
    policy = gateway.folder / "policy.json"
    policy.write_text(json.dumps({"rules": [RULE]}))
    gateway.launch("run", "--upstream", broker.url, "--listen", gateway.url, "--policy", policy,
                   "--state-dir", gateway.state_dir, "--admin", f"127.0.0.1:{gateway.admin_port}")
    gateway.wait_line("ready")
    device = site.subscriber(gateway, "device", "cmd/#")
    device.publish("cmd/gate", "open")
    assert device.receive().properties["expiry"] <= 30
    assert gateway.database.exists()


@pytest.mark.parametrize("redirection", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams_do_no_harm(site, broker, redirection):
    closing = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    gateway = site.gateway(broker, start=False, prefix=closing).launch()
    wait_until(lambda: run_freshgate("status", "--config", gateway.config_path).returncode == 0, "the start")
    site.connect(gateway, "device").ping()
    assert run_freshgate("status", "--config", gateway.config_path, prefix=closing).returncode == 0
    gateway.stop()


@pytest.mark.parametrize("change, named", [
    ({"listners": []}, ["listners", "listeners"]),
    ({"listeners": [{"url": "http://127.0.0.1:1"}]}, ["http"]),
    ({"upstreams": []}, ["upstream"]),
    ({"limits": {"queue_size": "lots"}}, ["queue_size", "lots"]),
    ({"policy": "nowhere.json"}, ["nowhere.json"]),
    ({"policy": {"rules": [{**RULE, "tll": 5}]}}, ["tll", "ttl"]),
    ({"policy": {"rules": [{**RULE, "topics": ["a/#/b"]}]}}, ["topics[0]", "last level"]),
    ({"policy": {"rules": [{"name": "gate", "topics": ["a"], "kind": "command"}]}}, ["ttl"]),
], ids=["typo", "scheme", "no upstream", "size", "no policy file", "typo in a rule", "filter", "no ttl"])
def test_bad_configuration_is_refused_by_run_and_by_check(unstarted, change, named):
    assert run_freshgate("check", unstarted.write_config()).returncode == 0
    unstarted.config.update(change)
    said = refusal(unstarted)
    check = run_freshgate("check", unstarted.config_path)
    assert check.returncode == 2
    for word in named:
        assert word in said and word in check.stdout + check.stderr


@pytest.mark.parametrize("text", [None, "", '{"listeners": ['], ids=["missing", "empty", "cut short"])
def test_unreadable_configuration_is_refused(tmp_path, text):
    path = tmp_path / "site.json"
    if text is not None:
        path.write_text(text)
    result = run_freshgate("run", "--config", path)
    assert result.returncode == 2 and "site.json" in result.stderr


def test_busy_port_is_refused_and_nothing_is_lost(site, loaded):
    loaded.stop()
    with socket.create_server((loaded.host, loaded.port)):
        said = refusal(loaded)
    assert str(loaded.port) in said and "in use" in said
    assert_nothing_lost(site, loaded.start())


def test_an_upstream_that_leads_back_to_the_gateway_is_not_dialled(site):
    # The check at the start can compare neither a name with an address nor the wildcard with loopback.
    gateway = site.gateway(start=False, limits={"max_connections": 20})
    gateway.config["upstreams"][0]["urls"] = [f"mqtt://0.0.0.0:{gateway.port}"]

    assert site.open(gateway.start()).login("device").reason == Reason.UNAVAILABLE
    assert "freshgate's own listener" in gateway.wait_log("broker unreachable")["detail"]
    assert 'freshgate_logins_total{outcome="refused"} 1\n' in gateway.http("/metrics").text


def test_unwritable_state_folder_is_refused(unstarted):
    unstarted.state_dir.mkdir(0o500)
    # Root may write anywhere, until it gives that right up.
    as_a_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    said = refusal(unstarted, prefix=as_a_user if os.geteuid() == 0 else ())
    assert str(unstarted.state_dir) in said and "permission denied" in said.lower()


def test_state_folder_that_is_a_file_is_refused(unstarted):
    unstarted.state_dir.write_text("precious")
    assert str(unstarted.state_dir) in refusal(unstarted)
    assert unstarted.state_dir.read_text() == "precious"


def test_second_process_on_the_same_folder_is_refused(site, broker, loaded):
    said = refusal(site.gateway(broker, start=False, state_dir=str(loaded.state_dir)))
    assert str(loaded.state_dir) in said and "another" in said
    assert broker.count("Sending CONNACK to device") == 1
    assert_nothing_lost(site, loaded)


def test_database_is_private(loaded):
    files = list(loaded.state_dir.glob("freshgate.db*"))
    assert loaded.database in files
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def swap_schema_version(gateway, version):
    with contextlib.closing(sqlite3.connect(gateway.database)) as database:
        before, = database.execute("PRAGMA user_version").fetchone()
        database.execute(f"PRAGMA user_version = {version}")
    return before


def test_newer_database_is_refused_untouched(site, loaded):
    loaded.stop()
    current = swap_schema_version(loaded, 1000)
    before = loaded.database.read_bytes()

    assert "newer" in refusal(loaded)

    assert loaded.database.read_bytes() == before
    swap_schema_version(loaded, current)
    assert_nothing_lost(site, loaded.start())


@pytest.mark.parametrize("damage", [
    lambda data: b"not a database" * 1000,
    lambda data: data[:len(data) // 2 + 100],
    lambda data: data[:4096] + b"\xa5" * (len(data) - 4096),
    lambda data: b"",
    lambda data: data[:18] + b"\x03" + data[19:],
], ids=["overwritten", "cut short", "pages destroyed", "emptied", "write version"])
def test_damaged_database_is_set_aside_and_service_resumes(site, loaded, cloud, damage):
    loaded.stop()
    damaged = damage(loaded.database.read_bytes())
    loaded.database.write_bytes(damaged)

    loaded.start().wait_alarm("damaged")

    assert any(path.is_file() and path != loaded.database and path.read_bytes() == damaged
               for path in loaded.state_dir.rglob("*"))
    site.absent_device(loaded, "other", "down")
    cloud.publish("down", "hello")
    loaded.wait_queued("other", 1)


@pytest.mark.parametrize("name, words", [("freshgate.db", "it is missing"),
                                         ("freshgate.db-wal", "log is missing|log was removed")])
def test_file_that_was_deleted_after_a_crash_raises_an_alarm(loaded, name, words):
    loaded.kill()
    (loaded.state_dir / name).unlink()

    loaded.start().wait_alarm(words)

    assert "store_damaged" in loaded.api("status").text


def test_clean_shutdown_tells_both_sides_and_keeps_the_queue(site, broker, loaded, cloud):
    live = site.connect(loaded, "live", will=Will("up/status", b"lost"))
    site.open(loaded)

    loaded.stop()

    assert live.wait_closed() == Reason.SHUTTING_DOWN
    assert cloud.receive().text == "lost"
    broker.wait_line("Received DISCONNECT from device")
    assert_nothing_lost(site, loaded.start())


def test_shutdown_does_not_wait_for_ever_for_a_dead_uplink(site, broker):
    uplink = site.relay(broker)
    gateway = site.gateway(uplink)
    device = site.connect(gateway, "device", persistent=True, will=Will("up/status", b"lost"))
    uplink.go_dead()
    device.send_publish("up/data")
    gateway.stop()
    device.wait_closed()
