"""Stock clients, unchanged: redis-cli, redis-benchmark and redis-py."""

import datetime
import subprocess

import pytest
import redis

from support.resp import encode
from support.tables import assert_holds, counters, steady_ids, wait_for_rows, write_all
from support.wait import PATIENCE_SECONDS


def run(program, server, *arguments, input=b""):
    result = subprocess.run([program, "-h", server.host, "-p", str(server.port), *arguments], input=input,
                            capture_output=True, timeout=PATIENCE_SECONDS)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout.decode()


def test_a_redis_cli_session(server):
    session = b'INCR post:1\nHINCRBY "user 2" fans 5\nHGETALL "user 2"\nGET missing\nGET "user 2"\n'
    assert run("redis-cli", server, "--no-raw", input=session).splitlines() == [
        "(integer) 1", "(integer) 5", '1) "fans"', '2) "5"', "(nil)",
        "(error) WRONGTYPE Operation against a key holding the wrong kind of value"]
    assert run("redis-cli", server, "--no-raw", "-3", "HGETALL", "user 2") == '1# "fans" => "5"\n'


def test_redis_cli_pipe_loads_and_scan_lists(server, client, scaled):
    values = counters("post:*", steady_ids(scaled(50_000))) | {b"name": b"text"}
    requests = b"".join(encode("SET", *item) for item in values.items())

    assert f"errors: 0, replies: {len(values)}" in run("redis-cli", server, "--pipe", input=requests)

    wait_for_rows(client, "post:*", len(values) - 1)
    assert_holds(client, values)
    assert set(run("redis-cli", server, "--scan").encode().split()) == set(values)
    assert run("redis-cli", server, "--scan", "--pattern", "n*") == "name\n"


@pytest.mark.parametrize("option", ["--bigkeys", "--memkeys"])
def test_redis_cli_finds_the_biggest_key(server, client, option):
    write_all(client, counters("post:*", range(2000)) | {"essay": "x" * 5000})
    assert client("HSET", "user:1", "fans", 1) == 1
    summary = run("redis-cli", server, option).split("summary")[1]
    assert "Sampled 2002 keys" in summary
    assert "essay" in summary and "user:1" in summary


def test_redis_benchmark_runs_without_warnings_and_every_increment_counts(server, client):
    output = run("redis-benchmark", server, "-t", "ping,set,get,incr,hset,mset", "-n", "4000", "-r", "2000",
                 "-P", "8", "-c", "10", "--csv")
    assert len(output.splitlines()) == 8
    assert sum(map(int, client("MGET", *client("KEYS", "counter:*")))) == 4000


@pytest.fixture
def app(start_server):
    server = start_server("--table-threshold", 2, "--requirepass", "secret")
    with redis.Redis(server.host, server.port, db=3, password="secret", client_name="app",
                     decode_responses=True, socket_timeout=PATIENCE_SECONDS) as app:
        yield app


def test_an_application_counts_with_redis_py(app):
    with app.pipeline() as transaction:
        for id in range(100):
            transaction.incr(f"{id}.like", id).hincrby(f"post:{id}", "view", 2)
        assert transaction.execute() == [count for id in range(100) for count in (id, 2)]

    assert app.mget("0.like", "99.like", "100.like") == ["0", "99", None]
    assert app.hset("post:7", mapping={"title": "算盘", "view": 3}) == 1
    assert app.hgetall("post:7") == dict(app.hscan_iter("post:7")) == {"title": "算盘", "view": "3"}
    assert app.incrbyfloat("5.like", 0.5) == 5.5
    assert app.expire("6.like", datetime.timedelta(days=1)) and 86_000 < app.ttl("6.like") <= 86_400
    assert set(app.scan_iter("post:*")) == {f"post:{id}" for id in range(100)}
    with pytest.raises(redis.ResponseError, match="not an integer"):
        app.incr("5.like")


def test_redis_py_retries_a_transaction_whose_watched_key_changed(app):
    app.mset({"stock:1": 10, "stock:2": 10, "stock:3": 10})
    seen = []

    def double(transaction):
        seen.append(int(transaction.get("stock:3")))
        if len(seen) == 1:
            app.incr("stock:3")
        transaction.multi()
        transaction.set("stock:3", seen[-1] * 2)

    app.transaction(double, "stock:3")
    assert (seen, app.get("stock:3")) == ([10, 11], "22")


def test_redis_py_can_parse_what_the_server_says_about_itself(app):
    app.set("key", 1)
    assert app.info()["db3"]["keys"] == 1
    assert app.info("commandstats")["cmdstat_set"]["calls"] == 1
    assert app.config_get("databases") == {"databases": "16"}
    assert (app.client_info()["name"], app.client_info()["db"]) == ("app", 3)
    assert "app" in [entry["name"] for entry in app.client_list()]
    assert app.command()["mset"]["step_count"] == 2
