"""The packages that only the experiments need."""

from importlib.util import find_spec

from simplextune.errors import InputError

_EXTRA_OF = {"matplotlib": "bench", "sacrebleu": "bench", "distributed": "cluster"}


def require(*packages: str) -> None:
    """Raise, naming the extra to install, unless every package is here."""
    if missing := [name for name in packages if find_spec(name) is None]:
        extras = ",".join(sorted({_EXTRA_OF[name] for name in missing}))
        raise InputError(
            f'This needs {" and ".join(missing)}. Run: pip install "simplextune[{extras}]"'
        )
