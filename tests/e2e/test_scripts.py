"""EVAL and SCRIPT: what scripts see and return, and how they fit in with the rest of the server."""

import hashlib
import signal

import pytest

from support.cluster import slot_of
from support.cold import cold, freeze
from support.replication import follow, wait_in_step
from support.resp import Client, Error, encode
from support.scripts import is_error, start_endless, wait_until_busy
from support.server import reserve_port
from support.wait import wait_until
from test_tls import connect, files, free_port, start_secure  # noqa: F401

SAME_AS_REDIS = r"""
return {1, 2.9, -2.9, 'x', true, false, {}, {{1}}, nil, 7}
return {KEYS, ARGV, #KEYS}
return {ok='a\r\nb'}
return {err='MINE went wrong'}
return {1, {err='inner'}, {ok='fine'}}
return {double=1.5}
return {big_number='12\n3'}
return {map={a=1}}
return {set={a=true}}
return {verbatim_string={format='md', string='# x'}}
return {1, 2, name='ignored'}
return {2^53, 2^63, -2^63, 0/0}
redis.setresp(3) return {true, false}
redis.setresp(3) redis.call('hset', 'h', 'f', 1) return {redis.call('hgetall', 'h'), redis.call('get', 'no')}
redis.setresp(3) redis.call('zadd', 'z', 1.5, 'm') return redis.call('zrange', 'z', 0, -1, 'withscores')
redis.setresp(3) redis.call('sadd', 's', 'm') return redis.call('smembers', 's')
return {redis.call('get', 'no') == false, redis.call('set', 'n', 2^40), redis.call('get', 'n')}
return {redis.call('incrby', 'n', -5), redis.call('set', 'f', 0.5), redis.call('get', 'f')}
return redis.call('incr', 'h')
return redis.pcall('incr', 'h')
return {pcall(redis.call, 'incr', 'h')}
return {xpcall(function() redis.call('incr', 'h') end, function(e) return e.err end)}
return redis.call()
return redis.pcall('get', {})
return redis.call('get')
return redis.call('nosuch')
return redis.call('multi')
redis.call('select', 3) return redis.call('dbsize')
redis.call('sadd', 'o', 'c', 'a', 'b') return redis.call('sort', 'o', 'by', 'nosort')
return {redis.error_reply('word'), redis.error_reply('-MY own'), redis.status_reply('x'), redis.error_reply()}
return redis.sha1hex('abc')
return {tonumber('-12'), tonumber('9007199254740993'), tonumber(' 0x10 '), tonumber('11', 2), tonumber('')}
redis.call('set', KEYS[1], 1) redis.call('select', 2) return redis.call('append', KEYS[1], 'x')
redis.call('rename', KEYS[1], KEYS[2]) return {redis.call('incr', KEYS[2]), redis.call('incr', KEYS[1])}
error('plain')
error({err='CODE of mine'})
local t = nil; return t.x
return missing
fresh = 1
return 1 +
math.randomseed(7) return {math.random(1000), math.random(-5, 5), tostring(math.random())}
return {string.rep('ab', 3), string.rep('x', 0), ('x'):rep(-1), unpack({1, 2, 3}, 2)}
return {loadstring('return 1 + 1')(), bit.tohex(255, -4), bit.bxor(5, 3), rawget(_G, 'no') == nil}
local names = {} for name in pairs(struct) do names[#names + 1] = name end table.sort(names) return names
return {cjson.encode({1, 'a/"', {b=true}, cjson.null, 0.1}), cjson.decode('{"a":[1,"\\u00e9"]}').a}
return {pcall(cjson.encode, {[100]=1})}
return {pcall(cjson.decode, '{')}
return cmsgpack.pack(0, 127, 128, 256, 65536, 2^32, -1, -32, -33, -128, -129, -32769, -2^31, -2^31 - 1, 2^63)
return cmsgpack.pack(0.5, 0.1, 1/0, '', ('x'):rep(32), ('x'):rep(256), {}, {1, nil, 3}, {a={true}}, type)
local t = {} for i = 1, 20 do t[i] = -i ^ 9 end return {cmsgpack.pack(t), cmsgpack.unpack(cmsgpack.pack(t))}
local p = cmsgpack.pack(1, 'a', {2}) return {{cmsgpack.unpack_one(p, 1)}, {cmsgpack.unpack_limit(p, 5)}}
return cmsgpack.unpack('\146\1')
return cmsgpack.unpack('\193')
return struct.pack('>bBhHi3I2lx<fd!4bic2sc0', -1, 255, -2, 3, -4, 5, 2^40, 0.5, 0.1, 1, 2, 'abc', 'de', 'f')
return {struct.unpack('>bHi3<dBc0s', struct.pack('>bHi3<dBc0s', -1, 65535, -70000, 3, 2, 'hi', 'end'))}
return {struct.size('!bdh'), struct.unpack('B', 'abc', 3)}
return struct.unpack('i', 'ab')
return struct.pack('y', 1)
""".strip().split("\n")


