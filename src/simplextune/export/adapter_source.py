"""An attached adapter's folder, as the source of an export."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from simplextune.adapters.base import parameters_named
from simplextune.attaching.handle import attach
from simplextune.attaching.installed import InstalledAdapter
from simplextune.attaching.saved import read_adapter
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.context import ForwardContext
from simplextune.backbones.pretrained import load_config, load_tokenizer
from simplextune.errors import BackboneError, InputError
from simplextune.export.reference import LONGEST_FOR_LOGITS, ReferenceBatch, reference_texts
from simplextune.export.source import ExportSource, first_output
from simplextune.simplex import centroid
from simplextune.store import storage

_BY_HAND = "Attach it to your model, call merge(), and save that model."


class AdapterSource(ExportSource):
    """The model is built again from the class and the checkpoint that the folder names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        description, self.trained = read_adapter(path)
        self.kinds = {adapter.kind for adapter in description.adapters}
        self._untied, self._grew = description.untied, False
        origin, bundled = description.backbone, path / storage.BUNDLED_BACKBONE
        self.origin = (origin.id, origin.revision)
        self.model_class = getattr(transformers, origin.model_class or "_", None)
        if getattr(self.model_class, "main_input_name", None) != "input_ids":
            raise InputError(
                f"{path} was saved from a {origin.model_class}, and export builds only the text "
                f"models of transformers. {_BY_HAND}"
            )
        if bundled.is_dir() and not origin.id:
            self.checkpoint = locate(str(bundled.resolve()))
        elif origin.id:
            self.checkpoint = locate(origin.id, origin.revision)
        else:
            raise InputError(f"{path} was saved from a model with no checkpoint. {_BY_HAND}")
        # Trainer puts the tokenizer, with any new tokens, beside its checkpoints.
        has_tokenizer = (path / "tokenizer_config.json").is_file()
        try:
            self.tokenizer = load_tokenizer(
                Checkpoint(str(path), "sha256:") if has_tokenizer else self.checkpoint
            )
            self._options, self.resized_to = self._sizes_from_shapes()
            if labels := list(description.labels):
                self._options |= {
                    "id2label": dict(enumerate(labels)),
                    "label2id": {name: index for index, name in enumerate(labels)},
                }
            model = self.stock()
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise BackboneError(
                f'The backbone "{self.checkpoint.id}" cannot be loaded: {error}'
            ) from error

        handle = attach(model, path)
        self.references = self._references(model)
        also_trained = handle.installed.also_trained
        self.trained = {
            name: tensor.requires_grad_(False)
            for first, tensor in also_trained.tensors().items()
            for name in also_trained.aliases[first]
        }
        self.notes = self._notes_on_tokens(model, has_tokenizer)
        self.description, self.tensors = handle.installed.for_inference()
        handle.remove()
        self.parts = InstalledAdapter(model, ForwardContext(), self.description, self.tensors).parts
        self.parts = [part.requires_grad_(False) for part in self.parts]
        self.point = centroid(description.n_vertices)

    def _sizes_from_shapes(self) -> tuple[dict[str, Any], int | None]:
        """The options for loading, and any new number of tokens. Only the tensors show them."""
        config = load_config(self.checkpoint)
        options: dict[str, Any] = {}
        with torch.device("meta"):
            empty = self.model_class(config)
        tokens, tables = None, (empty.get_input_embeddings(), empty.get_output_embeddings())
        by_token = {id(x) for table in tables if table is not None for x in table.parameters()}
        for name, parameter in parameters_named(empty).items():
            if name in self.trained and (rows := len(self.trained[name])) != len(parameter):
                if id(parameter) in by_token:
                    tokens = rows
                elif "Classification" in self.model_class.__name__:
                    options |= {"num_labels": rows, "ignore_mismatched_sizes": True}
        # A causal classifier finds a text's end by this token.
        if self.classifies and config.pad_token_id is None:
            options["pad_token_id"] = padding_id(self.tokenizer)
        return options, tokens

    @property
    def classifies(self) -> bool:
        return self.model_class.__name__.endswith("ForSequenceClassification")

    def loading_options(self) -> dict[str, Any]:
        return self._options

    def check_loaded(self, missing: set[str]) -> None:
        if lacking := sorted(missing - self.trained.keys()):
            raise InputError(
                f"{lacking[0]} is neither in {self.checkpoint.id} nor saved with the adapter, so "
                "it would be random. Name its module in also_train, and train again."
            )

    def resize(self, model: Any) -> None:
        if self.resized_to is None:
            return
        before = {name: each.numel() for name, each in parameters_named(model).items()}
        tokens = len(model.get_input_embeddings().weight)
        # The default initialisation computes a covariance, for rows that are all replaced.
        model.resize_token_embeddings(self.resized_to, mean_resizing=False)
        after = parameters_named(model)
        known = {id(after[name]) for name in (after.keys() & self.trained) - {*self._untied}}
        head = model.get_output_embeddings()
        if head is not None and head.weight is model.get_input_embeddings().weight:
            # A tied layer's bias grows by zeros, whatever the initialisation.
            known.add(id(getattr(head, "bias", None)))
        for name, parameter in after.items():
            grew = parameter.numel() > before.get(name, 0)
            if grew and name not in self.trained and id(parameter) not in known:
                raise InputError(
                    f"The new tokens' rows of {name} are neither in {self.checkpoint.id} nor saved "
                    "with the adapter, so they would be random. Name its module in also_train, and "
                    "train again."
                )
        self._grew = self.resized_to > tokens

    def _notes_on_tokens(self, model: Any, has_tokenizer: bool) -> list[str]:
        notes, rows, known = [], len(model.get_input_embeddings().weight), len(self.tokenizer)
        sizes = f"The embedding table has {rows} rows, and the tokenizer {known} tokens."
        if self._grew and not has_tokenizer and known < rows:
            notes.append(
                f"{sizes} It is the backbone's. If you added tokens, run "
                f'tokenizer.save_pretrained("{self.path}"), and export again.'
            )
        if has_tokenizer and known > rows:
            notes.append(f"{sizes} New tokens' rows are saved only if also_train names the table.")
        return notes

    def _references(self, model: Any) -> list[ReferenceBatch]:
        """The outputs of the model with the adapter attached."""
        batches = reference_texts(self.tokenizer, LONGEST_FOR_LOGITS)
        try:
            references = [self._reference(model, texts) for texts in batches]
        # Each class fails in its own way on inputs that are not of its kind.
        except Exception as error:
            raise InputError(
                f"An export is checked on batches of plain texts, and a {type(model).__name__} "
                f"does not run on those ({error}). {_BY_HAND}"
            ) from error
        self.tokenizer("")  # it keeps the truncation of its last call, and would be saved with that
        return references

    def _reference(self, model: Any, texts: list[Any]) -> ReferenceBatch:
        # The tokenizer's own truncation keeps the end token, at which T5's classifier reads a text.
        encoded = self.tokenizer(texts, truncation=True, max_length=LONGEST_FOR_LOGITS)
        rows = [torch.tensor(ids) for ids in encoded["input_ids"]]
        padding = model.config.pad_token_id
        padding = padding_id(self.tokenizer) if padding is None else padding
        inputs = {
            "input_ids": pad_sequence(rows, batch_first=True, padding_value=padding),
            "attention_mask": pad_sequence([x.new_ones(len(x)) for x in rows], batch_first=True),
        }
        if model.config.is_encoder_decoder and not self.classifies:
            inputs |= {f"decoder_{name}": tensor[:, :4] for name, tensor in inputs.items()}
        if getattr(model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = (inputs["attention_mask"].cumsum(dim=1) > 4).long()
        return ReferenceBatch(texts, inputs, first_output(model, inputs))

    def metadata(self) -> dict[str, Any]:
        return super().metadata() | {"type": "adapter"}


def padding_id(tokenizer: Any) -> int:
    """The padding token's id, or else the one with which a causal model's users pad."""
    padding = tokenizer.pad_token_id
    return (tokenizer.eos_token_id or 0) if padding is None else padding
