"""Hash commands. The fields of a row come in column order, so no order is compared."""

from support.resp import INT64_MIN, Error, as_dict

from .family import Command, Family, as_maps, in_any_order, in_shape, pairs

COUNTS = ["like", "repost", "comment", "view"]
ODD_FIELDS = [b"", b"0", b"007", b"7", b"LIKE", b"\x00\r\n", "赞".encode(), b"f" * 65, b"g" * 300]
# More than the 63 that a row can hold.
MANY_FIELDS = [f"f{number}" for number in range(140)]

family = Family(
    type="hash",
    patterns=["post:*", "*.stats", "user:{*}", "day:2:post:*"],
    table=lambda dice: ["HASH", *dice.sample(COUNTS, dice.randint(0, 4))],
    read=lambda key: Command("HGETALL", key, agree=as_maps),
)


def key(dice):
    return dice.key("hash")


def field(dice):
    if dice.chance(0.97 if dice.wide else 0.88):
        return dice.choice(COUNTS)
    return dice.choice(dice.choice([ODD_FIELDS, MANY_FIELDS]))


def fields(dice):
    return dice.some(lambda: field(dice), 4)


@family.command(10)
def hset(dice):
    return Command(dice.choice(["HSET", "HSET", "HMSET"]), key(dice), *pairs(fields(dice), dice.value))


@family.command(0.4, wide=0.05)
def hset_many_fields(dice):
    count = dice.choice([10, 58, 59, 62, 63, 64, 65, 140])
    return Command("HSET", key(dice), *pairs(MANY_FIELDS[:count], dice.integer))


@family.command(0.4, wide=0.05)
def hdel_many_fields(dice):
    return Command("HDEL", key(dice), *MANY_FIELDS[dice.choice([0, 1, 60]):])


@family.command(0.1, wide=0.5)
def fill_neighbours(dice):
    names = fields(dice)
    return [Command("HSET", target, *pairs(names, dice.integer)) for target in dice.neighbours("hash", 150)]


@family.command(2)
def hsetnx(dice):
    return Command("HSETNX", key(dice), field(dice), dice.value())


@family.command(12)
def hincrby(dice):
    return Command("HINCRBY", key(dice), field(dice), dice.choice([1, -1, dice.increment()]))


@family.command(1)
def hincrbyfloat(dice):
    return Command("HINCRBYFLOAT", key(dice), field(dice), dice.float())


@family.command(5)
def hdel(dice):
    return Command("HDEL", key(dice), *(COUNTS if dice.chance(0.2) else fields(dice)))


@family.command(6)
def read_field(dice):
    return Command(dice.choice(["HGET", "HGET", "HEXISTS", "HSTRLEN"]), key(dice), field(dice))


@family.command(3)
def hmget(dice):
    return Command("HMGET", key(dice), *fields(dice))


@family.command(5)
def hgetall(dice):
    return family.read(key(dice))


@family.command(3)
def read_side(dice):
    return Command(dice.choice(["HKEYS", "HVALS", "HLEN"]), key(dice), agree=in_any_order)


@family.command(1.5)
def hrandfield(dice):
    count = dice.choice([0, 1, 2, -1, -7, 200, INT64_MIN])
    tail = dice.choice([[], [count], [count, "WITHVALUES"]])
    return Command("HRANDFIELD", key(dice), *tail, agree=in_shape)


@family.command(0.3)
def bad_hscan(dice):
    tail = dice.choice([["x"], [0, "COUNT", 0], [0, "COUNT", "x"], [0, "MATCH"], [0, "WHAT", 1]])
    return Command("HSCAN", key(dice), *tail, agree=lambda ours, theirs: isinstance(ours, list))


@family.probe
def hscan_returns_every_matching_field(dice, ours, theirs):
    target = key(dice)
    options = dice.options(["MATCH", dice.choice(["*e*", "f1?", "[lv]*"])], ["COUNT", dice.randint(1, 50)])
    if theirs("TYPE", target) in ("hash", "none"):
        found = [as_dict(list(side.scan(*options, command=("HSCAN", target)))) for side in (ours, theirs)]
        assert found[0] == found[1], f"HSCAN {target} {options}"


@family.probe
def hrandfield_returns_real_fields(dice, ours, theirs):
    target, count = key(dice), dice.choice([1, 3, 100, -5])
    whole = theirs("HGETALL", target)
    if isinstance(whole, Error):
        return
    reply = ours("HRANDFIELD", target, count, "WITHVALUES")
    # RESP3 nests each pair.
    picked = list(map(tuple, reply) if isinstance(whole, dict) else zip(reply[::2], reply[1::2]))
    assert set(picked) <= as_dict(whole).items(), f"HRANDFIELD {target} {count}"
    assert count < 0 or len(set(picked)) == len(picked), f"HRANDFIELD {target} {count} repeats a field"
