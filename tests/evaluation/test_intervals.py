from functools import cache
from math import comb

import pytest

from ace.evaluation.intervals import group_difference, paired_difference, rate


def test_rate_is_clopper_pearson():
    found = rate(7, 12)  # scipy.stats.binomtest(7, 12).proportion_ci()
    assert (found.low, found.high) == pytest.approx((0.2767, 0.8483), abs=0.003)
    assert (rate(0, 5).low, rate(5, 5).high) == (0, 1)


@pytest.mark.parametrize("count", [1, 12, 1000])
def test_no_flips_is_not_certainty(count):
    found, widest = paired_difference([1] * count, [1] * count), 1 - 0.025 ** (1 / count)
    assert (found.low, found.value, found.high) == pytest.approx((-widest, 0, widest), rel=0.02)


@pytest.mark.parametrize(("fixed", "broken", "clear"), [(5, 0, False), (6, 0, True), (8, 2, False), (1, 9, True)])
def test_pairs_agree_with_the_exact_sign_test(fixed, broken, clear):
    before, after = [0] * fixed + [1] * broken + [1] * 9, [1] * fixed + [0] * broken + [1] * 9
    assert paired_difference(before, after).is_clear == clear


def test_coverage_with_six_samples():
    @cache
    def interval(up, down):
        return paired_difference([0] * up + [1] * (6 - up), [1] * up + [0] * down + [1] * (6 - up - down))

    for gain, loss in [(0.02, 0), (0.3, 0), (0.3, 0.3), (0.6, 0.1), (0.9, 0.02), (0.05, 0.5)]:
        covered = sum(
            comb(6, up) * comb(6 - up, down) * gain**up * loss**down * (1 - gain - loss) ** (6 - up - down)
            for up in range(7)
            for down in range(7 - up)
            if interval(up, down).low <= gain - loss <= interval(up, down).high
        )
        assert covered >= 0.95


def test_groups_agree_with_fishers_test():
    assert not group_difference((0, 3), (3, 3)).is_clear  # p = 0.1
    assert group_difference((0, 4), (4, 4)).low > 0  # p = 0.029
