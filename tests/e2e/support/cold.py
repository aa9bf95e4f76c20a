"""Making rows cold, and looking at them."""

from .tables import counters, steady_ids, table_info, table_patterns, write_all
from .wait import wait_until

ALL_COLD = ("--maxmemory-tables", 1)


def cold(client, name):
    return int(client.info("cold")[f"cold_{name}"])


def cold_files(folder):
    return sorted((folder / "cold").glob("cold-*.rows"))


def is_all_cold(client):
    tables = [table_info(client, pattern) for pattern in table_patterns(client)]
    return all(table["cold_rows"] == table["rows"] for table in tables)


def wait_until_cold(client):
    wait_until(lambda: is_all_cold(client) and cold(client, "masked_rows") == 0
               and not cold(client, "merge_in_progress"), "all rows are cold")


def freeze(client):
    """Spills every row, and then leaves rows wherever commands take them."""
    assert client("CONFIG", "SET", "maxmemory-tables", 1) == "OK"
    wait_until_cold(client)
    assert client("CONFIG", "SET", "maxmemory-tables", 0) == "OK"


def cold_counters(client, count=20_000, pattern="likes:*"):
    """Fills a table whose rows end up in several files. Returns {key: value}."""
    values = counters(pattern, steady_ids(count))
    assert client("TABLE", "CREATE", pattern) == "OK"
    write_all(client, values)
    freeze(client)
    return values
