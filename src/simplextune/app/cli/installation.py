"""The commands for the files that simplextune itself keeps."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import simplextune
from simplextune.app.cli.terminal import say, show
from simplextune.errors import OutputError, count
from simplextune.store.files import atomic_file, expand


def examples(
    folder: Annotated[str, Argument(metavar="[DIR]", help="It may be new.")] = "examples",
) -> None:
    """Copy the example sheets into DIR. A file that is there already is kept."""
    package = Path(simplextune.__file__).parent
    # A wheel has them inside the package, and a clone at its root.
    source = next(
        x / "examples" for x in (package, package.parents[1]) if (x / "examples").is_dir()
    )
    files = [
        x for x in source.iterdir() if x.is_file() and not expand(Path(folder, x.name)).exists()
    ]
    for file in files:
        with atomic_file(Path(folder, file.name)) as draft:
            draft.write_bytes(file.read_bytes())
    say(f"Wrote {count(len(files), 'file')}. Try: simplextune label {Path(folder, 'inbox.csv')}")


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete it. Only time is lost.")] = False,
) -> None:
    """Show where predict, suggest and summarize cache their results."""
    from simplextune.store.cache import VARIABLE, cache_file

    if (file := cache_file()) is None:
        say(f"There is no cache, because {VARIABLE} is off.")
        return
    try:
        if clear:
            file.unlink(missing_ok=True)
        size = file.stat().st_size if file.exists() else 0
    except OSError as error:
        raise OutputError(
            f"Cannot {'delete' if clear else 'read'} {file}: {error.strerror}. "
            "Try again when no other simplextune is running."
        ) from None
    show(f"{file} ({size / 1e6:,.0f} MB)")
