"""The command line: `app` lists the commands, each of which declares its own options."""

from collections.abc import Sequence

from simplextune.app.cli.terminal import print_notices, say
from simplextune.errors import SimplextuneError

__all__ = ["main"]

# What an install from requirements-runtime.txt leaves out, by module and by package.
_NOT_IN_RUNTIME = {"sklearn": "scikit-learn"} | {
    name: name
    for name in ("torch", "transformers", "scipy", "pandas", "pyarrow", "jinja2", "cryptography")
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        from simplextune.app.cli.app import app

        with print_notices():
            # On Windows, Typer would expand the * and ? of every argument, as in a column "Why?".
            app(arguments, prog_name="simplextune", windows_expand_args=False)
    except SystemExit as end:  # How Typer ends, also after Ctrl-C and on a closed pipe.
        return int(end.code or 0)
    except SimplextuneError as error:
        say(f"Error: {error}")
        return 2
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _NOT_IN_RUNTIME:
            raise
        say(
            f"Error: This needs {_NOT_IN_RUNTIME[package]}, which is not installed. Install that, "
            "or all of simplextune with `pip install .` in its folder."
        )
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
