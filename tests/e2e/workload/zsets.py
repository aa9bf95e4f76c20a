"""Sorted-set commands. Scores are compared as numbers, since Redis 7.0 spells them with 17 digits."""

from support.resp import INT64_MAX, INT64_MIN, Error, Typed

from .family import Command, Family, as_numbers, in_shape

ODD_MEMBERS = [b"", b"007", b"-1", b"1e3", b"\x00\r\n", "赞".encode(), b"m" * 24, b"m" * 25, b"m" * 64,
               b"m" * 65, b"n" * 300, INT64_MAX, INT64_MAX + 1, INT64_MIN]
ODD_SCORES = ["inf", "-inf", "+inf", "0.1", "-2.5", "1e-7", "1e300", "5e-324", "0x10", 2 ** 53 + 1, 2 ** 62]
BAD_SCORES = ["nan", "", " 1", "1 ", "1e400", "one"]
FIRST_ID = 4_912_345_678_901_234


def command(*arguments):
    return Command(*arguments, agree=as_numbers)


family = Family(
    type="zset",
    patterns=["timeline:*", "*.board"],
    read=lambda key: command("ZRANGE", key, 0, -1, "WITHSCORES"),
)


def key(dice):
    return dice.key("zset")


def member(dice):
    if dice.chance(0.06):
        return dice.choice(ODD_MEMBERS)
    number = dice.randrange(dice.choice([12, 300]))
    return dice.choice([number, number, FIRST_ID + 997 * number, f"user{number}"])


def score(dice):
    if dice.chance(0.1):
        return dice.choice(BAD_SCORES if dice.chance(0.1) else ODD_SCORES)
    return dice.choice([dice.randint(-3, 6), dice.randint(-3, 6), 1_700_000_000 + dice.getrandbits(20)])


def scored(dice, most):
    return [argument for pair in dice.some(lambda: (score(dice), member(dice)), most) for argument in pair]


def rank_bounds(dice):
    return [dice.choice([0, -1, dice.randint(-9, 9), dice.randint(-300, 300), INT64_MIN, INT64_MAX])
            for _ in range(2)]


def score_bounds(dice):
    return [f"{dice.choice(['', '('])}{dice.choice([score(dice), score(dice), end])}"
            for end in ("-inf", "inf")]


def text_bounds(dice):
    return [dice.choice([f"[{member(dice)}", f"({member(dice)}", dice.choice([end, end, end, "+", "-", "x"])])
            for end in "-+"]


def limit(dice):
    return ["LIMIT", dice.randint(-1, 5), dice.randint(-1, 9)]


@family.command(10)
def zadd(dice):
    options = dice.options(["NX"], ["XX"], ["GT"], ["LT"], ["CH"], ["INCR"], chance=0.1)
    return command("ZADD", key(dice), *options, *scored(dice, dice.choice([1, 5])))


@family.command(0.2, wide=0.03)
def zadd_many(dice):
    spelling, count = dice.choice(["{}", "{}", "user{}"]), dice.choice([100, 128, 129, 129, 300, 2100])
    pairs = [(dice.randint(-50, 50), spelling.format(number)) for number in range(count)]
    return command("ZADD", key(dice), *(argument for pair in pairs for argument in pair))


@family.command(4)
def zincrby(dice):
    return command("ZINCRBY", key(dice), score(dice), member(dice))


@family.command(2)
def zrem(dice):
    return command("ZREM", key(dice), *dice.some(lambda: member(dice), 5))


@family.command(4)
def read_member(dice):
    name = dice.choice(["ZSCORE", "ZRANK", "ZREVRANK"])
    if dice.version >= (7, 2):
        return command(name, key(dice), member(dice), *dice.options(["WITHSCORE"]))
    return [command(name, key(dice), member(dice))]  # unspoiled: 7.2 takes one more argument


@family.command(1)
def zmscore(dice):
    return command("ZMSCORE", key(dice), *dice.some(lambda: member(dice), 4))


@family.command(1)
def count(dice):
    return command(*dice.choice([["ZCARD", key(dice)], ["ZCOUNT", key(dice), *score_bounds(dice)]]))


@family.command(3)
def range_by_rank(dice):
    name = dice.choice(["ZRANGE", "ZRANGE", "ZREVRANGE"])
    return command(name, key(dice), *rank_bounds(dice), *dice.options(["REV"], ["WITHSCORES"]))


@family.command(3)
def range_by_score(dice):
    name, *options = dice.choice([["ZRANGE", "BYSCORE"], ["ZRANGE", "BYSCORE", "REV"], ["ZRANGEBYSCORE"],
                                  ["ZREVRANGEBYSCORE"]])
    bounds = score_bounds(dice)[::-1 if "REV" in name or "REV" in options else 1]
    return command(name, key(dice), *bounds, *options, *dice.options(limit(dice), ["WITHSCORES"]))


