"""The HTTP interface: who may ask, its caps, what it shows, and the metrics."""
import contextlib
import http.client
import json
import re
import select
import shutil
import socket
import ssl
import stat
import subprocess

import pytest

from harness import ROOT, TIMEOUT, Packet, Type, unavailable, wait_until
from harness.distance import Distance
from harness.gateway import run_freshgate
from harness.operating import GATE, STALE, STAMPED, STATE, call, connect_device, policy_text, wait_history
from harness.tls import Authority
from stale.disk import SlowDisk
from stale.network import Network


@pytest.fixture
def gateway(site, broker):
    return site.gateway(broker, rules=[GATE, STAMPED, STATE])


def open_socket(gateway):
    return socket.create_connection(("127.0.0.1", gateway.admin_port), TIMEOUT)


def read_all(sock):
    with sock, sock.makefile("rb") as stream:
        return stream.read()


def exchange(gateway, request):
    sock = open_socket(gateway)
    sock.sendall(request.encode())
    return read_all(sock).decode()


def all_pages(gateway, route, key, **query):
    page = call(gateway, route, **query)
    pages = [page[key]]
    while page["next"]:
        page = call(gateway, route, cursor=page["next"], **query)
        pages.append(page[key])
    return pages


def promtool(*arguments, text=None):
    if not shutil.which("promtool"):
        unavailable("promtool is not installed")
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True,
                            timeout=TIMEOUT)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_api_route_needs_the_token_which_outlives_a_restart(gateway):
    token = gateway.token()
    assert stat.S_IMODE((gateway.state_dir / "admin.token").stat().st_mode) == 0o600
    description = call(gateway, "openapi.json")
    assert description == json.loads((ROOT / "docs/openapi.json").read_text())
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            for headers in ({}, {"Authorization": f"Bearer {token[:-1]}x"}):
                response = gateway.http(path.replace("{id}", "x"), method.upper(), headers=headers)
                assert response.status == (200 if operation.get("security") == [] else 401), (method, path)
    assert gateway.http("/%61pi/v1/status").status == 401
    assert gateway.restart().token() == token
    assert call(gateway, "status")["ready"]
    assert token[:-1] not in gateway.output()


def test_host_names_are_refused_until_they_are_listed(gateway):
    named = {"Host": "gateway.example:8383"}
    for path in ("/", "/metrics", "/api/v1/status"):
        response = gateway.http(path, headers={**named, "Authorization": f"Bearer {gateway.token()}"})
        assert response.status == 403 and "admin.hosts" in response.json()["error"]
    gateway.config["admin"]["hosts"] = ["gateway.example"]
    gateway.write_config()
    call(gateway, "reload", "POST")
    assert gateway.http("/", headers=named).status == 200


def test_the_token_is_not_taken_from_another_machine_in_the_clear(site):
    site.adopt(Network())
    distance, ca = site.adopt(Distance(delay=0)), Authority(site)
    gateway = site.gateway(site.mock_broker(), start=False)
    gateway.config["admin"]["listen"] = f"{distance.near}:{gateway.admin_port}"
    gateway.start()

    def statuses(kind=http.client.HTTPConnection, **options):
        def status(path):
            way = kind(distance.far, gateway.admin_port, timeout=TIMEOUT, **options)
            with contextlib.closing(way):
                way.request("GET", path, headers={"Authorization": f"Bearer {gateway.token()}"})
                return way.getresponse().status

        return [status(path) for path in ("/metrics", "/healthz", "/readyz", "/", "/api/v1/status")]

    def change(**keys):
        gateway.config["admin"].update(keys)
        gateway.write_config()
        assert run_freshgate("reload", "--state-dir", gateway.state_dir).returncode == 0

    assert statuses() == [200, 200, 200, 403, 403]
    gateway.wait_alarm("in the clear.*admin.tls")
    change(private_network=True)
    assert statuses() == [200] * 5
    change(private_network=False, tls=ca.server().files)
    trust = ssl.create_default_context(cafile=ca.cert)
    trust.check_hostname = False
    assert statuses(http.client.HTTPSConnection, context=trust) == [200] * 5


def test_the_page_is_whole_and_under_a_strict_policy(gateway):
    waiting, seen = ["index.html"], set()
    while waiting:
        seen.add(name := waiting.pop())
        response = gateway.http(f"/{name}")
        assert response.text == (ROOT / "proxy/admin/page" / name).read_text()
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        waiting += set(re.findall(r'(?:src="|<link .*href="|(?:from|import) "\./)([^"]+)"',
                                  response.text)) - seen
    assert {"app.js", "base.css", "trial.js"} <= seen


