"""The Debian package: what its linters say, and its life under a real systemd, from installation to purge."""
import fcntl
import os
import re
import shutil
import subprocess

import pytest

from harness import FRESHGATE, ROOT, SANITIZED, TIMEOUT, unavailable, wait_until
from harness.container import Container
from harness.mosquitto import Mosquitto

pytestmark = pytest.mark.skipif(SANITIZED, reason="only the plain build is packaged")

CONFIG = "/etc/freshgate/freshgate.json"
POLICY = "/etc/freshgate/policy/policy.json"
DEVICE = f"mosquitto_sub -p 1884 -V 5 -c -i gate-7 -u gate -P secret -q 1 -t site/7/# -W {TIMEOUT:.0f}"
SENDER = "mosquitto_pub -p 1883 -V 5 -q 1"

# A refused system call ends the service instead of failing quietly, and the sandbox is probed from inside.
STRICTER_UNIT = f"""[Service]
SystemCallErrorNumber=
ExecStartPre=/usr/bin/python3 -Sc "import ctypes as c; assert c.CDLL(None).adjtimex(c.c_buffer(512)) >= 0"
ExecStartPre=/bin/sh -ec 'cat /proc/sys/kernel/random/boot_id; test ! -w {CONFIG}; test ! -w /etc/freshgate'
"""

