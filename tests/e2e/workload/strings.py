"""String commands."""

from support.resp import INT64_MAX, INT64_MIN
from support.texts import post

from .family import Command, Family, pairs

family = Family(
    type="string",
    # Siblings, a hash tag, a bare id, keys with two numbers, and a digit that touches the id.
    patterns=["*.like", "*.repost", "c:*", "u:{*}:fans", "*", "a:*:b:2", "a:1:b:*", "c:1*"],
    table=lambda dice: dice.options(["TEXT"], chance=0.4),
    read=lambda key: Command("GET", key),
)

EXPIRY_OPTIONS = [("EX", 1000, False), ("PX", 1, False), ("EXAT", 1000, True), ("PXAT", 1, True)]


def key(dice):
    return dice.key("string")


def expiry(dice, past=False):
    name, unit_ms, absolute = dice.choice(EXPIRY_OPTIONS)
    return [name, dice.time(unit_ms, absolute, past)]


@family.command(10)
def read(dice):
    return Command(dice.choice(["GET", "GET", "GET", "STRLEN"]), key(dice))


@family.command(3)
def mget(dice):
    return Command("MGET", *dice.some(lambda: key(dice), 8))


@family.command(10)
def step(dice):
    return Command(dice.choice(["INCR", "INCR", "DECR"]), key(dice))


@family.command(10)
def add(dice):
    return Command(dice.choice(["INCRBY", "DECRBY"]), key(dice), dice.increment())


@family.command(1)
def add_float(dice):
    return Command("INCRBYFLOAT", key(dice), dice.float())


@family.command(12)
def write(dice):
    return Command(dice.choice(["SET", "SET", "SET", "SETNX", "GETSET"]), key(dice), dice.value())


@family.command(5)
def set_with_options(dice):
    options = dice.options(["NX"], ["xx"], ["GET"], ["KEEPTTL"], expiry(dice), expiry(dice), chance=0.22)
    return Command("SET", key(dice), dice.value(), *options)


@family.command(0.3)
def set_already_expired(dice):
    """Redis counts such a key in DBSIZE until something looks at it, so something does."""
    target = key(dice)
    return [Command("SET", target, dice.value(), "PXAT", 1, *dice.options(["GET"])),
            Command("EXISTS", target)]


@family.command(1.5)
def setex(dice):
    name, unit_ms = dice.choice([("SETEX", 1000), ("PSETEX", 1)])
    return Command(name, key(dice), dice.time(unit_ms, absolute=False), dice.value())


@family.command(2)
def getex(dice):
    return Command("GETEX", key(dice), *dice.options(["PERSIST"], expiry(dice, past=True), chance=0.45))


@family.command(1.5)
def getdel(dice):
    return Command("GETDEL", key(dice))


@family.command(3)
def mset(dice):
    keys = dice.some(lambda: key(dice), 4)
    return Command(dice.choice(["MSET", "MSETNX"]), *pairs(keys, dice.value))


@family.command(0.2, wide=1.2)
def fill_neighbours(dice):
    make_value = dice.choice([dice.integer, lambda: 0, lambda: dice.randrange(16)])
    return Command("MSET", *pairs(dice.neighbours("string", 200), make_value))


@family.command(0.2, wide=0.5)
def fill_with_texts(dice):
    """Enough of them for a text table to train a dictionary."""
    return Command("MSET", *pairs(dice.neighbours("string", 200), lambda: post(dice)))


@family.command(0.2, wide=0.5)
def read_neighbours(dice):
    return Command("MGET", *dice.neighbours("string", 200))


@family.command(2)
def append(dice):
    return Command("APPEND", key(dice), dice.choice(["", dice.randrange(10), dice.value()]))


@family.command(2)
def setrange(dice):
    offset = dice.choice([0, 0, 1, 2, dice.randrange(25), dice.randrange(300), -1, 2 ** 29])
    return Command("SETRANGE", key(dice), offset, dice.choice(["", "-", "0", dice.randrange(99), "text"]))


@family.command(2)
def getrange(dice):
    def index():
        return dice.choice([0, -1, dice.randint(-4, 4), dice.randint(-30, 30), INT64_MIN, INT64_MAX])
    return Command(dice.choice(["GETRANGE", "SUBSTR"]), key(dice), index(), index())


@family.command(1)
def lcs(dice):
    """The values are written first, because the cost is the product of their lengths."""
    def short_value():
        return dice.choice([dice.integer(), "".join(dice.choices("abc1", k=dice.randrange(longest)))])
    longest = dice.choice([30, 200])
    first, second = key(dice), key(dice)
    options = dice.options(["LEN"], ["IDX"], ["IDX"], ["WITHMATCHLEN"], ["MINMATCHLEN", dice.randint(-1, 3)])
    spoilers = [[], [], [], [Command("DEL", first)], [Command("DEL", second), Command("HSET", second, 1, 1)]]
    return [Command("MSET", *pairs([first, second], short_value)), *dice.choice(spoilers),
            Command("LCS", first, second, *options)]
