"""What the oracle test cannot see of streams: waiting, clocks, rough trims, events, replicas and the log."""

import ast
import itertools

import pytest

from support import rdb
from support.events import events_of
from support.replication import follow, info, replicaof, wait_in_step
from support.resp import NULL_ARRAY, Error, as_dict
from support.snapshots import wait_for_snapshot
from support.wait import wait_until
from support.waiting import block, blocked_count
from workload.streams import FIELDS, outline


def read_group(consumer, *options, key="jobs"):
    return ("XREADGROUP", "GROUP", "g", consumer, *options, "STREAMS", key, ">")


def ids_in(reply):
    [[_, entries]] = reply
    return [id for id, _ in entries]


def test_ids_from_the_clock_rise_and_outlast_a_kill(server, client):
    seconds, _ = client("TIME")
    ids = client.load(("XADD", "s", "*", "n", number) for number in range(500))
    numbers = [tuple(map(int, id.split(b"-"))) for id in ids]
    assert numbers == sorted(set(numbers)) and numbers[0][0] >= int(seconds) * 1000
    assert client("XADD", "s", f"{2 ** 63}-{2 ** 64 - 1}", "n", "") == b"%d-%d" % (2 ** 63, 2 ** 64 - 1)
    assert client("XTRIM", "s", "MAXLEN", 0) == 501
    assert server.restart(kill=True).client()("XADD", "s", "*", "n", "") == b"%d-0" % (2 ** 63 + 1)


def test_every_waiting_reader_gets_what_comes_after_its_own_id(server, client):
    client("XADD", "s", 1, "f", "old")
    far = block(server, "XREAD", "BLOCK", 0, "STREAMS", "s", 5)
    near = [block(server, "XREAD", "BLOCK", 0, "STREAMS", "other", "s", "other", "$", "$", "$") for _ in "ab"]
    client.load([("SET", "other", "text"), ("XADD", "s", 2, "f", "v")])
    assert [ids_in(reader.read()) for reader in near] == [[b"2-0"]] * 2
    assert blocked_count(client) == 1
    client.load([("DEL", "s"), ("XADD", "t", 9, "f", "v"), ("RENAME", "t", "s")])
    assert ids_in(far.read()) == [b"9-0"]
    assert client("XREAD", "BLOCK", 1, "STREAMS", "s", "$") == NULL_ARRAY


def test_waiting_consumers_share_the_entries_in_their_order(server, client):
    client("XGROUP", "CREATE", "jobs", "g", "$", "MKSTREAM")
    workers = [block(server, *read_group(name, "BLOCK", 0, "COUNT", 1)) for name in "cba"]
    client.load([("MULTI",), ("XADD", "jobs", 1, "f", "v"), ("XADD", "jobs", 2, "f", "v"), ("EXEC",)])
    assert [ids_in(worker.read()) for worker in workers[:2]] == [[b"1-0"], [b"2-0"]]
    assert client.info("clients")["total_blocking_keys_on_nokey"] == "1"
    summary = server.restart(kill=True).client()("XPENDING", "jobs", "g")
    assert summary == [2, b"1-0", b"2-0", [[b"b", b"1"], [b"c", b"1"]]]


@pytest.mark.parametrize("command, code", [
    ("DEL jobs", "NOGROUP"), ("XGROUP DESTROY jobs g", "NOGROUP"), ("PEXPIRE jobs 1", "NOGROUP"),
    ("FLUSHALL", "NOGROUP"), ("SET jobs text", "WRONGTYPE")])
def test_a_waiting_consumer_is_told_when_its_group_goes(server, client, command, code):
    client("XGROUP", "CREATE", "jobs", "g", "$", "MKSTREAM")
    worker = block(server, *read_group("ann", "BLOCK", 0))
    client(*command.split())
    assert worker.read().code == code
    assert client.info("clients")["total_blocking_keys_on_nokey"] == "0"


def test_rough_trims_take_what_redis_takes(client, oracle):
    script = [("CONFIG", "SET", "stream-node-max-entries", 10)]
    script += [("XADD", "s", "MAXLEN", "~", 95, number, "f", "v") for number in range(1, 200)]
    script += [("XDEL", "s", 102, 103), ("XTRIM", "s", "MINID", "~", 135, "LIMIT", 19), ("XLEN", "s"),
               ("XTRIM", "s", "MINID", "~", 135), ("XTRIM", "s", "MAXLEN", "~", 0), ("XLEN", "s")]
    assert client.pipeline(script) == oracle.client().pipeline(script)


