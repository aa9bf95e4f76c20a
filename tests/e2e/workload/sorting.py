"""SORT, over the collections, counters and hashes that the other families leave, and over its own."""

from support.resp import INT64_MAX, INT64_MIN

from . import hashes
from .family import Command, Family, pairs

family = Family()

ODD_PATTERNS = ["#", "nosort", "", "*", "*->", "c:*->", "*->like->x", "post:1->*", "**", "post:*->none"]
NUMBERS = ["1.5", "-0", "0", "0.0", "1e3", "-inf", "inf", "0x10", "", " 7", "007", "+3", 2 ** 53 + 1, 2 ** 53,
           INT64_MIN, INT64_MAX, 2 ** 64]
WORDS = ["a", "B", "ab", "abcdefgh", "abcdefgh1", "abcdefgh2", "7 ", "nan", "1e999", "é"]


def source(dice):
    return dice.key(dice.choice(["list", "set", "zset"]))


def pattern(dice):
    if dice.chance(0.25):
        return dice.choice(ODD_PATTERNS)
    if dice.chance(0.5):
        return dice.pattern("string")
    return f"{dice.pattern('hash')}->{hashes.field(dice) if dice.chance(0.1) else 'like'}"


def options(dice):
    """Those that leave the order settled: it is numeric, and ties go by the element."""
    def bound():
        return dice.choice([0, 1, 2, 5, 20, dice.randrange(100), -1, INT64_MIN, INT64_MAX])
    return dice.options(["DESC"], ["asc"], ["LIMIT", bound(), bound()], ["GET", "#"], ["GET", pattern(dice)],
                        ["get", pattern(dice)], chance=0.35)


def sort(name, key, *arguments):
    """After any range error, Redis's SORT refuses even good numbers until another command has parsed a float.

    Its first SORT of a sorted set with a tiny score makes such an error itself, so that comes beforehand.
    Being a list, this is never spoiled: BY with junk would show the order of a set.
    """
    return [Command("SORT_RO", key, "BY", "nosort", "LIMIT", 0, 0), Command("HINCRBYFLOAT", key, "f", "junk"),
            Command(name, key, *arguments)]


def name(dice):
    return dice.choice(["SORT", "SORT", "SORT_RO"])


def stored(dice, *arguments):
    """Redis compares bytes when it stores, and otherwise goes by its locale and stops at a NUL."""
    target = dice.key("list")
    return [*sort("SORT", *arguments, "STORE", target), Command("LRANGE", target, 0, -1)]


@family.command(1.5)
def sort_by_number(dice):
    by = pattern(dice)
    by_options = ["BY", by] if "*" in by and dice.chance(0.7) else []
    return sort(name(dice), source(dice), *by_options, *options(dice))


@family.command(1)
def sort_and_store(dice):
    return stored(dice, source(dice), *dice.choice([[], ["ALPHA"], ["BY", pattern(dice)]]), *options(dice))


@family.command(0.4)
def sort_by_text(dice):
    """Redis leaves ties to chance, so only the weights are compared."""
    by = dice.pattern("string")
    return stored(dice, source(dice), "ALPHA", "BY", by, "GET", by, *dice.options(["DESC"], ["LIMIT", 1, 9]))


@family.command(0.3)
def sort_with_bad_options(dice):
    tail = dice.choice([["LIMIT", 1], ["LIMIT", "x", 1], ["LIMIT", 0, "1.5"], ["BY"], ["GET"], ["UP"]])
    return [Command(name(dice), dice.key(), *tail), Command("SORT_RO", dice.key(), "STORE", dice.key())]


@family.command(0.6, wide=0.3)
def sort_a_fresh_collection(dice):
    """Its elements are the names of a run of counters, or numbers in every spelling, or words."""
    keys = dice.neighbours("string", 150)
    kind = dice.choice(["names", "names", "numbers", "words"])
    elements = keys if kind == "names" else dice.some(
        lambda: dice.choice([dice.integer(), *dice.sample(NUMBERS if kind == "numbers" else WORDS, 2)]), 60)
    order = {"names": ["BY", "*"], "numbers": [], "words": ["ALPHA"]}[kind]

    type = dice.choice(["list", "set", "zset"])
    if type != "set" and dice.chance(0.3):
        order = ["BY", "nosort"]
    target = dice.key(type)
    filling = {"list": ["RPUSH", target, *elements], "set": ["SADD", target, *elements],
               "zset": ["ZADD", target, *[word for each in elements for word in (dice.randrange(9), each)]]}
    return [Command("MSET", *pairs(keys, dice.integer)), Command("DEL", target), Command(*filling[type]),
            *sort(name(dice), target, *order, *options(dice))]
