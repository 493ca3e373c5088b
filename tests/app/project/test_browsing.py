"""What is offered for labelling and review, against the same figures worked out plainly."""

import numpy as np
import pytest
from projects import CLASSES, TRUTH, answer_audit, first, give, ids_of, write_csv

from simplextune.app.project.encoder import Encoder
from simplextune.errors import InputError


@pytest.fixture
def clear_embeddings(monkeypatch):
    """Embeddings in which the topics lie apart, which a random backbone's do not."""

    def embed_rows(self, indices):
        topics = [list(CLASSES).index(TRUTH[self.rows.texts[index]]) for index in indices]
        noise = np.random.default_rng(indices[0]).normal(0, 0.1, (len(indices), 32))
        return 3 * np.eye(32)[topics] + noise

    monkeypatch.setattr(Encoder, "embed_rows", embed_rows)


def test_the_first_rows_cover_the_topics_and_the_guesses_learn(clear_embeddings, project):
    right = []
    for _ in range(20):
        row = project.browse.next_row()
        right.append(row.guess == [ids_of(project)[TRUTH[row.text]]])
        give(project, {row.text: TRUTH[row.text]})
    rows = project.snapshot.rows
    assert {TRUTH[rows.texts[i]] for i in list(project.snapshot.labels)[:3]} == set(CLASSES)
    assert all(right[10:])
    curve = project.browse.learning_curve()
    assert (curve.points[-1], curve.rows, curve.is_audit) == ((15, 1), 20, False)
    assert curve.points[0][1] < 1
    project.draw_audit(10)
    texts = [rows.texts[index] for index in project.snapshot.audited]
    give(project, dict.fromkeys(texts, "birds"))
    share = [TRUTH[text] for text in texts].count("birds") / 10
    assert project.browse.learning_curve().points[-1] == (20, share)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We're sure I didn't get the parcel", ["sure", "parcel"]),
        ("Ich habe das Paket nicht bekommen", ["Paket", "bekommen"]),
        ("Je n'ai pas vu le colis de l'hôtel", ["colis", "l'hôtel"]),
    ],
)
def test_filler_words_of_the_files_language_are_no_key_words(
    file, open_project, monkeypatch, text, expected
):
    monkeypatch.setattr(Encoder, "key_words", lambda *_: text.split())
    project = open_project(write_csv(file, [f"{text} {number}" for number in range(5)]))
    project.start(CLASSES)
    assert project.browse.reasons(project.browse.next_row().key).key_words == expected


def test_a_screenful_and_the_similar_rows_are_of_one_topic(clear_embeddings, project):
    give(project, first(12))
    rows = project.browse.screenful(ids_of(project)["birds"])
    assert [TRUTH[row.text] for row in rows] == ["birds"] * 10
    assert not {row.text for row in rows} & set(first(12))
    reasons = project.browse.reasons(rows[0].key)
    assert [TRUTH[row.text] for row in reasons.similar] == ["birds"] * 3
    assert reasons.key_words
    assert set(reasons.key_words) <= set(rows[0].text.split())


def test_review_puts_a_mistake_first_until_it_is_confirmed(clear_embeddings, project):
    mistake = {next(iter(TRUTH)): "birds"}
    give(project, first(24) | mistake)
    (top, second, *_), total = project.browse.review()
    assert (top.text, top.guess, total) == (*mistake, [ids_of(project)["fruit"]], 24)
    assert second.guess == second.label
    give(project, mistake)
    assert project.browse.review()[0][-1].text in mistake


def test_themes_are_the_topics(clear_embeddings, open_project):
    themes = open_project().browse.themes(3)
    assert sorted({TRUTH[text] for text in x.examples}.pop() for _, x in themes) == sorted(CLASSES)
    assert sum(share for share, _ in themes) == pytest.approx(1)


def test_search_lists_the_texts_with_the_words_and_then_others(project):
    expected = {text for text in TRUTH if "owl" in text and "big" in text}
    rows, matches = project.browse.search("OWL  big", count=30)
    assert (matches, len(rows)) == (len(expected), 30)
    assert {row.text for row in rows[:matches]} == expected


def test_an_audit_is_blind_and_cannot_be_skipped(project):
    give(project, first(6))
    project.draw_audit(20)
    row = project.browse.next_audit_row()
    assert (row.guess, row.scores) == (None, {})
    assert project.browse.row(row.key) == row
    assert project.browse.reasons(row.key).key_words == []
    with pytest.raises(InputError, match="cannot be skipped"):
        project.label({row.key: None})
    offered = project.browse.search("a", 100)[0]
    offered += project.browse.screenful(ids_of(project)["fruit"], 100)
    audited = answer_audit(project)
    offered += project.browse.review()[0]
    assert len(audited) == 20
    assert {row.text for row in offered} == set(TRUTH) - set(audited)


def test_an_audit_draws_each_unlabelled_row_equally_often(project):
    rows = project.snapshot.rows
    drawn = np.concatenate([rows.random_order(str(seed))[:30] for seed in range(300)])
    expected = 300 * 30 / len(TRUTH)
    assert abs(np.bincount(drawn) - expected).max() < 4 * np.sqrt(expected)


def test_on_two_cores_only_labelled_texts_are_embedded_during_training(project, monkeypatch):
    for name in ("ROWS_PER_BATCH", "FIRST_ROWS", "WORKING_ROWS"):
        monkeypatch.setattr(f"simplextune.app.project.learner.{name}", 4)
    monkeypatch.setattr("simplextune.app.project.learner._HAS_FEW_CORES", True)
    learner, snapshot = project.learner, project.snapshot
    project.label({snapshot.rows.keys[10]: [next(iter(snapshot.categories))]})
    learner.frozen.ready[:] = False
    with monkeypatch.context() as training:
        training.setattr(learner, "process", object())
        learner.catch_up()
    assert learner.frozen.ready.nonzero()[0].tolist() == [0, 1, 2, 3, 10]
    learner.catch_up()
    assert learner.frozen.ready.all()
