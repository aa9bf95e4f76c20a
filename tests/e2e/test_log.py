"""The log: what survives a crash, what it costs, and what happens when its files are damaged."""

import contextlib
import os
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import Error, encode
from support.snapshots import flip_bit, segments
from support.tables import assert_holds, counters, steady_ids, wait_for_rows, write_all
from support.wait import now_ms, wait_past, wait_until

DROPPED = re.compile(r"torn|dropp", re.IGNORECASE)


def log_bytes(server):
    return sum(segment.stat().st_size for segment in segments(server))


def log_contents(server):
    return {segment.name: segment.read_bytes() for segment in segments(server)}


class Writer:
    """Repeats one transaction, a few at a time, until the server dies."""

    BATCH = 5

    def __init__(self, id):
        counter, post, text = f"c:{id}", f"post:{id}", f"text:{id}"
        self.writes = [("INCR", counter), ("HINCRBY", post, "like", 1), ("APPEND", text, "x")]
        self.reads = [("INCRBY", counter, 0), ("HINCRBY", post, "like", 0), ("STRLEN", text)]
        self.acknowledged = 0

    def run(self, client):
        transaction = b"".join(encode(*command) for command in [("MULTI",), *self.writes, ("EXEC",)])
        with contextlib.suppress(ConnectionError), client:
            while True:
                client.send(transaction * self.BATCH)
                for _ in range(self.BATCH):
                    self.acknowledged = [client.read() for _ in range(len(self.writes) + 2)][-1][0]

    def check(self, client):
        counts = client.pipeline(self.reads)
        assert len(set(counts)) == 1, "a transaction was applied in part"
        assert self.acknowledged <= counts[0] <= self.acknowledged + self.BATCH
        self.acknowledged = counts[0]


@pytest.mark.parametrize("appendfsync", ["always", "everysec", "no"])
def test_acknowledged_writes_survive_kill_9_in_the_midst_of_writing(start_server, appendfsync):
    server = start_server("--appendfsync", appendfsync, "--table-threshold", 2, "--log-segment-size", "64kb")
    writers = [Writer(id) for id in range(4)]
    for progress in [1, 20, 300, 7, 100]:
        goals = [writer.acknowledged + progress for writer in writers]
        with ThreadPoolExecutor(len(writers)) as pool:
            runs = [pool.submit(writer.run, server.client()) for writer in writers]
            try:
                wait_until(lambda: all(writer.acknowledged >= goal for writer, goal in zip(writers, goals)),
                           "every writer has made progress")
            finally:
                server.process.kill()
            for run in runs:
                run.result()
        client = server.restart(kill=True).client()
        for writer in writers:
            writer.check(client)


def test_appendfsync_can_be_changed_between_writes(server, client):
    for policy in ["always", "no", "everysec", "always", "everysec"]:
        client.load([("INCR", "c:1"), ("CONFIG", "SET", "appendfsync", policy), ("INCR", "c:1")])
    assert server.restart(kill=True).client()("GET", "c:1") == b"10"


@pytest.mark.parametrize("depth", [1, 16])
@pytest.mark.parametrize("update", ["INCR c:*", "HINCRBY c:* repost 1"])
def test_a_counter_update_takes_at_most_16_bytes(server, client, update, depth):
    commands = [update.replace("*", str(id)).split() for id in steady_ids(3200)]
    client.load(commands)
    wait_for_rows(client, "c:*", len(commands))
    random.Random(1).shuffle(commands)
    before = log_bytes(server)

    for start in range(0, len(commands), depth):
        client.load(commands[start:start + depth])

    assert 0 < (log_bytes(server) - before) / len(commands) <= 16


def test_a_small_change_to_a_big_value_takes_little_log(server, client):
    client.load([("SET", "text", "x" * 1_000_000), *[("HSET", "hash", n, "x" * 100) for n in range(5000)]])
    before = log_bytes(server)
    client.load([("APPEND", "text", "y"), ("SETRANGE", "text", 500, "z"), ("EXPIRE", "text", 1000),
                 ("HSET", "hash", 1, "new"), ("HDEL", "hash", 2), ("HINCRBY", "hash", "count", 1)])
    assert log_bytes(server) - before < 1000


