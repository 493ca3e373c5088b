"""A language model's answers: asked for with consent, kept apart from labels, and learnt from."""

import json
import threading

import pytest
from fake_llm import FakeLLM, failed
from projects import TRUTH, first, give, ids_of, labels_of, read_csv, wait_until

from simplextune.app.llm.client import KEY_VARIABLE, Server
from simplextune.app.project.state import ConflictError


@pytest.fixture
def llm():
    with FakeLLM(lambda request: json.dumps({"category": TRUTH[request.text]})) as llm:
        yield llm


def ask(project, llm, model="tiny", sample=6):
    run = project.teacher.prepare(Server(llm.url, model), sample=sample)
    project.teacher.start(run, run.plan.notice).join()


def answers_of(project):
    snapshot = project.snapshot
    return {snapshot.rows.texts[i]: snapshot.names(ids) for i, ids in snapshot.teacher.items()}


def test_no_text_goes_to_another_host_without_a_yes_to_that_very_plan(project, llm):
    remote = Server(llm.url, "tiny:cloud")
    smaller, run = project.teacher.prepare(remote, sample=2), project.teacher.prepare(remote)
    for agreed_to in (None, smaller.plan.notice):
        with pytest.raises(ConflictError, match="Nothing was sent"):
            project.teacher.start(run, agreed_to)
    assert llm.requests == []


def test_answers_are_no_labels_and_follow_the_categories(project, llm, open_project, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "a-secret-key")
    ask(project, llm)
    given = {text: TRUTH[text] for text in llm.texts}
    assert (answers_of(project), labels_of(project), len(given)) == (given, {}, 6)
    ids = ids_of(project)
    project.edit_category(ids["fruit"], "food")
    project.remove_category(ids["tools"], merge_into=ids["birds"])
    moved = {"fruit": "food", "tools": "birds", "birds": "birds"}
    assert answers_of(project) == {text: moved[name] for text, name in given.items()}
    project.undo()
    project.undo()
    project.forget_answers()
    assert answers_of(project) == {}
    project.undo()
    project.close()
    assert answers_of(open_project()) == given
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert not any(b"a-secret-key" in path.read_bytes() for path in files)


def test_a_stopped_round_keeps_its_answers_and_the_next_pays_for_none_twice(project, llm):
    truthful, go_on = llm.reply, threading.Event()
    llm.reply = lambda request: (len(llm.requests) < 3 or go_on.wait(60)) and truthful(request)
    worker = project.teacher.start(project.teacher.prepare(Server(llm.url, "tiny"), sample=6))
    wait_until(lambda: len(llm.requests) == 3)
    project.teacher.stop()
    assert (len(answers_of(project)), project.teacher.running) == (2, None)
    go_on.set()
    worker.join()
    ask(project, llm)
    assert sorted(llm.texts) == sorted(answers_of(project))


def test_another_models_answers_replace_the_first_unless_it_fails(project, llm):
    ask(project, llm)
    ask(project, llm, "second", sample=2)
    llm.reply = lambda _: failed(401)
    ask(project, llm, "third")
    assert project.teacher.error
    assert len(answers_of(project)) == 2
    assert project.snapshot.state.settings["teacher"] == {"model": "second", "host": "127.0.0.1"}


def test_a_disagreement_is_first_in_review_and_an_audit_shows_no_answer(project, llm):
    ask(project, llm, sample=None)
    text = list(TRUTH)[4]
    give(project, first(9) | {text: "birds"})
    top, *rest = project.browse.review()[0]
    assert (top.text, top.teacher) == (text, [ids_of(project)[TRUTH[text]]])
    assert not any(row.teacher for row in rest)
    assert project.browse.next_row().teacher
    project.draw_audit(5)
    assert project.browse.next_audit_row().teacher is None


def test_with_no_labels_the_page_and_the_download_follow_the_answers(project, llm, tmp_path):
    ask(project, llm, sample=None)
    ids, rows = ids_of(project), project.snapshot.rows
    guesses = [project.browse.row(key).guess for key in rows.keys]
    assert guesses == [[ids[TRUTH[text]]] for text in rows.texts]
    project.train()
    project.results.save_table(tmp_path / "out.csv")
    found = [
        (x["label"], x["llm_label"], x["label_source"]) for x in read_csv(tmp_path / "out.csv")
    ]
    assert found == [(name, name, "model") for name in TRUTH.values()]
    summary = project.results.summary().whole
    assert (summary.known, summary.is_guess, project.learner.trained.manifest_.rows) == (0, True, 0)
