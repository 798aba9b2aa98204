"""What the API gives an operator's tools: searches, odd ids, policy versions and broker checks."""
import json
import time

import pytest

from harness import wait_until
from harness.gateway import run_freshgate
from harness.operating import GATE, STAMPED, call, leave_device, policy_text, wait_history, with_policy_file
from harness.tls import Authority, secure_mosquitto


def test_a_search_forgives_and_the_exact_parameters_do_not(site, broker):
    gateway = site.gateway(broker, rules=[STAMPED])
    for name, topic in [("Écluse-7", "site/7/stamped"), ("écluse-70", "site/70/stamped")]:
        site.connect(gateway, name).publish(topic, "{}", qos=0)
        wait_history(gateway, 1, device=name)
    both = ["écluse-70", "Écluse-7"]
    for query, expected in [({"search": " ÉCLUSE-7 "}, both), ({"search": "70 Stamped"}, both[:1]),
                            ({"search": "+/7"}, both[1:]), ({"search": "SITE/+/"}, both),
                            ({"search": " "}, both), ({"search": "a/#/b"}, []),
                            ({"device": "Écluse-7"}, both[1:])]:
        assert [drop["device"] for drop in call(gateway, "drops", **query)["drops"]] == expected, query
    assert "1024 bytes" in call(gateway, "devices", search="x" * 1025, status=400)["error"]


def test_every_client_id_can_be_named(site, broker, gateway):
    names = ["..", ".", "x" * 20_000 + "a", "x" * 20_000 + "b"]
    for number, name in enumerate(names):
        leave_device(site, gateway, name, f"site/{number}")
        site.connect(broker, "sender").publish(f"site/{number}", "waiting")

    def ask(*arguments):
        result = run_freshgate(*arguments, "--json", "--config", gateway.config_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    for number, name in enumerate(names):
        (message,) = wait_until(lambda: json.loads(ask("queue", name))["messages"], "the queue")
        assert message["topic"] == f"site/{number}"
    page = {"next": None}
    for name in sorted(names):
        page = call(gateway, "devices", limit=1, **({"cursor": page["next"]} if page["next"] else {}))
        assert call(gateway, "devices/{id}", id=page["devices"][0]["key"], by="key")["id"] == name
    assert json.loads(ask("purge", names[-1])) == {"purged": 1}
    (drop,) = wait_history(gateway, 1)
    assert "site/3" in ask("drops", "--device", names[-1])
    assert "several" in call(gateway, "devices/{id}", id=drop["device_key"], by="key", status=409)["error"]


def kept_texts(gateway):
    return [call(gateway, "policy/versions/{id}", id=version["id"])["text"]
            for version in call(gateway, "policy/versions")["kept"]]


def test_only_the_edit_that_was_seen_is_overwritten_and_it_is_kept(site, broker):
    first, seen, unseen, mine = (policy_text({**GATE, "ttl": ttl}) for ttl in ("1s", "2s", "3s", "4s"))
    gateway = with_policy_file(site, broker, first)
    gateway.policy_path.write_text(seen)
    version = call(gateway, "policy/versions")["in_file"]
    gateway.policy_path.write_text(unseen, encoding="utf-16")
    for claim in (version, "none"):
        assert call(gateway, "policy", "PUT", mine, in_file=claim, status=409)["changed_on_disk"]
    call(gateway, "policy", "PUT", mine, in_file=call(gateway, "policy/versions")["in_file"])
    assert kept_texts(gateway) == kept_texts(gateway.restart()) == [mine, unseen, first]
    call(gateway, "policy/versions/{id}", id="../admin.token", status=404)


@pytest.mark.parametrize("padding, saves, kept", [(0, 22, 20), (1_500_000, 4, 3)])
def test_the_kept_versions_are_bounded(site, broker, padding, saves, kept):
    gateway = with_policy_file(site, broker, policy_text(GATE))
    texts = [f"// {number}{' ' * padding}\n{policy_text(GATE)}" for number in range(saves)]
    for text in [*texts, texts[-2]]:
        call(gateway, "policy", "PUT", text)
    assert kept_texts(gateway) == [texts[-2], texts[-1], *reversed(texts[:-2])][:kept]
    assert len(list((gateway.state_dir / "policy-versions").iterdir())) == kept


def test_a_trial_can_wait(site, broker):
    watched = {**GATE, "name": "watched", "topics": ["watched"], "mode": "observe"}
    live = {**GATE, "name": "live", "topics": ["live"], "queue": "none"}
    gateway = site.gateway(broker, rules=[GATE, watched, live])
    for trial, expected in [({"topic": "site/7/cmd", "waited": "599s"}, (None, None)),
                            ({"topic": "site/7/cmd", "waited": "10m"}, ("ttl_exceeded", None)),
                            ({"topic": "watched", "waited": "2h"}, (None, "ttl_exceeded")),
                            ({"topic": "watched", "waited": "2h", "expiry": 900},
                             ("expired", "ttl_exceeded")),
                            ({"topic": "live", "waited": "1s"}, ("not_queued", None)),
                            ({"topic": "other", "waited": "9d"}, (None, None))]:
        answer = call(gateway, "explain", "POST", trial)
        assert (answer["reason"], answer["would_drop"]) == expected, trial


def check_of(gateway, **query):
    return (call(gateway, "status", **query)["upstreams"][0]["check"] or {}).get("result")


def test_the_broker_is_checked_only_while_someone_asks(site, broker):
    link = site.relay(broker)
    gateway = site.gateway(f"mqtt://127.0.0.1:{site.port()}", link)
    assert (check_of(gateway), link.connections) == (None, 0)
    wait_until(lambda: check_of(gateway, check="true") == "answered", "the second address to answer")
    wait_until(lambda: check_of(gateway) is None, "the checks to end")
    made = link.connections
    time.sleep(2.2)  # a round's spacing, in which nothing may happen
    assert link.connections == made


@pytest.mark.parametrize("scheme, needs_certificate", [("mqtts", False), ("mqtts", True), ("ws", False)])
def test_a_check_goes_the_way_that_devices_go(site, scheme, needs_certificate):
    ca, secure = Authority(site), scheme == "mqtts"
    settings = [f"cafile {ca.cert}", "require_certificate true"] * needs_certificate
    _, url = secure_mosquitto(site, scheme, secure and ca.server(), settings)
    gateway = site.gateway(url, upstream={"tls": {"ca": ca.cert}} if secure else None)
    wait_until(lambda: check_of(gateway, check="true") == "answered", "an answer")


def test_a_front_with_no_broker_behind_it_is_no_answer(site):
    gateway = site.gateway(site.relay(site.mosquitto(start=False)))
    wait_until(lambda: check_of(gateway, check="true") == "closed", "the front to hang up")
