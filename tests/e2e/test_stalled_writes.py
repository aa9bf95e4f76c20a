"""A write to the log that stalls, which the command thread may have begun itself."""

import contextlib
import signal

import pytest

from support.resp import encode
from support.wait import wait_until
from test_disk_faults import fault, is_waiting


@pytest.fixture
def server(new_server, build):
    server = new_server("--appendfsync", "no", "--engine-swap-every", 0)
    server.program = build / "suanpan-server-faulty"
    return server.start()


def stalls(client):
    return int(client.info("persistence")["aof_stalled_writes"])


@contextlib.contextmanager
def stalled_write(server, client):
    """Yields a client whose INCR of "n" the command thread is stuck in, and how many went before it."""
    writer = server.client()
    for count in range(100_000):
        before = stalls(client)
        with fault(server, "stalled-writes"):
            writer.send(encode("INCR", "n"))
            wait_until(lambda: int(client.info("persistence")["rdb_changes_since_last_save"]) > count,
                       "it runs")
            if stalls(client) > before:
                yield writer, count
                return
        assert writer.read() == count + 1


def test_others_are_served_meanwhile(server, client):
    with stalled_write(server, client) as (writer, count):
        other = server.client()
        assert other("EVAL", "return redis.call('GET', 'missing')", 0) is None
        other.send(encode("INCR", "n"))
        assert client("PING") == "PONG"
        assert is_waiting(writer) and is_waiting(other)
    assert (writer.read(), other.read()) == (count + 1, count + 2)
    wait_until(lambda: "used_cpu_user_main_thread" in client.info("cpu"), "the loop is handed back")
    assert server.restart(kill=True).client()("GET", "n") == b"%d" % (count + 2)


def test_a_shutdown_waits_for_it(server, client):
    with stalled_write(server, client) as (writer, count):
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "shutting down" in server.output, "the signal is taken")
    assert writer.read() == count + 1
    assert server.wait() == 0
    assert server.start().client()("GET", "n") == b"%d" % (count + 1)


def test_an_upgrade_waits_for_it(server, client):
    with stalled_write(server, client) as (writer, count):
        operator = server.client()
        operator.send(encode("CONFIG", "SET", "engine", ""))
        assert client.info("server")["engine_swaps"] == "0"
    assert (writer.read(), operator.read()) == (count + 1, "OK")
    assert writer("INCR", "n") == count + 2
