"""From texts to the rows of tokens that a head reads, the same way in `fit` and `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass

from simplextune.backbones.backbone import Backbone, Text
from simplextune.backbones.templates import fill_template
from simplextune.training.model import Row


@dataclass
class Reader:
    """Tokenises, and counts the texts that it has had to cut."""

    backbone: Backbone
    max_length: int
    compare: bool = False
    template: str | None = None
    cut: int = 0

    def __call__(self, texts: Sequence[Text]) -> list[Row]:
        if self.template is not None:
            tokens, cut = fill_template(self.backbone, self.template, texts, self.max_length)
        elif self.compare:
            sides = [side for pair in texts for side in pair]
            tokens, cut = self.backbone.tokenize(sides, self.max_length)
        else:
            tokens, cut = self.backbone.tokenize(texts, self.max_length)
        self.cut += cut
        if self.compare:
            return list(zip(tokens[::2], tokens[1::2], strict=True))
        return [(text,) for text in tokens]
