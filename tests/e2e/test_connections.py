"""Many clients, the ways they connect, and the state that each connection has."""

import resource
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import NULL_ARRAY, Client, Error
from support.wait import now_ms, wait_past, wait_until


def wait_for_clients(client, count):
    wait_until(lambda: client.info("clients")["connected_clients"] == str(count), f"{count} are connected")


def client_fields(line):
    return dict(field.split("=", 1) for field in line.decode().split())


def test_a_unix_socket_serves_the_same_data_and_is_removed_at_shutdown(start_server, tmp_path):
    path = tmp_path / "s"
    server = start_server("--unixsocket", path, "--unixsocketperm", 770)
    assert stat.S_IMODE(path.stat().st_mode) == 0o770
    with Client(str(path)) as local:
        assert local("INCR", "c:1") == 1
    assert server.client()("INCR", "c:1") == 2

    server.restart(kill=True)  # This leaves a stale socket file behind.
    with Client(str(path)) as local:
        assert local("INCR", "c:1") == 3

    server.stop()
    assert not path.exists()


def test_port_zero_turns_tcp_off(new_server, tmp_path):
    server = new_server("--port", 0, "--unixsocket", tmp_path / "s")
    server.address = str(tmp_path / "s")
    assert server.start().client()("PING") == "PONG"
    with pytest.raises(ConnectionRefusedError):
        Client((server.host, server.port))


def test_ten_thousand_connections_are_served_at_once(new_server, scaled):
    count = scaled(10_000)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard_limit < count + 200:
        pytest.skip(f"a process may open only {hard_limit} files here")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    server = new_server()
    server.launcher = ["prlimit", "--nofile=1024:"]  # The usual soft limit, which the server must raise.
    clients = [server.start().client()]
    wait_for_clients(clients[0], 1)
    while len(clients) < count:
        clients.append(server.client())
        assert clients[-1]("PING") == "PONG"

    for client in clients:
        client.send(b"INCR visits\r\n")

    assert sorted(client.read() for client in clients) == list(range(1, count + 1))
    wait_for_clients(clients[0], count)
    for client in clients[1:]:
        client.close()
    wait_for_clients(clients[0], 1)


def test_a_client_past_maxclients_is_told_so_and_a_freed_place_is_reused(server, client):
    assert client("CONFIG", "SET", "maxclients", 3) == "OK"
    wait_for_clients(client, 1)
    second, third = server.client(), server.client()
    assert second("PING") == third("PING") == "PONG"

    fourth = server.client()
    fourth.send(b"GET key\r\n")
    assert fourth.read_to_end() == b"-ERR max number of clients reached\r\n"
    assert client.info("stats")["rejected_connections"] == "1"

    third.close()
    wait_for_clients(client, 2)
    assert server.client()("PING") == "PONG"


def test_with_few_file_descriptors_clients_are_refused_and_the_log_still_works(new_server):
    server = new_server("--log-segment-size", "64kb")
    server.launcher = ["prlimit", "--nofile=200:200"]
    client = server.start().client()
    assert int(client.config("maxclients")) < 200

    # One at a time, so that each spare place goes to a later one.
    crowd = [server.client() for _ in range(220) if client("PING")]

    assert crowd[-20].read_to_end() == b"-ERR max number of clients reached\r\n"
    assert [client("SET", "key", b"x" * 30_000) for _ in range(10)] == ["OK"] * 10


def test_concurrent_increments_are_all_counted(start_server):
    server = start_server("--table-threshold", 2)
    increments = [("INCR", f"c:{id}") for id in range(50)]

    def count(client):
        return [client.pipeline(increments) for _ in range(50)]

    clients = [server.client() for _ in range(8)]
    with ThreadPoolExecutor(len(clients)) as pool:
        rounds = [replies for seen in pool.map(count, clients) for replies in seen]
    for seen_for_one_key in zip(*rounds):
        assert sorted(seen_for_one_key) == list(range(1, 401))


def test_each_connection_selects_its_own_database(server):
    first, second = server.client(), server.client()
    assert first.pipeline([("SELECT", 15), ("SET", "key", "fifteen")]) == ["OK", "OK"]
    assert second("GET", "key") is None
    assert first("SELECT", 16) == Error("ERR DB index is out of range")
    assert first("GET", "key") == b"fifteen"

    assert second("SWAPDB", 0, 15) == "OK"
    assert (first("GET", "key"), second("GET", "key")) == (None, b"fifteen")


