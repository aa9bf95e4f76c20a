"""Every command of Redis 7.2 either exists, or the manual says why it does not."""

import re

import pytest

ADDED_IN_7_2 = {"waitaof", "client|no-touch", "client|setinfo"}

# The manual says of its subcommands together which are missing.
CLUSTER = {"cluster"}


def documented_as_lacking(root):
    """The commands in the first column of the table, of those rows that give a reason."""
    page = (root / "docs" / "compatibility.md").read_text()
    section = page.split("## What it lacks")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (.+?) \| \S.* \|$", section, re.MULTILINE)
    return {name.lower().replace(" ", "|") for name in re.findall(r"`([A-Z][A-Z -]+)`", " ".join(cells))}


def test_each_command_of_redis_exists_or_is_explained(client, oracle, pytestconfig):
    if oracle.version > (7, 2):
        pytest.skip("the oracle has later commands too")
    ours, theirs = ({name.decode() for name in each("COMMAND", "LIST")} for each in (client, oracle.client()))
    lacking = documented_as_lacking(pytestconfig.rootpath)
    missing = (theirs | ADDED_IN_7_2) - ours
    assert {name for name in missing if not {name, name.split("|")[0]} & (lacking | CLUSTER)} == set()
    assert lacking & ours <= CLUSTER