def test_reads_and_refused_writes_add_nothing(server, client):
    assert client("SET", "text", "text") == "OK"
    before = log_bytes(server)
    client.pipeline([("GET", "text"), ("INCR", "text"), ("HSET", "text", "field", 1), ("DEL", "missing"),
                     ("SETNX", "text", 1), ("PERSIST", "text"), ("MULTI",), ("GET", "text"), ("EXEC",)])
    assert log_bytes(server) == before


@pytest.fixture
def long_history(start_server):
    """A killed server whose log has many segments, and the values that it holds."""
    server = start_server("--log-segment-size", "64kb")
    values = {b"text:%d" % number: random.Random(number).randbytes(200) for number in range(2000)}
    client = server.client()
    items = list(values.items())
    for start in range(0, len(items), 10):
        client.load(("SET", *item) for item in items[start:start + 10])
        wait_until(lambda: not any(server.dir.glob("*.new")), "the last segment is published")
    server.kill()
    return server, values


def test_the_log_rolls_by_size_and_is_never_rewritten(long_history):
    server, values = long_history
    before = log_contents(server)
    assert len(before) >= 6
    assert all(len(data) < 2 * 64 * 1024 for data in before.values())

    values[b"larger than a segment"] = random.Random(1).randbytes(300_000)
    assert server.start().client()("SET", *list(values.items())[-1]) == "OK"

    assert_holds(server.restart(kill=True).client(), values)
    after = log_contents(server)
    assert all(after[name].startswith(data) for name, data in before.items())


@pytest.mark.parametrize("written_with, read_with", [(2, 0), (0, 2), (2, 500)])
def test_recovery_does_not_depend_on_which_tables_are_found(start_server, written_with, read_with):
    server = start_server("--table-threshold", written_with)
    values = counters("*.like", range(1000)) | counters("*.repost", range(1000))
    write_all(server.client(), values)
    server.client().load([("HSET", f"post:{id}", "like", id, "view", 1) for id in range(1000)]
                         + [("HDEL", "post:7", "view"), ("HINCRBY", "post:7", "like", 1)])

    server.options += ["--table-threshold", read_with]
    client = server.restart(kill=True).client()

    assert_holds(client, values)
    assert (client("HGETALL", "post:7"), client("DBSIZE")) == ([b"like", b"8"], 3000)


def test_data_in_a_database_that_no_longer_exists_stops_the_start(server, client):
    client.load([("SELECT", 9), ("SET", "key", 1)])
    server.stop()
    server.options += ["--databases", 4]
    assert "database" in server.fail_to_start()


@pytest.mark.parametrize("key", ["c:{}", "ordinary {} key"])
def test_deadlines_are_absolute_and_replay_expires_nothing(server, client, key):
    lasting, reprieved, doomed = (key.format(id) for id in range(3))
    assert client("TABLE", "CREATE", "c:*") == "OK"
    client.load([("DEBUG", "SET-ACTIVE-EXPIRE", 0), ("MULTI",), ("SET", lasting, 1, "EX", 1000),
                 ("SET", reprieved, 1, "PX", 20), ("INCR", reprieved), ("PERSIST", reprieved),
                 ("SET", doomed, 1, "PX", 20), ("INCR", doomed), ("EXEC",)])
    deadline = client("PEXPIRETIME", lasting)
    wait_past(client, now_ms(client) + 20)

    client = server.restart(kill=True).client()

    wait_until(lambda: client("DBSIZE") == 2, "the key that ran out is collected")
    assert client("MGET", lasting, reprieved, doomed) == [b"1", b"2", None]
    assert client("PEXPIRETIME", lasting) == deadline


def test_clients_never_see_half_recovered_data(server, client, scaled):
    values = {f"text:{number}": "text" for number in range(scaled(300_000))}
    write_all(client, values)
    server.kill()
    server.spawn()

    def answer():
        with contextlib.suppress(ConnectionRefusedError), server.client() as early:
            reply = early("DBSIZE")
            return None if isinstance(reply, Error) and reply.code == "LOADING" else [reply]

    assert wait_until(answer, "recovery ends") == [len(values)]


