"""What is particular to I/O threads. `--io-threads` runs all the other tests through them too."""

import contextlib
import os
import random
import select
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import Error, encode
from support.wait import wait_until
from support.waiting import client_fields


@pytest.fixture
def server(start_server):
    return start_server("--io-threads", 3, "--io-threads-always-active", "yes")


def threaded_reads(client):
    return int(client.info("stats")["io_threaded_reads_processed"])


def in_use(client):
    return int(client.info("stats")["io_threads_in_use"])


def lent_client(server):
    client = server.client()
    assert client("PING") == "PONG"
    return client


@contextlib.contextmanager
def crowd(build, server):
    load = subprocess.Popen([build / "suanpan-load", "--port", str(server.port), "-P", "16", "-s", "60",
                             "--rows", "1000", "INCR likes:{id}"], stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        load.terminate()
        load.wait()


def test_a_connection_is_read_by_a_thread(server):
    client = lent_client(server)
    assert threaded_reads(client) < threaded_reads(client)
    assert in_use(client) == 2


def test_threads_come_with_a_crowd_and_go_with_it(start_server, build, pytestconfig):
    if pytestconfig.getoption("swap_engine"):
        pytest.skip("swaps leave too little time for the crowd")
    server = start_server("--io-threads", 2, "--io-threads-always-active", "no")
    client = server.client()
    assert in_use(client) == 0
    with crowd(build, server):
        wait_until(lambda: threaded_reads(client) > 100, "a thread reads")
        assert in_use(client) <= 1
    wait_until(lambda: in_use(client) == 0, "the thread rests")
    wait_until(lambda: threaded_reads(client) == threaded_reads(client), "the connection is taken back")


def test_one_core_gets_no_thread(new_server):
    server = new_server("--io-threads", 0, "--io-threads-always-active", "yes")
    server.launcher = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    client = lent_client(server.start())
    assert (in_use(client), threaded_reads(client)) == (0, 0)


def converse(client, seed, done):
    """Requests of every size and form, cut anywhere, whose replies must come whole and in order."""
    chance, count = random.Random(seed), 0
    while not done.is_set():
        requests, expected = [], []
        for _ in range(chance.choice((1, 5, 300))):
            if chance.random() < 0.9:
                count += 1
                requests.append(encode("INCR", seed) if chance.random() < 0.95 else b"INCR %d\r\n" % seed)
                expected.append(count)
            else:
                expected.append(chance.randbytes(chance.choice((0, 10, 10, 3000, 3000, 70_000, 400_000))))
                requests.append(encode("ECHO", expected[-1]))
        data = b"".join(requests)
        cut = chance.randrange(len(data))
        client.send(data[:cut])
        client.send(data[cut:])
        assert [client.read() for _ in expected] == expected
    return count


def test_connections_move_between_threads_without_a_byte_out_of_place(server, client):
    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        talks = [pool.submit(converse, server.client(), seed, done) for seed in range(4)]
        try:
            for threads in (1, 4, 2, 3, 1, 5, 3):
                assert client("CONFIG", "SET", "io-threads", threads) == "OK"
                wait_until(lambda: in_use(client) == threads - 1, "the setting takes effect")
        finally:
            done.set()
    assert [talk.result() for talk in talks] == [int(count) for count in client("MGET", *range(4))]


def test_a_client_that_reads_nothing_can_be_recalled_and_killed(server, client):
    client("SET", "large", bytes(1 << 20))
    stuck, slow = lent_client(server), lent_client(server)
    stuck_id = stuck("CLIENT", "ID")
    for each in (stuck, slow):
        each.send(encode("GET", "large") * 20)
    wait_until(lambda: sum(fields["events"] == "rw" for fields in client_fields(client)) == 2, "both stall")
    client("CONFIG", "SET", "io-threads", 1)
    wait_until(lambda: in_use(client) == 0, "the threads are to rest")

    assert client("CLIENT", "KILL", "ID", stuck_id) == 1
    wait_until(lambda: client.info("clients")["connected_clients"] == "2", "the stuck client is freed")
    slow.send(encode("ECHO", bytes(1 << 20)) * 20)
    assert [slow.read() for _ in range(40)] == [bytes(1 << 20)] * 40


def test_a_killed_client_is_closed_before_its_killer_is_answered(server, client):
    for _ in range(50):
        victim = lent_client(server)
        assert client("CLIENT", "KILL", "ID", victim("CLIENT", "ID")) == 1
        assert select.select([victim.socket], [], [], 0)[0]


def test_what_came_before_the_end_of_input_is_answered(server):
    client = lent_client(server)
    client.send(encode("INCR", "n") * 20_000)
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read_to_end() == b"".join(b":%d\r\n" % count for count in range(1, 20_001))


def test_a_slow_script_can_be_killed_through_a_thread(server, client):
    assert client("CONFIG", "SET", "busy-reply-threshold", 10) == "OK"
    runner = lent_client(server)
    runner.send(encode("EVAL", "while true do end", 0) + encode("ECHO", "next"))
    wait_until(lambda: isinstance(client("PING"), Error), "the script is slow")
    assert client("SCRIPT", "KILL") == "OK"
    assert isinstance(runner.read(), Error)
    assert runner.read() == b"next"


def test_a_shutdown_sends_the_last_replies(server):
    client = lent_client(server)
    client.send(encode("INCR", "n") + encode("SHUTDOWN"))
    assert client.read_to_end() == b":1\r\n"
    assert server.wait() == 0
    assert lent_client(server.start())("GET", "n") == b"1"
    server.stop(signal.SIGINT)
