"""Random queries, each asked of a server and of SQLite."""

import re
import sqlite3

from .resp import INT64_MAX, INT64_MIN, Error, as_dict
from .tables import table_info
from .wait import wait_until

OPERATORS = {"=": "EQ", "!=": "NE", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}


def _named(reply):
    return {name.decode(): value for name, value in as_dict(reply).items()}


def query(client, pattern, *clauses):
    return client("TABLE", "QUERY", pattern, *clauses)


def plan(client, pattern, *clauses):
    return _named(query(client, pattern, *clauses, "EXPLAIN"))


def indexes(client, pattern):
    listed = _named(table_info(client, pattern)["indexes"])
    return {column: _named(figures) for column, figures in listed.items()}


def add_indexes(client, pattern, *columns):
    client.load(("TABLE", "INDEX", pattern, "ADD", column) for column in columns)


def wait_for_indexes(client, pattern, *columns):
    def ready():
        return tuple(column for column, index in indexes(client, pattern).items() if index["ready"])
    wait_until(lambda: ready() == columns, f"{pattern} has indexes on {columns}")


def read_family(client, pattern, ids):
    """{id: {column: bytes}} by plain commands. A string has the one column `value`."""
    keys = [pattern.replace("*", id) for id in ids]
    hashes, strings = (client.pipeline((command, key) for key in keys) for command in ("HGETALL", "GET"))
    return {id: {"value": string} if isinstance(string, bytes) else _named(hash)
            for id, hash, string in zip(ids, hashes, strings)
            if isinstance(string, bytes) or isinstance(hash, list) and hash}


def _integer(text):
    if text is not None and re.fullmatch(rb"0|-?[1-9]\d*", text) and INT64_MIN <= int(text) <= INT64_MAX:
        return int(text)
    return None


def _sortable(number):
    """Ids go beyond SQLite's integers."""
    return f"{number:020}"


