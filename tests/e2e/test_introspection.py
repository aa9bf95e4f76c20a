"""What the server says about itself: INFO, COMMAND, MEMORY and OBJECT."""

import re

import pytest

from support.resp import Error, as_dict
from support.tables import counters, steady_ids, write_all
from support.wait import wait_until

CHANGED_IN_7_2 = set("""blmove blpop brpop brpoplpush bzpopmax bzpopmin cluster|shards cluster|slots wait
                        command|getkeys command|getkeysandflags zrank zrevrank""".split())


def info_sections(client, *arguments):
    return re.findall(r"^# (\w+)\r$", client("INFO", *arguments).decode(), re.MULTILINE)


def parts(value):
    return dict(part.split("=") for part in value.split(","))


def test_info_identifies_the_server(server, client):
    info = client.info()
    expected = {"redis_version": "7.2.4", "redis_mode": "standalone", "role": "master", "loading": "0",
                "process_id": str(server.process.pid), "tcp_port": str(server.port), "aof_enabled": "1",
                "cluster_enabled": "0", "connected_slaves": "0"}
    assert {name: info.get(name) for name in expected} == expected
    assert re.match(r"\d+\.\d+\.\d+", info["suanpan_version"])
    assert re.fullmatch(r"[0-9a-f]{40}", info["run_id"])
    assert server.restart().client().info()["run_id"] != info["run_id"]


def test_info_has_the_numbers_that_monitoring_reads(client):
    info = client.info()
    for name in """uptime_in_seconds connected_clients blocked_clients maxclients used_memory used_memory_rss
                   used_memory_peak mem_fragmentation_ratio total_connections_received expired_keys
                   total_commands_processed instantaneous_ops_per_sec total_net_input_bytes used_cpu_sys
                   total_net_output_bytes rejected_connections evicted_keys used_cpu_user""".split():
        assert re.fullmatch(r"\d+(\.\d+)?", info.get(name, "")), name


def test_info_sections_can_be_chosen(server, client):
    usual = {"Server", "Clients", "Memory", "Persistence", "Stats", "Replication", "CPU", "Keyspace"}
    assert usual <= set(info_sections(client))
    assert "Commandstats" not in info_sections(client)
    assert usual | {"Commandstats", "Errorstats"} <= set(info_sections(client, "ALL"))
    assert info_sections(client, "memory", "SERVER") == ["Server", "Memory"]
    assert client("INFO", "no-such-section") == b""

    verbatim = server.client(protocol=3)("INFO", "keyspace")
    assert (verbatim.mark, verbatim.value) == ("=", b"txt:# Keyspace\r\n")


def test_info_keyspace_counts_rows_and_ordinary_keys_alike(client):
    assert client("TABLE", "CREATE", "c:*") == "OK"
    client.load([("MSET", "c:1", 1, "c:2", 2, "c:3", 3, "name", "text"), ("EXPIRE", "c:1", 1000),
                 ("EXPIRE", "c:2", 1000), ("EXPIRE", "name", 1000), ("PERSIST", "c:2"),
                 ("APPEND", "c:1", "text"), ("SELECT", 9), ("HSET", "post:1", "like", 1, "view", 2)])
    counts = {name: (parts(value)["keys"], parts(value)["expires"])
              for name, value in client.info("keyspace").items()}
    assert counts == {"db0": ("4", "2"), "db9": ("1", "0")}


def test_info_counts_commands_hits_and_errors_as_redis_does(server, oracle):
    assert server.client()("TABLE", "CREATE", "c:*") == "OK"

    def statistics(client):
        client.pipeline(line.split() for line in [
            "CONFIG RESETSTAT", "SET c:1 1", "SET name text", "GET c:1", "GET c:2", "MGET c:1 name other",
            "INCR c:1", "INCR c:3", "INCR name", "HGET c:1 field", "GET", "NOSUCH", "CLIENT GETNAME"])
        info = client.info("all")
        calls = {name: [parts(value)[count] for count in ["calls", "rejected_calls", "failed_calls"]]
                 for name, value in info.items() if name.startswith("cmdstat_")}
        wanted = "errorstat_|keyspace_(hits|misses)|total_(commands_processed|error_replies)"
        return calls | {name: value for name, value in info.items() if re.match(wanted, name)}

    assert statistics(server.client()) == statistics(oracle.client())


def test_used_memory_follows_the_data(client):
    def used():
        return int(client.info("memory")["used_memory"])

    empty = used()
    for number in range(200):
        assert client("SET", f"text:{number}", b"x" * 100_000) == "OK"
    wait_until(lambda: used() > empty + 19_000_000, "the values are counted")
    assert client("FLUSHALL") == "OK"
    wait_until(lambda: used() < empty + 5_000_000, "their memory is returned")


