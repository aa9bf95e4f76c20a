"""The property test: whatever the commands, tables, snapshots and restarts, Suanpan answers as Redis does.

For a soak: python3 -m pytest tests/e2e/test_oracle.py -n2 --seeds 100 --steps 200000
"""

import pytest

from workload.duel import Duel

# name: (thousands of ids, table-threshold, steps, restarts)
RUNS = {
    "hot_keys": (False, 2, 50_000, 8),
    "thousands_of_ids": (True, 2, 40_000, 3),
    "many_restarts": (False, 2, 15_000, 20),
    "tables_found_late": (True, 300, 20_000, 1),
    "declared_tables_only": (False, 0, 20_000, 2),
}


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    marks = [pytest.mark.timeout(0)] if option("steps") else []
    seeds = range(option("first_seed"), option("first_seed") + option("seeds"))
    metafunc.parametrize("seed", [pytest.param(seed, marks=marks) for seed in seeds])


@pytest.mark.parametrize("run", RUNS)
def test_every_reply_equals_redis(start_server, oracle, pytestconfig, scaled, run, seed):
    wide, threshold, usual_steps, restarts = RUNS[run]
    steps = pytestconfig.getoption("steps") or max(scaled(usual_steps), 10_000)
    print(f"To repeat: tests/e2e/test_oracle.py -k {run} --first-seed {seed} --steps {steps}")
    server = start_server("--table-threshold", threshold, "--log-segment-size", "256kb")

    duel = Duel(server, oracle, f"{run} {seed}", wide)
    duel.run(steps, restarts * max(steps // usual_steps, 1))

    assert duel.most_rows > (500 if wide else 0), "the run hardly used tables"