def sha_of(source):
    return hashlib.sha1(source.encode()).hexdigest()


@pytest.mark.parametrize("protocol", [2, 3])
def test_scripts_give_what_redis_gives(server, oracle, protocol):
    ours, theirs = server.client(protocol), oracle.client(protocol)
    commands = [("EVAL", source, 2, "k1", "k2", b"a\0b") for source in SAME_AS_REDIS] + [
        ("EVAL", "return 1", "x"), ("EVAL", "return 1", -1), ("EVAL", "return 1", 2, "k"), ("DBSIZE",),
        ("EVALSHA", "short", 0), ("EVALSHA", sha_of("return 1 +"), 0), ("SCRIPT", "LOAD", "return 5"),
        ("EVALSHA_RO", sha_of("return 5").upper(), 0), ("SCRIPT", "EXISTS", sha_of("return 5"), "no"),
        ("EVAL_RO", "return redis.call('del', 'h')", 0), ("EVAL_RO", "#!lua\nreturn 1", 0),
        ("EVAL", "#!lua flags=no-writes,allow-stale\r\nreturn redis.pcall('publish', 'c', 'm')", 0),
        ("EVAL", "#!lua flags=odd\nreturn 1", 0), ("EVAL", "#!perl\n1", 0), ("EVAL", "#!lua", 0),
        ("EVAL", "#!lua\n\nerror('line 3')", 0), ("SCRIPT", "KILL"), ("SCRIPT", "FLUSH", "x"),
        ("SCRIPT", "FLUSH"), ("EVALSHA", sha_of("return 5"), 0), ("COMMAND", "GETKEYS", "EVAL", "x", 0)]
    pairs = [(command, ours(*command), theirs(*command)) for command in commands]
    assert [pair for pair in pairs if pair[1] != pair[2]] == []


def test_any_line_ends_will_do_and_a_byte_order_mark_is_named(client):
    for end in "\n", "\r\n", "\r":
        code = end.join(["#!lua flags=no-writes", "-- a note", "error('here')"])
        assert is_error(client("EVAL", code, 0), "user_script:3: here")
        code = end.join(["#!lua name=lib", "-- a note", "redis.register_function('f', function() end)"])
        assert client("FUNCTION", "LOAD", "REPLACE", code) == b"lib"
    for command in ("SCRIPT", "LOAD"), ("FUNCTION", "LOAD"):
        assert is_error(client(*command, "\ufeff" + code), "byte order mark")


def test_an_error_is_counted_once_and_its_code_cannot_forge_a_line_of_info(client):
    client.pipeline([("EVAL", "redis.call('lpush', 'k', 1) redis.call('get', 'k')", 0),
                     ("EVAL", "return redis.pcall('get', 'k')", 0), ("EVAL", "return {err='A:\"#\\0'}", 0)])
    assert client.info("errorstats") == {"errorstat_WRONGTYPE": "count=2", "errorstat_A___": "count=1"}
    assert client.info("commandstats")["cmdstat_eval"].endswith("failed_calls=3")


def test_a_script_is_one_group_with_its_transaction(server, client, run_tool):
    client.load([("EVAL", "redis.call('set', 'a', 1) redis.call('set', 'b', 'x')", 0), ("MULTI",),
                 ("EVAL", "redis.call('set', 'c', 1)", 0), ("SET", "d", 1), ("EXEC",)])
    assert is_error(client("EVAL", "redis.call('set', 'e', 1) error('late')", 0), "late")
    server.stop()
    lines = run_tool("log", server.dir).stdout.splitlines()
    assert [line.split()[3] for line in lines if "STRING" in line or "COUNTER" in line] == list("[][]-")
    assert server.start().client()("EXISTS", *"abcde") == 5