def command_table(client):
    """{name: (arity, flags, first key, last key, step)}, with subcommands as "config|get"."""
    entries = client("COMMAND")
    entries += [subcommand for entry in entries for subcommand in entry[9]]
    return {entry[0].decode(): (entry[1], set(entry[2]), *entry[3:6]) for entry in entries}


def test_every_string_hash_and_key_command_of_redis_is_there(client, oracle):
    redis = oracle.client()
    expected = {name.decode() for category in ["string", "hash", "keyspace"]
                for name in redis("COMMAND", "LIST", "FILTERBY", "ACLCAT", category)}
    expected -= {"dump", "restore", "restore-asking", "migrate"}
    assert expected - set(command_table(client)) == set()


def test_command_gives_the_arity_flags_and_key_positions_of_redis(client, oracle):
    ours, theirs = command_table(client), command_table(oracle.client())
    shared = set(ours) & set(theirs) - (CHANGED_IN_7_2 if oracle.version < (7, 2) else set())
    assert len(shared) > 80
    assert {name: ours[name] for name in shared} == {name: theirs[name] for name in shared}


def test_every_command_enforces_the_arity_that_it_reports(client):
    for name, (arity, *_) in command_table(client).items():
        words = name.split("|")
        for count in [abs(arity) - 1, arity + 1]:
            if count >= len(words):
                reply = client(*words, *["1"] * (count - len(words)))
                assert reply.text.endswith(f" wrong number of arguments for '{name}' command")


def test_command_count_list_info_and_docs_agree(client):
    entries = client("COMMAND")
    assert client("COMMAND", "COUNT") == len(entries)
    assert {name.decode() for name in client("COMMAND", "LIST")} == set(command_table(client))
    get = next(entry for entry in entries if entry[0] == b"get")
    assert client("COMMAND", "INFO", "GET", "no-such-command") == [get, None]
    assert list(as_dict(client("COMMAND", "DOCS", "get", "no-such-command"))) == [b"get"]


def test_command_getkeys_answers_as_redis_does(server, oracle):
    ours, theirs = server.client(), oracle.client()
    for line in ["GET a", "set a 1 EX 5", "MGET a b c", "MSET a 1 b 2", "DEL a b", "RENAME a b",
                 "COPY a b DB 1", "HSET a f 1", "LCS a b LEN", "OBJECT ENCODING a", "MEMORY USAGE a",
                 "WATCH a b", "PING x", "KEYS *", "GET a b", "SET a", "NOSUCH a", "SORT_RO a BY b",
                 "SORT a STORE b LIMIT 0 1 STORE c", "SORT a GET store ALPHA"]:
        command = ["COMMAND", "GETKEYS", *line.split()]
        assert ours(*command) == theirs(*command), line


def test_memory_usage_grows_with_the_value(client):
    client.load([("SET", "short", "text"), ("SET", "long", "x" * 10_000),
                 *[("HSET", "hash", f"field {number}", "x" * 100) for number in range(1000)]])
    assert 0 < client("MEMORY", "USAGE", "short") < 100
    assert 10_000 < client("MEMORY", "USAGE", "long") < 13_000
    assert 100_000 < client("MEMORY", "USAGE", "hash", "SAMPLES", 0) < 250_000
    assert client("MEMORY", "USAGE", "missing") is None
    assert client("MEMORY", "USAGE", "short", "WHAT", 1) == Error("ERR syntax error")


def test_memory_usage_of_a_row_is_its_share_of_the_table(client):
    values = counters("c:*", steady_ids(10_000))
    assert client("TABLE", "CREATE", "c:*") == "OK"
    write_all(client, values)
    assert 0 < client("MEMORY", "USAGE", list(values)[5000]) <= 8


@pytest.mark.parametrize("name", ["CLIENT", "COMMAND", "CONFIG", "MEMORY", "OBJECT", "TABLE", "PUBSUB",
                                  "SLOWLOG"])
def test_a_command_with_subcommands_has_help(client, name):
    assert client(name, "WHAT") == Error(f"ERR unknown subcommand 'WHAT'. Try {name} HELP.")
    lines = client(name, "HELP")
    subcommands = {entry[0].decode().split("|")[1].upper() for entry in client("COMMAND", "INFO", name)[0][9]}
    assert subcommands
    assert subcommands <= {line.split()[0] for line in lines}
