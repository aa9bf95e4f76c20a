"""Geo commands, on sorted sets that hold nothing else. Redis's search misses some places near the poles."""

from .family import Command, Family, Key, as_numbers, in_any_order, items

family = Family()


def key(dice):
    return Key(b"places %c" % dice.choice(b"ab"))


def member(dice):
    return dice.choice([dice.randrange(40), f"shop {dice.randrange(40)}"])


def point(dice):
    if dice.chance(0.02):
        return dice.choice([[181, 0], [0, -85.06], ["east", 0]])
    longitude, latitude = dice.choice([(116.4, 39.9), (-0.1, 0.1), (179.9, -40)])
    spread = dice.choice([0.001, 0.2, 10])
    return [(longitude + dice.uniform(-spread, spread) + 180) % 360 - 180,
            latitude + dice.uniform(-spread, spread)]


def lengths(dice, count):
    unit = "yards" if dice.chance(0.02) else dice.choice(["m", "km", "km", "MI", "ft"])
    return [*(dice.choice([-1, 0, *[10 ** dice.uniform(0, 3.3)] * 20]) for _ in range(count)), unit]


def as_places(ours, theirs):
    """In any order, and however many digits the coordinates have."""
    if items(ours) is None or len(ours) != len(theirs):
        return False
    return as_numbers(*(sorted(reply, key=lambda row: row[:1] if isinstance(row, list) else row)
                        for reply in (ours, theirs)))


@family.command(1.5)
def add(dice):
    places = [argument for _ in range(dice.randint(1, 6)) for argument in (*point(dice), member(dice))]
    return Command("GEOADD", key(dice), *dice.options(["NX"], ["xx"], ["CH"], chance=0.15), *places)


@family.command(1)
def describe(dice):
    name, *rest = dice.choice([["GEOPOS"], ["GEOHASH"], ["GEODIST"], ["GEODIST", lengths(dice, 0)[0]]])
    return Command(name, key(dice), member(dice), member(dice), *rest, agree=as_numbers)


def area(dice):
    centre = dice.choice([["FROMMEMBER", member(dice)], ["FROMLONLAT", *point(dice)]])
    shape = dice.choice([["BYRADIUS", *lengths(dice, 1)], ["BYBOX", *lengths(dice, 2)]])
    return dice.options(centre, shape, chance=0.98)


@family.command(1.5)
def search(dice):
    options = dice.options(["WITHDIST"], ["WITHHASH"], ["WITHCOORD"], [dice.choice(["ASC", "DESC"])],
                           ["COUNT", dice.choice([0, 1, 3, 3])])
    ending = dice.choice(["", "_RO"])
    name, *where = dice.choice([["GEOSEARCH", *area(dice)], ["GEOSEARCH", *area(dice)],
                                ["GEORADIUS" + ending, *point(dice), *lengths(dice, 1)],
                                ["GEORADIUSBYMEMBER" + ending, member(dice), *lengths(dice, 1)]])
    is_sorted = {"ASC", "DESC", "COUNT"} & set(options)
    return [Command(name, key(dice), *where, *options, agree=as_numbers if is_sorted else as_places)]


@family.command(0.4)
def store(dice):
    found = Key(b"places found")
    command = dice.choice([Command("GEOSEARCHSTORE", found, key(dice), *area(dice)),
                           Command("GEORADIUS", key(dice), *point(dice), *lengths(dice, 1), "STORE", found)])
    return [command, Command("ZRANGE", found, 0, -1, agree=in_any_order)]
