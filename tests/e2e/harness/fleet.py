"""Gateways with `control`, and the desk from which they are given orders."""
import hashlib
import json
import subprocess
import time

from cryptography.hazmat.primitives import serialization

from .gateway import run_freshgate


def policy_with(ttl):
    return json.dumps({
        "rules": [{"name": "gate", "topics": ["gate/cmd"], "kind": "command", "ttl": ttl,
                   "id": {"field": "/id"}}],
        "tests": [{"topic": "gate/cmd", "payload": '{"id": 1}', "retain": True, "expect": "drop"}]})


class Key:
    """Made as the manual says."""

    def __init__(self, folder, name):
        self.private, self.public = folder / f"{name}.key", folder / f"{name}.pub"
        subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", self.private], check=True)
        subprocess.run(["openssl", "pkey", "-in", self.private, "-pubout", "-out", self.public], check=True)

    def seal(self, to, age=0, **order):
        """An order as docs/internals/orders.md describes it, by other code than the program's."""
        key = serialization.load_pem_private_key(self.private.read_bytes(), None)
        raw = key.public_key().public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
        body = json.dumps({"format": "freshgate-order-1", "to": to,
                           "issued_ms": int((time.time() - age) * 1000), **order}).encode()
        line = f"freshgate-order-1 {hashlib.sha256(raw).hexdigest()[:16]} {key.sign(body).hex()}\n"
        return line.encode() + body


class Fleet:
    def __init__(self, site, broker):
        self.site, self.broker = site, broker
        self.key = Key(site.folder, "operations")
        self.watcher = site.subscriber(broker, "watcher", "fleet/+/status")
        self._statuses = {}

    def add(self, name, keys=None, bridged=False, upstream=None, start=True, **options):
        control = {"topic": f"fleet/{name}", "trusted_keys": [self.key.public] if keys is None else keys}
        own = {"login": {"client_id": name}, "control": control, **(upstream or {})}
        if bridged:
            own["bridge"] = [{"filter": "gate/#", "direction": "in"}]
            options["access"] = {"anonymous": True}
        gateway = self.site.gateway(self.broker, start=False, upstream=own, policy="policy.json", **options)
        gateway.policy_file = gateway.folder / "policy.json"
        gateway.policy_file.write_text(policy_with("1h"))
        if start:
            gateway.start()
            self.wait_status(name, online=True)
        return gateway

    def wait_status(self, name, **fields):
        """The latest status of the site, once it has these values."""
        __tracebackhide__ = True
        return self._wait(name, lambda status: fields.items() <= status.items())

    def wait_orders(self, name, condition):
        """What the latest status says of orders, once that meets the condition."""
        __tracebackhide__ = True
        return self._wait(name, lambda status: "orders" in status and condition(status["orders"]))["orders"]

    def _wait(self, name, condition):
        __tracebackhide__ = True
        while not condition(self._statuses.get(name, {})):
            message = self.watcher.receive()
            self._statuses[message.topic.split("/")[1]] = json.loads(message.payload)
        return self._statuses[name]

    def run(self, *arguments, to="fleet/+", **options):
        return run_freshgate("fleet", *arguments, "--broker", self.broker.url, "--to", to, **options)

    def rows(self, *arguments, **options):
        """The exit status, and {site: row}."""
        result = self.run(*arguments, "--json", **options)
        assert result.returncode in (0, 1), result.stderr
        rows = json.loads(result.stdout)["sites"]
        return result.returncode, {row["site"].split("/")[1]: row for row in rows}

    def push(self, text, *arguments, **options):
        path = self.site.folder / "pushed.json"
        path.write_text(text)
        return self.rows("push", path, "--key", self.key.private, *arguments, **options)

    def cancel(self, command_id, **options):
        return self.rows("cancel", "--id", command_id, "--key", self.key.private, **options)