def test_bad_requests_get_their_cause(gateway):
    head = f"Host: localhost\r\nAuthorization: Bearer {gateway.token()}\r\n"
    for request, status, cause in [
        ("hello\r\n\r\n", 400, "malformed HTTP"),
        ("GET /healthz HTTP/1.1\r\n\r\n", 400, "Host"),
        (f"GET /{'a' * 20000} HTTP/1.1\r\n{head}\r\n", 431, "16384"),
        (f"PUT /api/v1/policy HTTP/1.1\r\n{head}Content-Length: 5000000\r\n\r\n", 413, "4194304"),
        ("PUT /api/v1/policy HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900\r\n\r\n", 401, "Bearer"),
        (f"GET /api/v1/devices/100% HTTP/1.1\r\n{head}\r\n", 400, "%25"),
        (f"GET /api/v1/devices/a/b HTTP/1.1\r\n{head}\r\n", 404, "%2F"),
        (f"GET /api/v1/devices/nobody HTTP/1.1\r\n{head}\r\n", 404, '"nobody"'),
        (f"GET /../admin.token HTTP/1.1\r\n{head}\r\n", 404, "no such path"),
        (f"GET /api/v1/reload HTTP/1.1\r\n{head}\r\n", 405, "POST"),
        (f"GET /api/v1/drops?devise=a HTTP/1.1\r\n{head}\r\n", 400, 'did you mean "device"'),
        (f"GET /api/v1/drops?reason=expird HTTP/1.1\r\n{head}\r\n", 400, 'did you mean "expired"'),
        (f"GET /api/v1/drops?since=noon HTTP/1.1\r\n{head}\r\n", 400, "is not a time"),
        (f"GET /api/v1/drops?topic=a/%23/b HTTP/1.1\r\n{head}\r\n", 400, "filter"),
        (f"GET /api/v1/devices?limit=0 HTTP/1.1\r\n{head}\r\n", 400, "from 1 to 1000"),
    ]:
        answer_head, _, body = exchange(gateway, request).partition("\r\n\r\n")
        assert answer_head.startswith(f"HTTP/1.1 {status} "), request[:60]
        assert cause in json.loads(body)["error"]


def test_the_habits_of_common_clients(gateway):
    assert exchange(gateway, "GET /healthz HTTP/1.0\r\n\r\n").endswith("\r\n\r\nok\n")
    assert exchange(gateway, "HEAD /healthz HTTP/1.0\r\n\r\n").endswith("\r\n\r\n")
    assert exchange(gateway, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2).count("200 OK") == 1

    body = b'{"topic": "site/1/cmd"}'
    sock = open_socket(gateway)
    sock.sendall(f"POST /api/v1/explain HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
                 f"Authorization: Bearer {gateway.token()}\r\nContent-Length: {len(body)}\r\n\r\n".encode())
    assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    sock.sendall(body)
    sock.shutdown(socket.SHUT_WR)
    assert b'"verdict":"deliver"' in read_all(sock)


def test_idle_connections_lock_nobody_out_and_end(site, gateway):
    idle = [site.enter_context(open_socket(gateway)) for _ in range(100)]
    idle[-1].sendall(b"GET /healthz HTT")
    assert call(gateway, "status")["ready"]
    assert read_all(idle[0]) == b""
    assert read_all(idle[-1]).startswith(b"HTTP/1.1 408 ")


