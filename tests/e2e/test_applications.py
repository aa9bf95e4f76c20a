"""Stock applications, unchanged. `make test` installs the Node.js packages that applications/ names."""

import concurrent.futures
import json
import os
import subprocess
from pathlib import Path

import pytest
import redis
import rq

from support.wait import PATIENCE_SECONDS, wait_until

APPLICATIONS = Path(__file__).parent / "applications"


@pytest.fixture(autouse=True)
def in_the_release_pass_only(pytestconfig):
    if pytestconfig.getoption("swap_engine"):
        pytest.skip("it tests the clients' expectations, which no build changes")


def run(*arguments, **options):
    result = subprocess.run([*map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE_SECONDS,
                            **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture
def node_environment(build):
    modules = build / "applications" / "node_modules"
    assert modules.is_dir(), "run `make build/applications/node_modules` first"
    return os.environ | {"NODE_PATH": str(modules)}


@pytest.fixture
def node(server, node_environment):
    """Runs one of the programs, and returns the JSON that it prints. A warning fails the test."""
    def run_program(name):
        result = run("node", APPLICATIONS / name, *server.address, env=node_environment)
        assert result.stderr == ""
        return json.loads(result.stdout)
    return run_program


@pytest.fixture
def app(server):
    with redis.Redis(*server.address, socket_timeout=PATIENCE_SECONDS) as app:
        yield app


def test_bullmq_runs_jobs(node, client):
    assert node("bullmq.js").items() >= {"completed": 57, "failed": 1, "waiting": 0, "active": 0}.items()
    assert client("KEYS", "*") == []


def test_ioredis_and_node_redis_work_and_limit_rates(node):
    assert node("clients.js") == [5, 5]


def test_ioredis_and_node_redis_count_on_while_a_cluster_grows_and_fails_over(new_cluster, node_environment):
    cluster = new_cluster().form(a=2, b=1)
    router = cluster.client()
    with subprocess.Popen(["node", APPLICATIONS / "cluster.js", *map(str, cluster.primary("b").address)],
                          text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=node_environment) as program:
        wait_until(lambda: router("GET", "io:0") and router("GET", "node:0"), "both are counting")
        cluster.add("c")
        cluster.succeed("rebalance")
        cluster.succeed("failover", "a")
        laps = json.loads(program.communicate(timeout=PATIENCE_SECONDS)[0])
    for prefix, total in zip(["io", "node"], laps):
        assert router.pipeline(("GET", f"{prefix}:{id}") for id in range(40)) == [b"%d" % total] * 40


def test_rq_runs_jobs(server, app):
    queue = rq.Queue(connection=app)
    first = queue.enqueue("math.factorial", 10)
    second = queue.enqueue("math.gcd", 12, 18, depends_on=first)
    doomed = queue.enqueue("math.sqrt", -1, retry=rq.Retry(max=1))
    run("rq", "worker", "--burst", "--url", f"redis://{server.host}:{server.port}")
    assert [first.latest_result().return_value, second.latest_result().return_value] == [3628800, 6]
    assert doomed.get_status() == "failed" and "math domain error" in doomed.latest_result().exc_string
    assert (queue.count, queue.finished_job_registry.count, queue.failed_job_registry.count) == (0, 2, 1)


def test_a_redis_py_lock_excludes_others(app):
    def add_one(_):
        with app.lock("lock", timeout=PATIENCE_SECONDS, sleep=0.001):
            app.set("n", int(app.get("n") or 0) + 1)

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(add_one, range(100)))
    assert app.get("n") == b"100"

    lock = app.lock("lock", timeout=100)
    assert lock.acquire() and lock.extend(100) and app.ttl("lock") > 100
    app.set("lock", "another's")
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        lock.release()


def test_redis_benchmark_runs_all_its_default_tests(server, client):
    result = run("redis-benchmark", "-h", server.host, "-p", server.port, "-n", 500, "--csv")
    assert result.stderr == "" and len(result.stdout.splitlines()) >= 20
    assert client.info("errorstats") == {} and client("GET", "counter:__rand_int__") == b"500"
