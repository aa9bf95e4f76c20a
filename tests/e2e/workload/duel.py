"""Sends the same random commands to Suanpan and to Redis, and stops at the first difference."""

import errno
import importlib
import itertools
import os
import pkgutil
import reprlib

from support.resp import Error, as_dict, encode
from support.wait import wait_until

from . import __path__ as folder
from .dice import Dice
from .family import Command, Family, Key, as_deadlines

MODULES = [importlib.import_module(f".{found.name}", __package__) for found in pkgutil.iter_modules(folder)]
FAMILIES = [module.family for module in MODULES if isinstance(getattr(module, "family", None), Family)]

# None of these is an integer, so a spoiled command never gets a short TTL or a huge count.
JUNK = ["", "junk", "1.5", "-", " 1", "007", "+1", "NX", 2 ** 63, "\r\n"]
HISTORY_SHOWN = 30
# These affect keys without naming them.
KEYLESS = (b"FLUSHDB", b"FLUSHALL", b"SWAPDB", b"TABLE", b"BGSAVE", b"(saved)", b"(restart)")
# In bytes a second: from a walk that stands still to one that ends within a few pipelines.
SNAPSHOT_RATES = [1, "20kb", "100kb", "500kb", "3mb"]

brief = reprlib.Repr()
brief.maxlist = brief.maxdict = 150
brief.maxother = brief.maxstring = 200


