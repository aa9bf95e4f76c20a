"""The property tests again, with the commands sent through scripts."""

import contextlib
import operator
import random

import pytest

import test_kill_rounds
from support.replication import follow, wait_in_step
from support.resp import encode
from support.scripts import is_error
from workload.duel import Duel
from workload.family import Command

# Redis 7.0 keeps from scripts whatever can block. In one, only its PFCOUNT stores the count in the value.
NOT_IN_SCRIPTS = (b"MULTI", b"EXEC", b"BL", b"BR", b"BZ", b"XREAD", b"PFCOUNT")
RELAY = "return redis.pcall(unpack(ARGV))"


class ScriptedDuel(Duel):
    """Takes the commands whose replies must be equal, since a script changes their form."""

    def _commands(self, most):
        return [self._through_script(command) for command in super()._commands(most)]

    def _through_script(self, command):
        is_barred = command.arguments[0].upper().startswith(NOT_IN_SCRIPTS)
        if command.agree is not operator.eq or is_barred or len(command.arguments) > 7000:
            return command
        keys = sorted(command.keys())[:self.dice.choice([0, 2, 9])]
        script = self.dice.choice(["", "redis.setresp(3) "]) + RELAY
        return Command("EVAL", script, len(keys), *keys, *command.arguments)


class ScriptedWriter(test_kill_rounds.Writer):
    """Sends each transaction as a script."""

    SCRIPT = """local at = 1
        while ARGV[at] do
            redis.call(unpack(ARGV, at + 1, at + ARGV[at]))
            at = at + 1 + ARGV[at]
        end
        return 1"""

    def run(self, client):
        with contextlib.suppress(ConnectionError), client:
            while True:
                self.in_doubt = [[self.invent() for _ in range(3)] for _ in range(self.DEPTH)]
                client.send(b"".join(
                    encode("EVAL", self.SCRIPT, 0, *(word for one in commands for word in (len(one), *one)))
                    for commands in self.in_doubt))
                while self.in_doubt:
                    assert client.read() == 1
                    self.apply(self.in_doubt.pop(0))
                    self.acknowledged += 1


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    marks = [pytest.mark.timeout(0)] if option("steps") or option("kill_rounds") else []
    seeds = range(option("first_seed"), option("first_seed") + option("seeds"))
    metafunc.parametrize("seed", [pytest.param(seed, marks=marks) for seed in seeds])


def test_every_reply_equals_redis(start_server, oracle, pytestconfig, scaled, seed):
    steps = pytestconfig.getoption("steps") or scaled(6000)
    server = start_server("--table-threshold", 2, "--log-segment-size", "256kb")
    duel = ScriptedDuel(server, oracle, f"scripted {seed}", False)
    duel.run(steps, max(steps // 3000, 1))

    replica = follow(start_server(), server)
    duel.run(steps // 4, 0)
    wait_in_step(replica, server)
    duel.compare_with(replica)


def test_kill_9_keeps_all_of_a_script_or_none(start_server, pytestconfig, monkeypatch, seed):
    monkeypatch.setattr(test_kill_rounds, "Writer", ScriptedWriter)
    rounds = pytestconfig.getoption("kill_rounds") or 3
    test_kill_rounds.test_kill_9_in_mid_snapshot_loses_nothing(start_server, pytestconfig, rounds)


def test_among_slow_scripts_each_request_is_run_once_or_told_busy(start_server, pytestconfig, seed):
    server = start_server("--busy-reply-threshold", 1)
    slow = "redis.call('incr', 'n') for i = 1, 600000 do end redis.call('incr', 'n') return ARGV[1]"
    dice, added = random.Random(seed), 0
    clients = [server.client() for _ in range(20)]
    for _ in range((pytestconfig.getoption("steps") or 5000) // 500):
        sent = [[("EVAL", slow, 0, tag) if dice.random() < 0.01 else
                 dice.choice([("ECHO", tag), ("INCR", "n")]) for tag in range(dice.choice([1, 3, 100]))]
                for _ in clients]
        for client, commands in zip(clients, sent):
            client.send(b"".join(encode(*command) for command in commands))
            if dice.random() < 0.2:
                with server.client() as passer:
                    passer.send(encode("PING"))
        for client, commands in zip(clients, sent):
            for command in commands:
                if not is_error(reply := client.read(), "BUSY"):
                    assert isinstance(reply, int) if command[0] == "INCR" else reply == b"%d" % command[-1]
                    added += {"EVAL": 2, "INCR": 1, "ECHO": 0}[command[0]]
    assert "BUSY" in server.output
    assert server.restart(kill=True).client()("GET", "n") == b"%d" % added
