"""Set commands. Members are few, so that sets overlap; runs of them take a set past the small encodings."""

from support.resp import INT64_MAX, INT64_MIN, Error

from .dice import ALMOST_INTEGERS
from .family import Command, Family, in_any_order, in_shape, items

INTEGERS = [*range(-2, 8), INT64_MIN, INT64_MAX - 1, INT64_MAX, 4_912_345_678_901_234]
TEXTS = ["a", "b", "tag:1", "赞", b"\x00\r\n", "m" * 255, "m" * 256, *ALMOST_INTEGERS]
RUNS = [
    list(range(-50, 350)),
    [4_912_345_678_901_234 + 997 * number for number in range(400)],
    list(range(INT64_MAX - 399, INT64_MAX + 1)),
    [f"tag:{number}" for number in range(400)],
]

family = Family(
    type="set",
    patterns=["fans:*", "tags:{*}"],
    read=lambda key: Command("SMEMBERS", key, agree=in_any_order),
)


def key(dice):
    return dice.key("set")


def keys(dice):
    return dice.some(lambda: key(dice), 20 if dice.chance(0.03) else 3)


def member(dice):
    return dice.choice(dice.choices([INTEGERS, TEXTS, dice.choice(RUNS)], [8, 1, 1])[0])


def members(dice):
    if dice.chance(0.93):
        return dice.some(lambda: member(dice), 4)
    return dice.sample(dice.choice(RUNS), dice.choice([20, 64, 127, 128, 129, 400]))


@family.command(8)
def sadd(dice):
    return Command("SADD", key(dice), *members(dice))


@family.command(4)
def srem_or_smismember(dice):
    return Command(dice.choice(["SREM", "SREM", "SMISMEMBER"]), key(dice), *members(dice))


@family.command(2)
def sismember(dice):
    return Command("SISMEMBER", key(dice), member(dice))


@family.command(1.5)
def read_whole(dice):
    return Command(dice.choice(["SMEMBERS", "SCARD"]), key(dice), agree=in_any_order)


@family.command(1.5)
def smove(dice):
    return Command("SMOVE", key(dice), key(dice), member(dice))


@family.command(2)
def combine(dice):
    return Command(dice.choice(["SINTER", "SUNION", "SDIFF"]), *keys(dice), agree=in_any_order)


@family.command(2)
def combine_and_store(dice):
    return Command(dice.choice(["SINTERSTORE", "SUNIONSTORE", "SDIFFSTORE"]), key(dice), *keys(dice))


@family.command(1)
def sintercard(dice):
    names = keys(dice)
    count = len(names) + (dice.choice([-1, 1]) if dice.chance(0.05) else 0)
    return Command("SINTERCARD", count, *names, *dice.options(["LIMIT", dice.choice([0, 1, 3, 100, -1])]))


@family.command(0.4)
def spop_all_or_nothing(dice):
    """In a list, so that it keeps its count: without one, the servers would pop different members."""
    tail = dice.choice([[0], [INT64_MAX], [INT64_MAX], [-1], ["x"], [1, 1]])
    return [Command("SPOP", key(dice), *tail, agree=in_any_order)]


@family.command(0.8)
def srandmember(dice):
    tail = dice.choice([[], [0], [1], [2], [-1], [-7], [200], [INT64_MIN], [1, 1]])
    return Command("SRANDMEMBER", key(dice), *tail, agree=in_shape)


@family.command(0.2)
def bad_sscan(dice):
    tail = dice.choice([["x"], [0, "COUNT", 0], [0, "COUNT", "x"], [0, "MATCH"], [0, "WHAT", 1]])
    return Command("SSCAN", key(dice), *tail, agree=lambda ours, theirs: isinstance(ours, list))


@family.probe
def sscan_returns_every_matching_member(dice, ours, theirs):
    target = key(dice)
    options = dice.options(["MATCH", dice.choice(["*1*", "-?", "[at]*"])], ["COUNT", dice.randint(1, 50)])
    if theirs("TYPE", target) in ("set", "none"):
        found = [set(side.scan(*options, command=("SSCAN", target))) for side in (ours, theirs)]
        assert found[0] == found[1], f"SSCAN {target} {options}"


@family.probe
def random_picks_are_distinct_members(dice, ours, theirs):
    name, target, count = dice.choice(["SPOP", "SRANDMEMBER"]), key(dice), dice.choice([1, 3, 100])
    whole = theirs("SMEMBERS", target)
    if isinstance(whole, Error):
        return
    picked = items(ours(name, target, count))
    assert len(picked) == len(set(picked) & set(items(whole))) == min(count, len(items(whole))), \
        f"{name} {target} {count}"
    if name == "SPOP" and picked:
        theirs("SREM", target, *picked)
