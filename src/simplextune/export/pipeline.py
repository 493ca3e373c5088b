"""`pipeline`: a checkpoint for transformers' text-classification pipeline, head included."""

from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer, normalizers, processors
from torch import Tensor

from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.pretrained import load_model, load_tokenizer
from simplextune.errors import InputError
from simplextune.export import stock_head
from simplextune.export.estimator_source import ReadoutSource
from simplextune.export.reference import ReferenceBatch
from simplextune.export.source import UNMERGEABLE, ExportSource
from simplextune.tasks.texts import sides_of

USAGE = 'It runs in transformers.pipeline("text-classification", folder, truncation=True).'
_ELSEWHERE = "Export to onnx or bundle."


def write(source: ExportSource, folder: Path) -> list[str]:
    if not isinstance(source, ReadoutSource):
        raise InputError(
            "The pipeline format is for a classifier or a regressor. Export to merged."
        )
    source.refuse(UNMERGEABLE)
    if reason := stock_head.obstacle(source):
        raise InputError(f"transformers' classifier cannot hold this model: {reason}. {_ELSEWHERE}")
    model = source.tuned()
    tensors = stock_head.add_head(source, model)
    classifier = transformers.AutoModelForSequenceClassification.from_config(model.config)
    prefix = f"{classifier.base_model_prefix}."
    own = {name: tensors[name.removeprefix(prefix)] for name in classifier.state_dict()}
    classifier.load_state_dict(own)
    classifier.save_pretrained(folder)
    _tokenizer(source).save_pretrained(folder)
    source.model_class = type(classifier)
    return [USAGE, check(source, folder)]


def check(source: ReadoutSource, folder: Path) -> str:
    """Raise unless the stock classifier and tokenizer in `folder` give the model's scores."""
    written = Checkpoint(str(folder), "sha256:")
    model = load_model(transformers.AutoModelForSequenceClassification, written)[0].eval()
    tokenizer = load_tokenizer(written)

    def scores(batch: ReferenceBatch) -> Tensor:
        sides = map(list, zip(*map(sides_of, batch.texts), strict=True))
        inputs = tokenizer(*sides, padding=True, truncation=True, return_tensors="pt")
        logits, activation = model(**inputs).logits, source.task.activation
        return {"softmax": logits.softmax(1), "sigmoid": logits.sigmoid(), None: logits}[activation]

    return source.check(scores, _ELSEWHERE)


def _tokenizer(source: ReadoutSource) -> Any:
    """A tokenizer that adds the prompt and lowers the case itself, since a pipeline does not."""
    stock, prompt = source.tokenizer, source.prompts()[0]
    backend = Tokenizer.from_str(stock.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    if source.conventions.lower_case:
        steps = [normalizers.Lowercase(), backend.normalizer]
        backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    if prompt:
        *before, end = backend.encode(prompt.rstrip()).ids
        special = {"start": before, "end": [end]}
        backend.post_processor = processors.TemplateProcessing(
            "start $A end",
            "start $A end $B:1 end:1",
            [
                {"id": name, "ids": ids, "tokens": list(map(backend.id_to_token, ids))}
                for name, ids in special.items()
            ],
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=source.max_length,
        model_input_names=stock.model_input_names,
        truncation_side=stock.truncation_side,
        **stock.special_tokens_map,
    )