@family.command(0.7)
def ranges_by_text(dice):
    """On a copy whose scores are all zero, since nothing is promised otherwise."""
    copy = key(dice)
    return [
        command("DEL", copy),
        command("ZUNIONSTORE", copy, 1, key(dice), "WEIGHTS", 0),
        command("ZLEXCOUNT", copy, *text_bounds(dice)),
        command("ZRANGEBYLEX", copy, *text_bounds(dice), *dice.options(limit(dice))),
        command("ZREVRANGEBYLEX", copy, *text_bounds(dice)[::-1], *dice.options(limit(dice))),
        command("ZRANGE", copy, *text_bounds(dice), "BYLEX", *dice.options(["REV"], ["WITHSCORES"])),
        command("ZREMRANGEBYLEX", copy, *text_bounds(dice)),
    ]


@family.command(0.7)
def zrangestore(dice):
    bounds = dice.choice([rank_bounds(dice), [*score_bounds(dice), "BYSCORE"]])
    return command("ZRANGESTORE", key(dice), key(dice), *bounds, *dice.options(["REV"], limit(dice)))


@family.command(0.7)
def remove_range(dice):
    name, bounds = dice.choice([("ZREMRANGEBYRANK", rank_bounds), ("ZREMRANGEBYSCORE", score_bounds)])
    return command(name, key(dice), *bounds(dice))


@family.command(1)
def zpop(dice):
    return command(dice.choice(["ZPOPMIN", "ZPOPMAX"]), key(dice), *dice.options([dice.randint(-1, 4)]))


@family.command(0.7)
def zmpop(dice):
    keys = dice.some(lambda: key(dice), 3)
    return command("ZMPOP", len(keys), *keys, dice.choice(["MIN", "MAX"]),
                   *dice.options(["COUNT", dice.randint(0, 4)]))


@family.command(0.5)
def blocking_pop_that_need_not_wait(dice):
    first, last = key(dice), key(dice)
    pop = dice.choice([["BZPOPMIN", first, last, 0], ["BZPOPMAX", first, last, 0],
                       ["BZMPOP", 0, 2, first, last, "MAX", "COUNT", 2]])
    return [command("ZADD", last, 1, member(dice)), command(*pop)]


@family.command(2.5)
def combine(dice):
    keys = dice.some(lambda: dice.key(dice.choice(["zset", "zset", "set"])), 3)
    weights = ["WEIGHTS", *(dice.choice([1, 2, -1, 0, 0.5, "inf"]) for _ in keys)]
    mixing = dice.options(weights, ["AGGREGATE", dice.choice(["SUM", "MIN", "MAX"])])
    name = dice.choice(["ZUNION", "ZINTER", "ZDIFF"])
    options = mixing if name != "ZDIFF" or dice.chance(0.1) else []
    if dice.chance(0.4):
        return command(f"{name}STORE", key(dice), len(keys), *keys, *options)
    return command(name, len(keys), *keys, *options, *dice.options(["WITHSCORES"], chance=0.7))


@family.command(0.5)
def zintercard(dice):
    keys = dice.some(lambda: key(dice), 3)
    return command("ZINTERCARD", len(keys), *keys, *dice.options(["LIMIT", dice.randint(-1, 3)]))


@family.command(0.7)
def zrandmember(dice):
    count = dice.choice([0, 1, 2, -1, -7, 200, INT64_MIN])
    return Command("ZRANDMEMBER", key(dice), *dice.choice([[], [count], [count, "WITHSCORES"]]),
                   agree=in_shape)


def as_pairs(reply):
    """RESP3 nests each member with its score."""
    nested = reply and isinstance(reply[0], list)
    return [(name, float(value.value if isinstance(value, Typed) else value))
            for name, value in (reply if nested else zip(reply[::2], reply[1::2]))]


@family.probe
def zscan_returns_every_matching_member(dice, ours, theirs):
    target = key(dice)
    options = dice.options(["MATCH", dice.choice(["*1*", "user?", "[4m]*"])], ["COUNT", dice.randint(1, 50)])
    if theirs("TYPE", target) in ("zset", "none"):
        found = [dict(as_pairs(list(side.scan(*options, command=("ZSCAN", target)))))
                 for side in (ours, theirs)]
        assert found[0] == found[1], f"ZSCAN {target} {options}"


@family.probe
def zrandmember_returns_real_members(dice, ours, theirs):
    target, count = key(dice), dice.choice([1, 3, 100, -5])
    whole = theirs("ZRANGE", target, 0, -1, "WITHSCORES")
    if not isinstance(whole, Error):
        picked = as_pairs(ours("ZRANDMEMBER", target, count, "WITHSCORES"))
        assert set(picked) <= set(as_pairs(whole)), f"ZRANDMEMBER {target} {count}"
        assert count < 0 or len(set(picked)) == len(picked), f"ZRANDMEMBER {target} {count} repeats a member"
