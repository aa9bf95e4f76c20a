"""Each stated limit: at it things work, and past it they are refused by name, with nothing lost.

Those that take gigabytes run under `make soak`. test_greed.py has the requests that no limit speaks of.
"""

import contextlib
import socket

import pytest

from support.capped import is_refusal, peak_bytes, start_capped  # noqa: F401
from support.memory import MB
from support.resp import Client, Error, encode
from support.scripts import library
from support.tables import rows, write_all
from test_tls import free_port  # noqa: F401
from workload.family import pairs

KB = 1024
MEMORY = 128 * MB


def names(count):
    """They have no digits, and are of one length."""
    letters = str.maketrans("0123456789", "abcdefghij")
    return [f"{number:06}".translate(letters) for number in range(count)]


def each(count, word, *rest):
    return [argument for name in names(count) for argument in (word, name, *rest)]


def nested(depth, ending):
    return "EVAL", f"local t = 1 for i = 1, {depth} do t = {{t}} end return {ending}", 0


def query(*clauses):
    return "TABLE", "QUERY", "post:*", *clauses


def user(count, rule):
    return [("ACL", "SETUSER", "u", "reset", *map(rule.format, names(count)))]


def cron(name, *command):
    return "CRON", "ADD", name, "@yearly", *command


# name: (the limit, a size far above it, words of the refusal, size -> commands)
REFUSED = {
    "table pattern": (200, MB, "at most 200 bytes", lambda n: [("TABLE", "CREATE", "*".rjust(n, "p"))]),
    "table fields": (63, 20_000, "at most 63 fields",
                     lambda n: [("TABLE", "CREATE", "h:*", "HASH", *names(n))]),
    "table field name": (63, MB, "at most 63 bytes", lambda n: [("TABLE", "CREATE", "g:*", "HASH", "f" * n)]),
    "tables": (1024, 3000, "at most 1024 tables",
               lambda n: [("SELECT", 1), *(("TABLE", "CREATE", f"{name}:*") for name in names(n))]),
    "query rows": (100_000, 2 ** 62, "100000", lambda n: [query("LIMIT", 0, n)]),
    "query offset": (99_999, 2 ** 62, "100000", lambda n: [query("LIMIT", n, 1)]),
    "top rows": (100_000, 2 ** 62, "100000", lambda n: [("TABLE", "TOP", "post:*", "likes", n)]),
    "query ids": (100_000, 200_000, "100000", lambda n: [query("IDS", n, *range(n))]),
    "query values": (100_000, 200_000, "100000", lambda n: [query("WHERE", "likes", "IN", n, *range(n))]),
    "query conditions": (63, 10_000, "63", lambda n: [query(*["WHERE", "likes", ">", 0] * n)]),
    "query totals": (63, 10_000, "63", lambda n: [query(*["SUM", "likes"] * n)]),
    "query returns": (63, 10_000, "63", lambda n: [query("RETURN", n, *["likes"] * n)]),
    "query fetches": (63, 10_000, "63", lambda n: [query(*["FETCH", "text:*"] * n)]),
    "query columns": (64, 126, "64", lambda n: [
        ("HSET", "post:1", *pairs(names(n), lambda: 1)),
        query(*each(63, "WHERE", ">", 0), "RETURN", n - 63, *names(n)[63:])]),
    "lua pattern": (16 * KB, MB, "pattern is longer", lambda n: [
        ("EVAL", f"return ('a'):rep(9999):match(('a?'):rep({n} / 2) .. ('a'):rep({n} % 2))", 0)]),
    "json nesting out": (1000, 50_000, "nesting", lambda n: [nested(n, "#cjson.encode(t)")]),
    "json nesting in": (1000, 100_000, "nested",
                        lambda n: [("EVAL", f"return #cjson.decode(('['):rep({n}) .. (']'):rep({n}))", 0)]),
    "msgpack nesting": (1000, MB, "nested",
                        lambda n: [("EVAL", f"return #cmsgpack.unpack(('\\145'):rep({n}) .. '\\1')", 0)]),
    "function name": (1024, MB, "1024",
                      lambda n: [("FUNCTION", "LOAD", "REPLACE", library("lib", **{"f" * n: "return 1"}))]),
    "cron name": (64, MB, "64", lambda n: [cron("j" * n, "PING"), ("CRON", "DEL", "j" * n)]),
    "cron jobs": (1000, 2000, "1000", lambda n: [cron(name, "PING") for name in names(n)]),
    "cron times": (100, 2 ** 62, "100", lambda n: [("CRON", "NEXT", "0 0 29 2 *", "COUNT", n)]),
    "cron interval": (366, 10 ** 18, "366", lambda n: [("CRON", "NEXT", f"@every {n}d")]),
    "user passwords": (4096, 20_000, "4096", lambda n: user(n, ">{}")),
    "user selectors": (4095, 20_000, "4096", lambda n: user(n, "(~{} +get)")),
    "user key patterns": (4096, 20_000, "4096", lambda n: user(n, "~{}")),
    "user channels": (4096, 20_000, "4096", lambda n: user(n, "&{}")),
    "tracking prefixes": (1024, 50_000, "1024", lambda n: [
        ("CLIENT", "TRACKING", "OFF"), ("CLIENT", "TRACKING", "ON", "BCAST", *each(n, "PREFIX"))]),
    "field deadline": (2 ** 46 - 1, 2 ** 63 - 1, "expire time", lambda n: [
        ("HSET", "hash", "f", 1), ("HPEXPIREAT", "hash", n, "FIELDS", 1, "f")]),
    "string length": (MB, 2 ** 62, "proto-max-bulk-len", lambda n: [
        ("CONFIG", "SET", "proto-max-bulk-len", MB), ("SETRANGE", "text", n - 1, "x")]),
    "lcs": (511, MB, "proto-max-bulk-len", lambda n: [
        ("CONFIG", "SET", "proto-max-bulk-len", MB), ("SET", "text", "x" * n), ("LCS", "text", "text")]),
    "save points": (16, 10_000, "save parameters",
                    lambda n: [("CONFIG", "SET", "save", " ".join(["900 1"] * n))]),
    "percentiles": (16, 10_000, "16",
                    lambda n: [("CONFIG", "SET", "latency-tracking-info-percentiles", " ".join(["50"] * n))]),
    "eviction samples": (64, 2 ** 62, "64", lambda n: [("CONFIG", "SET", "maxmemory-samples", n)]),
    "segment size": (4 << 30, 2 ** 62, "4294967296", lambda n: [("CONFIG", "SET", "log-segment-size", n)]),
    "shards": (16_384, 2 ** 62, "16384", lambda n: [("CONFIG", "SET", "shard-modulo", f"{n} 1")]),
}


