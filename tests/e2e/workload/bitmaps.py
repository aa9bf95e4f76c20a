"""Bitmap commands, on the keys of the string family: counters and text as well as bitmaps."""

from support.resp import INT64_MAX, INT64_MIN

from .family import Command, Family
from .strings import key

family = Family()

BAD_OFFSETS = [-1, 2 ** 32, INT64_MAX, "#", "#-1", "#4294967296", "1#"]
BAD_TYPES = ["u64", "i65", "i0", "u-1", "u", "8", "I8", "U8", "u08", ""]


def offset(dice):
    """Mostly among a counter's digits; now and then so far out that a snapshot takes the string in parts."""
    if dice.chance(0.02):
        return dice.choice(BAD_OFFSETS)
    return dice.randrange(3_000_000 if dice.chance(0.004) else dice.choice([8, 24, 24, 200, 3000]))


def bit(dice):
    return dice.choice([-1, 2]) if dice.chance(0.02) else dice.randrange(2)


def span(dice):
    """None, some or all of: start, end, unit."""
    def index():
        reach = dice.choice([3, 30, 3000])
        return dice.choice([0, -1, INT64_MIN, INT64_MAX]) if dice.chance(0.3) else dice.randint(-reach, reach)
    return [index(), index(), dice.choice(["BIT", "bit", "BYTE"])][:dice.choice([0, 1, 2, 3, 3])]


def field_operation(dice, verbs):
    signed = dice.chance(0.5)
    width = dice.choice([1, 4, 8, 32, 63 + signed, dice.randint(1, 63)])
    type = dice.choice(BAD_TYPES) if dice.chance(0.01) else f"{'ui'[signed]}{width}"
    verb = dice.choice(verbs)
    operation = [verb, type, f"#{dice.randrange(6)}" if dice.chance(0.3) else offset(dice)]
    if verb == "GET":
        return operation
    operand = dice.choice([dice.integer(), dice.choice([1, -1]) * 2 ** (width - 1) - dice.randrange(2)])
    # Redis overflows when it asks whether a value near the least of all fits a narrower signed field.
    return [*operation, max(operand, -2 ** 62) if verb == "SET" and signed and width < 64 else operand]


@family.command(3)
def setbit(dice):
    return Command("SETBIT", key(dice), offset(dice), bit(dice))


@family.command(1)
def getbit(dice):
    return Command("GETBIT", key(dice), offset(dice))


@family.command(1.5)
def bitcount(dice):
    return Command("BITCOUNT", key(dice), *span(dice))


@family.command(1.5)
def bitpos(dice):
    return Command("BITPOS", key(dice), bit(dice), *span(dice))


@family.command(1.5)
def bitop(dice):
    operator = dice.choice(["AND", "OR", "xor", "NOT"])
    sources = dice.some(lambda: key(dice), 1 if operator == "NOT" and dice.chance(0.9) else 4)
    return Command("BITOP", operator, key(dice), *sources)


@family.command(3)
def bitfield(dice):
    """FAIL comes only after a write, since Redis hides from WATCH a string grown by failed writes alone."""
    arguments, policies = [], ["WRAP", "SAT"]
    for _ in range(dice.choice([0, 1, 1, 2, 3, 12])):
        operation = field_operation(dice, ["GET", "SET", "INCRBY"])
        arguments += [*dice.options(["OVERFLOW", dice.choice(policies)], chance=0.5), *operation]
        if operation[0] != "GET":
            policies = ["WRAP", "SAT", "fail"]
    return Command("BITFIELD", key(dice), *arguments)


@family.command(0.7)
def bitfield_read_only(dice):
    operations = dice.some(lambda: field_operation(dice, ["GET"] * 12 + ["SET"]), 3)
    return Command("BITFIELD_RO", key(dice), *[word for operation in operations for word in operation])