def test_a_queue_is_shown_and_purged_and_no_password_is(site):
    broker = site.mosquitto(users={"ann": "s3cret-word"})
    gateway = site.gateway(broker, rules=[GATE])
    login = {"username": "ann", "password": "s3cret-word"}
    name = "yard/é 100%?"
    site.absent_device(gateway, name, "site/1/#", **login)
    sender = site.connect(broker, "sender", **login)
    sender.publish("site/1/cmd", "open")
    sender.publish("site/1/blob", b"\x00\xff" * 500, qos=1, expiry=60)
    sender.publish("site/1/note", "x" * 300)
    gateway.wait_queued(name, 3)

    device = call(gateway, "devices/{id}", id=name)
    assert (device["state"], device["user_name"], device["queue"]["messages"]) == ("holding", "ann", 3)
    assert device["subscriptions"] == [{"filter": "site/1/#", "qos": 1, "pending": None}]
    (command, blob), (note,) = all_pages(gateway, "devices/{id}/queue", "messages", id=name, limit=2)
    assert (command["rule"], command["deadline_reason"],
            command["payload"]["preview"]) == ("gate", "ttl_exceeded", "open")
    assert 500_000 < command["remaining_ms"] <= 600_000 and 0 < blob["remaining_ms"] <= 60_000
    assert blob["payload"] == {"size": 1000, "encoding": "hex", "preview": "00FF" * 128, "cut": True}
    assert (note["remaining_ms"], note["payload"]["preview"]) == (None, "x" * 256)
    assert "s3cret" not in json.dumps([device, call(gateway, "devices"), call(gateway, "status")])

    sender.publish("site/1/note", "end")
    gateway.wait_queued(name, 4)
    counted = device["next_number"]
    assert call(gateway, "devices/{id}/queue", "DELETE", id=name, before=counted) == {"purged": 3}
    assert len(call(gateway, "devices/{id}/queue", id=name)["messages"]) == 1
    wait_history(gateway, 3, reason="purged", device=name)
    assert site.connect(gateway, name, persistent=True, **login).texts_until("end") == []


@pytest.mark.parametrize("route", ["devices/pump/queue", "devices/pump"], ids=["purge", "forget"])
def test_what_an_operator_was_told_is_dropped_stays_so_over_a_crash(site, broker, route):
    disk = SlowDisk(site.folder)
    gateway = site.gateway(broker, rules=[GATE], env=disk.env, journal={"history": 0})
    site.absent_device(gateway, "pump", "site/#")
    sender = site.connect(broker, "sender")
    sender.publish("site/1/cmd", "open")
    broker.wait_count("Received PUBACK from pump", 1)
    sock = open_socket(gateway)
    with disk.holding("pump"):
        sock.sendall(f"DELETE /api/v1/{route} HTTP/1.1\r\nHost: localhost\r\n"
                     f"Authorization: Bearer {gateway.token()}\r\n\r\n".encode())
        disk.wait_held()
        assert gateway.http("/healthz").status == 200  # so an answer that did not wait has been sent
        assert select.select([sock], [], [], 0)[0] == []
    assert b'{"purged":1}' in read_all(sock)
    device = site.subscriber(gateway.restart(kill=True), "pump", "site/#", persistent=True)
    sender.publish("site/1/note", "end")
    assert device.texts_until() == []


def test_devices_and_state_values_are_paged_and_searched(site, broker, gateway):
    names = [f"{kind}-{number}" for kind in ("gate", "pump") for number in range(3)]
    devices = [site.subscriber(gateway, name, f"site/{name}/config") for name in reversed(names)]
    sender = site.connect(broker, "sender")
    for name in names:
        sender.publish(f"site/{name}/config", name)
    for device in devices:
        device.receive()

    def ids(**query):
        return [[device["id"] for device in page] for page in all_pages(gateway, "devices", "devices",
                                                                        **query)]

    def values(**query):
        pages = all_pages(gateway, "retained", "values", **query)
        return [[value["payload"]["preview"] for value in page] for page in pages]

    assert ids(limit=3) == values(limit=3) == [names[:3], names[3:]]
    assert ids(limit=1, search="-1") == [["gate-1"], ["pump-1"]]
    assert ids(state="holding") == [[]]
    assert values(topic="+/pump-2/#") == [["pump-2"]]


def test_one_client_id_on_two_upstreams_must_be_told_apart(site, broker):
    other, port = site.mosquitto(), site.port()
    gateway = site.gateway(broker, start=False)
    gateway.config["upstreams"].append({"name": "other", "urls": [other.url]})
    gateway.config["listeners"].append({"url": f"mqtt://127.0.0.1:{port}", "upstream": "other"})
    site.connect(gateway.start(), "twin")
    site.connect(socket.create_connection(("127.0.0.1", port)), "twin")
    assert '"main", "other"' in call(gateway, "devices/{id}/queue", "DELETE", id="twin", status=409)["error"]
    assert call(gateway, "devices/{id}", id="twin", upstream="other")["upstream"] == "other"
    shown = run_freshgate("devices", "twin", "--upstream", "other", "--json", "--config", gateway.config_path)
    assert json.loads(shown.stdout)["upstream"] == "other"
    assert [page[0]["upstream"] for page in all_pages(gateway, "devices", "devices", limit=1)] == ["main",
                                                                                                   "other"]


