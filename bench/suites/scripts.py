"""Throughput of Lua: a rate limiter, a lock's release, a token bucket, and the limiter as a function."""

import hashlib

from bench.harness import Harness
from bench.results import THROUGHPUT, Row, Sample
from bench.server import Server
from bench.suites.speed import CONNECTIONS

LIMITER = """
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return count <= tonumber(ARGV[1]) and 1 or 0"""

RELEASE = """
if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end
return 0"""

BUCKET = """
local capacity, rate = tonumber(ARGV[1]), tonumber(ARGV[2])
local now = tonumber(redis.call('TIME')[1])
local state = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local gained = (now - (tonumber(state[2]) or now)) * rate
local tokens = math.min(capacity, (tonumber(state[1]) or capacity) + gained)
local allowed = tokens >= 1 and 1 or 0
redis.call('HSET', KEYS[1], 'tokens', tokens - allowed, 'at', now)
redis.call('EXPIRE', KEYS[1], 3600)
return {allowed, tokens - allowed}"""

LIBRARY = f"#!lua name=limits\nredis.register_function('limit', function(KEYS, ARGV) {LIMITER} end)"


def evalsha(script: str, arguments: str) -> str:
    return f"EVALSHA {hashlib.sha1(script.encode()).hexdigest()} 1 {arguments}"


LIMIT = evalsha(LIMITER, "limit:{id} 100 3600000")
TAKE_TOKEN = evalsha(BUCKET, "bucket:{id} 100 2")

MEMORY = Row("A key of the limiter or the bucket", "Resident bytes a key", target_ratio=1)

# The name, the command, the pipeline's depth and the target.
WORKLOADS = (
    ("Rate limiter", LIMIT, 64, 1.5),
    ("Rate limiter", LIMIT, 16, None),
    ("Rate limiter", LIMIT, 1, None),
    ("Rate limiter as a function", "FCALL limit 1 limit:{id} 100 3600000", 64, None),
    ("Token bucket", TAKE_TOKEN, 64, None),
    ("Release of a lock that is not held", evalsha(RELEASE, "lock:{id} {text:16}"), 64, None),
)


def measure(harness: Harness, servers: list[Server], row: Row, command: str, depth: int) -> None:
    options = ("--connections", CONNECTIONS, "--pipeline", depth, "--seconds", harness.seconds)
    with harness.generator(command, "--rows", harness.rows) as generator:
        outcome = harness.alternate(servers, lambda server: generator.run(server, *options))
    harness.record(row, outcome, "per_second", scale=1e-3)


def run(harness: Harness) -> None:
    def prepare(server: Server) -> None:
        for script in LIMITER, RELEASE, BUCKET:
            server.call("SCRIPT", "LOAD", script)
        server.call("FUNCTION", "LOAD", LIBRARY)
        for command in LIMIT, TAKE_TOKEN:
            harness.send(server, command, ("--load", "--rows", harness.rows))
        server.expect_keys(2 * harness.rows)

    def grown(server: Server) -> Sample:
        return {"bytes": server.grown_bytes() / (2 * harness.rows)}

    harness.results.setting = (f"{harness.rows:,} keys for each script, {CONNECTIONS} connections, "
                               f"the median of {harness.rounds} runs of {harness.seconds:g} s")
    with harness.servers(prepare) as servers:
        harness.record(MEMORY, harness.alternate(servers, grown, rounds=1), "bytes")
        for name, command, depth, target in WORKLOADS:
            if harness.wants(row := Row(f"{name}, pipeline {depth}", THROUGHPUT, True, target)):
                measure(harness, servers, row, command, depth)
