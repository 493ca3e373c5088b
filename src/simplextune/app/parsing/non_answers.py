"""Texts that only decline to answer, such as "n/a". They need no model, and count in no share."""
# ruff: noqa: RUF001

import re
import unicodedata

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.label_cells import label_key


def is_non_answer(text: str) -> bool:
    """Whether the text only declines to answer, as "n/a", ".", "no comment" and "idk" do.

    Emoji, numbers and a bare "no" or "nothing" are answers: see `is_bare_no`.
    """
    if len(text) > _LONGEST_PHRASE and len(text := text.strip()) > _LONGEST_PHRASE:
        return False
    key = _phrase_key(text)
    if not key:
        return not _EMOTICON.search(text)
    return key in _NON_ANSWERS or set(key) == {"x"}


def is_bare_no(text: str) -> bool:
    """Whether the text is only "no", "none" or "nothing", in one of the common languages.

    That answers "What could be better?", but not "What is your message about?". Only the
    categories or the user's labels can tell which was asked.
    """
    return len(text) <= _LONGEST_PHRASE and _phrase_key(text) in _BARE_NO


def has_place_for_no(code_book: CodeBook) -> bool:
    """Whether it has a name such as "Nothing to improve", or an example such as "No, all fine"."""
    starts = [re.split(r"[,.;!]", example)[0] for each in code_book for example in each.examples]
    for name in code_book.names:
        starts += [] if label_key(name).startswith("none of") else name.split()[:1]
    return any(map(is_bare_no, starts))


def category_for_them(code_book: CodeBook) -> str | None:
    """A category that is named like a non-answer. "X" and "-" are only short names."""
    worded = (name for name in code_book.names if sum(map(str.isalpha, name)) > 2)
    return next(filter(is_non_answer, worded), None)


def _phrase_key(text: str) -> str:
    """The text without case, accents, spaces and punctuation."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in letters if unicodedata.category(each)[0] in "LNS")


def _phrases(listed: str) -> frozenset[str]:
    return frozenset(map(_phrase_key, listed.split(",")))


_LONGEST_PHRASE = 40
_EMOTICON = re.compile(r"[:;]['-]?[()/]")
_NON_ANSWERS = _phrases(
    """n/a, nan, null, blank, not applicable, does not apply, no comment, no comments, n/c,
    no further comment, no further comments, no other comments, no additional comments, no answer,
    no response given, no opinion, no idea, idk, dk, dunno, don't know, I don't know, do not know,
    I do not know, not sure, I'm not sure, I am not sure, unsure, can't say, prefer not to say,
    nothing to add, nothing to say, nothing else to add, nothing more to add, asdf, asdfg, qwerty,
    k. A., keine Angabe, keine Angaben, kein Kommentar, keine Ahnung, weiß nicht, ich weiß nicht,
    ich weiß es nicht, entfällt, keine Anmerkungen, sans objet, sans commentaire, sans commentaires,
    pas de commentaire, pas de commentaires, aucun commentaire, sans avis, je ne sais pas,
    ne sais pas, je sais pas, nsp, jsp, aucune idée, néant, rien à ajouter, no aplica, ns/nc, no sé,
    no lo sé, ni idea, sin comentario, sin comentarios, ningún comentario, não sei, não se aplica,
    sem comentário, sem comentários, nada a declarar, non so, non lo so, non saprei,
    nessun commento, n.v.t., geen commentaar, geen idee, geen mening, geen opmerkingen, weet niet,
    weet ik niet, vet inte, vet ej, vet ikke, ved ikke, ingen kommentar, en tiedä, nie wiem,
    nie dotyczy, bez komentarza, nevím, bilmiyorum, yorum yok, не знаю, без комментариев,
    нет комментариев, затрудняюсь ответить, 不知道, 不清楚, 无可奉告, 不适用, 无评论, わからない,
    わかりません, 分からない, ノーコメント, 該当なし, 모름, 모르겠습니다, 해당 없음,
    لا أعرف, لا تعليق"""
)
_BARE_NO = _phrases(
    """no, nope, nah, none, nil, nothing, nothing else, nothing really, not really, no thanks,
    no thank you, nein, nichts, nix, keine, non, rien, aucun, aucune, RAS, rien à dire,
    rien à signaler, nada, ninguno, ninguna, não, nenhum, nenhuma, niente, nulla, nessuno, nee,
    niets, niks, geen, nej, nei, inget, ingenting, nie, nic, brak, yok, hayır, нет, ничего, 无, 無,
    没有, 沒有, なし, 特になし, ありません, 特にありません, 없음, 없습니다, لا, لا شيء"""
)
