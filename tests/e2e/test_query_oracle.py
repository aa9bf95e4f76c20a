"""Seeded random queries give the same answers as SQLite, whatever has been done to the keys.

For a soak: python3 -m pytest tests/e2e/test_query_oracle.py -n2 --seeds 100
"""

import csv
import functools
import random

import pytest
from support.cold import ALL_COLD, cold, freeze, is_all_cold
from support.queries import Mirror, add_indexes, indexes, plan, read_family, wait_for_indexes
from support.replication import follow, wait_in_step
from support.resp import INT64_MAX, INT64_MIN
from support.tables import steady_ids
from support.wait import now_ms, wait_past

FIELDS = ["author", "likes", "time", "wild"]


class Site:
    """A family of hashes or of strings, and the writes that can befall it."""

    def __init__(self, seed, scaled, client, pattern="post:*", columns=FIELDS, size=2000):
        self.client, self.pattern, self.columns = client, pattern, columns
        self.scaled = scaled
        dice = self.dice = random.Random(f"{seed} {pattern}")
        self.ids = list(dict.fromkeys([
            *map(str, steady_ids(size)),
            *(f"{number:04}" for number in range(1000 - size // 20, 1000 + size // 20)),
            *(f"{dice.randrange(30):0{dice.choice([1, 2, 3, 31])}}" for _ in range(40)),
            *(str(dice.randrange(2 ** 64 - 2 ** 58)) for _ in range(20)),
            *map(str, [0, 2 ** 53 - 1, 2 ** 53, 2 ** 64 - 2 ** 58 - 1]), f"0{2 ** 53 - 1}"]))
        self.texts = {id: f"text of {id}".encode() for id in self.ids[::3]}
        client.load(("SET", f"text:{id}", text) for id, text in self.texts.items())

    def key(self, id=None):
        return self.pattern.replace("*", id or self.dice.choice(self.ids))

    def value(self, column, position=0):
        dice = self.dice
        if column == "author":
            return 5_000_000_000 + 977 * dice.randrange(60)
        if column == "time":
            return 1_700_000_000 + 3 * position + dice.randrange(9)
        if column == "wild" or dice.random() < 0.002:
            return dice.choice([INT64_MIN, INT64_MAX, dice.getrandbits(64) + INT64_MIN, *range(-9, 9)])
        return 0 if dice.random() < 0.6 else int(dice.paretovariate(0.7)) % 10 ** 9

    def creation(self, key, position=0):
        if self.columns == ["value"]:
            return "SET", key, self.value("value")
        columns = [column for column in self.columns if self.dice.random() < 0.9] or self.columns
        return "HSET", key, *(item for column in columns for item in (column, self.value(column, position)))

    def fill(self):
        self.client.load(self.creation(self.key(id), position) for position, id in enumerate(self.ids))

    def write(self):
        dice, key, column = self.dice, self.key(), self.dice.choice(self.columns)
        text = dice.choice(["words", "1.5", "007", ""])
        own = [("INCR", key), ("DECRBY", key, 300), ("SET", key, text), ("APPEND", key, 1),
               ("SETRANGE", key, 0, 4), ("GETDEL", key), ("SETBIT", key, 7, 1), ("INCRBYFLOAT", key, 0.5),
               ("HSET", key, "value", 12)] if self.columns == ["value"] else [
            ("HINCRBY", key, column, 1), ("HINCRBY", key, column, -300), ("HSET", key, "title", "words"),
            ("HSET", key, column, text), ("HDEL", key, column), ("HDEL", key, *self.columns),
            ("HINCRBYFLOAT", key, column, 0.5), ("HSETNX", key, column, 3), ("SET", key, 12)]
        return dice.choice([*own, *own[:2] * 3, *[self.creation(key)] * 5, ("DEL", key),
                            ("RENAME", key, self.key()), ("COPY", key, self.key(), "REPLACE"),
                            ("MOVE", key, 1), ("RPUSH", key, 1), ("EXPIRE", key, 10 ** 6), ("PERSIST", key)])

    def churn(self, count=1500):
        self.client.pipeline(self.write() for _ in range(count))

    def mirror(self, expiring=0):
        """So many keys, and fields of as many others, are then past their deadline but not yet removed."""
        rows = read_family(self.client, self.pattern, self.ids)
        if expiring:
            expired = self.dice.sample(list(rows), expiring)
            self.client.load(("PEXPIRE", self.key(id), 1) for id in expired if rows.pop(id))
            if self.columns == FIELDS:
                self.expire_fields(rows, expiring)
            wait_past(self.client, now_ms(self.client) + 1)
        return Mirror(self.pattern, self.columns, rows, self.texts)

    def expire_fields(self, rows, count):
        commands = []
        for id in self.dice.sample([id for id, row in rows.items() if "value" not in row], count):
            fields = self.dice.sample(list(rows[id]), self.dice.choice([1, len(rows[id])]))
            commands.append(("HPEXPIRE", self.key(id), 1, "FIELDS", len(fields), *fields))
            rows[id] = {field: value for field, value in rows[id].items() if field not in fields}
            if not rows[id]:
                del rows[id]
        self.client.load(commands)

    def check(self, count, expiring=0):
        mirror = self.mirror(expiring)
        mirror.check(self.client, self.dice, self.scaled(count))
        return mirror


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(option("first_seed"), option("first_seed") + option("seeds")))


@pytest.fixture
def new_site(seed, scaled):
    return functools.partial(Site, seed, scaled)


@pytest.fixture
def server(start_server):
    server = start_server()
    assert server.client()("DEBUG", "SET-ACTIVE-EXPIRE", 0) == "OK"
    return server


def test_hashes_with_and_without_indexes(client, new_site):
    site = new_site(client)
    client("TABLE", "CREATE", "post:*", "HASH", *FIELDS)
    site.fill()
    assert "index" not in site.check(100).plans
    site.churn()
    site.check(100)
    add_indexes(client, "post:*", *FIELDS)
    assert "index" in site.check(200).plans
    site.churn(4000)
    site.check(200)
    counts = ", ".join(f"COUNT({name})" for name in FIELDS)
    kept = site.mirror().sql.execute(f"SELECT {counts} FROM t").fetchone()
    assert tuple(index["rows"] for index in indexes(client, "post:*").values()) == kept
    site.check(150, expiring=100)
    client("TABLE", "DROP", "post:*")
    site.check(50, expiring=50)


def test_strings_beside_their_siblings(client, new_site):
    sites = [new_site(client, pattern, ["value"], 1000) for pattern in ("*.like", "*.repost")]
    for site in sites:
        client("TABLE", "CREATE", site.pattern)
        site.texts = sites[0].texts | sites[1].texts
        site.fill()
    add_indexes(client, "*.repost", "value")
    for site in sites * 2:
        site.churn()
        site.check(80, expiring=site.dice.choice([0, 50]))


@pytest.mark.parametrize("pattern, columns", [("post:*", FIELDS), ("*.like", ["value"])])
def test_cold_rows(client, new_site, pattern, columns):
    site = new_site(client, pattern, columns)
    client.load([("TABLE", "CREATE", "*.view"), *(("SET", f"{id}.view", 1) for id in site.ids[::2]),
                 ("TABLE", "CREATE", pattern, *["HASH", *columns] * (columns == FIELDS))])
    site.fill()
    site.churn(300)
    mirror = site.mirror()
    freeze(client)
    blocking_reads = cold(client, "blocking_reads")
    mirror.check(client, site.dice, site.scaled(80))
    add_indexes(client, pattern, *columns[:2])
    mirror.check(client, site.dice, site.scaled(80))
    assert is_all_cold(client) and cold(client, "blocking_reads") == blocking_reads

    site.churn(500)
    site.check(80, expiring=50)
    # From here on rows go back to disk as soon as they are written.
    client("CONFIG", "SET", "maxmemory-tables", 1)
    site.churn(500)
    add_indexes(client, pattern, *columns)
    site.check(80, expiring=50)


def test_text_tables(client, new_site):
    client.load([("TABLE", "CREATE", "text:*", "TEXT"), ("TABLE", "CREATE", "note:*", "TEXT")])
    site = new_site(client, "note:*", ["value"], 500)
    site.fill()
    site.churn(300)
    site.check(40, expiring=20)
    assert "text table" in client("TABLE", "INDEX", "note:*", "ADD", "value").text
    mirror = site.mirror()
    freeze(client)
    mirror.check(client, site.dice, site.scaled(40))


def test_a_family_that_is_no_table_and_then_becomes_one(client, new_site):
    site = new_site(client, size=500)
    site.fill()
    site.churn(300)
    assert client("TABLE", "LIST") == []
    site.check(100, expiring=30)
    # In a transaction the index comes before the keys have moved in.
    client.load([("MULTI",), ("TABLE", "CREATE", "post:*", "HASH", *FIELDS),
                 ("TABLE", "INDEX", "post:*", "ADD", "likes"), ("EXEC",)])
    site.churn(300)
    site.check(100)


@pytest.mark.parametrize("has_table", [False, True])
def test_keys_that_older_tables_own(client, new_site, has_table):
    site = new_site(client, "u:*:7", size=300)
    for id in ("0", "1000", "0999", site.ids[5], site.ids[200]):
        client("TABLE", "CREATE", f"u:{id}:*", "HASH")
    if has_table:
        client("TABLE", "CREATE", "u:*:7", "HASH", *FIELDS)
        add_indexes(client, "u:*:7", "likes", "author")
    site.fill()
    site.check(50)
    site.churn()
    site.check(50)


@pytest.mark.parametrize("options", [(), ALL_COLD])
def test_indexes_reach_replicas_and_outlast_restarts(start_server, new_site, options):
    primary, replica = start_server(*options), start_server(*options)
    site = new_site(primary.client(), size=1000)
    site.client("TABLE", "CREATE", "post:*", "HASH", *FIELDS)
    site.fill()
    add_indexes(site.client, "post:*", "likes", "wild")
    assert site.client("SAVE") == "OK"
    follow(replica, primary)
    add_indexes(site.client, "post:*", "author")
    site.client("TABLE", "INDEX", "post:*", "DROP", "wild")

    def put_lists(commands):
        site.client.load(commands)
        assert site.client("WAIT", 1, 0) == 1

    def check_both():
        site.churn(500)
        wait_in_step(replica, primary)
        mirror = site.mirror()
        for client in (site.client, replica.client()):
            wait_for_indexes(client, "post:*", "likes", "author")
            mirror.check(client, site.dice, site.scaled(40), put_lists)
            assert plan(client, "post:*", "MAX", "likes")["index"] == b"likes"

    check_both()
    check_both()
    site.client = primary.restart(kill=True).client()
    assert replica.client()("SAVE") == "OK"
    follow(replica.restart(), primary)
    check_both()


@pytest.mark.parametrize("name", ["weibo_2024.csv", "stackexchange_travel.csv"])
def test_real_posts(real_data, client, tool, scaled, name):
    with (real_data / name).open(newline="") as file:
        (_, *columns), *lines = csv.reader(file)
    assert tool("import", real_data / name, "--into", "post:*").returncode == 0
    rows = {id: dict(zip(columns, map(str.encode, cells))) for id, *cells in lines}
    mirror = Mirror("post:*", columns, rows)
    mirror.check(client, random.Random(name), scaled(50))
    add_indexes(client, "post:*", *columns)
    mirror.check(client, random.Random(name + "indexed"), scaled(50))
    freeze(client)
    mirror.check(client, random.Random(name + "cold"), scaled(30))
    assert all(index["bytes"] <= 8 * len(lines) for index in indexes(client, "post:*").values())