def test_reset_returns_a_connection_to_how_it_began(server):
    client = server.client(protocol=3)
    client.load([("SELECT", 2), ("SET", "key", 1), ("CLIENT", "SETNAME", "old"), ("WATCH", "key"),
                 ("INCR", "key"), ("MULTI",), ("INCR", "queued")])
    assert client("RESET") == "RESET"
    assert client("CLIENT", "GETNAME") is None
    assert client.pipeline([("MULTI",), ("MGET", "key", "queued"), ("EXEC",)])[-1] == [[None, None]]


def test_clients_can_be_named_listed_and_killed(server, client):
    worker = server.client()
    worker.load([("CLIENT", "SETNAME", "worker"), ("CLIENT", "SETINFO", "LIB-NAME", "mine"), ("SELECT", 3)])
    id = worker("CLIENT", "ID")
    assert id != client("CLIENT", "ID")

    listed = [client_fields(line) for line in client("CLIENT", "LIST").splitlines()]
    expected = {"id": str(id), "name": "worker", "lib-name": "mine", "db": "3", "cmd": "client|id",
                "addr": "%s:%d" % worker.socket.getsockname(), "resp": "2"}
    assert [{name: entry[name] for name in expected} for entry in listed if entry["name"]] == [expected]
    assert client_fields(worker("CLIENT", "INFO"))["id"] == str(id)

    assert client("CLIENT", "KILL", "ID", id) == 1
    assert worker.read_to_end() == b""
    assert client("CLIENT", "KILL", "ID", id) == 0


def test_connection_commands_answer_as_redis_does(server, oracle):
    commands = [line.split(",") for line in [
        "PING,a,b", "ECHO", "SELECT,x", "SELECT,-1", "SELECT,99999999999", "HELLO,1", "HELLO,4", "HELLO,x",
        "HELLO,3,WHAT", "HELLO,3,AUTH,default", "HELLO,3,SETNAME,a b", "AUTH,secret", "AUTH,default,anything",
        "AUTH,nobody,secret", "AUTH,a,b,c", "CLIENT", "CLIENT,WHAT", "CLIENT,GETNAME", "CLIENT,SETNAME,a b",
        "CLIENT,SETNAME,name", "CLIENT,GETNAME", "CLIENT,SETNAME,", "CLIENT,GETNAME", "CLIENT,ID,1",
        "CLIENT,KILL,ID,x", "CLIENT,KILL,TYPE,what", "CLIENT,KILL,nowhere", "CLIENT,LIST,TYPE,what",
        "EXEC", "DISCARD", "MULTI", "EXEC", "MULTI", "GET", "EXEC", "MULTI", "EXEC,1", "EXEC", "RESET,1",
    ]]
    ours, theirs = server.client(), oracle.client()
    for command in commands:
        assert ours(*command) == theirs(*command), command


def guarded_increment(client):
    return client.pipeline([("MULTI",), ("INCR", "guarded"), ("EXEC",)])[-1]


@pytest.mark.parametrize("change, aborts", [
    ("INCR c:1", True), ("SET c:1 5", True), ("SET c:1 text", True), ("DEL c:1", True),
    ("EXPIRE c:1 1000", True), ("RENAME c:2 c:1", True), ("MOVE c:1 1", True), ("FLUSHALL", True),
    ("SWAPDB 0 1", True), ("INCR c:2", False), ("INCR c:01", False), ("SETNX c:1 9", False),
    ("HSET c:1 wrong type", False), ("PERSIST c:1", False), ("TABLE DROP c:*", False),
])
def test_watch_on_a_row_notices_exactly_the_changes_to_it(server, client, change, aborts):
    assert client("TABLE", "CREATE", "c:*") == "OK"
    client.load([("MSET", "c:1", 5, "c:2", 6), ("WATCH", "c:1")])
    server.client()(*change.split())
    assert guarded_increment(client) == (NULL_ARRAY if aborts else [1])


def test_watch_notices_that_a_key_has_expired(client):
    client.load([("DEBUG", "SET-ACTIVE-EXPIRE", 0)])

    def watch_a_living_key():
        return client.load([("SET", "brief", 1, "PX", 100), ("WATCH", "brief"), ("EXISTS", "brief")])[-1]

    wait_until(watch_a_living_key, "the key is watched before it expires")
    wait_past(client, now_ms(client) + 100)
    assert guarded_increment(client) == NULL_ARRAY
