"""The backbones that have a short name, and the choice between them by the texts' language."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from simplextune.errors import notify
from simplextune.tasks.cleaning import message_of
from simplextune.tasks.texts import Text, sides_of

# A recipe's backbone, where the texts are to decide it.
BY_LANGUAGE = "auto"
NAMED_BACKBONES = {
    "fast": "sentence-transformers/all-MiniLM-L6-v2",
    "balanced": "intfloat/e5-small-v2",
    "accurate": "sentence-transformers/all-mpnet-base-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
# An encoder whose mistakes differ from a backbone's. It teaches during a fit, and is not saved.
SECOND_ENCODERS = {NAMED_BACKBONES["balanced"]: NAMED_BACKBONES["fast"]}

# The English backbone is the better one while less than this share of the text is not English.
_FOREIGN_SHARE = 0.2
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 300, 300


def choose_backbone(texts: Sequence[Text]) -> str:
    """The id of the default backbone for these texts, with a notice if they are not English."""
    if is_english(texts):
        return NAMED_BACKBONES["balanced"]
    chosen = NAMED_BACKBONES["multilingual"]
    notify(f"These texts are not all in English, so the multilingual backbone is used: {chosen}.")
    return chosen


def is_english(texts: Sequence[Text]) -> bool:
    """Whether a sample of the messages is English, counting each by length and certainty."""
    foreign = total = 0.0
    for text in texts[:: -(-len(texts) // _SAMPLE_TEXTS) or 1]:
        message = " ".join(map(message_of, sides_of(text)))
        start = message[:_SAMPLE_CHARACTERS].encode(errors="replace")
        language, probability = _identifier().classify(start.decode())
        # A word or two fits many languages, and then counts for next to nothing.
        weight = len(start) * probability**2
        foreign, total = foreign + weight * (language not in ("en", "zxx")), total + weight
    return foreign <= _FOREIGN_SHARE * (total + 1)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
