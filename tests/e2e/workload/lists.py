"""List commands. The blocking ones run inside MULTI, where they do not wait."""

from support.resp import INT64_MAX

from .family import Command, Family

COMMON = [0, 1, -1, "a", "b", b"", "007", 4_912_345_678_901_234]
EXTREMES = [INT64_MAX, -INT64_MAX]

family = Family(
    type="list",
    patterns=["timeline:*", "queue:{*}"],
    read=lambda key: Command("LRANGE", key, 0, -1),
)


def key(dice):
    return dice.key("list")


def member(dice):
    return dice.choice(COMMON) if dice.chance(0.6) else dice.value()


def index(dice):
    if dice.chance(0.04):
        return dice.choice([*EXTREMES, "x", "1.0", "01"])
    return dice.randint(-4, 4) if dice.chance(0.6) else dice.randint(-300, 300)


def end(dice):
    return "middle" if dice.chance(0.02) else dice.choice(["LEFT", "right"])


@family.command(8)
def push(dice):
    name = dice.choice(["LPUSH", "RPUSH", "LPUSH", "RPUSH", "LPUSHX", "RPUSHX"])
    return Command(name, key(dice), *dice.some(lambda: member(dice), 4))


@family.command(0.6, wide=0.2)
def push_many(dice):
    make = dice.choice([lambda: member(dice), lambda: 4_900_000_000_000_000 + dice.getrandbits(33),
                        lambda: dice.randbytes(dice.randint(0, 40))])
    return Command(dice.choice(["LPUSH", "RPUSH"]), key(dice), *dice.some(make, 300))


@family.command(4)
def pop(dice):
    count = dice.choice([[], [], [], [0], [2], [150], [-1], ["x"], [1, 1]])
    return Command(dice.choice(["LPOP", "RPOP"]), key(dice), *count)


def many_keys(dice):
    keys = dice.some(lambda: key(dice), 3)
    count = dice.choice([0, "x", 9]) if dice.chance(0.05) else len(keys)
    tail = dice.choice([[], [], ["COUNT", 3], ["count", 200], ["COUNT", 0], ["COUNT"], ["COUNT", 1] * 2])
    return [count, *keys, end(dice), *tail]


@family.command(1.5)
def lmpop(dice):
    return Command("LMPOP", *many_keys(dice))


@family.command(3)
def move(dice):
    keys = [key(dice), key(dice)]
    return dice.choice([Command("LMOVE", *keys, end(dice), end(dice)), Command("RPOPLPUSH", *keys)])


@family.command(2)
def blocking_inside_multi(dice):
    timeout = dice.choice([0, 0, 0.5, 100, -1, "soon"])
    command = dice.choice([
        Command(dice.choice(["BLPOP", "BRPOP"]), *dice.some(lambda: key(dice), 3), timeout),
        Command("BLMPOP", timeout, *many_keys(dice)),
        Command("BLMOVE", key(dice), key(dice), end(dice), end(dice), timeout),
        Command("BRPOPLPUSH", key(dice), key(dice), timeout),
    ])
    return [Command("MULTI"), command, Command("EXEC")]


@family.command(2)
def llen(dice):
    return Command("LLEN", key(dice))


@family.command(2)
def lindex(dice):
    return Command("LINDEX", key(dice), index(dice))


@family.command(3)
def lrange(dice):
    return Command("LRANGE", key(dice), index(dice), index(dice))


@family.command(2)
def lpos(dice):
    options = dice.options(["RANK", index(dice)], ["COUNT", dice.choice([0, 0, 2, -1, "x"])],
                           ["MAXLEN", dice.choice([0, 1, 70, -1])], chance=0.4)
    return Command("LPOS", key(dice), member(dice), *options, *(["RANK"] if dice.chance(0.02) else []))


@family.command(3)
def lset(dice):
    # Redis 7.2 cuts this index to 32 bits.
    return Command("LSET", key(dice), 10 ** 9 if (at := index(dice)) in EXTREMES else at, member(dice))


@family.command(3)
def linsert(dice):
    side = "beside" if dice.chance(0.02) else dice.choice(["BEFORE", "after"])
    return Command("LINSERT", key(dice), side, member(dice), member(dice))


@family.command(2)
def lrem(dice):
    return Command("LREM", key(dice), index(dice), member(dice))


@family.command(1)
def ltrim(dice):
    return Command("LTRIM", key(dice), dice.choice([0, index(dice)]), index(dice))