def test_a_replica_gets_the_effects_and_runs_only_what_reads(server, client, start_server):
    replica = follow(start_server(), server)
    value = client("EVAL", "redis.call('set', 'k', math.random()) return redis.call('get', 'k')", 0)
    wait_in_step(replica, server)
    reader = replica.client()
    read = "return redis.call('get', 'k')"
    assert reader("EVAL", read, 0) == reader("EVAL", "#!lua flags=no-writes\n" + read, 0) == value
    assert reader("EVAL", "#!lua\n" + read, 0).code == "READONLY"
    assert reader("EVAL", "redis.call('del', 'k')", 0).code == "READONLY"
    reader.load([("MULTI",), ("EVAL", read, 0), ("EVAL", "redis.call('del', 'k')", 0)])
    first, second = reader("EXEC")
    assert first == value and second.code == "READONLY"
    assert reader.pipeline([("MULTI",), ("EVAL", "#!lua\n" + read, 0), ("EXEC",)])[2].code == "EXECABORT"


def test_maxmemory_refuses_a_script_only_before_it_has_written(client):
    client.load([("SET", "a", 1), ("SET", "b", 1), ("CONFIG", "SET", "maxmemory", 1)])
    assert client("EVAL", "return redis.call('get', 'a')", 0) == b"1"
    assert client("EVAL", "redis.call('set', 'c', 1)", 0).code == "OOM"
    assert client("EVAL", "#!lua\nreturn 1", 0).code == "OOM"
    assert client("EVAL", "#!lua flags=allow-oom\nreturn redis.call('set', 'c', 1)", 0) == "OK"
    assert client("EVAL", "redis.call('del', 'b') return redis.call('set', 'd', 1)", 0) == "OK"
    client.load([("MULTI",), ("EVAL", "redis.call('set', 'e', 1)", 0)])
    assert client("EXEC")[0].code == "OOM"


def test_a_script_has_its_callers_rights_and_meets_the_guards(start_server):
    server = start_server("--admin-password", "root")
    admin, client = server.client(), server.client()
    admin.load([("AUTH", "root"), ("SET", "secret", 1),
                ("ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+@scripting", "+get", "+set")])
    assert is_error(client("EVAL", "return redis.call('flushall')", 0), "guarded")
    client("AUTH", "app", "pw")
    assert client("EVAL", "return redis.call('set', KEYS[1], 1)", 1, "app:1") == "OK"
    assert client("EVAL", "return 1", 1, "secret").code == "NOPERM"
    for call in "'get', 'secret'", "'del', 'app:1'":
        assert is_error(client("EVAL", f"return redis.call({call})", 0), "permissions")
        assert client("EVAL", f"return redis.acl_check_cmd({call})", 0) is None
    assert client("EVAL", "return redis.acl_check_cmd('get', 'app:1')", 0) == 1
    assert admin("EVAL", "return {redis.call('dbsize'), redis.call('flushall')}", 0) == [2, "OK"]


def test_room_is_made_by_eviction_before_a_script_starts(client):
    limit = int(client.info()["used_memory_rss"]) + 2 ** 25
    client("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", "allkeys-random")
    write = "redis.call('set', KEYS[1], ('x'):rep(2^20)) return redis.call('strlen', KEYS[1])"
    assert client.pipeline(("EVAL", write, 1, f"big {n}") for n in range(100)) == [2 ** 20] * 100
    assert int(client.info()["evicted_keys"]) > 0


def test_a_stale_replica_runs_only_what_allows_it(start_server):
    with reserve_port() as nobody:
        options = "--replicaof", *nobody.getsockname(), "--replica-serve-stale-data", "no"
        client = start_server(*options).client()
        assert client("EVAL", "return 1", 0).code == "MASTERDOWN"
        head = "#!lua flags=no-writes,allow-stale\n"
        assert client("EVAL", head + "return redis.call('echo', 1)", 0) == b"1"
        assert is_error(client("EVAL", head + "return redis.call('get', 'k')", 0), "stale replica")


def test_a_pause_of_writes_holds_back_only_scripts_that_may_write(server, client):
    writer = server.client()
    client("CLIENT", "PAUSE", 600_000, "WRITE")
    writer.send(encode("EVAL", "return redis.call('incr', 'n')", 0))
    wait_until(lambda: client.info()["blocked_clients"] == "1", "the script waits")
    assert client("EVAL_RO", "return redis.call('exists', 'n')", 0) == 0
    assert client("EVAL", "#!lua flags=no-writes\nreturn 2", 0) == 2
    client("CLIENT", "UNPAUSE")
    assert writer.read() == 1