def test_events_are_those_of_redis(server, oracle):
    script = ("XADD s 1 f v; XADD s MAXLEN 1 2 f v; XADD s 3 f v; XGROUP CREATE s g 0; XGROUP SETID s g 1;"
              "XREADGROUP GROUP g ann STREAMS s >; XACK s g 2; XGROUP CREATECONSUMER s g bo;"
              "XCLAIM s g cy 0 3; XGROUP DELCONSUMER s g bo; XGROUP DESTROY s g; XDEL s 2; XDEL s 2;"
              "XSETID s 9; XTRIM s MAXLEN 0; XGROUP CREATE t g $ MKSTREAM")
    assert events_of(server, script) == events_of(oracle, script)


@pytest.mark.parametrize("command", [
    "XREAD COUNT 2 STREAMS a streams 0 0", "XREADGROUP GROUP streams streams NOACK STREAMS a b > >",
    "XREAD STREAMS a b 0", "XINFO STREAM a FULL", "XGROUP CREATE a g $"])
def test_keys_are_found_as_by_redis(client, oracle, command):
    request = ["COMMAND", "GETKEYS", *command.split()]
    assert client(*request) == oracle.client()(*request)


def test_a_replica_has_the_groups_and_serves_waiting_readers(start_server, server, client, scaled):
    client("XGROUP", "CREATE", "jobs", "g", "$", "MKSTREAM")
    client.load(("XADD", "jobs", "*", "n", n, "text", "x" * (n % 300)) for n in range(scaled(9000)))
    client.load(read_group(number % 7, "COUNT", 1 + number % 5) for number in range(scaled(2000)))
    assert client("SAVE") == "OK"
    replica = follow(start_server(), server)
    reader = block(replica, "XREAD", "BLOCK", 0, "STREAMS", "jobs", "$")
    client.load([("XAUTOCLAIM", "jobs", "g", "heir", 0, "-"), ("XGROUP", "DELCONSUMER", "jobs", "g", 3)])
    newest = client("XADD", "jobs", "MAXLEN", scaled(8000), "*", "n", "last")
    assert ids_in(reader.read()) == [newest]
    wait_in_step(replica, server)

    def contents(each):
        whole = as_dict(each("XINFO", "STREAM", "jobs", "FULL", "COUNT", 0))
        return whole[b"entries"], as_dict(whole[b"groups"][0])[b"pending"], each("XINFO", "GROUPS", "jobs")
    assert contents(replica.client()) == contents(client)
    assert replica.client()(*read_group("ann")).code == "READONLY"
    replica.client()("BGSAVE")
    wait_for_snapshot(replica.client())
    assert contents(replica.restart(kill=True).client()) == contents(client)


def test_the_log_names_each_change(server, client, run_tool):
    client.load(map(str.split, ["XADD s 5-1 f v", "XGROUP CREATE s g 0", "XTRIM s MAXLEN 0"]))
    server.stop()
    lines = [line.split(" - ")[1] for line in run_tool("log", server.dir, "--key", "s").stdout.splitlines()]
    assert lines == ['STREAM_ADD "s" 5 1 1 "f" "v"', 'STREAM_CHANGE "s" GROUP 0 0 "g" "-1"',
                     'STREAM_CHANGE "s" TRIM 5 1']


def fill(client):
    """A stream with all that its saved form tells apart."""
    values = [0, 127, 128, -1, 2 ** 15, -2 ** 31 - 1, 2 ** 63 - 1, "", "007"]
    values += ["x" * length for length in (63, 64, 125, 126, 4095, 4096, 16377, 16378, 16379)]
    client.load(("XADD", "s", f"{n // 3 + 1}-{n % 3 << 62}", "f", value, *["other", n] * (n % 4 == 1))
                for n, value in enumerate(values * 9))
    client.load(map(str.split, [
        "XDEL s 1 9", "XGROUP CREATE s idle $", "XGROUP CREATE s g 0", "XGROUP CREATECONSUMER s g new",
        "XREADGROUP GROUP g ann COUNT 70 STREAMS s >", "XCLAIM s g bo 0 2 5 RETRYCOUNT 300 TIME 1000",
        "XGROUP CREATE empty g 5 MKSTREAM"]))


