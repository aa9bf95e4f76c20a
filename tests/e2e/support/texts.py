"""Made-up posts, which share their words as real ones do."""

import random


def vocabulary(letters):
    dice = random.Random(letters)
    return ["".join(dice.choices(letters, k=dice.randint(3, 12))).encode() for _ in range(2048)]


LATIN = vocabulary("etaoinshrdlucmfw")
CHINESE = vocabulary("的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年")


def post(dice, words=LATIN):
    numbers = memoryview(dice.randbytes(2 * dice.randint(1, 40))).cast("H")
    return b" ".join([words[number % len(words)] for number in numbers])
