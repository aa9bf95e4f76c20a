"""Fixtures of the end-to-end tests. Their options are in options.py.

ORACLE_SERVER names the Redis that replies are compared with (default: redis-server on PATH).
"""

import contextlib
import itertools
import os
import subprocess

import pytest

pytest.register_assert_rewrite("support", "workload")

from support.cluster import new_cluster, new_etcd, shared_etcd  # noqa: E402, F401
from support.folders import operator  # noqa: E402, F401
from support.relay import relay_to  # noqa: E402, F401
from support.resp import to_bytes  # noqa: E402
from support.sentinel import start_node, start_sentinels  # noqa: E402, F401
from support.server import Server, assert_no_sanitizer_report  # noqa: E402
from support.target import target  # noqa: E402, F401
from support.wait import PATIENCE_SECONDS  # noqa: E402


@pytest.fixture(scope="session")
def build(pytestconfig):
    return (pytestconfig.invocation_params.dir / pytestconfig.getoption("build")).resolve()


@pytest.fixture(scope="session")
def scaled(pytestconfig):
    """scaled(n) is the size of a big load: n, or a tenth of it while the engine is being swapped."""
    return lambda size: size // 10 if pytestconfig.getoption("swap_engine") else size


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    folder = pytestconfig.rootpath.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}")
    return folder


@pytest.fixture
def new_process(tmp_path):
    """Makes Servers. At the end each one that still runs must exit with 0 on SIGTERM."""
    numbers = itertools.count(1)
    with contextlib.ExitStack() as servers:
        def make(program, options, config_file=None):
            server = Server(program, tmp_path / f"server-{next(numbers)}", options, config_file)
            servers.callback(server.close)
            return server
        yield make


@pytest.fixture
def new_server(new_process, build, pytestconfig):
    """new_server("--name", value, ..., config_file=None) is a Suanpan that has not been started.

    Each has a line of its own for taking turns, so that none waits for another test's.
    """
    swapping = ["--engine-swap-every", 7, "--engine-swap-with", build / "suanpan-engine-other.so"]
    swapping = swapping if pytestconfig.getoption("swap_engine") else []
    threads = ["--io-threads", 3, "--io-threads-always-active", "yes"]
    threads = threads if pytestconfig.getoption("io_threads") else []
    return lambda *options, config_file=None: new_process(
        build / "suanpan-server", [*swapping, *threads, "--turn-file", "../turns", *options], config_file)


@pytest.fixture
def start_server(new_server):
    """Like new_server, and starts it."""
    return lambda *options, **keywords: new_server(*options, **keywords).start()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def client(server):
    return server.client()


@pytest.fixture
def oracle(new_process):
    """A real Redis. `oracle.version` is its (major, minor)."""
    program = os.environ.get("ORACLE_SERVER", "redis-server")
    redis = new_process(program, ["--bind", "127.0.0.1", "--save", ""]).start()
    redis.version = tuple(int(part) for part in redis.client().info()["redis_version"].split(".")[:2])
    return redis


@pytest.fixture
def run_tool(build):
    """run_tool(*arguments, **subprocess_options) runs `suanpan`, and returns the CompletedProcess.

    Its output is text unless text=False. A crash or a sanitizer's report fails the test.
    """
    def run(*arguments, text=True, **keywords):
        result = subprocess.run([build / "suanpan", *map(to_bytes, arguments)],
                                capture_output=True, text=text, timeout=PATIENCE_SECONDS, **keywords)
        assert_no_sanitizer_report(os.fsdecode(result.stderr))
        assert result.returncode >= 0, f"suanpan died of signal {-result.returncode}:\n{result.stderr}"
        return result
    return run


@pytest.fixture
def tool(run_tool, server):
    """tool("import", path, ...) is run_tool aimed at `server`."""
    return lambda subcommand, *arguments, **keywords: run_tool(
        subcommand, "-h", server.host, "-p", server.port, *arguments, **keywords)
