"""Simulations of a full disk, and of Windows' refusal to move a memory-mapped file."""

import gc
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

MAPS = Path("/proc/self/maps")


@contextmanager
def size_limit(size):
    """As `ulimit -f`: no file can grow beyond `size` bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with patch.object(sys, "dont_write_bytecode", True):  # or an import leaves half a .pyc
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def mapped_files_block_renames():
    """Refuse to rename a path that is or holds a mapped file. No garbage collection helps."""
    if not MAPS.exists():
        pytest.skip("only Linux lists a process's mapped files")
    renamed = []

    def rename(source, target):
        renamed.append(source)
        if str(source) in MAPS.read_text():
            raise PermissionError(13, "Access is denied")
        os.replace(source, target)  # noqa: PTH105

    gc.disable()
    try:
        with patch.object(Path, "replace", rename):
            yield
    finally:
        gc.enable()
    assert renamed
