import numpy as np
import pytest
from scipy import stats

from simplextune.audit.novelty import binomial_tails, compare, hypergeometric_tail, sample_rows
from simplextune.audit.themes import find_themes

CENTRES = np.random.default_rng(1000).normal(size=(52, 128))


def embed(classes, random):
    return CENTRES[classes] + random.normal(size=(len(classes), 128))


def compared(classes, seed=0, far=0.05, n_usual=200):
    """Compare rows of these classes with usual rows of the first ten."""
    random = np.random.default_rng(seed)
    usual, file = (
        np.packbits(embed(x, random) > 0, axis=1) for x in (random.choice(10, n_usual), classes)
    )
    rows = sample_rows(list(map(str, range(len(file)))), (), len(usual))
    return compare(usual, file[rows], rows, random.random(len(classes)) < far)


def test_a_new_class_is_found_and_its_rows_are_named():
    found = compared([*np.arange(180) % 10, *[10] * 20])
    assert found.is_new
    assert set(range(180, 200)) <= set(found.rows) and found.share < 0.15


@pytest.mark.parametrize(("rows", "n_usual"), [(6, 50), (20, 200), (100, 50), (200, 200)])
def test_usual_rows_rarely_raise_an_alarm_even_if_many_are_unfamiliar(rows, n_usual):
    files = np.random.default_rng(99).choice(10, (20, rows))
    runs = [compared(file, seed, far=0.25, n_usual=n_usual) for seed, file in enumerate(files)]
    assert sum(bool(run.is_new) for run in runs) <= 2


@pytest.mark.parametrize(
    ("rows", "n_usual", "is_new", "too_few"),
    [(200, 600, None, "file"), (600, 200, None, "usual"), (500, 500, False, None)],
)
def test_only_enough_rows_show_that_nothing_is_new(rows, n_usual, is_new, too_few):
    found = compared(np.arange(rows) % 10, n_usual=n_usual)
    assert (found.is_new, found.too_few) == (is_new, too_few)


def test_many_far_rows_raise_an_alarm_without_a_cluster():
    found = compared([*np.arange(60) % 10, *range(12, 52)])
    assert found.is_new and set(range(60, 100)) <= set(found.rows) and found.share < 0.5


def test_a_large_file_is_sampled_and_a_single_row_raises_no_alarm():
    classes = np.arange(22_000) % 11
    found = compared(classes)
    assert np.mean(classes[found.rows] == 10) > 0.7 and 0.06 < found.share < 0.14
    assert compared([10], far=1).is_new is compared([10] * 6).is_new is None


def test_themes_are_the_clusters_with_their_own_words():
    classes = np.repeat([0, 1, 2], [12, 30, 20])
    words = ["refund", "password", "parcel"]
    texts = [f"My account: the {words[each]} {row % 2}" for row, each in enumerate(classes)]
    embeddings = embed(classes, np.random.default_rng(0))
    themes = find_themes(embeddings, texts)
    assert [set(classes[theme.rows]) for theme in themes] == [{1}, {2}, {0}]
    assert [theme.key_words for theme in themes] == [["password"], ["parcel"], ["refund"]]
    assert sorted(themes[0].examples) == [f"My account: the password {x}" for x in (0, 1)]
    assert len(find_themes(embeddings, texts, count=2)) == 2

    (only,) = find_themes(embeddings[12:42], texts[12:42], background=texts[42:])
    assert only.key_words == ["password"]


def test_key_words_are_no_filler_words_of_the_texts_language():
    (theme,) = find_themes(np.ones((9, 8)), ["Ich bin mit dem Paket nicht da"] * 9)
    assert theme.key_words == ["paket"]


def test_copies_and_texts_without_words_make_one_theme():
    (theme,) = find_themes(np.ones((40, 8)), ["?!"] * 40, count=3)
    assert (len(theme.rows), theme.key_words, theme.examples) == (40, [], ["?!"])
    assert find_themes(np.zeros((0, 8)), []) == []


def test_tails_are_scipys():
    expected = stats.fisher_exact([[70, 930], [25, 475]], alternative="greater").pvalue
    assert hypergeometric_tail(70, 1000, 25, 500) == pytest.approx(expected)
    assert binomial_tails(8, 0.7, 16) == pytest.approx(stats.binom.sf(np.arange(17) - 1, 8, 0.7))
