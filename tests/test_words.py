"""Texts in any script and in any case are read whole and alike."""

# ruff: noqa: RUF001

import sys

import pytest

from tmcli.data.words import fold_case


@pytest.mark.parametrize(
    ("small", "capitals"),
    [
        ("ışık iyi", "IŞIK İYİ"),
        ("straße", "STRASSE"),
        ("καλός καφές", "ΚΑΛΟΣ ΚΑΦΕΣ"),
        ("τσάι", "ΤΣΑΪ"),
        ("tiếng việt", "TIẾNG VIỆT"),
    ],
)
def test_capitals_fold_to_the_same_text(small, capitals):
    assert fold_case(small) == fold_case(capitals)


def test_every_letter_folds_as_its_capital_does():
    letters = [letter for letter in map(chr, range(sys.maxunicode + 1)) if letter.upper() != letter]
    assert [one for one in letters if fold_case(one.upper()) != fold_case(one)] == []


def test_folding_keeps_the_accents_that_capitals_keep():
    assert fold_case("Żółć ÉTÉ किताब") == "żółć été किताब"
