import numpy as np
import pytest

from estimable.report.words import listing, number, percent, plain


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "-"),
        (-0.0, "0"),
        (0.057649, "0.0576"),
        (1234.5, "1230"),
        (999999.0, "1e6"),
        (-2.5e-9, "-2.5e-9"),
        (1e100, "1e100"),
    ],
)
def test_number(value, text):
    assert number(value) == text


def test_numbers_keep_three_digits_at_every_scale():
    rng = np.random.default_rng(0)
    for value in rng.normal(size=500) * 10.0 ** rng.integers(-200, 200, 500):
        assert float(number(value)) == pytest.approx(value, rel=5e-3, abs=0)


def test_a_share_is_none_or_all_only_when_it_is():
    shares = [0, 1 / 2000, 0.5, 1999 / 2000, 1]
    assert [percent(share) for share in shares] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_listing():
    assert [listing("abc"[:n], "or") for n in range(4)] == ["", "a", "a or b", "a, b or c"]


def test_plain_keeps_letters_and_drops_controls():
    assert plain(" σ\x1b[2J\x9b\u202e 鹿\r\n$x$ ") == "σ[2J 鹿 $x$"
