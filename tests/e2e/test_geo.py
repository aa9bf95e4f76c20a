"""Geo searches against a look at every place, where Redis is no oracle: at the poles and the grid's edges."""

import math
import random

import pytest

MAX_LATITUDE = 85.05112878


def distance_m(one, other):
    (x1, y1), (x2, y2) = map(math.radians, one), map(math.radians, other)
    half_chord = math.sin((y2 - y1) / 2) ** 2 + math.cos(y1) * math.cos(y2) * math.sin((x2 - x1) / 2) ** 2
    return 2 * 6372797.560856 * math.asin(min(math.sqrt(half_chord), 1))


def test_a_search_finds_every_place_in_its_area(client):
    dice = random.Random(1)

    def coordinate(limit):
        return dice.choice([-1, 1]) * limit * dice.choice([1, dice.random(), 1 - dice.random() ** 6, 0])

    names = [b"%d" % number for number in range(300)]
    client.load(("GEOADD", "g", coordinate(180), coordinate(MAX_LATITUDE), name) for name in names)
    places = dict(zip(names, ([float(part) for part in point] for point in client("GEOPOS", "g", *names))))
    for _ in range(300):
        centre = [coordinate(180), coordinate(MAX_LATITUDE)]
        width, height = (10 ** dice.uniform(0, 7.8) for _ in "wh")
        search = ["GEOSEARCH", "g", "FROMLONLAT", *centre]
        assert sorted(client(*search, "BYRADIUS", width, "m")) == sorted(
            name for name, place in places.items() if distance_m(centre, place) <= width)
        assert sorted(client(*search, "BYBOX", width, height, "m")) == sorted(
            name for name, place in places.items() if distance_m(place, [centre[0], place[1]]) <= width / 2
            and distance_m(centre, [centre[0], place[1]]) <= height / 2)


def test_any_score_and_any_size_get_an_answer(client):
    client("ZADD", "g", "-inf", "a", -1, "b", 0.5, "c", 2 ** 60, "d", "inf", "e")
    assert len(client("GEOPOS", "g", *"abcde")) == len(client("GEOHASH", "g", *"abcde")) == 5
    assert client("GEOSEARCH", "g", "FROMMEMBER", "e", "BYBOX", "inf", "1e308", "mi") == [b"c"]


@pytest.mark.parametrize("command", [
    "GEORADIUS a 0 0 1 m", "GEORADIUS a 0 0 1 m COUNT 1 STOREDIST b", "GEORADIUSBYMEMBER a store 1 m STORE b",
    "GEOSEARCHSTORE a b FROMMEMBER m BYRADIUS 1 m"])
def test_keys_are_found_as_by_redis(client, oracle, command):
    request = ["COMMAND", "GETKEYS", *command.split()]
    assert client(*request) == oracle.client()(*request)
