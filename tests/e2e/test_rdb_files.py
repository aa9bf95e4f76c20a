"""Redis's dump files: starting on one, and `suanpan import` and `analyze`."""

import datetime
import gzip
import json
import random
import re
import shutil
import signal
import struct

import pytest

from support import rdb
from support.resp import as_dict
from support.snapshots import snapshots
from support.tables import rows, table_info, wait_for_rows
from support.wait import now_ms, wait_until

KEY = b"\0" + rdb.string(b"key") + rdb.string(b"value")
MODULE_ID = b"\x81" + bytes.fromhex("45e25238df912c03")
REFUSED = {
    "array": (rdb.file(KEY + b"\xfe\x02\x1c\x05seats", b"REDIS0014"), '"seats" in database 2 is an array'),
    "producers": (rdb.file(b"\x1a\x01s" + bytes(10) + b"\x05\x05\x01", b"REDIS0013"), "idempotent"),
    "far field": (rdb.file(b"\x16\x01h\x01\x01f\x01v" + b"\x7f" * 8, b"VALKEY080"), "is out of range"),
    "valkey's next type": (rdb.file(b"\x17\x01h", b"VALKEY080"), '"h" in database 0 has the type 23'),
    "module value": (rdb.file(b"\x07\x03doc" + MODULE_ID),
                     '"doc" in database 0 has the module type ReJSON-RL'),
    "module state": (rdb.file(b"\xf7" + MODULE_ID), "the state of the module ReJSON-RL"),
    "function": (rdb.file(b"\xf5" + rdb.string(b"#!js name=mine\nreturn")),
                 "at offset 9, a function library"),
    "newer version": (rdb.file(KEY, b"REDIS0015"), "the format REDIS0015"),
    "far database": (rdb.file(b"\xfe\x10" + KEY), "database 16"),
    "empty": (b"", "at offset 0, it is cut short"),
    "text": (b"id,likes\n1,2\n", "does not start as an RDB file"),
    "gzip": (gzip.compress(rdb.file(KEY)), "compressed with gzip"),
    "cut short": (rdb.file(KEY)[:16], 'at offset 14, it is cut short (it ends at 16), in the key "key"'),
    "no checksum": (rdb.file(KEY)[:-3], "at offset 20, it is cut short"),
    "flipped bit": (rdb.file(KEY).replace(b"value", b"valve"), "at offset 20, the checksum is wrong"),
    "append-only file": (rdb.file(KEY) + b"*2\r\n$3\r\nDEL\r\n$3\r\nkey\r\n", "commands follow its end"),
}


@pytest.fixture
def start_on(new_server):
    """start_on(data, *options) is a server, not yet started, whose folder has that dump."""
    def make(data, *options):
        server = new_server(*options)
        (server.dir / "dump.rdb").write_bytes(data)
        return server
    return make


def names(server):
    return sorted(path.name for path in server.dir.iterdir())


def counters(count):
    """A file with no checksum, as `rdbchecksum no` writes it."""
    ids = random.Random(count).sample(range(10 ** 9, 10 ** 9 + 100 * count), count)
    return b"REDIS0009" + b"".join(b"\0\x10views:%d\xc0%c" % (id, id % 100)
                                   for id in ids) + b"\xff" + bytes(8)


def test_a_dump_is_loaded_once_and_left_untouched(start_on, oracle):
    oracle.client().load(rdb.of_every_kind())
    data, expected = rdb.saved(oracle).read_bytes(), rdb.contents(oracle)
    server = start_on(data, "--log-segment-size", "64kb", *rdb.EAGER).start()
    rdb.assert_same(rdb.contents(server), expected)
    for pattern in ("views:*", "post:*"):
        wait_for_rows(server.client(), pattern, rdb.ROWS)
    wait_until(lambda: snapshots(server), "a snapshot follows the import")

    assert server.client()("DEL", "list tiny") == 1
    del expected[0, b"list tiny"]
    rdb.assert_same(rdb.contents(server.restart(kill=True)), expected)
    assert "dump.rdb is not loaded" in server.output and (server.dir / "dump.rdb").read_bytes() == data


def test_what_holds_no_data_is_passed_over(start_on):
    hints = b"\xfa\x03new\xc0\x01\xfb\x01\x01\xf4\x01\x01\x00\xf8\x05\xf9\x07"
    expired, empty = b"\xfc" + struct.pack("<q", 1000) + b"\0\x03old\x01x", b"\x01\x05empty\x00"
    in_seconds = b"\xfd" + struct.pack("<i", 2 ** 31 - 1)
    server = start_on(rdb.file(expired + empty + in_seconds + hints + KEY) + b"0123456789" * 4,
                      "--appendonly", "no")
    for _ in range(2):
        assert rdb.contents(server.start()) == {(0, b"key"): ("string", b"value", (2 ** 31 - 1) * 1000)}
        server.kill()


