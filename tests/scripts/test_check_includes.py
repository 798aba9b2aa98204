"""The check of the include rules passes what they allow, and fails on each kind of violation."""
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check_includes.py"


def check(root):
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)


@pytest.mark.parametrize("name, line, allowed", [
    ("codec/a.cpp", "#include <string>", True),
    ("codec/a.cpp", '#include "codec/types.hpp"', True),
    ("codec/a.cpp", '#include "policy/rule.hpp"', False),
    ("codec/a.cpp", '#include "codec/../policy/rule.hpp"', False),
    ("codec/a.hpp", "  # include <unistd.h>", False),
    ("policy/a.cpp", "#include <date/tz.h>", True),
    ("policy/a.cpp", '#include "proxy/log/log.hpp"', False),
    ("util/document/a.cpp", "#include <nlohmann/json.hpp>", True),
    ("util/document/a.cpp", '#include "policy/rule.hpp"', False),
    ("proxy/log/a.cpp", '#include "proxy/net/loop.hpp"', False),
    ("core/session/a.cpp", '#include "policy/judge.hpp"', True),
    ("core/session/a.cpp", '#include "proxy/log/log.hpp"', False),
    ("core/session/a.cpp", "#include <fstream>", False),
    ("core/session/a.cpp", "auto now = std::chrono::steady_clock::now();", False),
    ("core/session/a.cpp", '#include "core/flow/flow.hpp"', True),
    ("core/flow/a.cpp", '#include "core/session/session.hpp"', False),
    ("core/model/a.hpp", '#include "core/runtime/clock.hpp"', False),
    ("core/a.cpp", "#include <string>", False),
    ("proxy/store/a.cpp", '#include "core/runtime/clock.hpp"', False),
    ("proxy/store/a.cpp", "#include <sqlite3.h>", True),
    ("proxy/store/a.cpp", "#include <uv.h>", False),
    ("proxy/store/a.cpp", '#include "core/model/records.hpp"', True),
    ("proxy/net/a.cpp", '#include "proxy/log/log.hpp"', True),
    ("proxy/net/a.cpp", '#include "codec/framer.hpp"', False),
    ("proxy/net/a.cpp", "#include <sqlite3.h>", False),
    ("proxy/admin/a.cpp", '#include "proxy/app/gateway.hpp"', False),
    ("proxy/app/a.cpp", '#include "proxy/cli/commands.hpp"', True),
    ("proxy/app/a.cpp", '#include "tests/sim/world.hpp"', False),
    ("proxy/new/a.cpp", "#include <string>", False),
])
def test_rule(tmp_path, name, line, allowed):
    source = tmp_path / name
    source.parent.mkdir(parents=True)
    source.write_text(f"{line}\n")
    result = check(tmp_path)
    assert result.returncode == (0 if allowed else 1)
    assert result.stdout.startswith(f"{name}:") != allowed


def test_headers_may_not_include_each_other(tmp_path):
    (tmp_path / "codec").mkdir()
    (tmp_path / "codec/a.hpp").write_text('#include "codec/b.hpp"\n')
    (tmp_path / "codec/b.hpp").write_text('#include "codec/a.hpp"\n')
    result = check(tmp_path)
    assert result.returncode == 1
    assert "include each other" in result.stdout


def test_a_folder_without_sources_is_not_a_pass(tmp_path):
    assert check(tmp_path).returncode == 2
