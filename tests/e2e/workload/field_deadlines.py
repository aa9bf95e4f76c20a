"""The deadlines of hash fields. They need an oracle of Redis 8, and with an older one nothing is sent."""

from .family import FAR_FUTURE_MS, Command, Family, pairs
from .hashes import field

family = Family()


def if_known(make):
    """Never spoiled, since each release of Redis words its complaints otherwise."""
    return lambda dice: [Command(*make(dice, dice.key("hash")))] if dice.version >= (8, 0) else []


def fields(dice):
    names = dice.some(lambda: field(dice), 4)
    return ["FIELDS", len(names), *names]


def time(dice, unit_ms):
    return 1 if dice.chance(0.1) else (FAR_FUTURE_MS + dice.randrange(5) * 700) // unit_ms


def timing(dice, timeless):
    return dice.choice([[], [timeless], ["PXAT", time(dice, 1)], ["exat", time(dice, 1000)]])


@family.command(3)
@if_known
def expire(dice, key):
    name, unit_ms = dice.choice([("HEXPIREAT", 1000), ("HPEXPIREAT", 1)])
    condition = dice.choice([[], [], ["NX"], ["xx"], ["GT"], ["LT"]])
    return name, key, time(dice, unit_ms), *condition, *fields(dice)


@family.command(3)
@if_known
def use(dice, key):
    name, *options = dice.choice([["HPEXPIRETIME"], ["HEXPIRETIME"], ["HPERSIST"], ["HGETDEL"],
                                  ["HGETEX", *timing(dice, "PERSIST")]])
    return name, key, *options, *fields(dice)


@family.command(2)
@if_known
def set_with_deadline(dice, key):
    _, count, *names = fields(dice)
    options = dice.options([dice.choice(["FNX", "FXX"])], timing(dice, "KEEPTTL"), chance=0.6)
    return "HSETEX", key, *options, "FIELDS", count, *pairs(names, dice.value)