def test_waiters_are_served_after_the_script_and_monitors_see_it_first(server, client):
    waiter, monitor = server.client(), server.client()
    waiter.send(encode("BLPOP", "q", 0))
    wait_until(lambda: client.info()["blocked_clients"] == "1", "the pop waits")
    monitor("MONITOR")
    assert client("EVAL", "redis.call('lpush', 'q', 1) return redis.call('lpush', 'q', 2)", 0) == 2
    assert waiter.read() == [b"q", b"2"]
    assert client("EVAL_RO", "return redis.call('ping')", 0) == "PONG"
    assert client("EVAL", "return redis.call('blpop', 'none', 0)", 0) is None
    assert '"EVAL"' in monitor.read() and monitor.read().endswith('[0 lua] "lpush" "q" "1"')


def test_time_stands_still_in_a_script_even_while_others_are_answered(server, client):
    client("CONFIG", "SET", "busy-reply-threshold", 1)
    assert client("EVAL", """
        redis.call('set', 'k', 'v', 'px', 1)
        local start = redis.call('time')
        for i = 1, 3000000 do end
        return {redis.call('get', 'k'), redis.call('time')[2] == start[2]}""", 0) == [b"v", 1]
    assert "BUSY" in server.output


def test_scripts_that_only_came_by_eval_are_bounded(client):
    loaded = client("SCRIPT", "LOAD", "return 'loaded'")
    padded = [f"return {number} --" + "x" * 2 ** 20 for number in range(40)]
    for source in padded:
        client.load([("EVAL", source, 0), ("EVAL", "return 'often'", 0)])
    shas = [loaded, *map(sha_of, ["return 'often'", padded[0], padded[-1]])]
    assert client("SCRIPT", "EXISTS", *shas) == [1, 1, 0, 1]
    assert int(client.info()["used_memory_scripts"]) <= 33 * 2 ** 20
    client("CONFIG", "SET", "script-memory-limit", "8mb")
    refused = [is_error(client("SCRIPT", "LOAD", source), "script-memory-limit") for source in padded[-10:]]
    assert refused == [False] * 7 + [True] * 3


def test_loaded_scripts_outlive_their_interpreter(client):
    client("CONFIG", "SET", "script-memory-limit", "1mb")
    shas = [client("SCRIPT", "LOAD", f"return cjson.encode({number})") for number in range(10)]
    assert is_error(client("EVAL", "local t = {} while true do t = {t} end", 0), "script-memory-limit")
    assert client.info()["used_memory_lua"] == "0"
    assert [client("EVALSHA", sha, 0) for sha in shas] == [b"%d" % number for number in range(10)]


@pytest.mark.parametrize("source", [
    "while true do end",
    "return ('a'):rep(99):find(('a*'):rep(20) .. 'b')",
    "return ('a'):rep(1e6):gsub('()x*', ('%0'):rep(1e6))",
    "while true do pcall(function() while true do redis.call('ping') end end) end",
    "xpcall(function() while true do end end, function() while true do end end)",
    "local function f(n) for i = 1, n and 9 or 0 do pcall(coroutine.wrap(f), n > 0 and n - 1) end end f(30)",
])
def test_an_endless_script_can_be_killed(server, source):
    runner, other = start_endless(server, "EVAL", source, 0)
    assert server.client()("GET", "k").code == other("FUNCTION", "KILL").code == "BUSY"
    assert other("SCRIPT", "KILL") == "OK"
    assert is_error(runner.read(), "killed by user")
    assert runner("EVAL", "local n = 0 for i = 1, 5000 do n = n + 1 end return n", 0) == 5000


def test_an_operator_can_connect_by_tls_to_kill_it(start_secure, connect):  # noqa: F811
    server = start_secure()
    context = connect(server.tls_port).socket.context
    runner, _ = start_endless(server, "EVAL", "while true do end", 0)
    with Client((server.host, server.tls_port),
                lambda plain: context.wrap_socket(plain, server_hostname="localhost")) as operator:
        assert operator("SCRIPT", "KILL") == "OK"
    assert is_error(runner.read(), "killed by user")


