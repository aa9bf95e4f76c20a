"""suanpan plan."""

import re
import shlex
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "cluster.md").read_text()


@pytest.fixture
def shards(run_tool):
    return lambda *arguments: int(re.search(r"Shards +(\d+)", run_tool("plan", *arguments).stdout)[1])


def test_shards_are_added_once_three_quarters_of_the_memory_or_the_disk_is_full(shards):
    machine = "--bytes-a-million", "3m", "--memory", "4g"
    assert [shards("--rows", rows, *machine) for rows in (0, 10**9, 10**9 + 1)] == [1, 1, 2]
    assert shards("--rows", 10**9 - 9, "--growth", 1, "--horizon", "10d", *machine) == 2
    assert shards("--rows", 10**10, "--hot-rows", 10**8, *machine) == 1
    assert shards("--rows", 10**9, "--disk", "7g", *machine) == 2


def test_the_manual_shows_what_it_prints(run_tool):
    examples = re.findall(r"\$ suanpan (plan .*)\n((?:[A-Z].*\n)+)", MANUAL)
    assert len(examples) == 2
    for command, output in examples:
        assert run_tool(*shlex.split(command)).stdout == output


@pytest.mark.parametrize("arguments, reason", [
    ("--rows 5", "needs --rows and --memory"), ("--rows many --memory 1gb", "--rows"),
    ("--rows 1000000000000 --memory 1mb", "does not fit")])
def test_bad_plans_are_refused(run_tool, arguments, reason):
    result = run_tool("plan", *arguments.split())
    assert result.returncode != 0 and reason in result.stderr
