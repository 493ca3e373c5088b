import pytest

from simplextune.app.parsing.non_answers import is_bare_no, is_non_answer


@pytest.mark.parametrize(
    "text",
    ["n/a", " N.A. ", ".", "-", "???", "", "xxx", "No comment!", "idk", "I don\u2019t know",
     "k.A.", "Weiss nicht", "no se", "Je ne sais pas.", "n.v.t.", "不知道。"],
)  # fmt: skip
def test_non_answers(text):
    assert is_non_answer(text)
    assert not is_bare_no(text)


@pytest.mark.parametrize(
    "text", ["Slow", "Refund", "ok", "10", "👍", ":(", "$$$", "慢", "No parking", "idk, too slow"]
)
def test_short_answers(text):
    assert not is_non_answer(text)
    assert not is_bare_no(text)


@pytest.mark.parametrize("text", ["Nothing.", "no", "None", "Nope", "Rien", "特になし"])
def test_a_bare_no_is_told_apart(text):
    assert is_bare_no(text)
    assert not is_non_answer(text)
