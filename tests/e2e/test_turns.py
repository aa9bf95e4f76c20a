"""Servers on one machine take turns at snapshots."""

import signal

import pytest

from support.replication import follow, info
from support.snapshots import snapshots, text_values, wait_for_snapshot
from support.wait import wait_until


@pytest.fixture
def neighbour(start_server, tmp_path):
    """A server whose snapshot lasts until finish() is called."""
    def start():
        server = start_server("--turn-file", tmp_path / "turns", "--snapshot-rate", 1)
        server.client().load([("SET", key, value) for key, value in text_values(500).items()])
        return server
    return start


def runs(server):
    return int(info(server)["snapshot_bytes_written"]) > 0 or any(server.dir.glob("snapshot-*"))


def begin(server):
    server.client()("BGSAVE")
    wait_until(lambda: info(server)["snapshot_target_rate"] != "0", "the snapshot is asked for")
    assert info(server)["snapshot_awaits_turn"] == "0"


def queue(server):
    server.client()("BGSAVE")
    wait_until(lambda: info(server)["snapshot_awaits_turn"] == "1", "the snapshot waits")


def gets_turn(server):
    wait_until(lambda: info(server)["snapshot_awaits_turn"] == "0", "the snapshot gets its turn")


def finish(server):
    server.client()("CONFIG", "SET", "snapshot-rate", 0)
    assert wait_for_snapshot(server.client())["rdb_last_bgsave_status"] == "ok"
    assert snapshots(server)


def test_snapshots_go_in_the_order_of_asking_and_a_crash_frees_the_turn(neighbour):
    first, second, third, fourth = (neighbour() for _ in range(4))
    begin(first)
    for server in fourth, second, third:
        queue(server)
    assert info(fourth)["snapshot_awaited_process_id"] == str(first.process.pid)
    assert not any(map(runs, (second, third, fourth)))
    assert fourth.client()("BGSAVE", "CANCEL") == "Background saving cancelled"

    finish(first)
    gets_turn(second)
    assert info(third)["snapshot_awaits_turn"] == "1"
    second.kill()
    gets_turn(third)
    finish(third)
    assert info(third)["total_turn_waits"] == "1"


def test_a_stuck_server_holds_nobody_up_for_ever(neighbour):
    stuck, other = neighbour(), neighbour()
    begin(stuck)
    stuck.process.send_signal(signal.SIGSTOP)
    try:
        queue(other)
        other.client()("CONFIG", "SET", "turn-timeout", 1)
        finish(other)
    finally:
        stuck.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("need", ["save", "shutdown", "first sync", "deadline"])
def test_what_cannot_wait_does_not(neighbour, start_server, need):
    holder, server = neighbour(), neighbour()
    begin(holder)
    client = server.client()
    client("CONFIG", "SET", "snapshot-rate", 0)
    queue(server)
    if need == "save":
        assert client("SAVE") == "OK"
    elif need == "shutdown":
        client.send(b"SHUTDOWN SAVE\r\n")
        assert server.wait() == 0
    elif need == "first sync":
        assert follow(start_server(), server).client()("DBSIZE") == 500
    else:
        client("CONFIG", "SET", "snapshot-deadline", 1)
    wait_until(lambda: snapshots(server), "there is a snapshot")
    assert info(holder)["rdb_bgsave_in_progress"] == "1"


def test_a_file_that_is_something_else_is_left_alone(start_server, tmp_path):
    (tmp_path / "notes").write_text("mine")
    server = start_server("--turn-file", tmp_path / "notes")
    server.client()("BGSAVE")
    finish(server)
    assert (tmp_path / "notes").read_text() == "mine" and "without its turn" in server.output
