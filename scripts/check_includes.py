#!/usr/bin/python3
"""Checks that each folder includes only what its layer may. Usage: check_includes.py [ROOT]"""
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Layer(NamedTuple):
    """Both are patterns for the start of a path. A folder may always include itself and util/."""

    project: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    has_io: bool = True


ANY = ("",)
LOG = "proxy/log/"
SYSTEM = (r"(?!uv\.h|sqlite3\.h|llhttp\.h|zstd\.h)\w+\.h$", "sys/", "netinet/", "arpa/", "linux/", "net/")
# Each includes only those before it.
CORE = tuple(f"core/{name}/" for name in
             ("model", "runtime", "link", "age", "flow", "journal", "session", "routing", "gateway"))
BELOW_CONFIG = ("codec/", "policy/", LOG, "core/", "proxy/store/", "proxy/net/", "proxy/orders/")

# The longest matching folder applies.
LAYERS = {
    "util/": Layer((), ("nlohmann/", "rapidjson/", "boost/url/", *SYSTEM)),
    "codec/": Layer(has_io=False),
    "policy/": Layer(("codec/",), ("nlohmann/", "date/", "protozero/")),
    LOG: Layer((), ("fmt/", "spdlog/", *SYSTEM)),
    **{folder: Layer(("codec/", "policy/", *CORE[:place]), has_io=False)
       for place, folder in enumerate(CORE)},
    "proxy/store/": Layer((LOG, "core/model/", "codec/", "policy/"), (r"sqlite3\.h", r"zstd\.h", *SYSTEM)),
    "proxy/net/": Layer((LOG,), (r"uv\.h", "openssl/", r"llhttp\.h", "wslay/", *SYSTEM)),
    "proxy/orders/": Layer((), ("openssl/",), has_io=False),
    "proxy/config/": Layer(BELOW_CONFIG, ANY),
    "proxy/traffic/": Layer(("codec/", "policy/", "core/model/"), has_io=False),
    "proxy/admin/": Layer((*BELOW_CONFIG, "proxy/config/", "proxy/traffic/"), ANY),
    "proxy/cli/": Layer((*BELOW_CONFIG, "proxy/config/", "proxy/admin/"), ANY),
    "proxy/app/": Layer(("codec/", "policy/", "core/", "proxy/"), ANY),
}
SOURCE_FOLDERS = ("util", "codec", "policy", "core", "proxy")
IO_HEADERS = {"cstdio", "ctime", "filesystem", "fstream", "future", "iostream", "mutex", "thread"}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
CLOCK_READING = re.compile(r"_clock::now\s*\(")


def may_include(folder: str, header: str) -> bool:
    layer = LAYERS[folder]
    if ".." in header.split("/"):
        return False
    if re.fullmatch(r"[a-z_]+", header):
        return layer.has_io or header not in IO_HEADERS
    if header.split("/")[0] in (*SOURCE_FOLDERS, "tests"):
        return any(re.match(pattern, header) for pattern in (folder, "util/", *layer.project))
    return any(re.match(pattern, header) for pattern in layer.libraries)


def file_violations(name: str, text: str) -> Iterator[str]:
    folder = max((folder for folder in LAYERS if name.startswith(folder)), key=len, default=None)
    if folder is None:
        yield f"{name}: its folder has no include rule in {Path(__file__).name}"
        return
    for number, line in enumerate(text.splitlines(), 1):
        include = INCLUDE.match(line)
        if include and not may_include(folder, include[1]):
            yield f"{name}:{number}: {folder} may not include {include[1]}"
        if not LAYERS[folder].has_io and CLOCK_READING.search(line):
            yield f"{name}:{number}: {folder} may not read a clock"


def cycle_violations(texts: dict[str, str]) -> Iterator[str]:
    includes = {name: [found[1] for found in map(INCLUDE.match, text.splitlines()) if found]
                for name, text in texts.items()}
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        yield "These include each other: " + ", ".join(error.args[1])


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    files = sorted(path for folder in SOURCE_FOLDERS for path in (root / folder).rglob("*")
                   if path.suffix in (".cpp", ".hpp", ".c", ".h"))
    if not files:
        print(f"There are no sources under {root}.", file=sys.stderr)
        return 2
    texts = {path.relative_to(root).as_posix(): path.read_text("utf-8") for path in files}
    violations = [found for name, text in texts.items() for found in file_violations(name, text)]
    violations += cycle_violations(texts)
    print("\n".join(violations) or f"{len(files)} files keep the include rules.")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
