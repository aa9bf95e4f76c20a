"""Freed memory goes back to the system by itself, and moving values changes none."""

import random

import pytest

from support.memory import MB, figure
from support.wait import wait_until

# The command that writes a value, the one that reads it, and the one that deletes it.
HOMES = {
    "strings": lambda name: (("SET", name), ("GET", name), ("DEL", name)),
    "fields": lambda name: (("HSET", "hash", name), ("HGET", "hash", name), ("HDEL", "hash", name)),
    "texts": lambda name: (("SET", f"text:{name}"), ("GET", f"text:{name}"), ("DEL", f"text:{name}")),
}


@pytest.mark.parametrize("home, least, most", [
    ("strings", 90_000, 110_000), ("fields", 9000, 11_000), ("strings", 1000, 2000), ("texts", 700, 990),
])
def test_what_churn_frees_goes_back(start_server, scaled, pytestconfig, home, least, most):
    client = start_server("--appendonly", "no", "--save", "").client()
    assert client("TABLE", "CREATE", "text:*", "TEXT") == "OK"
    dice, commands, empty = random.Random(1), HOMES[home], figure(client, "used_memory_rss")
    noise, names = dice.randbytes(MB), range(scaled(min(40 * MB // most, 20_000)))
    values = {}
    for name in names:
        start = dice.randrange(MB - most)
        values[name] = noise[start:start + dice.randint(least, most)]
    client.load((*commands(name)[0], value) for name, value in values.items())
    deleted = dice.sample(names, len(names) * 6 // 10)
    client.load(commands(name)[2] for name in deleted)
    for name in deleted:
        del values[name]

    if pytestconfig.getoption("swap_engine"):
        assert client("MEMORY", "PURGE") == "OK"
    else:
        live = sum(map(len, values.values()))
        wait_until(lambda: figure(client, "used_memory_rss") - empty < 1.1 * live + 5 * MB, "it goes back")

    assert client.pipeline(commands(name)[1] for name in values) == list(values.values())