@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_dump_leaves_the_folder_as_it_was(start_on, case):
    data, words = REFUSED[case]
    server = start_on(data)
    assert words in server.fail_to_start()
    assert names(server) == ["dump.rdb"]


def test_a_start_that_is_stopped_or_fails_half_way_leaves_no_part(start_on, scaled):
    count = scaled(400_000)
    data = counters(count)
    server = start_on(data[:-100])
    assert "cut short" in server.fail_to_start() and names(server) == ["dump.rdb"]

    (server.dir / "dump.rdb").write_bytes(data)
    for words, how in [("Reading", signal.SIGTERM), ("Reading", signal.SIGKILL),
                       ("is sound", signal.SIGKILL)]:
        server.spawn()
        wait_until(lambda: words in server.output or "is not loaded" in server.output, "it has come that far")
        server.stop(how)
    client = server.start().client()
    assert client("DBSIZE") == count and "incoming" not in names(server)
    wait_for_rows(client, "views:*", count)
    assert table_info(client, "views:*")["bytes"] < 4 * count


@pytest.mark.parametrize("name, options", [("appendonlydir", []), ("appendonly.aof", []),
                                           ("mine.aof", ["--appendfilename", "mine.aof"])])
def test_append_only_files_stop_the_start_even_beside_a_dump(start_on, name, options):
    server = start_on(rdb.file(KEY), *options)
    (server.dir / name).touch()
    assert f"Redis's {name}" in server.fail_to_start() and "REPLICAOF" in server.output
    assert names(server) == sorted([name, "dump.rdb"])


def test_dbfilename_names_the_dump(new_server):
    server = new_server("--dbfilename", "6379.rdb")
    (server.dir / "6379.rdb").write_bytes(rdb.file(KEY))
    assert server.start().client()("GET", "key") == b"value"


def test_import_writes_every_key(server, client, tool, oracle, tmp_path):
    oracle.client().load(rdb.of_every_kind())
    path, expected = shutil.copy(rdb.saved(oracle), tmp_path / "backup"), rdb.contents(oracle)
    assert tool("import", path, "--dry-run").stdout == f"Would import {len(expected)} keys\n"
    assert client("DBSIZE") == 0
    assert tool("import", path).stdout == f"Imported {len(expected)} keys\n"
    rdb.assert_same(rdb.contents(server), expected)

    client.load([("SET", "list many", "mine"), ("RPUSH", "list small", "mine"), ("DEL", "set large")])
    assert "exists already" in tool("import", path, "--existing", "refuse").stderr
    assert tool("import", path, "--existing", "keep").stdout == "Imported 1 key\n"
    assert client.pipeline([("GET", "list many"), ("TTL", "list many")]) == [b"mine", -1]
    assert tool("import", path).returncode == 0
    rdb.assert_same(rdb.contents(server), expected)


def test_function_libraries_come_in_and_go_back(start_on, client, tool, oracle):
    code = "#!lua name=mine\nredis.register_function('answer', function() return %d end)" + "\n-- filler" * 20
    oracle.client().load([("FUNCTION", "LOAD", code % 42), ("SET", "key", 1)])
    path = rdb.saved(oracle)
    assert start_on(path.read_bytes()).start().client()("FCALL", "answer", 0) == 42

    client("FUNCTION", "LOAD", code % 7)
    assert "mine exists already" in tool("import", path, "--existing", "refuse").stderr
    assert tool("import", path, "--existing", "keep").stdout == "Imported 1 key\n"
    assert client("FCALL", "answer", 0) == 7
    assert tool("import", path).stdout == "Imported 1 key and 1 function library\n"
    assert client("FCALL", "answer", 0) == 42

    client("FUNCTION", "LOAD", "REPLACE", code % 9)
    oracle.stop()
    assert tool("export", "--rdb", path).returncode == 0
    assert oracle.start().client()("FCALL", "answer", 0) == 9


def test_import_tells_of_pending_entries_that_it_cannot_write(client, tool, oracle):
    oracle.client().load([("XADD", "jobs", "1-1", "a", 1), ("XADD", "jobs", "2-1", "a", 2),
                          ("XGROUP", "CREATE", "jobs", "all", 0),
                          ("XREADGROUP", "GROUP", "all", "one", "STREAMS", "jobs", ">"),
                          ("XDEL", "jobs", "1-1")])
    assert "left out 1 deleted stream entry" in tool("import", rdb.saved(oracle)).stderr
    assert client("XPENDING", "jobs", "all")[:2] == [1, b"2-1"]


