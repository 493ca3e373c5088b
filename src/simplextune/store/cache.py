"""The cache on disk: one SQLite file, which any number of processes may use at once.

Using it never fails. An entry that cannot be read, or is damaged, is absent, and one that cannot be
written is dropped.
"""

import hmac
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from platformdirs import user_cache_dir

from simplextune.store.files import expand

VARIABLE = "SIMPLEXTUNE_CACHE"
MOST_BYTES = 500_000_000
MOST_IDLE_HOURS = 60 * 24
_PATIENCE = 2.0  # seconds to wait for another process
_EVICTED_AT_ONCE = 256
_NONCE_BYTES = 12

# Decryption finds what a crash has damaged, so no write need wait for the disk.
_SETUP = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
BEGIN;
"""
_SIZE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_FIND = "SELECT CAST(used AS INTEGER), CAST(value AS BLOB) FROM entries WHERE key = ?"
_EVICT = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY used LIMIT ?)"


def cache_file() -> Path | None:
    """Where the cache is, or would be. None if the user has turned it off."""
    folder = os.environ.get(VARIABLE, "")
    if folder.lower() == "off":
        return None
    # The user's folder may be shared with other programs, and a damaged file is deleted.
    return expand(folder or user_cache_dir("simplextune", appauthor=False)) / "simplextune.sqlite"


@dataclass(frozen=True)
class Cache:
    """The entries of one `secret`, as bytes by name.

    Neither the secret nor a name is stored. A plain hash of a short text could be guessed, and much
    of a text can be rebuilt from its embedding. So an HMAC of the name gives both an entry's key
    and the AES-GCM key of its value: only who has the secret and the name can find it or read it.
    """

    file: Path
    secret: bytes

    def get(self, names: Iterable[bytes]) -> dict[bytes, bytes]:
        """The values of those names that have one."""
        found, now = {}, _hour()
        with self._forgiving(), self._connect() as db:
            db.executescript(_SETUP)
            stale = []
            for name in names:
                key, cipher = self._keys(name)
                for used, value in db.execute(_FIND, [key]).fetchall():
                    with suppress(InvalidTag, ValueError, TypeError):
                        nonce, encrypted = value[:_NONCE_BYTES], value[_NONCE_BYTES:]
                        found[name] = cipher.decrypt(nonce, encrypted, None)
                        stale += [(now, key)] * (used != now)
            db.commit()  # A reader that turns writer would fail at once if another has the lock.
            db.executemany("UPDATE entries SET used = ? WHERE key = ?", stale)
            db.commit()
        return found

    def put(self, values: Mapping[bytes, bytes]) -> bool:
        """Store the values, and drop those unused for longest to make room. False if it failed."""
        rows, now = [], _hour()
        for name, value in values.items():
            (key, cipher), nonce = self._keys(name), os.urandom(_NONCE_BYTES)
            rows.append((key, now, nonce + cipher.encrypt(nonce, value, None)))
        with self._forgiving(), self._connect() as db:
            db.executescript(_SETUP)
            db.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)
            if not all(db.execute(_FIND, row[:1]).fetchone() for row in rows):
                raise sqlite3.DatabaseError("The index is out of order, which SQLite overlooks.")
            db.execute("DELETE FROM entries WHERE used < ?", [now - MOST_IDLE_HOURS])
            while db.execute(_SIZE).fetchone()[0] > MOST_BYTES:
                if not db.execute(_EVICT, [_EVICTED_AT_ONCE]).rowcount:
                    break
            db.commit()
            return True
        return False

    def _keys(self, name: bytes) -> tuple[bytes, AESGCM]:
        """An entry's key in the table, and the cipher of its value."""
        digest = hmac.digest(self.secret, name, "sha512")
        return digest[:16], AESGCM(digest[32:])

    def _connect(self) -> closing[sqlite3.Connection]:
        """A connection for one block. While one is open, Windows cannot delete the file."""
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
        return closing(sqlite3.connect(self.file, _PATIENCE))

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        """End the block quietly if the disk or the database fails. Delete a damaged database."""
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            # An operational error is a lock or a fault of the disk, unless our SQL did not fit.
            is_passing = isinstance(error, OSError | sqlite3.OperationalError)
            if not is_passing or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_ERROR:
                with suppress(OSError):
                    self.file.unlink()


def _hour() -> int:
    return int(time.time() // 3600)