SAVE_POLICY = """
import json, sys, urllib.request as web
url = "http://127.0.0.1:8383/api/v1/policy"
headers = {"Authorization": "Bearer " + open("/var/lib/freshgate/admin.token").read().strip()}
versions = json.load(web.urlopen(web.Request(url + "/versions", headers=headers)))
assert versions["read_only"] is None and versions["in_file"] == versions["in_force"], versions
headers["If-Match"] = '"%(in_force)s"' % versions
web.urlopen(web.Request(url, sys.stdin.buffer.read(), headers, method="PUT"))
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=6 * TIMEOUT, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            unavailable(f"{program} is not installed")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """Made once, also when the tests are spread over several workers."""
    require("dpkg-shlibdeps")
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with (folder / "package.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(folder.glob("*.deb")):
            run(ROOT / "packaging/make-deb.sh", FRESHGATE.parent, folder,
                env={**os.environ, "FRESHGATE_DEB_VERSION": "1.0+test", "DPKG_DEB_COMPRESSOR_TYPE": "gzip"})
    return next(folder.glob("freshgate_1.0+test_*.deb"))


def test_lintian_finds_nothing(package):
    require("lintian")
    # The source names no copyright holder, so the package cannot.
    assert run("lintian", "--allow-root", "--fail-on=error,warning",
               "--suppress-tags=copyright-without-copyright-notice", package) == ""


def test_the_installed_files_find_each_other(package, tmp_path):
    run("dpkg-deb", "--extract", package, tmp_path)
    shared = tmp_path / "usr/share/freshgate"
    policies = sorted((shared / "examples/policies").iterdir())
    assert [path.name for path in policies] == sorted(os.listdir(ROOT / "examples/policies"))
    for path in [*policies, *(shared / "start").iterdir()]:
        schema = re.search(r'"\$schema": "(.*?)"', path.read_text())[1]
        assert (tmp_path / schema[1:] if schema.startswith("/") else path.parent / schema).is_file(), path
    for neighbour in ("docs/install.md", "schemas/policy.schema.json", "examples/policies"):
        assert (tmp_path / "usr/share/doc/freshgate" / neighbour).exists()


def service(machine, name):
    return machine.run(f"systemctl show --value --property={name} freshgate")


def install(machine):
    machine.write("/etc/systemd/system/freshgate.service.d/stricter.conf", STRICTER_UNIT)
    machine.run("dpkg --install /tmp/old.deb")
    assert machine.run("systemd-analyze verify freshgate.service") == ""
    assert (service(machine, "ActiveState"), service(machine, "UnitFileState")) == ("active", "enabled")
    assert machine.run(f"stat --format=%U /proc/{service(machine, 'MainPID')}") == "freshgate"
    assert service(machine, "WatchdogUSec") == "30s"
    assert "1 in observe mode" in machine.run(f"freshgate check {CONFIG}")
    listening = machine.run("ss --no-header --listening --tcp --numeric")
    assert set(re.findall(r"(\S+):\d+ ", listening)) == {"127.0.0.1"}
    assert "use sudo" in machine.run("runuser -u nobody freshgate status", status=2)


def name_the_broker(machine):
    # A host name, so that the resolver runs inside the sandbox too.
    machine.run("echo 127.0.0.1 localhost broker.test >/etc/hosts")
    machine.run(f"sed -i 's/127.0.0.1:1883/broker.test:1883/' {CONFIG}; systemctl restart freshgate")


def observe_and_then_enforce(machine):
    machine.run(f"{SENDER} -t site/7/cmd -m replayed -r")
    assert machine.run(f"{DEVICE} -C 1") == "replayed"
    wait_until(lambda: "retained_command" in machine.run("freshgate drops"), "the observed drop")
    policy = machine.run(f"cat {POLICY}").replace('"mode": "observe"', '"mode": "enforce"')
    machine.write("/tmp/save_policy.py", SAVE_POLICY)
    machine.run("python3 -S /tmp/save_policy.py", input=policy.encode())
    assert machine.run(f"cat {POLICY}") == policy
    assert machine.run(f"stat --format=%U:%a {POLICY}") == "freshgate:644"
    kept = "cat /var/lib/freshgate/policy-versions/*.json"
    wait_until(lambda: re.findall(r'"mode": "(\w+)"', machine.run(kept)) == ["observe", "enforce"],
               "both versions to be kept")


def reload_through_systemd(machine):
    pid = service(machine, "MainPID")
    machine.run(f"sed -i 's/\"state_dir\"/\"state_dri\"/' {CONFIG}; systemctl reload freshgate", status=1)
    machine.run(f"sed -i 's/state_dri/state_dir/' {CONFIG}")
    machine.run(f"sed -i 's/\"30s\"/\"1s\"/' {POLICY}; systemctl reload freshgate")
    wait_until(lambda: machine.run("journalctl -u freshgate").count(" reloaded ") == 2, "the reload")
    assert service(machine, "MainPID") == pid


def queue_for_an_absent_device(machine):
    machine.run(f"{SENDER} -t site/7/cmd -m open; {SENDER} -t site/7/news -m fresh")
    wait_until(lambda: "ttl_exceeded" in machine.run("freshgate drops"), "the command to expire")
    wait_until(lambda: "site/7/news" in machine.run("freshgate queue gate-7"), "the queue")
    assert service(machine, "NRestarts") == "0"


def upgrade(machine):
    edits, pid = machine.run(f"cat {CONFIG} {POLICY}"), service(machine, "MainPID")
    machine.run("""cd /tmp; dpkg-deb --raw-extract old.deb new
                   sed -i 's/^Version: .*/Version: 2.0/' new/DEBIAN/control
                   echo // newer | tee -a new/etc/freshgate/*.json new/usr/share/freshgate/start/*
                   dpkg-deb -Znone --build new; dpkg --force-confold --install new.deb""")
    assert machine.run(f"cat {CONFIG} {POLICY}") == edits
    assert service(machine, "MainPID") not in (pid, "0")
    assert "ttl_exceeded" in machine.run("freshgate drops")


def crash(machine):
    machine.run("systemctl kill --signal=KILL freshgate")
    wait_until(lambda: (service(machine, "NRestarts"), service(machine, "SubState")) == ("1", "running"),
               "the restart")


def deliver_only_what_is_fresh(machine):
    """The expired command and the retained one would both come before the last message."""
    machine.run(f"""stdbuf -oL {DEVICE} -d -F 'got %p' -C 2 >/tmp/device &
                    until grep -qs SUBACK /tmp/device; do sleep 0.05; done
                    {SENDER} -t site/7/news -m last; wait $!""")
    assert machine.run("grep ^got /tmp/device").splitlines() == ["got fresh", "got last"]


def remove_and_purge(machine):
    machine.run("echo mine >/etc/freshgate/gateway.key; dpkg --remove freshgate")
    assert service(machine, "ActiveState") == "inactive"
    machine.run(f"ls {CONFIG} {POLICY} /var/lib/freshgate/freshgate.db; dpkg --purge freshgate")
    left = machine.run("find /etc/freshgate /var/lib/freshgate* /etc/systemd/system/*.wants/freshgate* "
                       "2>/dev/null", status=None)
    assert left.split() == ["/etc/freshgate", "/etc/freshgate/gateway.key"]


def test_life_of_an_installation(site, package):
    require("systemctl", "unshare", "ss")
    machine = site.adopt(Container(*site.place("container"))).start()
    site.adopt(Mosquitto(*site.place("mosquitto"), 1883, prefix=machine.network)).start()
    machine.write("/tmp/old.deb", package.read_bytes())

    install(machine)
    name_the_broker(machine)
    observe_and_then_enforce(machine)
    reload_through_systemd(machine)
    queue_for_an_absent_device(machine)
    upgrade(machine)
    crash(machine)
    deliver_only_what_is_fresh(machine)
    remove_and_purge(machine)
