"""HyperLogLog commands. Sketches are strings, so their bytes are compared too."""

from .family import Command, Family, Key

family = Family()


def key(dice):
    return dice.key("string") if dice.chance(0.1) else Key(b"visitors:%d" % dice.randrange(4))


@family.command(2)
def add(dice):
    return Command("PFADD", key(dice), *[dice.value() for _ in range(dice.choice([0, 1, 1, 1, 5]))])


@family.command(0.15, wide=0.05)
def add_many(dice):
    return Command("PFADD", key(dice), *dice.some(lambda: dice.getrandbits(40), 900))


@family.command(1.5)
def count(dice):
    return Command("PFCOUNT", *dice.some(lambda: key(dice), dice.choice([1, 1, 3])))


@family.command(0.3)
def merge(dice):
    """Into a new key, and only for a moment: the same registers may be cut into runs in another way."""
    union = Key(b"all visitors")
    return [Command("PFMERGE", union, *dice.some(lambda: key(dice), 3)), Command("PFCOUNT", union),
            Command("DEL", union)]


@family.command(0.6)
def treat_as_string(dice):
    name, *rest = dice.choice([["GET"], ["GET"], ["DEL"], ["SETRANGE", 5, dice.randbytes(3)]])
    return Command(name, key(dice), *rest)