@pytest.fixture
def start_small(request, pytestconfig):
    """Under a cap on memory, where the build allows one."""
    if pytestconfig.getoption("swap_engine"):
        return lambda *options: request.getfixturevalue("start_server")("--engine-swap-every", 997, *options)
    return lambda *options: request.getfixturevalue("start_capped")(MEMORY, *options)


def first_error(client, commands):
    return next((reply for reply in client.pipeline(commands) if isinstance(reply, Error)), None)


def test_each_limit_can_be_reached_and_not_passed(start_small):
    server = start_small()
    server.client().load([("HSET", "post:1", "likes", 7)])
    for name, (limit, far_above, words, make) in REFUSED.items():
        with server.client() as client:
            assert first_error(client, make(limit)) is None, name
            for size in [limit + 1, far_above]:
                assert is_refusal(first_error(client, make(size)), words), (name, size)
    assert server.restart(kill=True).client()("HGET", "post:1", "likes") == b"7"


def test_a_key_past_a_tables_limits_is_an_ordinary_key(start_small):
    client = start_small().client()
    client.load([("TABLE", "CREATE", "c:*"), ("TABLE", "CREATE", "text:*", "TEXT"),
                 ("TABLE", "CREATE", "h:*", "HASH"),
                 *(("TABLE", "CREATE", f"*.{name}") for name in names(70))])
    fitting = {f"c:{2 ** 64 - 2 ** 58 - 1}": b"1", f"c:{2 ** 53 - 1:031}": b"2", "text:1": b"a" * 992,
               **{f"7.{name}": b"3" for name in names(70)}}
    others = {f"c:{2 ** 64 - 2 ** 58}": b"4", f"c:{2 ** 53:031}": b"5", f"c:{7:032}": b"6",
              "c:" + "9" * MB: b"7", "text:2": b"a" * 4097, "text:3": b"a" * 5 * MB}
    write_all(client, fitting | others)
    hashes = {"h:1": names(63), "h:2": names(64), "h:3": names(10_000)}
    client.load(("HSET", key, *pairs(fields, lambda: 1)) for key, fields in hashes.items())

    assert client("MGET", *fitting, *others) == [*fitting.values(), *others.values()]
    assert client.pipeline(("HLEN", key) for key in hashes) == [63, 64, 10_000]
    assert int(client.info()["table_rows"]) == len(fitting) + 1 and rows(client, "h:*") == 1


