"""Filling tables, and looking at them."""

import itertools
import random

from .resp import as_dict
from .wait import wait_until


def steady_ids(count):
    """16 digits, rising, with gaps that average 1,000."""
    gaps = random.Random(count).choices(range(1, 2000), k=count - 1)
    return list(itertools.accumulate(gaps, initial=4_912_345_678_901_234))


def counters(pattern, ids):
    """{key: value}, as they come back from the server. Most counts are zero or small."""
    return {pattern.replace("*", str(id)).encode(): b"%d" % [0, 0, 0, 1, 7, id % 3000][id % 6] for id in ids}


def _batches(items):
    items = list(items)
    return [items[start:start + 200] for start in range(0, len(items), 200)]


def write_all(client, values):
    client.load(("MSET", *itertools.chain.from_iterable(batch)) for batch in _batches(values.items()))


def read_all(client, keys):
    replies = client.load(("MGET", *batch) for batch in _batches(keys))
    return dict(zip(keys, itertools.chain.from_iterable(replies), strict=True))


def delete_all(client, keys):
    return sum(client.load(("DEL", *batch) for batch in _batches(keys)))


def assert_holds(client, values):
    found = read_all(client, values)
    wrong = [(key, found[key], value) for key, value in values.items() if found[key] != value]
    assert not wrong, f"{len(wrong)} wrong values; the first (key, found, expected): {wrong[:5]}"


def table_patterns(client):
    return sorted(pattern.decode() for pattern in client("TABLE", "LIST"))


def table_info(client, pattern):
    return {name.decode(): value for name, value in as_dict(client("TABLE", "INFO", pattern)).items()}


def rows(client, pattern):
    return table_info(client, pattern)["rows"]


def wait_for_rows(client, pattern, count):
    """A table that the server found by itself adopts older keys in the background."""
    wait_until(lambda: pattern in table_patterns(client) and rows(client, pattern) == count,
               f"{pattern} is a table of {count} rows")
