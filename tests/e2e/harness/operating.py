"""What the tests of the API, the commands, reloading and the dashboard share."""
import json
import os
import subprocess
from urllib.parse import quote, urlencode

import jsonschema

from .environment import ROOT, unavailable, wait_until

GATE = {"name": "gate", "topics": ["site/+/cmd"], "kind": "command", "ttl": "10m"}
STAMPED = {"name": "stamped", "topics": ["site/+/stamped"], "kind": "command", "ttl": "10m",
           "timestamp": {"field": "/at", "max_age": "30s"}}
STATE = {"name": "config", "topics": ["site/+/config"], "kind": "state"}
STALE = json.dumps({"at": "2020-01-01T00:00:00Z"})

_DESCRIPTION = json.loads((ROOT / "docs/openapi.json").read_text())


def policy_text(*rules, **top):
    return json.dumps({"rules": list(rules), **top}, indent=2) + "\n"


def with_policy_file(site, broker, text, **options):
    """A running gateway whose policy is in the file `gateway.policy_path`."""
    gateway = site.gateway(broker, start=False, policy="policy.json", **options)
    gateway.policy_path = gateway.folder / "policy.json"
    gateway.policy_path.write_bytes(text.encode())
    return gateway.start()


def call(gateway, route, method="GET", body=None, headers=None, status=200, id=None, **query):
    """The answer of an API route such as "devices/{id}". It must have `status`, and be as described."""
    __tracebackhide__ = True
    path = route.replace("{id}", quote(id or "", safe="")) + (f"?{urlencode(query)}" if query else "")
    response = gateway.api(path, method, body, headers)
    assert response.status == status, response.text
    described = _DESCRIPTION["paths"][f"/api/v1/{route}"][method.lower()]["responses"].get(str(status))
    schema = (described or _DESCRIPTION["components"]["responses"]["Error"])["content"]["application/json"]
    answer = response.json()
    jsonschema.Draft202012Validator({**schema["schema"],
                                     "components": _DESCRIPTION["components"]}).validate(answer)
    return answer


def connect_device(site, gateway, client_id, *filters, **options):
    """A device with a persistent session, whose commands are no longer charged unseen time."""
    device = site.subscriber(gateway, client_id, *filters, persistent=True, **options)
    wait_until(lambda: call(gateway, "devices/{id}", id=client_id)["catching_up_ms"] is None, "its backlog")
    return device


def leave_device(site, gateway, client_id, *filters):
    """Like `site.absent_device`, but also for an id that the log would cut."""
    site.subscriber(gateway, client_id, *filters, persistent=True).disconnect()
    wait_until(lambda: any(device["id"] == client_id and device["catching_up_ms"] is None
                           for device in call(gateway, "devices", state="holding")["devices"]), "holding")


def wait_history(gateway, count, **query):
    """The matching drops, newest first, once so many have been committed."""
    __tracebackhide__ = True

    def enough():
        drops = call(gateway, "drops", limit=1000, **query)["drops"]
        return drops if len(drops) >= count else None

    return wait_until(enough, f"{count} drops in the history")


def bound_by_modes():
    """A prefix for a command under which file modes apply, also to root."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if subprocess.run([*prefix, "true"]).returncode != 0:
        unavailable("root cannot give up a capability here")
    return prefix
