"""FUNCTION and FCALL."""

import pytest

from support.replication import follow, wait_in_step
from support.resp import as_dict
from support.scripts import is_error, library, start_endless


def libraries_of(server):
    return server.client()("FUNCTION", "LIST", "WITHCODE")


@pytest.mark.parametrize("protocol", [2, 3])
def test_functions_give_what_redis_gives(server, oracle, protocol):
    ours, theirs = server.client(protocol), oracle.client(protocol)
    head = "#!lua name=other\n"
    codes = [library("lib", put="return redis.call('set', KEYS[1], ARGV[1])"), library("lib", x="return 1"),
             library("other", PUT="return 1"), "return 1", "#!lua\n", "#!lua name=a", "#!js name=a\n",
             "#!lua name=a b=c\n", "#!lua name=a-b\n", head, head + "1 +", head + "x = 1",
             head + "return math", head + "redis.call('ping')", head + "redis.register_function('f')",
             head + "redis.register_function{function_name='f', callback=function() end, flags={'odd'}}",
             head + "redis.register_function('f', function() end) " * 2,
             "#!LUA name='notes'\r\nlocal n = 0\r\nredis.register_function{function_name='count', "
             "description='d', flags={'no-writes', 'allow-stale'}, "
             "callback=function() n = n + 1 return {n > 0, KEYS} end}"]
    commands = [("FUNCTION", "LOAD", code) for code in codes] + [
        ("FCALL", "Put", 1, "k", "v"), ("GET", "k"), ("FCALL_RO", "put", 1, "k", "v"), ("FCALL", "put", 0),
        ("FCALL", "put", "x"), ("FCALL", "none", 0), ("FCALL_RO", "count", 0), ("FUNCTION", "STATS"),
        ("FUNCTION", "LIST", "LIBRARYNAME", "n*", "WITHCODE"), ("FUNCTION", "LIST", "odd"),
        ("FUNCTION", "LOAD", "REPLACE", library("lib", read="return redis.call('del', 'k')")),
        ("FCALL", "put", 0), ("FCALL", "read", 0), ("FLUSHALL",), ("FUNCTION", "DELETE", "notes"),
        ("FUNCTION", "DELETE", "notes"), ("FUNCTION", "LIST"), ("FUNCTION", "KILL"), ("FUNCTION", "FLUSH"),
        ("FUNCTION", "STATS")]
    pairs = [(command, ours(*command), theirs(*command)) for command in commands]
    assert [pair for pair in pairs if pair[1] != pair[2]] == []


def test_libraries_come_back_from_the_log_and_from_snapshots(server, client):
    client.load(("FUNCTION", "LOAD", library(n, **{f"read_{n}": f"return '{n}'"})) for n in "abc")
    client.load([("FUNCTION", "DELETE", "b"), ("SAVE",), ("FUNCTION", "DELETE", "a"),
                 ("FUNCTION", "LOAD", library("d", read_a="return 'moved'"))])
    listed = libraries_of(server)
    assert [as_dict(each)[b"library_name"] for each in listed] == [b"c", b"d"]
    client = server.restart(kill=True).client()
    assert [client("FCALL", "read_a", 0), client("FCALL", "read_c", 0)] == [b"moved", b"c"]
    assert libraries_of(server) == listed
    client("FUNCTION", "FLUSH")
    assert libraries_of(server.restart(kill=True)) == []


def test_dumps_go_both_ways_and_a_refused_restore_changes_nothing(server, client, oracle):
    theirs = oracle.client()
    theirs.load([("FUNCTION", "LOAD", library("a", f="return 1" + " " * 999)),
                 ("FUNCTION", "LOAD", library("b", g="return 2"))])
    payload = theirs("FUNCTION", "DUMP")
    client.load([("FUNCTION", "LOAD", library("b", h="return 3")), ("FUNCTION", "LOAD", library("c", f=""))])
    before = libraries_of(server)
    for arguments, words in [([payload], "Library b already"), ([payload, "REPLACE"], "Function f already"),
                             ([payload[1:], "FLUSH"], "checksum"), ([payload, "ODD"], "Wrong restore policy"),
                             ([client("SET", "k", 1) and client("DUMP", "k"), "FLUSH"], "Bad data format")]:
        assert is_error(client("FUNCTION", "RESTORE", *arguments), words)
    assert libraries_of(server) == before
    assert client("FUNCTION", "RESTORE", payload, "FLUSH") == "OK"
    client = server.restart(kill=True).client()
    assert [client("FCALL", name, 0) for name in "fg"] == [1, 2] and is_error(client("FCALL", "h", 0), "not")
    assert theirs("FUNCTION", "RESTORE", client("FUNCTION", "DUMP"), "FLUSH") == "OK"
    assert sorted(libraries_of(oracle)) == libraries_of(server)


def test_a_replica_has_its_primarys_libraries(server, client, start_server):
    client.load([("FUNCTION", "LOAD", library("lib", read="return 1", write="return 1")), ("SAVE",)])
    replica = start_server()
    replica.client().load([("FUNCTION", "LOAD", library("own", read="return 'own'")), ("FCALL", "read", 0)])
    reader = follow(replica, server).client()
    assert reader("FCALL", "read", 0) == 1
    assert reader("FCALL", "write", 0).code == reader("FUNCTION", "FLUSH").code == "READONLY"
    client("FUNCTION", "LOAD", "REPLACE", library("lib", read="return 2"))
    wait_in_step(replica, server)
    assert reader("FCALL_RO", "read", 0) == 2 and libraries_of(replica) == libraries_of(server)


def test_functions_outlive_their_interpreter(start_server):
    client = start_server("--script-memory-limit", "4mb").client()
    client.load([("FUNCTION", "LOAD", library(f"lib{n}", **{f"f{n}": f"return {n}"})) for n in range(5)])
    client("FUNCTION", "LOAD", library("greedy", grow="local t = {} while true do t = {t} end"))
    for _ in range(2):
        assert [client("FCALL", f"f{n}", 0) for n in range(5)] == list(range(5))
        assert is_error(client("FCALL", "grow", 0), "script-memory-limit")


def test_an_endless_function_can_be_seen_and_killed_and_an_endless_library_times_out(server, client):
    assert is_error(client("FUNCTION", "LOAD", "#!lua name=slow\nwhile true do end"), "FUNCTION LOAD timeout")
    client("FUNCTION", "LOAD", library("lib", spin="while true do end"))
    runner, other = start_endless(server, "FCALL", "spin", 0, "x")
    running = as_dict(as_dict(other("FUNCTION", "STATS"))[b"running_script"])
    assert running[b"command"] == [b"FCALL", b"spin", b"0", b"x"] and running[b"duration_ms"] >= 5
    assert other("SCRIPT", "KILL").code == "BUSY" and other("FUNCTION", "KILL") == "OK"
    assert is_error(runner.read(), "killed by user")
