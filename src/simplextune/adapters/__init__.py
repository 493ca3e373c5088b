"""The kinds of adapter, one file each."""

from collections.abc import Sequence
from typing import Any

from simplextune.adapters.base import Adapter
from simplextune.adapters.bottleneck import Bottleneck
from simplextune.adapters.full import Full
from simplextune.adapters.lora import LoRA
from simplextune.adapters.prefix import Prefix
from simplextune.adapters.unipelt import UniPELT
from simplextune.errors import InputError

KINDS: dict[str, type[Adapter]] = {
    kind.kind: kind for kind in (LoRA, Prefix, Bottleneck, UniPELT, Full)
}

AdapterChoice = str | Adapter | Sequence[str | Adapter]


def resolve_adapters(choice: AdapterChoice, presets: Sequence[Adapter] = ()) -> list[Adapter]:
    """Validated copies of the chosen adapters.

    A name such as "lora" means the adapter of that kind in `presets`, or else its default settings.
    """
    by_name = {name: kind() for name, kind in KINDS.items()} | {each.kind: each for each in presets}
    wanted = choice.lower().split("+") if isinstance(choice, str) else choice
    adapters = []
    for each in wanted if isinstance(wanted, Sequence) else [wanted]:
        adapter = by_name.get(each.strip()) if isinstance(each, str) else each
        if not isinstance(adapter, Adapter):
            raise InputError(
                f"There is no adapter {each!r}. Choose from: {', '.join(KINDS)}, lora+prefix."
            )
        adapters.append(adapter.checked())
    if not adapters or len({each.kind for each in adapters}) < len(adapters):
        raise InputError("Give at least one adapter, and at most one of each kind.")
    if len(adapters) > 1 and (alone := [each.kind for each in adapters if each.alone]):
        raise InputError(f'"{alone[0]}" cannot be combined with another adapter. Give it alone.')
    return adapters


def adapter_to_json(adapter: Adapter) -> dict[str, Any]:
    """Every setting of an adapter, with its kind."""
    return {"kind": adapter.kind, **adapter.get_params()}


def adapter_from_json(saved: dict[str, Any]) -> Adapter:
    """The inverse of `adapter_to_json`."""
    settings = dict(saved)
    kind = settings.pop("kind", None)
    if kind not in KINDS:
        raise InputError(f"There is no adapter {kind!r}.")
    return KINDS[kind].parse(settings)
