"""TABLE TOP, QUERY and INDEX: their replies and errors, and what goes on around a query."""

import concurrent.futures
import csv
import io
import random

import pytest
from support.cold import ALL_COLD, cold, cold_files, freeze
from support.queries import add_indexes, indexes, plan, query, wait_for_indexes
from support.replication import point
from support.resp import INT64_MAX, NULL, Error, as_dict, encode
from support.tables import table_info, write_all
from support.wait import now_ms, wait_past, wait_until


@pytest.fixture
def posts(client):
    client.load([("TABLE", "CREATE", "post:*", "HASH", "author", "likes"),
                 ("HSET", "post:1", "author", 7, "likes", 4), ("HSET", "post:2", "author", 7, "likes", 94),
                 ("HSET", "post:3", "author", 12, "likes", -1, "title", "Fog"),
                 ("HSET", "post:10", "author", 9),
                 ("SET", "text:2", "Snow in Harbin"), ("RPUSH", "text:3", "not a string")])


def refusal(reply):
    assert isinstance(reply, Error), reply
    return reply.text


def test_the_shapes_of_replies(server, client, posts):
    assert client("TABLE", "TOP", "post:*", "likes", 2) == [b"post:2", b"94", b"post:1", b"4"]
    assert client("TABLE", "TOP", "post:*", "likes", 0) == []
    assert query(client, "post:*") == [b"post:1", b"post:2", b"post:3", b"post:10"]
    assert query(client, "post:*", "range", "(1", "0010", "return", 2, "title", "likes", "fetch",
                 "text:*") == [
        [b"post:2", None, b"94", b"Snow in Harbin"], [b"post:3", b"Fog", b"-1", None],
        [b"post:10", None, None, None]]
    assert query(client, "post:*", "LIMIT", 2, -1, "FETCH", "post:*->title", "FETCH", "post:*") == [
        [b"post:3", b"Fog", None], [b"post:10", None, None]]
    assert query(client, "post:*", "COUNT") == 4
    assert query(client, "post:*", "FROM", "missing", "COUNT", "SUM", "likes", "MAX", "likes") == [0, 0, None]

    resp3 = server.client(3)
    assert resp3("TABLE", "TOP", "post:*", "likes", 1) == [b"post:2", b"94"]
    assert query(resp3, "post:*", "IDS", 1, 10, "RETURN", 1, "likes") == [[b"post:10", NULL]]


def test_bad_queries_get_errors_that_name_the_cause(client, posts):
    client.load([("HSET", "post:4", "likes", INT64_MAX), ("RPUSH", "list:1", 1)])
    for arguments, words in [
        ("TOP user:* likes 1", "unknown pattern 'user:*'"),
        ("QUERY list:* COUNT", "unknown pattern 'list:*'"),
        ("QUERY user:* IDS 1 1", "unknown pattern"), ("TOP post likes 1", "'post' is not one"),
        ("TOP post:* liks 1", "unknown column 'liks'"), ("QUERY post:* WHERE liks > 1 EXPLAIN", "'liks'"),
        ("QUERY post:* LIMIT 0 0 RETURN 1 liks", "'liks'"), ("QUERY post:* IDS 1 1 SUM liks", "'liks'"),
        ("TOP post:* likes -1", "count of 0 or more, not '-1'"),
        ("TOP post:* likes 100001", "at most 100000 rows"),
        ("QUERY post:* LIMIT 99999 2", "at most 100000 rows"),
        ("QUERY post:* SUM likes", "'likes' overflows"),
        ("QUERY post:* ORDERBY likes", "'ORDERBY'"), ("QUERY post:* WHERE likes ~ 1", "not '~'"),
        ("QUERY post:* WHERE likes > 1.5", "an integer, not '1.5'"),
        ("QUERY post:* WHERE likes >", "lacks a value"),
        ("QUERY post:* WHERE likes IN 2 1", "lacks some of the values"),
        ("QUERY post:* IDS 1 -1", "an id, not '-1'"),
        ("QUERY post:* IDS 100001 1", "at most 100000 ids"), ("QUERY post:* RANGE a 5", "not 'a'"),
        ("QUERY post:* ASC DESC", "DESC repeats or contradicts"),
        ("QUERY post:* COUNT LIMIT 0 1", "do not go with"),
        ("QUERY post:* CURSOR 0", "needs a LIMIT"), ("QUERY post:* LIMIT 0 1 CURSOR 1:", "not '1:'"),
        ("QUERY post:* FETCH text", "'text' is not one"), ("QUERY post:* FROM text:2", "WRONGTYPE 'text:2'"),
        ("QUERY post:*" + " COUNT" * 64, "at most 63 totals"),
        ("QUERY post:*" + " FETCH a:*" * 64, "at most 63 patterns"),
        ("INDEX user:* ADD likes", "'user:*'"), ("INDEX post:* ADD title", "no column 'title'"),
        ("INDEX post:* DROP likes", "'likes' has no index"), ("INDEX post:* MAKE likes", "not 'MAKE'"),
    ]:
        assert words in refusal(client("TABLE", *arguments.split())), arguments