def test_a_reply_of_a_script_is_cut_off_below_1000_levels(start_small):
    client = start_small().client()
    for depth, innermost in [(1000, b":1\r\n"), (1001, b"-ERR reached lua stack limit\r\n"),
                             (50_000, b"-ERR reached lua stack limit\r\n")]:
        client.send(encode(*nested(depth, "t")))
        assert client._input.read(4000 + len(innermost)) == b"*1\r\n" * 1000 + innermost


def test_cron_jobs_are_bounded_in_bytes(start_small):
    client = start_small().client()
    assert is_refusal(client(*cron("large", "ECHO", "x" * 64 * KB)), "64")
    replies = client.pipeline(cron(name, "ECHO", "x" * 63 * KB) for name in names(60))
    assert replies[:32] == ["OK"] * 32 and all(is_refusal(reply, "2 MB") for reply in replies[32:])


def test_lines_and_the_requests_of_strangers_are_bounded(start_small, free_port):  # noqa: F811
    port = free_port()
    server = start_small("--requirepass", "sesame", "--metrics-port", port)

    def answer(request, address=server.address):
        with Client(address) as client:
            with contextlib.suppress(OSError):
                client.send(request)
                client.socket.shutdown(socket.SHUT_WR)
            return client.read_to_end()

    def page(size):
        return b"GET /metrics HTTP/1.1\r\nCookie: ".ljust(size - 4, b"x") + b"\r\n\r\n"

    assert answer(b"AUTH ".ljust(64 * KB - 1, b"x") + b"\r\n").startswith(b"-WRONGPASS")
    assert b"too big inline request" in answer(b"x" * (64 * KB + 1))
    assert answer(encode("AUTH", "x" * 16 * KB)).startswith(b"-WRONGPASS")
    assert answer(encode("MGET", *range(9))).startswith(b"-NOAUTH")
    for heading in [b"*11\r\n", b"*2000000000\r\n", b"*1\r\n$16385\r\n", b"*1\r\n$500000000\r\n"]:
        assert b"unauthenticated" in answer(heading)
    assert b"200 OK" in answer(page(16 * KB - 1), (server.host, port))
    assert b"200 OK" not in answer(page(10 * MB), (server.host, port))


def test_settings_of_the_start_are_bounded(new_server, tmp_path):
    server = new_server("--databases", 4096, "--bind", *(f"127.0.0.{number}" for number in range(1, 17)))
    assert server.start().client().pipeline([("SELECT", 4095), ("SET", "k", 1), ("SAVE",)]) == ["OK"] * 3
    assert "4096" in new_server("--databases", 2 ** 31).fail_to_start()
    assert "16" in new_server("--bind", *(f"127.0.0.{number}" for number in range(1, 18))).fail_to_start()
    (tmp_path / "loop.conf").write_text(f"include {tmp_path / 'loop.conf'}\n")
    assert "include" in new_server(config_file=tmp_path / "loop.conf").fail_to_start()
    with (tmp_path / "vast.conf").open("wb") as file:
        file.truncate(2 ** 40)
    assert "too large" in new_server(config_file=tmp_path / "vast.conf").fail_to_start()


def test_data_stops_short_of_a_limit_on_mappings(new_server, pytestconfig):
    if pytestconfig.getoption("swap_engine"):
        pytest.skip("AddressSanitizer maps terabytes")
    server = new_server()
    server.launcher = ["prlimit", f"--data={200 * MB}"]
    client = server.start().client()
    assert is_refusal(first_error(client, (("SETRANGE", number, 100 * KB, "x") for number in range(3000))),
                      "maxmemory")


