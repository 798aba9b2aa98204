"""From a Mosquitto bridge to a site: `import mosquitto`, `passwd`, and the steps of the manual."""
import json
import os
import pty
import re
import shlex
import shutil
import stat
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import FRESHGATE, ROOT, TIMEOUT, V311, wait_until
from harness.gateway import run_freshgate
from harness.mosquitto import Mosquitto

USERS = {"pump": "pump's own", "controller": "pässword"}
ACL = """user controller
topic write cmnd/#
topic readwrite conf/#

pattern read cmnd/%u/#
pattern write tele/%u/#
"""
POLICY = {"rules": [{"name": "pump", "topics": ["cmnd/+/power"], "kind": "command", "ttl": "60s"}]}
CLOUD_PASSWORD = "far away # secret"


def steps_of_the_manual():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/moving.md").read_text(), re.DOTALL)
    return [line.strip() for line in "".join(blocks).replace("\\\n", "").splitlines() if line.strip()]


def log_in(site, server, user):
    return site.connect(server, user, V311, persistent=True, username=user, password=USERS[user].encode())


def use_the_site(site, server, cloud, word):
    """What the devices do, and all that they and the cloud see of it."""
    pump, controller = log_in(site, server, "pump"), log_in(site, server, "controller")
    pump.subscribe("#")
    controller.subscribe("#")
    for user, password in ((None, None), ("pump", b"guessed")):
        assert site.open(server, V311).login("stranger", username=user, password=password).reason != 0

    controller.publish("cmnd/pump/power", f"{word} from here")
    seen = [pump.receive()]
    pump.publish("cmnd/pump/power", "not allowed")
    pump.publish("tele/controller/level", "not allowed")
    controller.publish("conf/mode", word)
    pump.publish("tele/pump/level", word)
    seen += [cloud.receive(), cloud.receive()]
    cloud.publish("site7/cmnd/boiler/power", "not for the pump")
    cloud.publish("site7/cmnd/pump/power", f"{word} from there")
    cloud.publish("site7/conf/end", word)
    seen += [pump.receive(), controller.receive(), controller.receive()]
    pump.disconnect()
    controller.disconnect()
    return [(message.topic, message.text.replace(word, "*")) for message in seen]


@pytest.mark.parametrize("old_bridge", ["try_private true", "try_private false"])
def test_a_site_is_moved_by_the_manual_with_no_change_to_any_device(site, old_bridge):
    broker = site.mosquitto(users={"site7": CLOUD_PASSWORD, "office": "office"})
    cloud = site.connect(broker, "office", username="office", password=b"office")
    cloud.subscribe("site7/tele/#", "site7/conf/#", no_local=True)

    etc = site.folder / "etc"
    for folder in ("mosquitto/conf.d", "freshgate/policy"):
        (etc / folder).mkdir(parents=True)
    shutil.copy(ROOT / "packaging/start/policy.json", etc / "freshgate/policy")
    (etc / "mosquitto/conf.d/bridge.conf").write_text(f"""connection cloud
address {broker.host}:{broker.port}
remote_clientid site-7
remote_username site7
remote_password {CLOUD_PASSWORD}
notifications false
{old_bridge}
topic cmnd/# in 1 "" site7/
topic tele/# out 1 "" site7/
topic conf/# both 1 "" site7/
""")
    gateway = site.gateway(start=False)
    old = site.adopt(Mosquitto("old", etc / "mosquitto/old", gateway.port, users=USERS, acl=ACL,
                               settings=[f"include_dir {etc}/mosquitto/conf.d"])).start()
    shutil.copy(old.folder / "mosquitto.conf", etc / "mosquitto")
    broker.wait_line("site7/conf/#")
    expected = [("cmnd/pump/power", "* from here"), ("site7/conf/mode", "*"), ("site7/tele/pump/level", "*"),
                ("cmnd/pump/power", "* from there"), ("conf/mode", "*"), ("conf/end", "*")]
    # Without try_private, Mosquitto hears its own conf/mode again.
    assert use_the_site(site, old, cloud, "before")[:5] == expected[:5]

    def start_service():
        gateway.launch("run", "--config", etc / "freshgate/freshgate.json", "--state-dir", gateway.state_dir,
                       "--admin", "127.0.0.1:0", "--log-format", "json", "--log-level", "debug")
        gateway.wait_caught_up("site-7")

    as_root = {"systemctl disable": old.stop, "systemctl restart": start_service, "chown": lambda: None,
               "sudoedit": lambda: (etc / "freshgate/policy/policy.json").write_text(json.dumps(POLICY))}
    environment = {**os.environ, "STATE_DIRECTORY": str(gateway.state_dir)}
    printed = ""
    for step in steps_of_the_manual():
        step = re.sub(r"^sudo (-u freshgate )?| -g freshgate", "", step).replace("/etc/", f"{etc}/")
        if stand_in := next((action for start, action in as_root.items() if step.startswith(start)), None):
            stand_in()
            continue
        step = re.sub("^freshgate", shlex.quote(str(FRESHGATE)), step)
        result = subprocess.run(step, shell=True, text=True, cwd=site.folder, capture_output=True,
                                timeout=TIMEOUT, env=environment)
        assert result.returncode == 0, f"{step}: {result.stderr}"
        printed += result.stdout + result.stderr

    assert use_the_site(site, gateway, cloud, "after") == expected
    assert broker.count(" as site-7 ") == 2
    assert "reachable" in printed and "not carried over" not in printed and "still to do" not in printed
    assert "secret" not in printed + (site.folder / "site.json").read_text() + gateway.output()
    assert stat.S_IMODE((etc / "freshgate/bridge.password").stat().st_mode) == 0o600


