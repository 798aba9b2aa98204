"""The public names and defaults, used as a new operator would: from the manual, with the shortest files."""
import json
import os
import re
from datetime import datetime, timedelta, timezone

import pytest

from harness import ROOT
from harness.gateway import run_freshgate
from harness.operating import call, policy_text, wait_history, with_policy_file

NOW, NOW_MS = "2026-03-04T10:20:35Z", 1772619635000
COMMAND = {"topics": ["gate/cmd"], "kind": "command", "ttl": "60s"}
BROKER = {"upstreams": [{"urls": ["mqtt://127.0.0.1:1"]}]}


def saved(folder, content, name="policy.json"):
    (folder / name).write_text(json.dumps(content))
    return folder / name


def verdict(policy, *arguments):
    result = run_freshgate("explain", "--policy", policy, "--now", NOW, "--json", *arguments)
    assert result.returncode in (0, 1), result.stderr
    answer = json.loads(result.stdout)
    assert answer["verdict"] == ("deliver", "drop")[result.returncode]
    return answer


def test_a_rule_without_a_kind_is_told_the_kinds(tmp_path):
    result = run_freshgate("check", saved(tmp_path, {"rules": [{"topics": ["gate/cmd"], "ttl": 30}]}))
    assert result.returncode == 2
    assert re.search(r'policy\.json:1: rules\[0\]: .*"kind".*"command".*"state".*"event"', result.stderr)


@pytest.mark.parametrize("inline", [False, True])
def test_a_clock_that_is_behind_does_not_fail_the_tests_of_a_policy(site, tmp_path, inline):
    written = datetime.now(timezone.utc) + timedelta(days=400)
    old = {"at": (written - timedelta(hours=2)).isoformat()}
    policy = {"rules": [{**COMMAND, "timestamp": {"field": "/at"}}],
              "tests": [{"topic": "gate/cmd", "payload": old, "expect": "drop", "reason": "timestamp_stale"}]}
    file = saved(tmp_path, policy)
    gateway = site.gateway("mqtt://127.0.0.1:1", start=False, policy=policy if inline else file)
    config = gateway.write_config()
    assert "timestamp_future" in run_freshgate("check", config).stderr

    os.utime(config if inline else file, (written.timestamp(), written.timestamp()))
    gateway.launch("run", "--config", config).wait_log("ready")


@pytest.mark.parametrize("payload", ["{}", "[]", "[1,2]", "[[1]]", "-5", "--retain", "%%", "++", "--"])
def test_a_payload_on_the_command_line_is_taken_as_typed(tmp_path, payload):
    rule = {**COMMAND, "when": {"field": "", "contains": payload}, "id": {"field": ""}}
    answer = verdict(saved(tmp_path, {"rules": [rule]}), "--topic", "gate/cmd", "--payload", payload)
    assert (answer["verdict"], answer["id"]) == ("deliver", payload)


@pytest.mark.parametrize("policy, expected", [
    ({"rules": []}, (None, None)),
    ({"rules": [COMMAND]}, ("rule-1", NOW_MS + 60_000)),
    ({"rules": [{"topics": "**", "kind": "command", "ttl": 4.5}]}, ("rule-1", NOW_MS + 4500)),
    ({"rules": [{**COMMAND, "ttl": " 1h 30m "}]}, ("rule-1", NOW_MS + 5_400_000)),
    ({"rules": [{"topics": "gate/#", "kind": "state"}]}, ("rule-1", None)),
    ({**BROKER, "policy": {"rules": [COMMAND]}}, ("rule-1", NOW_MS + 60_000)),
    (BROKER, (None, None)),
])
def test_the_shortest_files_work(tmp_path, policy, expected):
    file = saved(tmp_path, policy)
    checked = run_freshgate("check", file)
    assert (checked.returncode, checked.stderr) == (0, "")
    answer = verdict(file, "--topic", "gate/cmd")
    assert (answer["verdict"], answer["rule"], answer["deadline_ms"]) == ("deliver", *expected)


def test_the_rules_of_all_ready_policies_can_share_one_file(tmp_path):
    policies = [json.loads(path.read_text()) for path in sorted((ROOT / "examples/policies").glob("*.json"))]
    merged = {key: [item for policy in policies for item in policy[key]] for key in ("rules", "tests")}
    checked = run_freshgate("check", saved(tmp_path, merged))
    assert (checked.returncode, checked.stderr) == (0, "")