def test_no_mix_of_words_does_harm(client, posts):
    add_indexes(client, "post:*", "likes")
    dice = random.Random(1)
    words = ("RANGE,IDS,FROM,WHERE likes,WHERE title,SORTBY likes,DESC,LIMIT,CURSOR,RETURN,FETCH text:*,"
             f"COUNT,SUM likes,MIN likes,EXPLAIN,IN,INKEY,BETWEEN,<,!=,likes,0,1,2,1 2,-,+,(,4:32,"
             f"{INT64_MAX}:0,{INT64_MAX},{2 ** 64 - 1},text:3").split(",")
    mixes = (" ".join(dice.choices(words, k=dice.randint(1, 5))) for _ in range(3000))
    replies = client.pipeline(("TABLE", "QUERY", "post:*", *mix.split()) for mix in mixes)
    assert sum(not isinstance(reply, Error) for reply in replies) > 100


def test_results_past_the_limits_are_refused_and_can_be_paged(client, tool):
    client("TABLE", "CREATE", "n:*")
    write_all(client, {f"n:{number}": number % 7 for number in range(100_001)})
    client("SET", "text:1", "x" * 2 ** 21)

    assert "more than 100000 rows" in refusal(query(client, "n:*"))
    assert "over 64 MB" in refusal(query(client, "n:*", "RANGE", 1, 1, *["FETCH", "text:*"] * 33))
    printed = tool("query", "--csv", "--all", "n:*", "SORTBY", "value", "RETURN", 1, "value").stdout
    assert printed.split() == ["key,value", *(f"n:{number},{value}" for value in range(7)
                                              for number in range(value, 100_001, 7))]


@pytest.mark.parametrize("direction", ["ASC", "DESC"])
def test_the_tool_sorts_all_rows_as_the_server_would(client, tool, direction):
    values = [3, -2 ** 63, 2 ** 63 - 1, "text", 0, -1, 3]
    client.load(("HSET", f"p:{id}", "v", values[at % 7], *(["w", ""] if at % 3 else []))
                for at, id in enumerate([*range(40), "007", "07", 2 ** 63]))
    clauses = ("p:*", "SORTBY", "v", direction, "RETURN", 2, "w", "v")
    for form in (["--csv"], []):
        assert tool("query", *form, "--all", *clauses).stdout == tool("query", *form, *clauses).stdout
    assert as_dict(query(client, *clauses, "PARTIAL", "UNSORTED"))[b"unsorted"] == 1
    assert "UNSORTED needs PARTIAL" in refusal(query(client, *clauses, "UNSORTED"))


def test_queries_choose_indexes_by_themselves(client):
    client("TABLE", "CREATE", "post:*", "HASH", "author", "likes", "time")
    client.load(("HSET", f"post:{number}", "author", number % 500, "likes", number * 7 % 1000, "time", number)
                for number in range(20_000))
    top = "SORTBY likes DESC LIMIT 0 10"
    assert plan(client, "post:*", *top.split())["plan"] == b"scan"
    add_indexes(client, "post:*", "author", "likes", "time")

    for clauses, expected in [
        (top, (b"likes", 1, 1)), ("MAX likes", (b"likes", 1, 1)), (f"WHERE time > 9 {top}", (b"likes", 1, 0)),
        (f"WHERE time > 19995 {top}", (b"time", 0, 0)), ("WHERE author = 7 SUM likes", (b"author", 0, 0)),
        (f"WHERE author = 7 {top}", (b"author", 0, 0)),
        ("WHERE author IN 2 7 8 DESC LIMIT 0 20", (b"author", 1, 1)),
        ("WHERE likes > 5 SUM time", (None, 0, 0)),
    ]:
        chosen = plan(client, "post:*", *clauses.split())
        assert (chosen["index"], chosen["ordered"], chosen["covering"]) == expected, clauses
        assert chosen["ordinary_keys"] == 0
    # The rows that the index offers first all fail the other condition.
    assert query(client, "post:*", "WHERE", "time", "<", 2000, "WHERE", "author", "!=", 1, "SORTBY", "time",
                 "DESC",
                 "WHERE", "likes", "<", 990, "LIMIT", 0, 1) == [b"post:1998"]


