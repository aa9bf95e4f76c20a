"""The suite's command-line options.

setup.cfg loads this as a plugin, because pytest parses its arguments before it reaches conftest.py.
"""


def pytest_addoption(parser):
    group = parser.getgroup("suanpan")
    group.addoption("--build", default="build", metavar="DIR",
                    help="the folder that holds suanpan-server and suanpan (default: build)")
    group.addoption("--swap-engine", action="store_true",
                    help="make every server swap its engine every few commands, and scale big loads down")
    group.addoption("--io-threads", action="store_true",
                    help="make every server serve its clients through two I/O threads")
    group.addoption("--seeds", type=int, default=1, metavar="N",
                    help="how many seeds each oracle property test runs (default: 1)")
    group.addoption("--first-seed", type=int, default=1, metavar="N",
                    help="the first of those seeds (default: 1)")
    group.addoption("--steps", type=int, metavar="N",
                    help="how many commands each seed sends (default: a few seconds' worth)")
    group.addoption("--kill-rounds", type=int, metavar="N",
                    help="how many times a server is killed in mid-snapshot (default: a few seconds' worth)")
    group.addoption("--failovers", type=int, default=8, metavar="N",
                    help="how many times a primary is killed under sync-replicas (default: 8)")
    group.addoption("--cluster-faults", type=int, default=5, metavar="N",
                    help="how many faults a cluster's seeded tests go through (default: 5)")
    group.addoption("--soak-minutes", type=float, default=0, metavar="N",
                    help="how long test_soak.py runs, at full size (default: five small rounds)")
    group.addoption("--vast", action="store_true",
                    help="also try the limits that take up to 3 GB of memory, or many seconds")