@pytest.fixture
def start_vast(start_capped, pytestconfig):  # noqa: F811
    """At the end it must not have taken more than the memory that it was given."""
    if not pytestconfig.getoption("vast"):
        pytest.skip("it takes gigabytes or many seconds: give --vast")
    started = []
    yield lambda memory: started.append((start_capped(memory), memory)) or started[-1][0]
    for server, memory in started:
        assert peak_bytes(server) < memory


def send_long(client, *words):
    """An integer among the words stands for that many zeros, which are sent a piece at a time."""
    client.send(b"*%d\r\n" % len(words))
    for word in words:
        if isinstance(word, int):
            client.send(b"$%d\r\n" % word)
            for start in range(0, word, MB):
                client.send(bytes(min(MB, word - start)))
            client.send(b"\r\n")
        else:
            client.send(encode(word).removeprefix(b"*1\r\n"))
    return client.read()


@pytest.mark.parametrize("write, read, answer", [
    (("SET", "k", 512 * MB), ("STRLEN", "k"), 512 * MB),
    (("SET", 512 * MB, "v"), ("GET", 512 * MB), b"v"),
    (("RPUSH", "k", "a", 512 * MB), ("LPOS", "k", 512 * MB), 1),
    (("HSET", "k", "f", 512 * MB), ("HSTRLEN", "k", "f"), 512 * MB),
    (("SADD", "k", 512 * MB), ("SISMEMBER", "k", 512 * MB), 1),
    (("ZADD", "k", "7", 512 * MB), ("ZSCORE", "k", 512 * MB), b"7"),
    (("XADD", "k", "1", "f", 511 * MB), ("XLEN", "k"), 1),
], ids="string key list hash set zset stream".split())
def test_the_longest_argument_comes_back_from_the_log_and_from_a_snapshot(start_vast, write, read, answer):
    server = start_vast(2600 * MB)
    assert not isinstance(send_long(server.client(), *write), Error)
    for _ in range(2):
        assert peak_bytes(server) < 2600 * MB
        client = server.restart(kill=True).client()
        assert send_long(client, *read) == answer and client("SAVE") == "OK"


def test_longer_arguments_entries_and_requests_are_refused(start_vast):
    server = start_vast(4000 * MB)
    client = server.client()
    client.send(b"*2\r\n$4\r\nECHO\r\n$%d\r\n" % (512 * MB + 1))
    assert is_refusal(client.read(), "invalid bulk length")
    assert is_refusal(send_long(server.client(), "XADD", "k", "1", "f", 257 * MB, "g", 257 * MB), "too large")
    assert send_long(server.client(), "EXISTS", *[100 * MB] * 10) == 0
    with pytest.raises(ConnectionError):
        send_long(server.client(), "EXISTS", *[100 * MB] * 100)
    assert "client-query-buffer-limit" in server.output and server.client()("DBSIZE") == 0


def test_the_most_repeats_rows_and_json(start_vast):
    client = start_vast(1200 * MB).client()
    client.load([("SADD", "set", "a"), ("HSET", "hash", "a", 1), ("ZADD", "zset", 1, "a")])
    for command in [("SRANDMEMBER", "set"), ("HRANDFIELD", "hash"), ("ZRANDMEMBER", "zset")]:
        client.send(encode(*command, -10 ** 7))
        expected = b"*10000000\r\n" + b"$1\r\na\r\n" * 10 ** 7
        assert client._input.read(len(expected)) == expected
        assert is_refusal(client(*command, -10 ** 7 - 1), "out of range")

    write_all(client, {f"n:{id}": id for id in range(100_001)})
    assert is_refusal(client("TABLE", "QUERY", "n:*"), "100000")
    assert len(client("TABLE", "QUERY", "n:*", "SORTBY", "value", "LIMIT", 0, 100_000)) == 100_000

    source = "local t = {} for i = 1, ARGV[1] do t[i] = ('x'):rep(2^20) end return #cjson.encode(t)"
    assert client("EVAL", source, 0, 20) > 20 * MB
    assert is_refusal(client("EVAL", source, 0, 500), "longer than")