def test_an_index_stays_through_a_flush_and_goes_with_its_table(start_server):
    server = start_server("--table-threshold", 5)
    client = server.client()
    write_all(client, {f"n:{number}": number for number in range(10)})
    add_indexes(client, "n:*", "value", "value")
    assert table_info(client, "n:*")["declared"] == 1
    client.load([("FLUSHALL",), ("SET", "n:5", 50), ("SWAPDB", 0, 1)])

    for client in client, None:
        client = client or server.restart(kill=True).client()
        client("SELECT", 1)
        wait_for_indexes(client, "n:*", "value")
        assert client("TABLE", "TOP", "n:*", "value", 9) == [b"n:5", b"50"]
    client.load([("TABLE", "DROP", "n:*"), ("TABLE", "CREATE", "n:*")])
    assert indexes(client, "n:*") == {}


def test_an_index_is_built_while_its_rows_change(client):
    dice, values = random.Random(1), {f"n:{number}": number % 100 for number in range(60_000)}
    client("TABLE", "CREATE", "n:*")
    write_all(client, values)
    *_, (_, figures) = client.load([("MULTI",), ("TABLE", "INDEX", "n:*", "ADD", "value"),
                                    ("TABLE", "INFO", "n:*"), ("EXEC",)])
    assert as_dict(as_dict(as_dict(figures)[b"indexes"])[b"value"])[b"ready"] == 0
    while not indexes(client, "n:*")["value"]["ready"]:
        changes = {f"n:{dice.randrange(70_000)}": dice.choice(["text"] * 9 + [*range(100)])
                   for _ in range(200)}
        write_all(client, changes)
        values |= changes

    size = indexes(client, "n:*")["value"]["bytes"]
    assert int(client.info("tables")["table_index_bytes"]) >= size > 60_000
    integers = [value for value in values.values() if value != "text"]
    totals = "WHERE", "value", "<", 3, "COUNT", "SUM", "value"
    assert plan(client, "n:*", *totals)["covering"]
    assert indexes(client, "n:*")["value"]["rows"] == len(integers)
    small = [value for value in integers if value < 3]
    assert query(client, "n:*", *totals) == [len(small), sum(small)]


def test_an_index_follows_expiry_eviction_restore_and_scripts(client, posts):
    def top():
        return client("TABLE", "TOP", "post:*", "likes", 9)

    add_indexes(client, "post:*", "likes")
    client("RESTORE", "post:4", 0, client("DUMP", "post:2"))
    client("RESTORE", "post:1", 0, client("DUMP", "post:3"), "REPLACE")
    script = ("redis.call('HINCRBY', KEYS[1], 'likes', 1) "
              "return redis.call('TABLE', 'TOP', 'post:*', 'likes', 9)")
    expected = b"post:2 95 post:4 94 post:3 -1 post:1 -1".split()
    assert client("EVAL", script, 1, "post:2") == top() == expected

    client.load([("PEXPIRE", "post:2", 1), ("PEXPIRE", "post:3", 1), ("EXPIRE", "post:4", 1000)])
    wait_until(lambda: indexes(client, "post:*")["likes"]["rows"] == 2, "expiry has reached the index")
    client("CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", 1)
    wait_until(lambda: client("SET", "room", 1) and not client("EXISTS", "post:1"), "the key is evicted")
    assert top() == [b"post:4", b"94"] * client("EXISTS", "post:4")


def test_an_index_does_not_show_a_field_that_has_expired(client, posts):
    add_indexes(client, "post:*", "likes")
    client.load([("DEBUG", "SET-ACTIVE-EXPIRE", 0), ("HPEXPIRE", "post:2", 1, "FIELDS", 1, "likes")])
    wait_past(client, now_ms(client) + 1)
    assert client("TABLE", "TOP", "post:*", "likes", 1) == [b"post:1", b"4"]


def test_a_transaction_sees_its_own_writes(client, posts):
    add_indexes(client, "post:*", "likes")
    *_, replies = client.pipeline([
        ("MULTI",), ("HINCRBY", "post:1", "likes", 100), ("TABLE", "TOP", "post:*", "likes", 1),
        ("DEL", "post:1"),
        ("TABLE", "INDEX", "post:*", "ADD", "author"),
        ("TABLE", "QUERY", "post:*", "WHERE", "author", "=", 7),
        ("TABLE", "QUERY", "post:*", "SUM", "liks"), ("EXEC",)])
    assert replies[:5] == [104, [b"post:1", b"104"], 1, "OK", [b"post:2"]] and "liks" in refusal(replies[5])


