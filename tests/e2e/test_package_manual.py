"""The man page lists exactly the commands and options that --help does."""
import re

from harness import ROOT
from harness.gateway import run_freshgate


def options_in_help(*command):
    text = run_freshgate(*command, "--help").stdout.partition("\nOptions:\n")[2].partition("\n\n")[0]
    return {" ".join(found).strip() for found in re.findall(r"^  (-\S+)(?: (\S+))?", text, re.MULTILINE)}


def commands_in_help(*group):
    listed = run_freshgate(*group, "--help").stdout.partition("\nExample")[0].partition("\nCommands")[2]
    return [command for word in re.findall(r"^  (\w+)  ", listed, re.MULTILINE)
            for command in commands_in_help(*group, word) or [" ".join((*group, word))]]


def options_in_page():
    """{heading: options}, and {command: the section it is in}."""
    options, sections = {}, {}
    lines = (ROOT / "packaging/freshgate.1").read_text().splitlines()
    for before, line in zip(lines, lines[1:]):
        macro, _, rest = line.partition(" ")
        if macro == ".SH":
            heading = section = rest
        elif macro == ".SS":
            heading = re.match(r"(fleet )?[a-z]+", rest)[0]
            sections[heading] = section
        elif before == ".TP" and rest.startswith(r"\-"):
            shown = "".join(quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', rest))
            options.setdefault(heading, set()).add(shown.replace(r"\-", "-").replace(", ", ","))
    return options, sections


def test_the_man_page_is_in_step_with_help():
    options, sections = options_in_page()
    assert options["OPTIONS"] == options_in_help()
    assert list(sections) == commands_in_help()
    for command, section in sections.items():
        described = {"-h,--help"} | options.get(section, set()) | options.get(command, set())
        assert described == options_in_help(*command.split()), command