def test_the_history_is_searched_and_survives_a_restart(site, broker, gateway):
    for name in "ab":
        connect_device(site, gateway, name, f"site/{name}/#")
    sender = site.connect(broker, "sender")
    for count, (name, payload) in enumerate([("a", STALE), ("b", STALE), ("a", "{}")], 1):
        sender.publish(f"site/{name}/stamped", payload, qos=0)  # so that the crash repeats none
        history = wait_history(gateway, count)
    third, second, first = history
    assert (first["device"], first["rule"], first["reason"]) == ("a", "stamped", "timestamp_stale")
    assert "30s" in first["detail"] and first["age_ms"] > 86_400_000

    gateway.restart(kill=True)
    for query, expected in [
        ({}, history), ({"device": "a"}, [third, first]), ({"topic": "site/b/stamped"}, [second]),
        ({"topic": "+/a/#", "reason": "timestamp_missing"}, [third]), ({"rule": "gate"}, []),
        ({"observed": "true"}, []), ({"after": first["number"]}, [second, third]),
        ({"since": second["time_ms"], "until": second["time_ms"]}, [second]),
        ({"until": "2021-01-01T00:00:00Z"}, []),
    ]:
        assert sum(all_pages(gateway, "drops", "drops", limit=1, **query), []) == expected, query


def test_a_search_reaches_past_what_the_store_examines_at_once(site, gateway):
    device = site.connect(gateway, "pump")
    device.publish("site/first/stamped", "{}", qos=0)
    for batch in range(1, 12):
        device.send(*[Packet(Type.PUBLISH, topic="site/later/stamped", payload=b"{}", qos=0)] * 1000)
        wait_until(lambda: call(gateway, "drops", limit=1)["newest"] > batch * 1000, "the drops to be kept")
    answer = call(gateway, "drops", topic="site/first/stamped")
    assert ([drop["number"] for drop in answer["drops"]], answer["next"]) == ([1], None)


def test_explain_uses_the_policy_in_force_or_a_draft(gateway):
    retained = {"topic": "site/1/cmd", "retain": True}
    assert call(gateway, "explain", "POST", retained)["reason"] == "retained_command"
    lenient = {**GATE, "retain": "allow"}
    for draft in ({"rules": [lenient]}, "// a draft\n" + policy_text(lenient)):
        assert call(gateway, "explain", "POST", {**retained, "policy": draft})["verdict"] == "deliver"
    for body, cause in [({"topic": "a/#"}, "not a topic"), ({**retained, "paylod": 1}, '"payload"'),
                        ("{", ""),
                        ({**retained, "policy": '{"rules": 1}'}, "policy:1: rules")]:
        assert cause in call(gateway, "explain", "POST", body, status=400)["error"]


def test_cut_off_is_an_alarm_but_still_ready(site, broker, gateway):
    connect_device(site, gateway, "pump", "site/1/cmd")
    assert call(gateway, "status")["alarms"] == []
    broker.stop()
    gateway.wait_state("pump", "parked")
    site.connect(gateway, "pump", persistent=True).publish("site/1/level", "7")
    gateway.wait_queued("pump", spool=1)

    status = call(gateway, "status")
    assert [alarm["name"] for alarm in status["alarms"]] == ["cut_off"]
    assert (status["devices"]["cut_off"], status["spooled"]["messages"]) == (1, 1)
    assert gateway.http("/readyz").status == 200
    assert 'freshgate_upstream_up{upstream="main"} 0\n' in gateway.http("/metrics").text
    spool = call(gateway, "devices/{id}/queue", id="pump", direction="from_device")["messages"]
    assert [message["topic"] for message in spool] == ["site/1/level"]


def test_a_full_disk_leaves_the_policy_whole(site, broker):
    disk = site.small_disk("1m")
    policy = disk / "policy.json"
    policy.write_text(policy_text(GATE))
    gateway = site.gateway(broker, policy=policy)
    with pytest.raises(OSError):
        (disk / "filler").write_bytes(bytes(1 << 20))

    assert "No space left" in call(gateway, "policy", "PUT", policy_text(), status=500)["error"]
    assert policy.read_text() == policy_text(GATE)
    assert {path.name for path in disk.iterdir()} == {"filler", "policy.json"}