STRAGGLERS = 30_000


@pytest.fixture
def slow_family(client):
    """Queries about n:* take many slices, since its keys are ordinary ones. Those with even ids hold 1."""
    client("TABLE", "CREATE", "n:*")
    write_all(client, {f"n:{number}": "text" if number % 2 else 1 for number in range(2 * STRAGGLERS)})


@pytest.mark.parametrize("indexed, options", [(False, ()), (True, ()), (False, ALL_COLD)])
def test_keys_that_change_form_or_value_in_mid_query_are_met_once(start_server, scaled, indexed, options):
    server = start_server(*options)
    count, dice, client, other = 20_000, random.Random(1), server.client(), server.client()
    client("TABLE", "CREATE", "post:*", "HASH", "likes", "n")
    client.load(("HSET", f"post:{n}", "likes", n % 1000, "n", n, *["title", "text"] * (n % 2))
                for n in range(count))
    add_indexes(client, "post:*", *["likes"] * indexed)
    clauses = "WHERE", "likes", "<", 400, "COUNT", "SUM", "n"
    assert plan(client, "post:*", *clauses)["plan"] == (b"index" if indexed else b"scan")
    matching = [n for n in range(count) if n % 1000 < 400]

    def change():
        numbers = dice.sample(matching, 30)
        return [("MULTI",), *(("HSET", f"post:{n}", "title", "text") for n in numbers[:15]),
                ("DEL", *(f"post:{n}" for n in numbers[15:])),
                *(("HSET", f"post:{n}", "likes", dice.randrange(400), "n", n) for n in numbers), ("EXEC",)]

    client.send(encode("TABLE", "QUERY", "post:*", *clauses) * scaled(50))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        replies = pool.submit(lambda: [client.read() for _ in range(scaled(50))])
        while not replies.done():
            other.load(change())
    assert replies.result() == [[len(matching), sum(matching)]] * scaled(50)


@pytest.mark.parametrize("action, counts", [
    ([("SWAPDB", 0, 1)], {STRAGGLERS}), ([("FLUSHALL",), ("SET", "n:1", 1)], {1, STRAGGLERS}),
    ([("TABLE", "DROP", "n:*")], {STRAGGLERS}),
    ([("TABLE", "INDEX", "n:*", "ADD", "value"), ("TABLE", "INDEX", "n:*", "DROP", "value")], {STRAGGLERS})])
def test_changes_to_everything_in_mid_query(server, client, slow_family, action, counts):
    other = server.client()
    client.send(encode("ECHO", "begun") + encode("TABLE", "QUERY", "n:*", "WHERE", "value", "=", 1, "COUNT"))
    assert client.read() == b"begun"
    other.load([("MULTI",), *action, ("EXEC",)])
    assert client.read() in counts


def test_a_family_that_becomes_a_table_in_mid_query(start_server):
    server = start_server("--table-threshold", 0)
    client, other = server.client(), server.client()
    write_all(client, {f"n:{number}": 1 for number in range(STRAGGLERS)})
    client.send(encode("ECHO", "begun") + encode("TABLE", "QUERY", "n:*", "SUM", "value"))
    assert client.read() == b"begun"
    assert other("TABLE", "CREATE", "n:*") == "OK"
    assert client.read() == STRAGGLERS


def test_a_client_that_leaves_or_a_replica_that_reloads_in_mid_query(start_server, server, client,
                                                                     slow_family):
    queries = encode("TABLE", "QUERY", "n:*", "RETURN", 1, "value", "LIMIT", 0, 100) + encode(
        "TABLE", "QUERY", "n:*", "COUNT")
    with server.client() as leaver:
        leaver.send(queries * 5)
    primary = start_server()
    primary.client()("SET", "n:1", 1)

    def count_is_the_primarys():
        client.send(encode("TABLE", "QUERY", "n:*", "COUNT"))
        point(server, primary)
        reply = client.read()
        assert reply in (2 * STRAGGLERS, 1) or reply.code == "LOADING"
        return reply == 1
    wait_until(count_is_the_primarys, "the replica has reloaded")


@pytest.fixture
def cold_numbers(server, client):
    """n:* hold their ids, on disk."""
    client("TABLE", "CREATE", "n:*")
    write_all(client, {f"n:{number}": number for number in range(20_000)})
    freeze(client)
    assert client("SAVE") == "OK"
    return server.restart().client()