def saved_parts(client):
    wholes = [as_dict(client("XINFO", "STREAM", key, "FULL", "COUNT", 0)) for key in ("s", "empty")]
    times = [as_dict(group)[b"pending"] for group in wholes[0][b"groups"]]
    return [outline(whole, FIELDS | {b"entries-read"}) for whole in wholes], times


def test_redis_loads_the_streams_of_an_export(client, tool, oracle):
    fill(client)
    oracle.stop()
    assert tool("export", "--rdb", oracle.dir / "dump.rdb").returncode == 0
    assert saved_parts(oracle.start().client()) == saved_parts(client)


def test_streams_come_from_redis_in_every_way(start_server, server, client, tool, oracle):
    theirs = oracle.client()
    fill(theirs)
    assert tool("import", rdb.saved(oracle)).returncode == 0
    assert saved_parts(client) == saved_parts(theirs)

    theirs("XDEL", "s", 2)
    for key in ("s", "empty"):
        assert client("RESTORE", key, 0, theirs("DUMP", key), "REPLACE") == "OK"
        assert client("RESTORE", key, 0, client("DUMP", key), "REPLACE") == "OK"
    assert saved_parts(server.restart(kill=True).client()) == saved_parts(theirs)

    theirs("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    heir = start_server(*replicaof(oracle))
    wait_until(lambda: info(heir)["master_link_status"] == "up", "the first sync is done")
    theirs.load(map(str.split, ["XTRIM s MAXLEN ~ 5 LIMIT 200", "XADD s MINID ~ 30 LIMIT 100 * f v",
                                "XAUTOCLAIM s g cy 0 - COUNT 9", "PFADD h a b", "PFCOUNT h"]))
    wait_until(lambda: heir.client()("GET", "h") == theirs("GET", "h"), "the count has come")
    assert saved_parts(heir.client()) == saved_parts(theirs)


def test_a_damaged_payload_is_refused_or_gives_a_stream_that_works(client):
    client.load(map(str.split, ["XADD s 1 a 1", "XADD s 2 b text", "XADD s 3 a -5000", "XGROUP CREATE s g 0",
                                "XREADGROUP GROUP g ann COUNT 2 STREAMS s >"]))
    body, refused = client("DUMP", "s")[:-10], 0
    for at, mask in itertools.product(range(1, len(body)), [1, 0x80, 0xff]):
        damaged = rdb.payload(body[:at] + bytes([body[at] ^ mask]) + body[at + 1:], version=11)
        if isinstance(client("RESTORE", "t", 0, damaged, "REPLACE"), Error):
            refused += 1
            continue
        client.pipeline(map(str.split, ["XADD t * f v", "XAUTOCLAIM t g bo 0 -", "XINFO CONSUMERS t g"]))
        assert len(client("XREVRANGE", "t", "+", "-")) == client("XLEN", "t")
    assert refused > len(body)


def test_verify_tells_streams_apart(server, client, oracle, run_tool):
    for change in ["PING", "XDEL s 30", "XACK s g 3", "XCLAIM s g ann 0 5", "XGROUP SETID s idle 1",
                   "XSETID empty 7"]:
        for each in (client, oracle.client()):
            each("FLUSHALL")
            fill(each)
        client(*change.split())
        assert run_tool("verify", server.port, oracle.port, "--quiet-ms", 20).returncode == (change != "PING")


def test_a_sheaf_has_the_bytes_that_files_hold(server, client, run_tool):
    client.load(map(str.split, ["XADD s 5-1 f v", "XADD s 5-3 f -2", "XADD s 7-0 g w", "COPY s t"]))
    server.stop()
    last = run_tool("log", server.dir, "--key", "t", "--full").stdout.splitlines()[-1]
    heading = bytes(8) + b"\x07" + bytes(7) + b"\x03\x03" + b"\x03\x01\x01f"
    entries = b"\0\0\x04\x02v" + b"\0\x02\x02\x07" + b"\x02\0\x0d\x03\x01\x01g\x02w"
    assert ast.literal_eval("b" + last.partition(" SHEAF 5 1 ")[2]) == heading + entries
