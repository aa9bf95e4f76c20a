"""The property tests again, with nearly every row cold."""

import pytest

import test_kill_rounds
from support.cold import ALL_COLD, cold, is_all_cold
from support.replication import follow, wait_in_step
from support.wait import wait_until
from workload.duel import Duel


class ColdDuel(Duel):
    """Commands outrun the disk, so now and then this lets it catch up."""

    def _switch(self, protocol, database):
        super()._switch(protocol, database)
        if self.dice.chance(0.1):
            wait_until(lambda: is_all_cold(self._ours), "all rows are cold")


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    marks = [pytest.mark.timeout(0)] if option("steps") or option("kill_rounds") else []
    seeds = range(option("first_seed"), option("first_seed") + option("seeds"))
    metafunc.parametrize("seed", [pytest.param(seed, marks=marks) for seed in seeds])


@pytest.mark.parametrize("wide", [False, True])
def test_every_reply_equals_redis(start_server, oracle, pytestconfig, scaled, wide, seed):
    steps = pytestconfig.getoption("steps") or max(scaled(6000), 1500)
    options = (*ALL_COLD, "--table-threshold", 2, "--log-segment-size", "256kb")
    server, replica = start_server(*options), start_server(*options)
    duel = ColdDuel(server, oracle, f"cold {wide} {seed}", wide)
    duel.run(steps // 2, max(steps // 3000, 1))

    follow(replica, server)
    duel.run(steps // 2, 0)
    assert cold(server.client(), "reads") > 0 and cold(server.client(), "merges") > 5
    wait_in_step(replica, server)
    duel.compare_with(replica)
    duel.compare_with(replica.restart(kill=True))


def test_kill_9_in_mid_snapshot_and_mid_spill_loses_nothing(start_server, pytestconfig, seed):
    servers = []

    def start_cold_server(*options):
        servers.append(start_server(*options, *ALL_COLD))
        return servers[-1]

    rounds = pytestconfig.getoption("kill_rounds") or 5
    test_kill_rounds.test_kill_9_in_mid_snapshot_loses_nothing(start_cold_server, pytestconfig, rounds)
    wait_until(lambda: cold(servers[0].client(), "rows") > 2000, "the rows are cold")