def test_import_names_lines_on_standard_error_and_overwrites_no_other_file(tmp_path):
    conf = tmp_path / "mosquitto.conf"
    text = "connection up\naddress cloud.example\nusername me\npassword secret\nround_robin true\n"
    conf.write_text(text)
    result = run_freshgate("import", "mosquitto", conf)
    assert result.returncode == 0 and json.loads(result.stdout)["upstreams"][0]["login"]["username"] == "me"
    assert re.findall(r"conf:(\d+): (\w+): not carried over", result.stderr) == [
        ("4", "password"), ("5", "round_robin")]
    assert "secret" not in result.stdout + result.stderr

    slip = run_freshgate("import", "mosquitto", conf, "--password-file", conf)
    assert (slip.returncode, slip.stdout, conf.read_text()) == (2, "", text)


def accepted(site, server, user, password):
    return site.open(server).login(user, username=user, password=password.encode()).reason == 0


def test_mosquitto_and_a_site_take_what_passwd_writes(site):
    file = site.folder / "passwd"
    subprocess.run(["mosquitto_passwd", "-c", "-b", file, "old", "kept"], check=True)
    file.chmod(0o640)
    passwords = {"pump": " with: spaces ", "Tür 2": "pässword", **{f"n{n}": f"{n}" for n in range(4)}}
    for user in ("pump", "gone"):
        run_freshgate("passwd", file, user, input="first")
    with ThreadPoolExecutor(len(passwords)) as pool:
        results = pool.map(lambda user: run_freshgate("passwd", file, user, input=passwords[user] + "\r\n"),
                           passwords)
    assert {result.returncode for result in results} == {0}
    assert run_freshgate("passwd", file, "gone", "--remove").returncode == 0
    assert stat.S_IMODE(file.stat().st_mode) == 0o640

    for server in (site.mosquitto(settings=[f"password_file {file}"]),
                   site.site_gateway(f"mqtt://127.0.0.1:{site.port()}", access={"password_file": file})):
        for user, password in {**passwords, "old": "kept"}.items():
            assert accepted(site, server, user, password), user
        assert not accepted(site, server, "pump", "first") and not accepted(site, server, "gone", "first")


def test_passwd_refuses_what_would_damage_the_file(tmp_path):
    file = tmp_path / "passwd"
    for arguments, typed in ((["a:b"], "x"), (["a\nb"], "x"), (["#a"], "x"), (["a"], "\n"), (["a"], "x\ny"),
                             (["a"], "x" * 70_000), (["a", "--remove"], ""), (["a", "secret"], "x")):
        result = run_freshgate("passwd", file, *arguments, input=typed)
        assert result.returncode == 2 and "secret" not in result.stderr and not file.exists(), arguments
    run_freshgate("passwd", file, "a", input="x")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("again, status", [("secret", 0), ("secert", 2)])
def test_passwd_asks_twice_on_a_terminal_and_shows_nothing(site, again, status):
    file = site.folder / "passwd"
    keyboard, terminal = pty.openpty()
    site.callback(os.close, keyboard)
    site.callback(os.close, terminal)
    os.set_blocking(keyboard, False)
    shown = bytearray()

    def prompts():
        try:
            shown.extend(os.read(keyboard, 4096))
        except BlockingIOError:
            pass
        return shown.count(b"Password: ")

    child = subprocess.Popen([FRESHGATE, "passwd", file, "pump"], stdin=terminal, stdout=terminal,
                             stderr=terminal, start_new_session=True)
    site.callback(child.kill)
    for count, typed in enumerate(("secret", again), 1):
        wait_until(lambda: prompts() == count and not termios.tcgetattr(terminal)[3] & termios.ECHO,
                   "a prompt without echo")
        os.write(keyboard, typed.encode() + b"\n")
    assert child.wait(TIMEOUT) == status
    prompts()
    assert b"sec" not in shown and file.exists() == (status == 0)
    if status == 0:
        assert accepted(site, site.mosquitto(settings=[f"password_file {file}"]), "pump", "secret")
