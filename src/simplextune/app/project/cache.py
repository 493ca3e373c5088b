"""Frozen embeddings on disk, by text, so that no text is embedded twice."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from simplextune.errors import notify

FILE_NAME = "embeddings.sqlite"


class EmbeddingCache:
    """An SQLite cache of embeddings. Its errors are not fatal, since it can be recomputed.

    `encoder` is the `Encoder.name`. Embeddings that another encoder stored are not returned.
    """

    def __init__(self, folder: Path, encoder: str) -> None:
        self._path, self._encoder = folder / FILE_NAME, encoder

    def read(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each key and its embedding. A damaged cache is deleted."""
        try:
            with closing(self._connect()) as db:
                query = "SELECT key, vector FROM embeddings WHERE encoder = ?"
                for key, vector in db.execute(query, (self._encoder,)):
                    yield key, np.frombuffer(vector, "<f2")
        except sqlite3.Error as error:
            if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                with suppress(OSError):
                    self._path.unlink()

    def add(self, keys: Sequence[str], vectors: np.ndarray) -> None:
        rows = zip(keys, vectors.astype("<f2"), strict=True)
        try:
            with closing(self._connect()) as db, db:
                values = ((self._encoder, key, vector.tobytes()) for key, vector in rows)
                db.executemany("INSERT INTO embeddings VALUES (?, ?, ?)", values)
        except sqlite3.Error as error:
            notify(f"Cannot write {self._path}: {error}. The next start will read some rows again.")

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path)
        try:
            db.execute("CREATE TABLE IF NOT EXISTS embeddings (encoder, key, vector)")
        except sqlite3.Error:
            db.close()
            raise
        return db
