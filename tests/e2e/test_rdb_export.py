"""The way back to Redis: `suanpan export --rdb` and `redis-cli --rdb`."""

import os
import pathlib
import shutil
import signal
import subprocess
import threading

import pytest

from support import rdb
from support.cold import cold_files, freeze
from support.replication import follow, noise, wait_for_reason
from support.resp import encode
from support.snapshots import flip_bit
from support.wait import PATIENCE_SECONDS, wait_until


@pytest.fixture
def loaded_by_redis(oracle):
    def load(path):
        oracle.stop()
        shutil.copy(path, oracle.dir / "dump.rdb")
        return rdb.contents(oracle.start())
    return load


def ask_for_file(server):
    client = server.client()
    assert client("REPLCONF", "capa", "eof", "rdb-only", 1) == "OK"
    client.send(encode("SYNC"))
    return client


def children(server):
    pid = server.process.pid
    return [int(child) for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_redis_loads_what_each_way_gives(server, client, tool, run_tool, start_server, loaded_by_redis,
                                         tmp_path):
    commands = rdb.of_every_kind()
    client.load([("CONFIG", "SET", "table-threshold", 20), *commands[::2], ("SELECT", 0), ("SAVE",),
                 *commands])
    expected, path = rdb.contents(server), tmp_path / "out.rdb"
    replica = follow(start_server(), server)

    assert tool("export", "--rdb", path).returncode == 0
    rdb.assert_same(loaded_by_redis(path), expected)
    subprocess.run(["redis-cli", "-p", str(replica.port), "--rdb", path], check=True,
                   timeout=PATIENCE_SECONDS)
    rdb.assert_same(loaded_by_redis(path), expected)
    server.stop()
    wait_for_reason(replica, "refused")
    assert "NOMASTERLINK" in run_tool("export", "--rdb", path, "-p", replica.port).stderr
    path.write_bytes(run_tool("export", "--rdb", "--dir", server.dir, text=False).stdout)
    rdb.assert_same(loaded_by_redis(path), expected)


@pytest.mark.parametrize("appendonly", ["yes", "no"])
def test_the_file_is_one_moment_while_writes_go_on(start_server, run_tool, loaded_by_redis, tmp_path,
                                                   appendonly):
    server = start_server("--appendonly", appendonly, "--table-threshold", 50, "--log-segment-size", "64kb")
    client, writer, done = server.client(), server.client(), threading.Event()
    client.load(("SET", f"account:{number}", 100) for number in range(2000))

    def transfer():
        while not done.is_set():
            turn = int(writer("GET", "turns") or 0)
            writer.load([("MULTI",), ("DECR", f"account:{turn * 7 % 2000}"),
                         ("INCR", f"account:{turn * 901 % 2000}"),
                         ("INCR", "turns"), ("RPUSH", "history", turn), ("EXEC",)])
    thread = threading.Thread(target=transfer)
    thread.start()
    try:
        for _ in range(2):
            before = int(wait_until(lambda: client("GET", "turns"), "it has begun"))
            client("BGSAVE", "SCHEDULE")
            result = run_tool("export", "--rdb", tmp_path / "out.rdb", "-p", server.port)
            assert result.returncode == 0, result.stderr
            values = {key: value for (_, key), (_, value, _) in loaded_by_redis(tmp_path / "out.rdb").items()}
            assert len(values.pop(b"history")) == int(values[b"turns"]) >= before
            assert sum(int(value) for key, value in values.items() if key != b"turns") == 200_000
    finally:
        done.set()
        thread.join()


def test_a_slow_client_holds_up_nobody_and_a_failure_gives_no_file(server, client, tool, tmp_path):
    client.load(noise("big", 30, 1_000_000))
    slow = ask_for_file(server)
    wait_until(lambda: children(server), "the tool runs")
    assert client("INCR", "served") == 1 and client.info()["connected_slaves"] == "0"
    assert "another client" in tool("export", "--rdb", tmp_path / "out.rdb").stderr
    assert not list(tmp_path.glob("out.rdb*"))
    slow.close()
    wait_until(lambda: not children(server), "the tool is ended")

    unlucky = ask_for_file(server)
    start = unlucky.socket.recv(100).lstrip()
    os.kill(wait_until(lambda: children(server), "the tool runs")[0], signal.SIGKILL)
    data = (start + unlucky.read_to_end()).lstrip()
    assert data.startswith(b"-ERR") or not data.endswith(data[5:45])
    assert "was killed" in server.output

    ask_for_file(server)
    child, = wait_until(lambda: children(server), "the tool runs")
    server.stop()
    assert not pathlib.Path(f"/proc/{child}").exists()


def test_cold_rows_are_exported_and_a_damaged_one_fails_it(start_server, run_tool, loaded_by_redis, tmp_path):
    server = start_server(*rdb.EAGER)
    client, path = server.client(), tmp_path / "out.rdb"
    client.load(rdb.of_every_kind())
    freeze(client)
    posts = sorted(client("KEYS", "post:*"))
    client.load([("SAVE",), ("DEL", posts[1]), ("HINCRBY", posts[70], "likes", 5),
                 ("HSET", posts[9], "a", "b")])
    assert run_tool("export", "--rdb", path, "-p", server.port).returncode == 0
    rdb.assert_same(loaded_by_redis(path), rdb.contents(server))

    path.unlink()
    for file in cold_files(server.dir):
        flip_bit(file, file.stat().st_size // 2)
    for where in (["-p", server.port], ["--dir", server.dir]):
        result = run_tool("export", "--rdb", path, *where)
        assert result.returncode == 1 and "cold-" in result.stderr + server.output and not path.exists()


def test_a_full_server_has_the_second_copy_made_in_a_file(server, client, tool, loaded_by_redis, tmp_path):
    client.load([*noise("small", 3000, 5000), *noise("larger", 200, 50_000),
                 ("CONFIG", "SET", "maxmemory", "30mb")])
    slow = ask_for_file(server)
    assert wait_until(lambda: slow.socket.recv(100).strip(), "the file begins").startswith(b"$EOF")
    child = pathlib.Path(f"/proc/{children(server)[0]}")
    assert any(str(fd.readlink()).startswith(f"{server.dir}/#") for fd in (child / "fd").iterdir())
    # A sanitizer has memory of its own.
    if "san.so" not in (child / "maps").read_text():
        assert int((child / "status").read_text().split("RssAnon:")[1].split()[0]) < 15_000
    slow.close()

    wait_until(lambda: tool("export", "--rdb", tmp_path / "out.rdb").returncode == 0, "the next has its turn")
    rdb.assert_same(loaded_by_redis(tmp_path / "out.rdb"), rdb.contents(server))


def test_damaged_files_are_named_to_the_client(server, client, tool):
    client("SET", "key", 1)
    next(server.dir.glob("log-*")).rename(server.dir / "elsewhere")
    result = tool("export", "--rdb", "-")
    assert (result.returncode, result.stdout) == (1,
                                                  "") and "log-000000000001.log is missing" in result.stderr


def test_a_folder_with_no_data_is_called_that(run_tool, tmp_path):
    result = run_tool("export", "--rdb", "-", "--dir", tmp_path)
    assert result.returncode == 1 and "holds no Suanpan data" in result.stderr


def test_redis_as_a_replica_is_refused_and_keeps_its_data(server, client, oracle):
    oracle.client().load([("SET", "mine", 1), ("REPLICAOF", server.host, server.port)])
    wait_until(lambda: "SYNC only gives an RDB file" in oracle.output, "it has been refused")
    assert oracle.client()("GET", "mine") == b"1"


@pytest.mark.parametrize("diskless", ["yes", "no"])
def test_the_tool_takes_the_file_of_a_redis_too(oracle, run_tool, loaded_by_redis, tmp_path, diskless):
    oracle.client().load([("CONFIG", "SET", "repl-diskless-sync", diskless), ("SET", "key", 1),
                          ("CONFIG", "SET", "repl-diskless-sync-delay", 0)])
    assert run_tool("export", "--rdb", tmp_path / "out.rdb", "-p", oracle.port).returncode == 0
    assert loaded_by_redis(tmp_path / "out.rdb") == {(0, b"key"): ("string", b"1", -1)}