def test_import_and_analyze_refuse_a_file_whole(client, tool, run_tool, tmp_path):
    path = tmp_path / "dump.rdb"
    for case, (data, words) in REFUSED.items():
        path.write_bytes(data)
        result = tool("import", path)
        assert result.returncode == 1 and words in result.stderr and "nothing was imported" in result.stderr
        assert case == "far database" or words in run_tool("analyze", path).stderr
    assert client("DBSIZE") == 0
    path.write_bytes(rdb.file(b"\xfa\x08aof-base\xc0\x01" + KEY))
    assert "lacks the writes in the others" in tool("import", path).stderr
    assert "does not apply" in tool("import", path, "--into", "post:*").stderr


def test_analyze_tells_what_a_server_would_hold(start_on, run_tool, oracle):
    dice = random.Random(1)
    sessions = [f"session:{dice.randbytes(16).hex()}" for _ in range(300)]
    oracle.client().load([*rdb.of_every_kind(rows=1500), *(("SET", key, "x" * 100) for key in sessions)])
    lines = run_tool("analyze", rdb.saved(oracle), "--top", 100).stdout.splitlines()
    families = {line.split(maxsplit=6)[6]: line.split()[:5] for line in lines[1:-1]}
    client = start_on(rdb.saved(oracle).read_bytes()).start().client()

    assert families['"views:*"'][:4] == ["0", "string", "table", "1500"]
    assert families['"session:*"'][:4] == ["0", "string", "keys", "300"]
    assert families['"elsewhere"'][:4] == ["15", "string", "keys", "1"]
    assert int(lines[-1].split()[0]) == client("DBSIZE") + 1
    wait_until(lambda: rows(client, "post:*") == 1500, "the table has all its rows")
    assert int(families['"post:*"'][4]) == pytest.approx(table_info(client, "post:*")["bytes"], rel=0.2)
    assert int(families['"session:*"'][4]) == pytest.approx(300 * client("MEMORY", "USAGE", sessions[0]),
                                                            rel=0.1)
    assert "the other families" in run_tool("analyze", rdb.saved(oracle), "--top", 2).stdout


def as_in_json(value):
    """Its writer puts a replacement character for each byte that is not UTF-8."""
    if isinstance(value, bytes):
        return re.sub("[\udc80-\udcff]", "\ufffd", value.decode(errors="surrogateescape"))
    if isinstance(value, dict):
        return dict(map(as_in_json, value.items()))
    return type(value)(map(as_in_json, value)) if isinstance(value, (list, set, tuple)) else value


def stream_from_json(key):
    entries = [(entry["id"], entry["fields"]) for node in key.get("entries") or [] for entry in node["msgs"]
               if not entry["deleted"]]
    groups = {group["name"]: (group["lastId"], {
        consumer["name"]: [[row["id"], row["deliveryTime"], row["deliveryCount"]]
                           for row in group.get("pending", []) if row["id"] in consumer.get("pending", [])]
        for consumer in group.get("consumers", [])}) for group in key.get("groups", [])}
    return key["lastId"], entries, groups


def from_json(keys, now):
    readers = {"string": lambda key: key["value"], "list": lambda key: key["values"],
               "hash": lambda key: key["hash"], "stream": stream_from_json,
               "set": lambda key: set(key["members"]),
               "zset": lambda key: sorted(((entry["member"], entry["score"]) for entry in key["entries"]),
                                          key=lambda entry: entry[::-1])}
    deadlines = [round(datetime.datetime.fromisoformat(key["expiration"]).timestamp() * 1000)
                 if "expiration" in key else -1 for key in keys]
    return {(key["db"], key["key"]): (key["type"], readers[key["type"]](key), deadline)
            for key, deadline in zip(keys, deadlines) if not 0 <= deadline < now}


def test_files_of_many_versions_load_to_their_json(real_data, start_on):
    descriptions = sorted((real_data / "rdb").glob("*.json"))
    assert len(descriptions) > 30
    for description in descriptions:
        print(description.name)
        server = start_on(description.with_suffix(".rdb").read_bytes())
        client, items = server.start().client(), json.loads(description.read_text())
        libraries = [as_dict(library)[b"library_code"].decode()
                     for library in client("FUNCTION", "LIST", "WITHCODE")]
        assert libraries == [item["functionsLua"] for item in items if item["type"] == "functions"]
        expected = from_json([item for item in items if item["type"] not in ("aux", "functions")],
                             now_ms(client))
        rdb.assert_same(as_in_json(rdb.contents(server)), expected)
        for item in items:
            for field, deadline in item.get("expire", {}).items():
                assert client("HPEXPIRETIME", item["key"], "FIELDS", 1, field) == [deadline or -1]
        server.kill()
