import numpy as np
import pytest
from mapie.risk_control import control_fwer
from mapie.risk_control.methods import compute_hoeffding_bentkus_p_value

from simplextune.audit.threshold import RISK, Thresholds

CONFIDENCE = np.linspace(0.3, 0.999, 4000)


def audited(right, n, seed=0, confidence=CONFIDENCE):
    sample = np.random.default_rng(seed).choice(len(confidence), n, replace=False)
    return Thresholds.count(confidence, sample, right[sample])


def test_59_rows_without_a_mistake_are_enough_and_58_are_not():
    right = np.ones(4000, bool)
    assert audited(right, 59).loosest_safe(0.95) == {"min_confidence": 0.3, "share": 1.0}
    assert audited(right, 58).loosest_safe(0.95) is None


def test_one_starting_point_agrees_with_mapies_fixed_sequence():
    right, outcomes = np.random.default_rng(0).random(4000) < CONFIDENCE**0.2, set()
    for seed in range(40):
        counted = audited(right, 80, seed)
        (start,) = np.flatnonzero(counted._starting_levels())
        rows, mistakes = counted.audited[start:], counted.mistakes[start:]
        # MAPIE rounds rate * rows up, so the rate is given a hair low.
        rates = np.maximum(mistakes - 1e-9, 0) / rows
        p_values = compute_hoeffding_bentkus_p_value(rates, rows, 0.12, binary=True)[:, 0]
        passed = control_fwer(p_values, RISK, "fixed_sequence")
        found = counted.loosest_safe(0.88)
        expected = counted.values[start + passed.max()] if len(passed) else None
        assert (found and found["min_confidence"]) == expected
        outcomes.add(expected)
    assert None in outcomes
    assert len(outcomes) > 3


@pytest.mark.parametrize("n", [100, 1000])
def test_a_model_just_short_of_the_target_is_rarely_passed(n):
    right = np.arange(4000) % 19 != 18  # 94.7% at any threshold
    passed = [audited(right, n, seed).loosest_safe(0.95) for seed in range(300)]
    assert sum(map(bool, passed)) <= 300 * RISK


@pytest.mark.parametrize("n", [40, 100, 300])
def test_a_lower_target_never_accepts_fewer_rows(n):
    seen = set()
    for seed in range(40):
        counted = audited(np.random.default_rng(seed).random(4000) < CONFIDENCE**0.05, n, seed)
        found = map(counted.loosest_safe, [0.99, 0.97, 0.95, 0.93, 0.9, 0.85, 0.8, 0.6])
        shares = [each["share"] if each else 0 for each in found]
        assert shares == sorted(shares)
        seen.update(shares)
    assert {0, 1} <= seen


def test_a_mistake_in_the_most_confident_row_does_not_end_a_large_audit():
    right, sample = np.arange(4000) < 3990, np.arange(9, 4000, 10)
    assert Thresholds.count(CONFIDENCE, sample, right[sample]).loosest_safe(0.95)["share"] == 1


def test_the_share_counts_the_rows_that_tie_with_the_threshold():
    confidence = np.repeat([0.5, 0.9], 2000)
    found = audited(confidence > 0.5, 300, confidence=confidence).loosest_safe(0.95)
    assert found == {"min_confidence": 0.9, "share": 0.5}


def test_the_rows_needed_are_about_enough():
    right = CONFIDENCE > 0.65  # the more confident half is flawless
    small = audited(right, 50)
    assert small.loosest_safe(0.95) is None
    more = small.rows_needed(0.95, 4000)
    assert 59 / 0.5 <= 50 + more <= 1.5 * 59 / 0.5
    assert sum(bool(audited(right, 50 + more, seed).loosest_safe(0.95)) for seed in range(20)) > 12


def test_no_audit_helps_a_model_that_errs_at_every_confidence():
    assert audited(np.arange(4000) % 2 == 0, 200).rows_needed(0.95, 4000) is None
