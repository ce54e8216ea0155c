"""This module invents words and sentences that carry no signal."""


def word(rng):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))


def sentence(rng, length=12):
    return " ".join(word(rng) for _ in range(length))