class Mirror:
    """A family's rows in SQLite. Ids are text, for their leading zeros. `texts` are the keys text:*."""

    def __init__(self, pattern, columns, rows, texts=None):
        self.pattern, self.columns, self.rows, self.texts = pattern, columns, rows, texts or {}
        self.ids = list(rows)
        self.plans = set()
        self.sql = sqlite3.connect(":memory:")
        self.sql.execute(f"CREATE TABLE t (id TEXT PRIMARY KEY, number TEXT, width, {', '.join(columns)})")
        self.sql.executemany(f"INSERT INTO t VALUES (?, ?, ?{', ?' * len(columns)})", [
            (id, _sortable(int(id)), len(id) * (id != str(int(id))),
             *(_integer(row.get(name)) for name in columns))
            for id, row in rows.items()])

    def check(self, client, dice, count, scratch=None):
        """If the client cannot write, `scratch` runs the commands that make lists of ids."""
        for _ in range(count):
            clauses, where = self._draw_filter(dice, scratch or client.load)
            if dice.random() < 0.3:
                self._check_totals(client, dice, clauses, where)
            else:
                self._check_rows(client, dice, clauses, where)
        for column in self.columns:
            count = dice.choice([1, 10, 100])
            top = self.sql.execute(f"SELECT id, {column} FROM t WHERE {column} NOT NULL "
                                   f"ORDER BY {column} DESC, number DESC, width DESC LIMIT {count}")
            assert client("TABLE", "TOP", self.pattern, column, count) == [
                item for id, value in top for item in (self._key(id), b"%d" % value)]

    def _key(self, id):
        return self.pattern.replace("*", id).encode()

    def _draw_value(self, dice, column):
        value = _integer(self.rows[dice.choice(self.ids)].get(column))
        if value is None or dice.random() < 0.05:
            return dice.choice([0, 1, -1, INT64_MIN, INT64_MAX])
        return min(max(value + dice.choice([0, 0, 0, 1, -1]), INT64_MIN), INT64_MAX)

    @staticmethod
    def _draw_list(dice, run, words, name, members):
        """The members in the query itself, or in a key."""
        if dice.random() < 0.7:
            return [words[0], len(members), *members]
        scored = [item for member in members for item in (dice.random(), member)]
        fill = dice.choice([("SADD", name, "text", *members), ("RPUSH", name, "text", *members),
                            ("ZADD", name, 0, "text", *scored),
                            ("SADD", name, *members, *(members[:1] or ["text"]))])
        run([("DEL", name), fill])
        return [words[1], name]

    def _draw_filter(self, dice, run):
        clauses, where = [], ["1"]
        if dice.random() < 0.3:
            bounds = sorted(int(dice.choice(self.ids)) + dice.choice([0, 0, 1]) for _ in range(2))
            clauses.append("RANGE")
            for bound, sign, end in zip(bounds, "><", "-+"):
                mark = dice.choice(["", "(", None])
                clauses.append(end if mark is None else f"{mark}{bound}")
                where += [] if mark is None else [f"number {sign}{'' if mark else '='} '{_sortable(bound)}'"]
        if dice.random() < 0.2:
            ids = dice.choices([*self.ids, "7", "007"], k=dice.choice([0, 1, 5, 40, 300]))
            clauses += self._draw_list(dice, run, ("IDS", "FROM"), "timeline", ids)
            where.append(f"id IN ({', '.join(map(repr, ids))})")
        for number in range(dice.choice([0, 1, 1, 1, 2, 3])):
            column = dice.choice(self.columns)
            operator = dice.choice([*OPERATORS, "=", "BETWEEN", "IN", "IN"])
            count = dice.choice([0, 1, 3, 50]) if operator == "IN" else 2
            values = [self._draw_value(dice, column) for _ in range(count)]
            clauses += ["WHERE", column]
            if operator == "IN":
                clauses += self._draw_list(dice, run, ("IN", "INKEY"), f"list{number}", values)
                where.append(f"{column} IN ({', '.join(map(str, values))})")
            elif operator == "BETWEEN":
                clauses += [operator, *values]
                where.append(f"{column} BETWEEN {values[0]} AND {values[1]}")
            else:
                clauses += [dice.choice([operator, OPERATORS[operator]]), values[0]]
                where.append(f"{column} {operator} {values[0]}")
        return clauses, " AND ".join(where)

    def _total(self, word, column, where):
        if word != "SUM":
            return self.sql.execute(f"SELECT {word}({column or '*'}) FROM t WHERE {where}").fetchone()[0]
        # SQLite gives up if a sum overflows on the way.
        high, low = self.sql.execute(
            f"SELECT SUM({column} >> 32), SUM({column} & 0xffffffff) FROM t WHERE {where}").fetchone()
        return ((high or 0) << 32) + (low or 0)

    def _ask(self, client, dice, clauses):
        if dice.random() < 0.3 or len(self.plans) < 2:
            self.plans.add(plan(client, self.pattern, *clauses)["plan"].decode())
        return query(client, self.pattern, *clauses)

    def _check_totals(self, client, dice, clauses, where):
        totals = [(word, None if word == "COUNT" else dice.choice(self.columns))
                  for word in dice.choices(["COUNT", "SUM", "MIN", "MAX"], k=dice.choice([1, 1, 3]))]
        clauses = [*clauses, *(part for total in totals for part in total if part)]
        expected = [self._total(*total, where) for total in totals]
        reply = self._ask(client, dice, clauses)
        if all(INT64_MIN <= (total or 0) <= INT64_MAX for total in expected):
            assert reply == (expected if len(totals) > 1 else expected[0]), clauses
        else:
            assert isinstance(reply, Error) and "overflows" in reply.text, clauses

    def _check_rows(self, client, dice, clauses, where):
        column, direction = dice.choice([None, dice.choice(self.columns)]), dice.choice(["ASC", "DESC"])
        returned = dice.choice([[], [], dice.choices(self.columns, k=dice.randint(1, 3))])
        fetches = dice.random() < 0.2
        clauses = [*clauses, *(["SORTBY", column] if column else []), direction,
                   *(["RETURN", len(returned), *returned] if returned else []),
                   *(["FETCH", "text:*"] * fetches)]
        order = ", ".join(f"{name} {direction}" for name in (column, "number", "width") if name)
        select = f"SELECT id FROM t WHERE {where} AND {column or 1} NOT NULL ORDER BY {order}"

        def expect(offset, count):
            ids = [id for id, in self.sql.execute(f"{select} LIMIT {count} OFFSET {offset}")]
            if not returned and not fetches:
                return [self._key(id) for id in ids]
            return [[self._key(id), *map(self.rows[id].get, returned), *[self.texts.get(id)] * fetches]
                    for id in ids]

        offset, count = dice.choice([0, 0, 0, 3, 70]), dice.choice([0, 1, 2, 10, 20, 150])
        if dice.random() < 0.05 and len(self.rows) < 10_000:
            assert self._ask(client, dice, clauses) == expect(0, -1), clauses
        elif dice.random() < 0.7:
            clauses += ["LIMIT", offset, count]
            assert self._ask(client, dice, clauses) == expect(offset, count), clauses
        else:
            cursor, pages, count = b"0", [], count + 1
            while not pages or cursor != b"0" and len(pages) < 4:
                cursor, page = self._ask(client, dice, [*clauses, "LIMIT", 0, count, "CURSOR", cursor])
                pages.append(page)
            assert sum(pages, []) == expect(0, 4 * count), (clauses, count)