def test_a_torn_end_is_dropped_with_a_message_wherever_it_is_cut(server, client, tmp_path):
    assert client("TABLE", "CREATE", "c:*") == "OK"
    assert client("MSET", "c:1", 1, "name", "old") == "OK"
    segment = segments(server)[-1]
    whole_bytes = segment.stat().st_size
    assert client("MSET", "c:1", 2, "name", "new", "c:2", 2) == "OK"
    server.kill()
    shutil.copytree(server.dir, tmp_path / "intact")

    for cut in range(whole_bytes + 1, segment.stat().st_size):
        shutil.rmtree(server.dir)
        shutil.copytree(tmp_path / "intact", server.dir)
        os.truncate(segment, cut)
        assert server.start().client()("MGET", "c:1", "name", "c:2") == [b"1", b"old", None], cut
        assert DROPPED.search(server.output), cut
        server.kill()
    assert cut > whole_bytes + 10


@pytest.mark.parametrize("tail", [b"\0" * 4096, random.Random(1).randbytes(100)], ids=["zeros", "noise"])
def test_rubbish_after_the_last_write_is_dropped_and_the_log_goes_on(long_history, tail):
    server, values = long_history
    with segments(server)[-1].open("ab") as segment:
        segment.write(tail)

    assert server.start().client()("INCR", "after") == 1
    assert DROPPED.search(server.output)

    assert_holds(server.restart(kill=True).client(), values | {b"after": b"1"})
    assert not DROPPED.search(server.output)


def test_a_transaction_larger_than_a_segment_is_dropped_whole_if_its_end_is_torn(start_server):
    server = start_server("--log-segment-size", "64kb")
    client, dice = server.client(), random.Random(2)
    assert client("INCR", "before") == 1
    client.load([("MULTI",), *[("SET", f"big {n}", dice.randbytes(10_000)) for n in range(30)], ("EXEC",)])
    server.kill()
    # A segment that was opened after the transaction holds no more than a header.
    while segments(server)[-1].stat().st_size < 200:
        segments(server)[-1].unlink()
    os.truncate(segments(server)[-1], segments(server)[-1].stat().st_size - 100)

    assert server.start().client()("INCR", "after") == 1
    assert sorted(server.restart(kill=True).client()("KEYS", "*")) == [b"after", b"before"]


@pytest.mark.parametrize("kept_bytes", [0, 5])
def test_a_crash_while_a_segment_is_being_opened_loses_nothing(long_history, kept_bytes):
    server, values = long_history
    last = segments(server)[-1]
    opening = last.with_name(f"log-{int(last.stem[4:]) + 1:012}.log.new")
    opening.write_bytes(last.read_bytes()[:kept_bytes])
    assert_holds(server.start().client(), values)
    assert not opening.exists()


@pytest.mark.parametrize("which", [0, 3])
def test_damage_in_the_middle_stops_the_start_and_names_the_place(long_history, which):
    server, values = long_history
    segment = segments(server)[which]
    offset = segment.stat().st_size // 2
    flip_bit(segment, offset)
    damaged = log_contents(server)

    output = server.fail_to_start()

    assert segment.name in output
    assert offset - 5000 < int(re.search(r"offset (\d+)", output)[1]) <= offset
    assert log_contents(server) == damaged
    flip_bit(segment, offset)
    assert_holds(server.start().client(), values)


def test_damage_in_the_last_segment_is_not_mistaken_for_a_torn_end(server, client):
    """Whichever byte is hit, a length included, the intact writes behind it show that it is no end."""
    sizes = []
    for number in range(100):
        assert client("SET", f"key {number}", "text") == "OK"
        sizes.append(segments(server)[-1].stat().st_size)
    server.kill()
    segment = segments(server)[-1]
    assert sizes[49] < sizes[50]

    for offset in range(sizes[49], sizes[50]):
        flip_bit(segment, offset)
        assert segment.name in server.fail_to_start(), offset
        flip_bit(segment, offset)
    assert server.start().client()("DBSIZE") == 100


@pytest.mark.parametrize("harm", [
    lambda segment: flip_bit(segment, 0),
    lambda segment: os.truncate(segment, segment.stat().st_size - 3),
    lambda segment: segment.unlink(),
], ids=["header", "cut short", "missing"])
def test_a_broken_older_segment_stops_the_start(long_history, harm):
    server, _ = long_history
    harm(segments(server)[2])
    damaged = log_contents(server)
    assert re.search(r"log-\w+\.log", server.fail_to_start())
    assert log_contents(server) == damaged
