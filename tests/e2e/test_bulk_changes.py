"""Commands that take many members at once."""

import random
import re

import pytest


def agree(client, oracle, commands):
    for command, ours, theirs in zip(commands, client.pipeline(commands), oracle.client().pipeline(commands)):
        assert ours == theirs, command[:5]


def test_deleting_a_consumer_leaves_what_others_hold(client, oracle):
    dice = random.Random(1)
    commands = [("XADD", "s", f"{number}-0", "a", 1) for number in range(1, 2001)]
    commands.append(("XGROUP", "CREATE", "s", "g", 0))
    commands += [("XREADGROUP", "GROUP", "g", dice.choice("abc"), "COUNT", dice.choice([1, 1, 3, 100]),
                  "STREAMS", "s", ">") for _ in range(80)]
    for name in "bac":
        commands += [("XGROUP", "DELCONSUMER", "s", "g", name), ("XPENDING", "s", "g"),
                     ("XAUTOCLAIM", "s", "g", "c", 0, 0, "COUNT", 500, "JUSTID")]
    agree(client, oracle, commands)


def test_sorted_sets_of_every_form_combine(client, oracle):
    dice = random.Random(1)
    names = [dice.choice([f"{number}", f"-{number}", f"m{number}"]) for number in range(3000)]
    commands = [("SADD", "plain", *dice.sample(names, 500)), ("ZADD", "long", 1, "x" * 70, 2, names[0])]
    sizes = [3, 120, 1000, 2500]
    for size in sizes:
        commands.append(("ZADD", size, *(word for name in dice.sample(names, size)
                                         for word in (dice.randrange(-50, 50), name))))
    for keys in [*(dice.choices([*sizes, "plain", "long", "none"], k=2) for _ in range(12)),
                 [1000, 2500, 1000], [1000, *[3] * 8, "long"]]:
        for operation in ("ZUNION", "ZINTER", "ZDIFF"):
            commands += [(operation, len(keys), *keys), (f"{operation}STORE", "out", len(keys), *keys),
                         ("ZINCRBY", "out", 1, names[1]), ("ZRANGE", "out", 0, -1, "WITHSCORES")]
    agree(client, oracle, commands)


@pytest.mark.parametrize("command", ["SUNIONSTORE out a b", "ZUNIONSTORE out 2 a b", "COPY a out REPLACE",
                                     "SDIFF a" + " b" * 2 + " none" * 20])
def test_a_run_of_large_results_leaves_no_backlog_to_free(client, command):
    for name in "ab":
        client("SADD", name, *(f"{'member' * 8}{number}" for number in range(2500)))
    usage = [("INFO", "memory")]
    run = [command.split()]
    replies = client.pipeline([("MULTI",), *run, *usage, *run * 40, *usage, ("EXEC",)])
    before, after = (int(re.search(rb"used_memory_dataset:(\d+)", replies[-1][at])[1]) for at in (1, -1))
    assert after - before < 2_000_000