class Duel:
    """Every choice comes from the seed, so a seed always sends the same commands.

    Only what a random pick takes, and how far a snapshot has come, differ from run to run.
    """

    def __init__(self, server, oracle, seed, wide):
        self.server = server
        self.oracle = oracle
        self.dice = Dice(seed, FAMILIES, wide, oracle.version)
        self.most_rows = 0
        self._history = []
        self._queued = []
        self._makers, weights = zip(*[(maker, wide_weight if wide else weight) for family in FAMILIES
                                      for maker, weight, wide_weight in family.makers])
        self._cumulative_weights = list(itertools.accumulate(weights))
        self._connect()

    def run(self, steps, restarts):
        """Sends about `steps` commands. The restarts are alternately kill -9 and clean."""
        moves = [self._singly, self._pipeline, self._transaction, self._probe, self._change_tables,
                 self._steer_snapshot]
        weights = [20, 30, 25, 8, 1.5 if self.dice.wide else 4, 4]
        for stretch in range(restarts + 1):
            if stretch:
                self._restart(kill=stretch % 2 == 1)
                self._compare_keyspaces()
            goal = len(self._history) + steps // (restarts + 1)
            while len(self._history) < goal:
                self._switch(self.dice.choice([2, 3]), self.dice.database())
                self.dice.choices(moves, weights)[0]()
            self._compare_keyspaces()

    def compare_with(self, replica):
        """Checks that another server holds what the oracle does."""
        primary, self.server = self.server, replica
        self._connect()
        self._compare_keyspaces()
        self.server = primary
        self._connect()

    def _singly(self):
        for command in self._commands(10):
            self._exchange([command])

    def _pipeline(self):
        self._exchange(self._commands(self.dice.choice([4, 16, 100])))

    def _transaction(self):
        dice = self.dice
        if dice.chance(0.4):
            self._exchange([Command("WATCH", *dice.some(dice.key, 3)), *self._commands(4)])
            if dice.chance(0.05):
                self._change_tables()  # A change of encoding is no change to a watched key.
        body = self._commands(8)
        if dice.chance(0.1):
            body += [Command("SELECT", dice.database()), *self._commands(3)]
        if dice.chance(0.03):
            body.append(dice.choice([Command("MULTI"), Command("WATCH", dice.key())]))
        ending = Command("DISCARD" if dice.chance(0.08) else "EXEC")
        self._exchange([Command("MULTI"), *body, ending])

    def _probe(self):
        check = self.dice.choice([probe for family in FAMILIES for probe in family.probes])
        check(self.dice, self._ours, self._theirs)

    def _change_tables(self):
        """On Suanpan alone, since no reply may depend on it."""
        dice = self.dice
        family = dice.choice([family for family in FAMILIES if family.table])
        pattern = dice.pattern(family.type)
        creating = dice.chance(0.65)
        command = Command("TABLE", *(["CREATE", pattern, *family.table(dice)] if creating
                                     else ["DROP", pattern]))
        existed = pattern.encode() in self._ours("TABLE", "LIST")
        reply = self._ours(*command.arguments)
        self._record(command, reply)
        # Tables also appear by themselves, so only the dropping of a listed one is sure to succeed.
        refused = isinstance(reply, Error) and reply.code == "ERR" and (creating or not existed)
        assert reply == "OK" or refused, f"{command} gave {reply}"

    def _steer_snapshot(self):
        """On Suanpan alone: changes the pace, and starts a snapshot unless one is running, or cancels it."""
        assert self._ours("CONFIG", "SET", "snapshot-rate", self.dice.choice(SNAPSHOT_RATES)) == "OK"
        command = Command("BGSAVE", *self.dice.options(["CANCEL"], chance=0.1))
        reply = self._ours(*command.arguments)
        if isinstance(reply, Error):
            assert "in progress" in reply.text, f"{command} gave {reply}"
        else:
            self._record(command, reply)

    def _finish_snapshot(self):
        assert self._ours("CONFIG", "SET", "snapshot-rate", 0) == "OK"
        wait_until(lambda: self._ours.info("persistence")["rdb_bgsave_in_progress"] == "0", "it is saved")
        error = self._ours.info("persistence")["snapshot_last_error"]
        assert error in ("", os.strerror(errno.ECANCELED)), f"a snapshot failed: {error}"
        self._record(Command("(saved)"), error or "OK")

    def _restart(self, kill):
        """In the middle of a snapshot, or just after one whose walk the commands ran through."""
        if self.dice.chance(0.6):
            self._finish_snapshot()
        self.server.restart(kill)
        self._record(Command("(restart)"), "kill -9" if kill else "SIGTERM")
        self._connect()

    def _compare_keyspaces(self):
        readers = {family.type: family.read for family in FAMILIES}
        for database in range(16):
            self._switch(2, database)
            ours, theirs = self._ours("KEYS", "*"), self._theirs("KEYS", "*")
            for key in sorted(set(ours) ^ set(theirs)):
                self._fail(Command("(in KEYS *)", Key(key)), key in ours, key in theirs)
            assert len(ours) == len(theirs), f"KEYS * repeats a key in database {database}"
            keys = [Key(key) for key in sorted(theirs)]
            types = self._theirs.pipeline(("TYPE", key) for key in keys)
            commands = [Command("DBSIZE")]
            for key, type in zip(keys, types):
                commands += [readers[type](key), Command("PEXPIRETIME", key, agree=as_deadlines(1))]
            self._compare(commands, *self._send(commands, record=False))
            rows = sum(as_dict(self._ours("TABLE", "INFO", pattern))[b"rows"]
                       for pattern in self._ours("TABLE", "LIST"))
            assert rows <= len(keys), f"database {database} has {len(keys)} keys but {rows} rows"
            self.most_rows = max(self.most_rows, rows)

    def _commands(self, most):
        commands = []
        for maker in self.dice.choices(self._makers, cum_weights=self._cumulative_weights,
                                       k=self.dice.randint(1, most)):
            made = maker(self.dice)
            commands += made if isinstance(made, list) else [self._maybe_spoil(made)]
        return commands

    def _maybe_spoil(self, command):
        dice, arguments = self.dice, command.arguments
        if dice.chance(0.1):
            arguments[0] = dice.choice([arguments[0].lower(), arguments[0].title()])
        if dice.chance(0.03):
            position = dice.randint(1, len(arguments))
            before, after, junk = arguments[:position], arguments[position + 1:], dice.choice(JUNK)
            arguments = dice.choice([before, before + after, [*before, junk, *after], [*arguments, junk]])
        return Command(*arguments, agree=command.agree)

    def _connect(self):
        self._connections = {protocol: (self.server.client(protocol), self.oracle.client(protocol))
                             for protocol in (2, 3)}
        self._switch(2, 0)

    def _switch(self, protocol, database):
        self._ours, self._theirs = self._connections[protocol]
        self._place = f"RESP{protocol} db{database}"
        assert self._ours("SELECT", database) == self._theirs("SELECT", database) == "OK"

    def _exchange(self, commands):
        self._compare(commands, *self._send(commands))

    def _send(self, commands, record=True):
        request = b"".join(encode(*command.arguments) for command in commands)
        self._theirs.send(request)
        try:
            self._ours.send(request)
            ours = [self._ours.read() for _ in commands]
        except OSError as error:
            shown = "\n".join(str(command)[:300] for command in commands[:200])
            raise AssertionError(f"{self._place}: no reply to one of\n{shown}") from error
        theirs = [self._theirs.read() for _ in commands]
        if record:
            for command, reply in zip(commands, theirs):
                self._record(command, reply)
        return ours, theirs

    def _compare(self, commands, ours, theirs):
        for command, our_reply, their_reply in zip(commands, ours, theirs, strict=True):
            if command.arguments == [b"EXEC"]:
                self._compare_results(command, our_reply, their_reply)
            elif not command.accepts(our_reply, their_reply):
                self._fail(command, our_reply, their_reply)
            elif their_reply == "QUEUED":
                self._queued.append(command)
            elif command.arguments == [b"DISCARD"]:
                self._queued = []

    def _compare_results(self, exec_, ours, theirs):
        """Each is judged by the command that was queued for it."""
        queued, self._queued = self._queued, []
        if all(isinstance(results, list) and len(results) == len(queued) for results in (ours, theirs)):
            self._compare(queued, ours, theirs)
        elif ours != theirs:
            self._fail(exec_, ours, theirs, keys=self._recent_keys(len(queued) + 8))

    def _record(self, command, reply):
        self._history.append((self._place, command, reply))

    def _recent_keys(self, count):
        return {key for _, command, _ in self._history[-count:] for key in command.keys()}

    def _fail(self, culprit, ours, theirs, keys=None):
        keys = keys or culprit.keys()
        if culprit.arguments[0].upper() == b"MGET" and isinstance(ours, list) and isinstance(theirs, list):
            keys = {key for key, one, other in zip(culprit.arguments[1:], ours, theirs) if one != other}
        named, keyless = [], []
        for step, (place, command, reply) in enumerate(self._history):
            touches = command is culprit or keys & command.keys()
            if touches or command.arguments[0].upper() in KEYLESS:
                line = f"{step:9} {place}: {_excerpt(command, keys)} -> {brief.repr(reply)[:120]}"
                (named if touches else keyless).append(line)
            if command is culprit:
                break
        raise AssertionError("\n".join([
            f"the replies differ at {self._place}: {_excerpt(culprit, keys)}",
            f"Suanpan: {brief.repr(ours)}",
            f"Redis:   {brief.repr(theirs)}",
            "The last commands that touched its keys, with Redis's replies:",
            *sorted(named[-HISTORY_SHOWN:] + keyless[-HISTORY_SHOWN:]),
        ]))


def _excerpt(command, keys):
    """A long command is cut down to the first of the keys that it holds, and what follows that."""
    name, *arguments = command.arguments
    if len(arguments) <= 12:
        return str(command)
    start = next((index for index, argument in enumerate(arguments) if argument in keys), 0)
    return f"{Command(name, '...', *arguments[start:start + 8])} ... ({len(arguments)} arguments)"