def test_a_full_disk_is_not_ready(site, broker):
    disk = site.small_disk("8m")
    gateway = site.gateway(broker, state_dir=disk / "state")
    site.absent_device(gateway, "pump", "site/#")
    with pytest.raises(OSError):
        (disk / "filler").write_bytes(bytes(8 << 20))

    site.connect(broker, "sender").publish("site/1/blob", bytes(500_000))
    wait_until(lambda: gateway.http("/readyz").status == 503, "the gateway not to be ready")
    assert "disk is full" in gateway.http("/readyz").text and gateway.http("/healthz").status == 200
    assert "NOT READY" in run_freshgate("status", "--config", gateway.config_path).stdout
    (disk / "filler").unlink()
    wait_until(lambda: gateway.http("/readyz").status == 200, "the gateway to be ready again")


def test_metrics_count_what_happened_and_pass_promtool(site, broker):
    watched = {**STAMPED, "name": "watched", "topics": ["site/+/watched"], "mode": "observe"}
    gateway = site.gateway(broker, rules=[{**STAMPED, "name": 'a "b" \\'}, watched])
    device = connect_device(site, gateway, "pump", "site/#")
    sender = site.connect(broker, "sender")
    for topic in ("site/1/stamped", "site/2/stamped", "site/1/watched"):
        sender.publish(topic, STALE)
    device.receive()
    delivered = 'freshgate_delivered_total{direction="to_device"} 1\n'
    wait_until(lambda: delivered in gateway.http("/metrics").text, "the delivery to be counted")

    text = gateway.http("/metrics").text
    assert [line for line in text.splitlines() if "reason=" in line] == [
        r'freshgate_dropped_total{rule="a \"b\" \\",reason="timestamp_stale"} 2',
        'freshgate_would_drop_total{rule="watched",reason="timestamp_stale"} 1']
    assert 'freshgate_devices{state="relaying"} 1\n' in text and "pump" not in text
    activity = call(gateway, "activity")
    assert [sum(activity[key]) for key in ("delivered", "dropped", "observed")] == [1, 2, 1]

    served = set(re.findall(r"# TYPE (\w+)", text))
    assert set(re.findall(r"freshgate_\w+", (ROOT / "examples/prometheus-alerts.yml").read_text())) <= served
    assert set(re.findall(r"\b(?:freshgate|process)_\w+", (ROOT / "docs/http.md").read_text())) == served
    promtool("check", "metrics", text=text)


def test_the_example_alerts_see_the_very_first_drop(tmp_path):
    alerts = str(ROOT / "examples/prometheus-alerts.yml")
    promtool("check", "rules", alerts)
    firing = {"exp_labels": {"severity": "warning", "instance": "gw", "reason": "expired"},
              "exp_annotations": {"summary": "gw dropped messages as expired; see 'freshgate drops'"}}
    case = {"interval": "1m",
            "input_series": [{"series": 'freshgate_dropped_total{instance="gw",reason="expired"}',
                              "values": "_x20 1+0x30 2+0x5"}],
            "alert_rule_test": [{"eval_time": time, "alertname": "FreshgateDropsMessages",
                                 "exp_alerts": expected}
                                for time, expected in [("22m", [firing]), ("45m", []), ("54m", [firing])]]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [alerts], "tests": [case]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_tls_takes_a_new_certificate_and_the_commands_still_work(site, broker):
    gateway = site.gateway(broker, start=False)
    cert, key = gateway.folder / "cert.pem", gateway.folder / "key.pem"
    gateway.config["admin"].update(tls={"cert": cert, "key": key}, hosts=["localhost"])

    def issue():
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                        "-nodes",
                        "-subj", "/CN=localhost", "-out", cert, "-keyout", key], check=True,
                       capture_output=True)

    def health():
        trust = ssl.create_default_context(cafile=cert)
        connection = http.client.HTTPSConnection("localhost", gateway.admin_port, timeout=TIMEOUT,
                                                 context=trust)
        site.callback(connection.close)
        connection.request("GET", "/healthz")
        return connection.getresponse().read()

    issue()
    gateway.start()
    assert health() == b"ok\n"
    issue()
    with pytest.raises(ssl.SSLCertVerificationError):
        health()
    assert run_freshgate("reload", "--state-dir", gateway.state_dir).returncode == 0
    assert health() == b"ok\n"
    link = run_freshgate("dashboard", "--state-dir", gateway.state_dir).stdout
    assert link.startswith(f"https://localhost:{gateway.admin_port}/#token=")

    gateway.admin_port = json.loads((gateway.state_dir / "admin.address").read_text())["port"]
    assert gateway.http("/metrics").status == 401
