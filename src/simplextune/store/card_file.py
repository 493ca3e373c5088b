"""Which file a model card may be written to. Text that a person wrote or edited is never replaced.

A card ends with a checksum of its own text, which tells an untouched card from an edited one.
"""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

# The first is the one that the Hub shows. The second is for a folder that has its own README.
NAMES = ("README.md", "README.simplextune.md")
_LAST_LINE = "<!-- Written by simplextune. A save replaces this file unless it was edited. {} -->\n"
_SIGNED = re.compile(b"(.*)" + re.escape(_LAST_LINE).encode().replace(rb"\{\}", rb"(\w+)"), re.S)


def signed(card: str) -> bytes:
    """The bytes of a card's file: its text, then a last line with the text's checksum."""
    text = card.encode(errors="replace") + b"\n"
    return text + _LAST_LINE.format(_checksum(text)).encode()


def is_unedited(content: bytes) -> bool:
    """Whether `signed` wrote this. Git on Windows may have changed the line endings."""
    parts = _SIGNED.fullmatch(content.replace(b"\r\n", b"\n"))
    return parts is not None and _checksum(parts[1]) == parts[2].decode()


def existing(folder: Path) -> dict[str, bytes]:
    """The content of each of `NAMES` in a folder. A symlink or an unreadable entry gives b""."""
    found = {}
    for name in NAMES:
        try:
            found[name] = b"" if (folder / name).is_symlink() else (folder / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            found[name] = b""
    return found


def replaceable(files: Mapping[str, bytes]) -> list[str]:
    """Those of `NAMES` that are absent or hold an unedited card. A new card uses the first."""
    return [name for name in NAMES if name not in files or is_unedited(files[name])]


def _checksum(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]
