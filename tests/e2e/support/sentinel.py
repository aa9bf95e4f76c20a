"""Stock Redis Sentinel, and Suanpan nodes that it can manage."""

import itertools

import pytest

from .resp import as_dict
from .wait import wait_until

NAME = "counters"


class Sentinels:
    """Real redis-sentinel processes that watch one primary. `lines` are added to their config files."""

    def __init__(self, new_process, folder, primary, count, lines):
        self.processes = []
        for number in range(count):
            file = folder / f"sentinel-{number}.conf"
            file.write_text("\n".join([
                f"sentinel monitor {NAME} {primary.host} {primary.port} {count // 2 + 1}",
                f"sentinel down-after-milliseconds {NAME} 500",
                f"sentinel failover-timeout {NAME} 3000", *lines, ""]))
            sentinel = new_process("redis-sentinel", ["--bind", "127.0.0.1"], file).start()
            # Its usual periods, of up to ten seconds, would make up most of a test's time.
            sentinel.client().load([("SENTINEL", "DEBUG", "INFO-PERIOD", 100, "PING-PERIOD", 100,
                                     "ASK-PERIOD", 100, "PUBLISH-PERIOD", 100)])
            self.processes.append(sentinel)
        self._clients = [sentinel.client() for sentinel in self.processes]
        self.addresses = [sentinel.address for sentinel in self.processes]

    def wait_for_replicas(self, count):
        """Until each knows the others, and that many replicas whose links are up."""
        def is_ready(client):
            replicas = map(as_dict, client("SENTINEL", "REPLICAS", NAME))
            up = sum((each[b"flags"], each[b"master-link-status"]) == (b"slave", b"ok") for each in replicas)
            return up == count and len(client("SENTINEL", "SENTINELS", NAME)) == len(self.processes) - 1
        wait_until(lambda: all(map(is_ready, self._clients)), "the Sentinels know the replicas")

    def wait_for_primary(self, server):
        wait_until(lambda: all(int(client("SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME)[1]) == server.port
                               for client in self._clients), "the Sentinels name the new primary")

    def __call__(self, *command):
        return self._clients[0](*command)


@pytest.fixture
def start_sentinels(new_process, tmp_path):
    """start_sentinels(primary, *config_lines, count=1)"""
    return lambda primary, *lines, count=1: Sentinels(new_process, tmp_path, primary, count, lines)


@pytest.fixture
def start_node(start_server, tmp_path):
    """start_node(*config_lines) starts a Suanpan from a config file, which Sentinel has it rewrite."""
    files = (tmp_path / f"node-{number}.conf" for number in itertools.count())

    def start(*lines):
        file = next(files)
        file.write_text("".join(f"{line}\n" for line in lines))
        return start_server(config_file=file)
    return start
