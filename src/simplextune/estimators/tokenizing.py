"""From texts to the rows of tokens that a head reads, the same way in `fit` and `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.templates import fill_template
from simplextune.tasks import Text
from simplextune.tasks.texts import report_truncated
from simplextune.training.model import Row


@dataclass
class RowTokenizer:
    """Tokenises rows, and counts the texts that it has seen and that it has truncated.

    With `compare`, the two texts of a pair are tokenised separately.
    """

    backbone: Backbone
    max_length: int
    compare: bool = False
    template: str | None = None
    seen: int = 0
    truncated: int = 0

    def __call__(self, texts: Sequence[Text]) -> list[Row]:
        if self.compare:
            texts = [side for pair in texts for side in pair]
        if self.template is None:
            tokens, truncated = self.backbone.tokenize(texts, self.max_length)
        else:
            tokens, truncated = fill_template(self.backbone, self.template, texts, self.max_length)
        self.seen += len(texts)
        self.truncated += truncated
        if self.compare:
            return list(zip(tokens[::2], tokens[1::2], strict=True))
        return [(text,) for text in tokens]

    def report(self) -> None:
        """Tell the user how many texts were truncated, if any were."""
        report_truncated(self.truncated, self.seen, self.max_length)