def test_cold_files_are_passed_over_or_added_up_by_their_tallies(cold_numbers):
    client = cold_numbers
    assert query(client, "n:*", "WHERE", "value", ">=", 20_000, "COUNT") == 0
    assert query(client, "n:*", "WHERE", "value", ">=", 0, "COUNT", "SUM", "value") == [20_000, 199_990_000]
    assert cold(client, "reads") == 0
    client.load([("DEL", "n:7"), ("DECRBY", "n:8", 10), ("SET", "n:30000", -5)])
    assert query(client, "n:*", "COUNT", "SUM", "value") == [20_000, 199_990_000 - 22]
    *_, replies = client.load([("MULTI",), ("INCRBY", "n:5", 10 ** 6), ("TABLE", "TOP", "n:*", "value", 2),
                               ("TABLE", "QUERY", "n:*", "IDS", 3, 4, 5, 6, "SUM", "value"), ("EXEC",)])
    assert replies[1:] == [[b"n:5", b"1000005", b"n:19999", b"19999"], 1_000_015]


def test_tallies_hold_for_negative_values_and_absent_cells(client):
    client("TABLE", "CREATE", "post:*", "HASH", "score", "views")
    client.load(("HSET", f"post:{n}", "score", -n, *["views", 2] * (n % 2)) for n in range(1000))
    freeze(client)
    client("HDEL", "post:1", "views")
    assert query(client, "post:*", "COUNT", "SUM", "score", "SUM", "views") == [1000, -499_500, 998]
    assert query(client, "post:*", "WHERE", "views", ">", 0, "COUNT") == 499


def test_a_missing_cold_file_is_an_error_until_it_is_back(server, cold_numbers):
    client, file = cold_numbers, cold_files(server.dir)[0]
    away = file.rename(server.dir.parent / "away")
    for arguments in ("QUERY n:* MIN value", "QUERY n:* IDS 1 5", "TOP n:* value 30000",
                      "INDEX n:* ADD value",
                      "QUERY n:* WHERE value < 9"):
        assert file.name in refusal(client("TABLE", *arguments.split())), arguments

    away.rename(file)
    wait_for_indexes(client, "n:*", "value")
    assert query(client, "n:*", "WHERE", "value", "<", 9, "SUM", "value") == 36


def test_an_index_needs_room_under_maxmemory_but_can_always_be_dropped(client, posts):
    add_indexes(client, "post:*", "likes")
    client("CONFIG", "SET", "maxmemory", 1)
    assert client("TABLE", "INDEX", "post:*", "ADD", "author").code == "OOM"
    assert client("TABLE", "TOP", "post:*", "likes", 1) == [b"post:2", b"94"]
    assert client("TABLE", "INDEX", "post:*", "DROP", "likes") == "OK"


def test_the_tool_prints_tables_and_csv(client, tool, posts):
    client.load([("SET", "text:1", "雪\x1b[2J\n"), ("SET", "text:10", '=1+1,"x"')])
    clauses = "post:* WHERE author GT -5 RETURN 1 likes FETCH text:*".split()

    assert tool("query", *clauses).stdout.split("\n") == [
        "key      likes  text:*", r"post:1       4  雪\x1b[2J\x0a", "post:2      94  Snow in Harbin",
        "post:3      -1",
        'post:10         =1+1,"x"', ""]
    assert list(csv.reader(io.StringIO(tool("query", "--csv", *clauses).stdout))) == [
        ["key", "likes", "text:*"], ["post:1", "4", "雪\x1b[2J\n"], ["post:2", "94", "Snow in Harbin"],
        ["post:3", "-1", ""], ["post:10", "", "'=1+1,\"x\""]]
    assert tool("query", "--csv", "post:*", "TOP", "likes", 1).stdout == "key,likes\npost:2,94\n"
    assert tool("query", "post:*", "COUNT", "MIN", "likes").stdout == "count  min(likes)\n    4          -1\n"
    assert tool("query", "post:*", "EXPLAIN").stdout.split()[:2] == ["plan", "index"]

    page = tool("query", "post:*", "LIMIT", 0, 3, "CURSOR", 0)
    assert tool("query", "post:*", "LIMIT", 0, 3, "CURSOR",
                page.stderr.split()[-1]).stdout == "key\npost:10\n"
    for arguments, status, words in [(("post:*", "SUM", "liks"), 1, "'liks'"), ((), 2, "needs a pattern"),
                                     (("post:*", "--csv"), 2, "before the pattern")]:
        result = tool("query", *arguments)
        assert (result.returncode, result.stdout) == (status, "") and words in result.stderr