def first_policy_on(page):
    text = (ROOT / page).read_text()
    return json.loads(re.search(r'^\{\s*"rules".*?(?=^END|^```)', text, re.MULTILINE | re.DOTALL)[0])


@pytest.mark.parametrize("page", ["README.md", "docs/policy.md"])
def test_the_first_policy_on_a_page_stops_a_retained_command(tmp_path, page):
    file = saved(tmp_path, first_policy_on(page))
    assert run_freshgate("check", file).returncode == 0
    assert verdict(file, "--topic", "site/7/gate/cmd", "--retain")["reason"] == "retained_command"


def test_the_stop_that_the_reference_lets_through_has_a_life(tmp_path):
    file = saved(tmp_path, first_policy_on("docs/policy.md"))
    answer = verdict(file, "--topic", "site/7/gate/cmd", "--payload", '{"action": "stop"}')
    assert (answer["verdict"], answer["rule"], answer["deadline_ms"]) == ("deliver", "stop", NOW_MS + 600_000)


def test_every_time_in_the_reference_is_read_with_the_settings_that_it_names(tmp_path):
    table = (ROOT / "docs/policy.md").read_text().partition("| Written by |")[2].partition("\n\n")[0]
    rows = [line.split("|")[2:4] for line in table.splitlines()[2:]]
    assert len(rows) >= 9
    for examples, needs in rows:
        for example in re.findall("`(.*?)`", examples):
            settings = {"zone": "Europe/Berlin", "date_order": "mdy" if "/" in example else "dmy"}
            timestamp = {"field": "/at", **{key: settings[key] for key in re.findall("`(.*?)`", needs)}}
            answer = verdict(saved(tmp_path, {"rules": [{**COMMAND, "timestamp": timestamp}]}),
                             "--topic", "gate/cmd", "--payload", json.dumps({"at": example}))
            assert answer["verdict"] == "deliver", (example, answer["detail"])


@pytest.mark.parametrize("keys, sentence", [
    ({"topics": "site/{id}/cmd"}, "no placeholders"),
    ({"topics": "site/<id>/cmd"}, "no placeholders"),
    ({"topics": "site/%c/cmd"}, "no placeholders"),
    ({"topics": "$queue/gate/cmd"}, "without $queue/"),
    ({"topics": "gate/cmd, pump/cmd"}, "one filter"),
    ({"topics": "gate/cmd\n"}, "invisible"),
    ({"topics": "gate/cmd\u00a0"}, "invisible"),
    ({"clients": "gate-[0-9]"}, "only * and ?"),
    ({"clients": "#"}, "only * and ?"),
    ({"clients": ".*"}, "only * and ?"),
    ({"ttl": 30000}, "8h20m"),
    ({"timestamp": {"field": "/at", "max_age": 5000}}, "1h23m20s"),
    ({"retain": "allow"}, "of any age"),
    ({"when": [{"field": "/do", "equals": "open"}, {"field": "/do", "in": ["close"]}]}, "can never match"),
    ({"when": [{"field": "/do", "equals": "open"}, {"field": "/do", "exists": False}]}, "can never match"),
    ({"when": [{"field": "/do", "equals": "open"}, {"field": "/to", "equals": "close"}]}, None),
    ({"topics": ["zigbee2mqtt/Front gate/set", "devices/%24.to"], "clients": "yard.*", "ttl": 3600}, None),
    ({"retain": "allow", "timestamp": {"field": "/at"}}, None),
], ids=str)
def test_a_slip_that_would_leave_commands_unchecked_gets_a_warning(tmp_path, keys, sentence):
    result = run_freshgate("check", saved(tmp_path, {"rules": [{**COMMAND, **keys}]}))
    assert result.returncode == 0
    assert [sentence in line for line in result.stderr.splitlines()] == ([True] if sentence else [])


def test_credentials_in_the_configuration_are_told_where_they_belong(tmp_path):
    config = saved(tmp_path, {"upstreams": [{"urls": ["mqtt://127.0.0.1:1"], "username": "yard"}]})
    result = run_freshgate("check", config)
    assert result.returncode == 2 and 'unknown key "username"; each device logs in' in result.stderr


