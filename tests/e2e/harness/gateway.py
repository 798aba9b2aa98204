"""The program under test: its configuration, its life, its log and its HTTP API."""
import http.client
import json
import re
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

from .environment import FRESHGATE, TIMEOUT
from .process import Process
from .sockets import Endpoint

_SANITIZER_REPORT = re.compile(r"(Address|Leak|UndefinedBehavior)Sanitizer|: runtime error: ")


def run_freshgate(*arguments, prefix=(), **options):
    """Runs one command of the program to its end."""
    result = subprocess.run([str(word) for word in (*prefix, FRESHGATE, *arguments)], capture_output=True,
                            text=True, timeout=TIMEOUT, **options)
    assert result.returncode >= 0 and not _SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)


class Gateway(Process, Endpoint):
    """`config` is written out at every start and reload, so a test can change it in between.

    rules     the policy's rules
    upstream  further keys of the one upstream, such as {"hold_for": "1s"}
    prefix    a command that executes the program without forking, such as ["ip", "netns", "exec", NAME]
    env       further environment variables, such as libfaketime's
    top       top-level keys of the configuration; they replace the defaults
    """

    def __init__(self, name, folder, port, admin_port, urls, host="127.0.0.1", rules=(), upstream=None,
                 prefix=(), env=None, **top):
        super().__init__(name, folder)
        self.host, self.port, self.admin_port = host, port, admin_port
        self.prefix, self.env = list(prefix), env
        self.config_path = folder / "freshgate.json"
        self.config = {
            "listeners": [{"url": self.url}],
            "upstreams": [{"name": "main", "urls": urls, **(upstream or {})}],
            "state_dir": str(folder / "state"),
            "admin": {"listen": f"127.0.0.1:{admin_port}"},
            "log": {"level": "debug", "format": "json"},
            "clock": "assume_correct",  # results must not depend on this machine's time service
            "policy": {"rules": list(rules)},
            **top,
        }
        # Their defaults follow the size of this machine, and results must not.
        self.pinned_limits = {"store_size": "1GiB", "max_connections": 20000}
        self._exit_seen = True
        self._records = []

    @property
    def state_dir(self):
        return Path(self.config["state_dir"])

    @property
    def database(self):
        return self.state_dir / "freshgate.db"

    def write_config(self):
        limits = {**self.pinned_limits, **self.config.get("limits", {})}
        self.config_path.write_text(json.dumps({**self.config, "limits": limits}, indent=2, default=str))
        return self.config_path

    def launch(self, *arguments):
        """Starts without waiting; by default, with `run --config`."""
        arguments = arguments or ("run", "--config", self.write_config())
        self.spawn([*self.prefix, FRESHGATE, *arguments], self.env)
        self._exit_seen = False
        return self

    def start(self):
        self.launch().wait_log("ready")
        return self

    def wait_exit(self, timeout=TIMEOUT):
        status = super().wait_exit(timeout)
        self._exit_seen = True
        return status

    def stop(self):
        """SIGTERM, which must end it cleanly."""
        status = super().stop()
        assert status == 0, f"{self.name} answered SIGTERM with status {status}"

    def kill(self):
        status = super().kill()
        assert status == -signal.SIGKILL, f"{self.name} had ended by itself with status {status}"

    def restart(self, kill=False):
        if kill:
            self.kill()
        else:
            self.stop()
        return self.start()

    def reload(self):
        """Writes `config` and sends SIGHUP. Returns the mark after which the outcome is logged."""
        mark = self.mark()
        self.write_config()
        self.send_signal(signal.SIGHUP)
        return mark

    def close(self):
        try:
            if not self._exit_seen:
                self.stop()
        finally:
            super().close()
        assert not _SANITIZER_REPORT.search(self.output()), f"a sanitizer reported on {self.name}"

    def records(self, message=None, since=0, **fields):
        """The log's records with this message and these fields, of all runs."""
        for line in self.lines(len(self._records)):
            self._records.append(json.loads(line) if line.startswith("{") else {})
        if message is not None:
            fields["message"] = message
        return [record for record in self._records[since:]
                if record and all(record.get(key) == value for key, value in fields.items())]

    def wait_log(self, message=None, since=None, timeout=TIMEOUT, **fields):
        """The first such record; by default, of the latest run."""
        __tracebackhide__ = True
        since = self.started_at if since is None else since
        return self.wait_for(lambda: self.records(message, since, **fields),
                             f"the record {message!r} {fields}", timeout)[0]

    def wait_alarm(self, words, since=None):
        """The first warning or error in which the regular expression `words` is found."""
        __tracebackhide__ = True
        since = self.started_at if since is None else since
        return self.wait_for(lambda: [record for record in self.records(since=since)
                                      if record["level"] not in ("trace", "debug", "info")
                                      and re.search(words, json.dumps(record), re.IGNORECASE)],
                             f"an alarm about {words!r}")[0]

    def drops(self, **fields):
        return self.records("dropped", **fields)

    def wait_drops(self, count=1, **fields):
        """All such drops, once there are at least `count`."""
        __tracebackhide__ = True
        self.wait_for(lambda: len(self.drops(**fields)) >= count, f"{count} drops {fields}")
        return self.drops(**fields)

    def _latest(self, message, device):
        return (self.records(message, self.started_at, device=device) or [{}])[-1]

    def state(self, device):
        return self._latest("device state", device).get("state")

    def wait_state(self, device, *states):
        """Waits until the device is now in one of the states."""
        __tracebackhide__ = True
        self.wait_for(lambda: self.state(device) in states, f"{device} to be {' or '.join(states)}")

    def wait_caught_up(self, device, since=None):
        __tracebackhide__ = True
        self.wait_log("caught up", since, device=device)

    def wait_queued(self, device, queue=0, spool=0):
        """Waits until the latest commit left at least so many messages on disk for the device."""
        __tracebackhide__ = True

        def reached():
            totals = self._latest("queued", device)
            return totals.get("queue_messages", 0) >= queue and totals.get("spool_messages", 0) >= spool

        self.wait_for(reached, f"{queue} queued and {spool} spooled messages of {device}")

    def rss_bytes(self, peak=False):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+) kB", status)[1]) * 1024

    def token(self):
        return (self.state_dir / "admin.token").read_text().strip()

    def http(self, path, method="GET", body=None, headers=None):
        """One request to the admin port. A body that is not text or bytes is sent as JSON."""
        headers = dict(headers or {})
        if body is not None and not isinstance(body, (str, bytes)):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        connection = http.client.HTTPConnection("127.0.0.1", self.admin_port, timeout=TIMEOUT)
        try:
            connection.request(method, path, body.encode() if isinstance(body, str) else body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode(errors="replace"))
        finally:
            connection.close()

    def api(self, path, method="GET", body=None, headers=None):
        """A request with the token, for a path under /api/v1/: `gateway.api("status").json()`."""
        authorization = {"Authorization": f"Bearer {self.token()}"}
        return self.http(f"/api/v1/{path}", method, body, {**authorization, **(headers or {})})
