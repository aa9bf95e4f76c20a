"""The manual's reference pages say what the server does."""

import re
import subprocess
import sys
from pathlib import Path

from support.resp import as_dict

ROOT = Path(__file__).parents[2]


def documented_defaults():
    """Each setting whose default is a value, or none. A row gives one for each setting, or one for all."""
    page = (ROOT / "docs" / "settings.md").read_text()
    for names, cell in re.findall(r"^\| (`.+?) \| (.+?) \| ", page, re.MULTILINE):
        names, defaults = re.findall(r"`(.+?)`", names), cell.split(", ")
        if len(defaults) == 1:
            defaults *= len(names)
        for name, default in zip(names, defaults, strict=True):
            if re.fullmatch(r"`[^`]+`|none", default):
                yield name, "" if default == "none" else default.strip("`")


def test_the_page_of_commands_is_up_to_date(build):
    script = [sys.executable, ROOT / "scripts" / "list_commands.py", build / "suanpan-server"]
    page = subprocess.run(script, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert page == (ROOT / "docs" / "commands.md").read_text(), "run `make docs`"


def test_the_defaults_are_those_of_the_manual(client, start_server, tmp_path):
    given_by_the_tests = {"port", "dir", "turn-file", "engine-swap-every", "engine-swap-with"}
    defaults = {name: value for name, value in documented_defaults() if name not in given_by_the_tests}
    file = tmp_path / "defaults.conf"
    file.write_text("".join(f"{name} {value}\n" for name, value in defaults.items() if value))
    plain, spelled_out = (as_dict(each("CONFIG", "GET", *defaults))
                          for each in (client, start_server(config_file=file).client()))
    assert len(plain) > 100
    assert spelled_out == plain
    assert [name for name, value in defaults.items() if not value and plain.get(name.encode())] == []