def test_a_time_inside_an_object_is_pointed_out(tmp_path):
    policy = saved(tmp_path, {"rules": [{**COMMAND, "timestamp": {"field": "/at"}}]})
    answer = verdict(policy, "--topic", "gate/cmd", "--payload", '{"at": {"seconds": 1772619630}}')
    assert answer["reason"] == "timestamp_invalid" and "inside it" in answer["detail"]


@pytest.mark.parametrize("template, payload", [
    ("[gate] {reason} for {client_id}", '[gate] retained_command for a"b'),
    ('"{client_id}" missed a command', '"a"b" missed a command'),
    ("[{client_id}]\n", '["a\\"b"]\n'),
    ('{"for": "{client_id}"}\0', '{"for": "a\\"b"}\0'),
])
def test_a_notice_is_json_only_if_its_template_is(tmp_path, template, payload):
    policy = saved(tmp_path, {"rules": [{**COMMAND, "notify": {"topic": "late", "payload": template}}]})
    answer = verdict(policy, "--topic", "gate/cmd", "--retain", "--client", 'a"b')
    assert answer["notices"] == [{"topic": "late", "payload": payload}]


def test_an_empty_object_does_not_replace_the_policy(site, broker):
    gateway = with_policy_file(site, broker, policy_text(COMMAND))
    assert '"rules" is missing' in call(gateway, "policy", "PUT", "{}", status=422)["error"]
    assert gateway.policy_path.read_text() == policy_text(COMMAND)
    assert call(gateway, "policy", "PUT", '{"rules": []}')["rules"] == 0


def test_a_search_of_the_history_finds_the_drop_or_says_why_not(site, broker):
    gateway = site.gateway(broker, rules=[COMMAND])
    site.connect(broker, "cloud").publish("gate/cmd", "open", retain=True)
    site.subscriber(gateway, "gate", "gate/cmd")
    wait_history(gateway, 1)
    now, minute = datetime.now(timezone.utc), timedelta(minutes=1)

    def search(*flags):
        in_utc = {**os.environ, "TZ": "UTC0"}
        return run_freshgate("drops", "--config", gateway.config_path, *flags, env=in_utc)

    assert "retained_command" in search("--at", f"{now + 2 * minute:%H:%M}").stdout
    window = ("--since", f"{now - 10 * minute:%H:%M}", "--until", f"{now + 30 * minute:%H:%M}")
    assert "retained_command" in search(*window).stdout
    assert "from 2020-01-01 13:57:00 up to 2020-01-01 14:07:00" in search("--at", "2020-01-01 14:02").stdout
    assert "earlier than --since" in search("--since", "1h", "--until", "2h").stderr
    assert "only in a policy" in search("--topic", "**/cmd").stderr
    assert len(gateway.api("drops?since=2020-01-01T00:00:00+01:00").json()["drops"]) == 1


@pytest.mark.parametrize("keys", [
    {"timestamp": {"field": "/at", "max_age": "1h"}},
    {"require_expiry": True},
    {"when": {"field": "/at", "exists": True}},
], ids=lambda keys: next(iter(keys)))
def test_an_empty_payload_clears_a_state_value_whatever_its_rule_demands(site, broker, keys):
    gateway = site.gateway(broker, rules=[{"topics": "gate/config", "kind": "state", **keys}])
    device, cloud = site.subscriber(gateway, "gate", "gate/#"), site.connect(broker, "cloud")
    value = json.dumps({"at": datetime.now(timezone.utc).isoformat()})
    for payload, options, kept in [(value, {"expiry": 3600}, 1), ("", {}, 0)]:
        cloud.publish("gate/config", payload, retain=True, **options)
        cloud.publish("gate/news", "end")
        assert device.texts_until() == [payload]
        assert len(call(gateway, "retained")["values"]) == kept


def test_explain_takes_a_wait_and_a_direction(tmp_path):
    file = saved(tmp_path, {"rules": [{**COMMAND, "direction": "to_device"}]})
    for arguments, reason in [(["--waited", "59s"], None), (["--waited", "2h"], "ttl_exceeded"),
                              (["--backlog", "2h"], "unknown_age"),
                              (["--waited", "2h", "--direction", "from_device"], None)]:
        assert verdict(file, "--topic", "gate/cmd", *arguments)["reason"] == reason
    result = run_freshgate("explain", "--policy", file, "--topic", "gate/cmd", "--waited", "a while")
    assert result.returncode == 2 and re.search("--waited: .*duration", result.stderr)
