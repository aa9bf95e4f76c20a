"""Hot upgrades. Other engines are made by editing the built one, and sealing the result as the build does."""

import os
import re
import select
import shutil
import signal
import struct
import subprocess

import pytest

from support.replication import follow, info, wait_in_step
from support.resp import Error, encode
from support.snapshots import text_values, wait_for_snapshot
from support.wait import wait_until
from support.waiting import block

OLD_WORDS, NEW_WORDS = "ERR no such key", "ERR key is gone"


def code_segment(image):
    table, count = struct.unpack_from("<Q", image, 32)[0], struct.unpack_from("<H", image, 56)[0]
    for index in range(count):
        kind, flags, offset, _, _, size = struct.unpack_from("<IIQQQQ", image, table + 56 * index)
        if kind == 1 and flags & 1:
            return offset, offset + size


@pytest.fixture(scope="module")
def engines(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    subprocess.run(["strip", "-o", folder / "old.so", build / "suanpan-engine.so"], check=True)
    image = (folder / "old.so").read_bytes()
    fingerprint = int(re.search("0x([0-9a-f]+)", (build / "src" / "fingerprint.h").read_text())[1], 16)
    start, end = code_segment(image)

    def edited(old, new):
        assert old in image and len(old) == len(new)
        return image.replace(old, new)
    for name, contents in {
            "new.so": edited(OLD_WORDS.encode(), NEW_WORDS.encode()),
            "other-structs.so": edited(struct.pack("<Q", fingerprint), struct.pack("<Q", fingerprint ^ 1)),
            "other-host.so": edited(b"\0worker_collect\0", b"\0worker_correct\0"),
            "wrong.so": edited(b"hincrby\0", b"hincrbx\0"),
            "crashing.so": image[:start] + b"\xff" * (end - start) + image[end:]}.items():
        (folder / name).write_bytes(contents)
        subprocess.run([build / "seal-engine", folder / name], check=True)
    (folder / "flipped.so").write_bytes(image[:end - 99] + bytes([image[end - 99] ^ 1]) + image[end - 98:])
    (folder / "cut.so").write_bytes(image[:end])
    (folder / "text.so").write_text("INPUT(libsuanpan.so)\n" * 9)
    (folder / "link.so").symlink_to(build / "suanpan-engine.so")
    shutil.copy(build / "suanpan", folder / "tool.so")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def start(start_server, engines):
    return lambda *options, **keywords: start_server(
        "--engine-dir", engines, "--engine-swap-every", 0, *options, **keywords)


def words(server):
    return server.client()("RENAME", "missing", "key").text


def mapped_engines(server):
    with open(f"/proc/{server.process.pid}/maps") as maps:
        return len({line.split()[4] for line in maps if "suanpan-engine" in line})


def test_an_upgrade_changes_behaviour_keeps_all_else_and_rolls_back(start):
    server = start("--snapshot-rate", "16kb")
    replica = follow(start(), server)
    client, subscriber, transaction = server.client(), server.client(), server.client()
    client.load([("SET", key, value) for key, value in text_values(20_000).items()])
    subscriber("SUBSCRIBE", "news")
    transaction.load([("MULTI",), ("INCR", "n")])
    waiter = block(server, "BLPOP", "queue", 0)
    assert client("BGSAVE") == "Background saving started"
    before = client.info()
    assert words(server) == OLD_WORDS

    assert client.pipeline([("CONFIG", "SET", "engine", "new.so"), ("RENAME", "a", "b")]) == [
        "OK", Error(NEW_WORDS)]
    after = client.info()
    assert after["engine_build"] != before["engine_build"] and after["engine_file"].endswith("/new.so")
    assert after["rdb_bgsave_in_progress"] == "1"
    assert client.pipeline([("PUBLISH", "news", "hi"), ("RPUSH", "queue", "job")]) == [1, 1]
    assert subscriber.read() == [b"message", b"news", b"hi"]
    assert waiter.read() == [b"queue", b"job"]
    assert transaction("EXEC") == [1]

    assert client("CONFIG", "SET", "engine", "") == "OK"
    assert words(server) == OLD_WORDS and client.info()["engine_build"] == before["engine_build"]
    client("CONFIG", "SET", "snapshot-rate", 0)
    assert wait_for_snapshot(client)["rdb_last_bgsave_status"] == "ok"
    wait_in_step(replica, server)
    assert info(server)["sync_partial_ok"] == before["sync_partial_ok"]
    wait_until(lambda: mapped_engines(server) == 1, "the old engines are unmapped")
    assert server.restart().client()("DBSIZE") == 20_001


def test_upgrades_amid_writes_lose_and_leak_nothing(start):
    server = start()
    admin, writer = server.client(), server.client()
    sha = writer("SCRIPT", "LOAD", "return redis.call('INCR', 'n')")
    descriptors, count = [], 0
    for number in range(8):
        admin.send(encode("CONFIG", "SET", "engine", ("new.so", "old.so")[number % 2]))
        while not select.select([admin.socket], [], [], 0)[0]:
            assert writer.pipeline([("INCR", "n"), ("EVALSHA", sha, 0)]) == [count + 1, count + 2]
            count += 2
        assert admin.read() == "OK"
        wait_until(lambda: mapped_engines(server) == 1, "the old engine is unmapped")
        descriptors.append(len(os.listdir(f"/proc/{server.process.pid}/fd")))
    assert min(descriptors[-2:]) <= descriptors[0] + 1
    assert server.restart(kill=True).client()("INCR", "n") == count + 1


def test_a_bad_engine_is_refused_with_the_reason(start, engines, build):
    server = start()
    client = server.client()
    for file, reason in [
            ("flipped.so", "do not match its build id"), ("cut.so", "ends too early"),
            ("text.so", "not a shared library"), ("tool.so", "not a Suanpan engine"),
            ("other-structs.so", "other data structures.*FAILOVER in docs/upgrade.md"),
            ("other-host.so", "worker_correct.*FAILOVER"), ("crashing.so", "its trial"),
            ("wrong.so", "answered H?INCRBY .* unknown command"),
            *[(file, "no such file in engine-dir") for file in
              ("missing.so", "link.so", ".", build / "suanpan-engine.so", f"../{engines.name}x/old.so")],
            (b"old.so\0", "not the name of a file"), ("x" * 5000, "not the name of a file")]:
        assert re.search(reason, client("CONFIG", "SET", "engine", file).text), file
    assert "alone" in client("CONFIG", "SET", "timeout", 1, "engine", "new.so").text
    client.load([("MULTI",), ("CONFIG", "SET", "engine", "new.so")])
    assert "outside a transaction" in client("EXEC")[0].text
    assert "immutable" in client("CONFIG", "SET", "engine-dir", "/").text
    assert (words(server), client.info()["engine_swaps"]) == (OLD_WORDS, "0")
    assert not list(server.dir.glob("engine*"))


def test_the_data_folder_cannot_be_the_engine_dir(start, engines):
    server = start("--engine-dir", ".")
    shutil.copy(engines / "new.so", server.dir)
    assert "never writes to" in server.client()("CONFIG", "SET", "engine", "new.so").text


def test_a_restart_keeps_the_engine(start, engines):
    server = start()
    shutil.copy(engines / "new.so", engines / "brief.so")
    assert server.client()("CONFIG", "SET", "engine", "brief.so") == "OK"
    (engines / "brief.so").write_bytes(b"the running engine is a copy")
    assert words(server) == NEW_WORDS
    assert words(server.restart()) == OLD_WORDS and "runs in place of" in server.output

    assert server.client()("CONFIG", "SET", "engine", engines / "new.so") == "OK"
    assert words(server.restart(kill=True)) == NEW_WORDS
    assert server.client()("CONFIG", "SET", "engine", "") == "OK"
    assert words(server.restart()) == OLD_WORDS


def test_the_config_file_notes_the_engine(start, engines, tmp_path):
    config = tmp_path / "suanpan.conf"
    config.write_text("")
    server = start(config_file=config)
    assert server.client()("CONFIG", "SET", "engine", "new.so") == "OK"
    assert str(engines / "new.so") in config.read_text()
    assert words(start(config_file=config)) == NEW_WORDS
    server.stop()
    config.write_text("engine flipped.so\n")
    assert "flipped.so is refused: it is damaged" in server.fail_to_start()


def test_an_upgrade_does_not_wait_for_a_worker(new_server, engines, build):
    server = new_server("--engine-dir", engines, "--engine-swap-every", 0, "--appendfsync", "always")
    server.program = build / "suanpan-server-faulty"
    writer, client = server.start().client(), server.client()
    stall = server.dir.parent / "stalled-log-syncs"
    stall.touch()
    writer.send(encode("INCR", "n"))
    wait_until(lambda: client.info()["clients_awaiting_log"] == "1", "the write waits for its sync")
    assert client("CONFIG", "SET", "engine", "new.so") == "OK"
    assert mapped_engines(server) == 2
    stall.unlink()
    assert writer.read() == 1
    wait_until(lambda: mapped_engines(server) == 1, "the worker leaves the old engine")


def test_the_tool_upgrades_replicas_first_and_stops_at_a_refusal(start, run_tool):
    primary = start()
    middle = follow(start(), primary)
    last = follow(start(), middle)
    ports = [primary.port, middle.port, last.port]
    result = run_tool("upgrade", "cut.so", *ports)
    assert result.returncode == 1 and f"stopped at 127.0.0.1:{last.port}" in result.stderr

    result = run_tool("upgrade", "new.so", *ports, "--wait", 0)
    assert result.returncode == 0, result.stderr
    assert re.findall(r"^127.0.0.1:(\d+)", result.stdout, re.M) == [str(port) for port in ports[::-1]]
    assert words(primary) == NEW_WORDS
    assert len({info(server)["engine_build"] for server in (primary, middle, last)}) == 1


def test_a_crash_logs_the_build_and_a_stack_trace(start):
    server = start()
    server.client()("CONFIG", "SET", "engine", "")
    build_id = info(server)["engine_build"]
    server.process.send_signal(signal.SIGABRT)
    assert server.wait() == -signal.SIGABRT
    assert f"engine build {build_id}, crashed with SIGABRT" in server.output
    assert re.search(r"#\d+ loop_run at loop.c:\d+ \(suanpan-engine.so\+0x", server.output)
