"""How a family of commands describes itself, and the ways in which two replies can agree."""

import operator

from support.resp import Typed, as_dict, to_bytes

# Absolute deadlines are at or after this moment (in 2109), and relative ones end well before it.
FAR_FUTURE_MS = 2 ** 42
# How much later than the other one server may run a command.
SKEW_MS = 120_000


class Key(bytes):
    """An argument that names a key, so that a failure can show that key's history."""


class Command:
    """`agree(ours, theirs)` judges two replies that are of one type and not equal."""

    def __init__(self, *arguments, agree=operator.eq):
        self.arguments = [to_bytes(argument) for argument in arguments]
        self.agree = agree

    def accepts(self, ours, theirs):
        return ours == theirs or (type(ours) is type(theirs) and self.agree(ours, theirs))

    def keys(self):
        return {argument for argument in self.arguments if isinstance(argument, Key)}

    def __str__(self):
        return " ".join(map(_show, self.arguments))


def _show(argument):
    if argument and argument.isascii() and argument.decode().isprintable() and b" " not in argument:
        text = argument.decode()
    else:
        text = repr(bytes(argument))[1:]
    return text if len(text) <= 70 else f"{text[:40]}...({len(argument)} bytes)"


class Family:
    """The commands of one type, or those that suit any.

    type:     what TYPE answers for its keys
    patterns: its keys, with * for an id
    table:    given the dice, the arguments that follow TABLE CREATE pattern
    read:     given a key, the Command that reads all of it
    """

    def __init__(self, type=None, patterns=(), table=None, read=None):
        self.type = type
        self.patterns = patterns
        self.table = table
        self.read = read
        self.makers = []
        self.probes = []

    def command(self, weight, wide=None):
        """Registers maker(dice), which returns a Command or a list of them that must stay together.

        `wide` replaces the weight in runs over thousands of ids.
        """
        def register(maker):
            self.makers.append((maker, weight, weight if wide is None else wide))
            return maker
        return register

    def probe(self, check):
        """Registers check(dice, ours, theirs), for replies that are partly up to chance.

        It may write if it leaves the two servers alike: after ours("SPOP", key), theirs("SREM", key, member).
        """
        self.probes.append(check)
        return check


def pairs(names, make_value):
    return [argument for name in names for argument in (name, make_value())]


def items(reply):
    """What an array or a RESP3 set holds; None for any other reply."""
    if isinstance(reply, Typed) and reply.mark == "~":
        return reply.value
    return reply if isinstance(reply, list) else None


def in_any_order(ours, theirs):
    ours, theirs = items(ours), items(theirs)
    return None not in (ours, theirs) and sorted(ours, key=repr) == sorted(theirs, key=repr)


def as_numbers(ours, theirs):
    """Alike but for the spelling of floats, at any depth: Redis 7.0 writes 0.1 as 0.10000000000000001."""
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(as_numbers, ours, theirs))
    if isinstance(ours, Typed) and ours.mark == theirs.mark == ",":
        return as_numbers(ours.value, theirs.value)
    try:
        return ours == theirs or (isinstance(ours, bytes) and float(ours) == float(theirs))
    except ValueError:
        return False


def as_maps(ours, theirs):
    return isinstance(ours, list) and len(ours) == len(theirs) and as_dict(ours) == as_dict(theirs)


def in_shape(ours, theirs):
    """Arrays and sets of the same lengths, whatever strings and scores they hold."""
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(in_shape, ours, theirs))
    if isinstance(ours, Typed) and isinstance(theirs, Typed):
        return ours.mark == theirs.mark and in_shape(ours.value, theirs.value)
    return isinstance(ours, bytes) and isinstance(theirs, bytes)


def as_time_left(unit_ms):
    return lambda ours, theirs: (
        isinstance(ours, int) and min(ours, theirs) > 0 and abs(ours - theirs) * unit_ms <= SKEW_MS)


def as_deadlines(unit_ms):
    """Only a deadline that came from a relative time may differ."""
    return lambda ours, theirs: as_time_left(unit_ms)(ours, theirs) and theirs * unit_ms < FAR_FUTURE_MS