def test_clients_that_came_in_the_same_turn_are_answered_too(server, client):
    client("CONFIG", "SET", "busy-reply-threshold", 5)
    before, runner, after = [server.client() for _ in range(3)]
    for each in before, runner, after:
        each("PING")
    server.process.send_signal(signal.SIGSTOP)
    before.send(encode("ECHO", "before"))
    runner.send(encode("EVAL", "while true do end", 0) + encode("ECHO", "next"))
    after.send(encode("ECHO", 1) + encode("ECHO", 2))
    server.process.send_signal(signal.SIGCONT)
    # The order in which the kernel tells of them is not certain.
    for each, echo in (before, b"before"), (after, b"1"), (after, b"2"):
        assert (reply := each.read()) == echo or reply.code == "BUSY"
    wait_until_busy(after)
    assert before("SCRIPT", "KILL") == "OK"
    assert isinstance(runner.read(), Error) and runner.read() == b"next"
    assert after("ECHO", 3) == b"3"


@pytest.mark.parametrize("how", ["SHUTDOWN NOSAVE", "SIGTERM"])
def test_stopping_in_the_middle_of_a_script_keeps_none_of_its_writes(server, client, how):
    client.load([("SET", "kept", 1), ("CONFIG", "SET", "busy-reply-threshold", 5), ("MULTI",),
                 ("SET", "a", 1), ("EVAL", "redis.call('set', 'b', 1) while true do end", 0),
                 ("SET", "c", 1)])
    client.send(encode("EXEC"))
    other = server.client()
    wait_until_busy(other)
    assert other("SCRIPT", "KILL").code == "UNKILLABLE" and other("SHUTDOWN").code == "BUSY"
    if how == "SIGTERM":
        server.process.terminate()
    else:
        other.send(encode("SHUTDOWN", "NOSAVE"))
    assert client.read_to_end() == b"" and server.wait() == 0
    assert server.start().client()("KEYS", "*") == [b"kept"]


def test_answering_others_does_not_end_the_group(server, client, run_tool):
    client("CONFIG", "SET", "busy-reply-threshold", 1)
    other = server.client()
    client.send(encode("EVAL", """redis.call('set', 'a', 'x')
        repeat until redis.call('info', 'commandstats'):find('cmdstat_unwatch')
        return redis.call('set', 'b', 'x')""", 0))
    wait_until_busy(other)
    assert other("UNWATCH") == client.read() == "OK"
    server.stop()
    assert [line.split()[3] for line in run_tool("log", server.dir).stdout.splitlines()] == ["[", "]"]


def test_declared_cold_rows_are_loaded_first_and_others_on_the_spot(client):
    client.load([("TABLE", "CREATE", "n:*"), *(("SET", f"n:{n}", n) for n in range(5000))])
    freeze(client)
    assert client("EVAL", "return redis.call('incr', KEYS[1])", 1, "n:4000") == 4001
    assert cold(client, "blocking_reads") == 0
    total = "local sum = 0 for n = 0, 4999, 50 do sum = sum + redis.call('incr', 'n:' .. n) end return sum"
    assert client("EVAL", total, 0) == sum(range(1, 5000, 50)) + 1
    assert cold(client, "blocking_reads") > 0


def test_in_a_cluster_a_script_keeps_to_its_slot_and_is_never_redirected_half_done(new_cluster):
    client = new_cluster().form(a=1, b=1).primary("a").client()
    found = {f"key:{number}": client("GET", f"key:{number}") for number in range(30)}
    ours, other = list({slot_of(key): key for key in found if found[key] is None}.values())[:2]
    theirs = next(key for key in found if found[key] is not None)
    touch = "redis.call('incr', KEYS[1]) return redis.call('incr', ARGV[1])"
    assert client("EVAL", touch, 1, theirs, ours).code == "MOVED"
    refusal = client("EVAL", touch, 1, ours, theirs)
    assert refusal.code == "ERR" and "non local key" in refusal.text
    assert client("EVAL", touch, 1, ours, other) == 1
    assert is_error(client("EVAL", "#!lua\n" + touch, 1, ours, other), "do not hash to the same slot")
    assert client("EVAL", "#!lua flags=allow-cross-slot-keys\n" + touch, 1, ours, other) == 2
    assert client("EVAL", "#!lua\n" + touch, 1, ours, f"{{{ours}}}.too") == 1
    assert is_error(client("EVAL", "#!lua flags=no-cluster\nreturn 1", 0), "no-cluster")
