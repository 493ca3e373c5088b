import os
import sqlite3
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from simplextune.store import cache
from simplextune.store.cache import Cache, cache_file

VALUES = {b"name %d" % number: b"value %d " % number * 200 for number in range(50)}


@pytest.fixture
def kept(tmp_path):
    kept = Cache(tmp_path / "new" / "cache.sqlite", b"a secret")
    assert kept.put(VALUES)
    return kept


def test_values_come_back_by_their_names_and_their_secret(kept):
    assert kept.put({b"empty": b""})
    assert kept.get([*VALUES, b"empty", b"absent"]) == VALUES | {b"empty": b""}
    assert Cache(kept.file, b"another secret").get(VALUES) == {}


def test_the_file_shows_no_name_no_secret_and_no_value(kept):
    content = kept.file.read_bytes()
    assert not any(part in content for part in (b"name 1", b"secret", b"value 1"))
    assert sys.platform == "win32" or stat.S_IMODE(kept.file.parent.stat().st_mode) == 0o700


def test_a_value_that_is_stored_again_is_encrypted_afresh(kept):
    def stored():
        with closing(sqlite3.connect(kept.file)) as db:
            return set(db.execute("SELECT value FROM entries"))

    before = stored()
    kept.put(VALUES)
    assert len(before | stored()) == 2 * len(VALUES)


def test_what_was_used_longest_ago_makes_room(kept, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 200_000)
    monkeypatch.setattr(cache, "_EVICTED_AT_ONCE", 4)
    start = cache._hour()
    for hour in range(1, 30):
        monkeypatch.setattr(cache, "_hour", lambda hour=hour: start + hour)
        assert kept.get([b"name 0"])
        kept.put({b"%d %d" % (hour, number): bytes(2000) for number in range(10)})
    assert list(kept.get([*VALUES, b"1 0", b"29 0"])) == [b"name 0", b"29 0"]
    assert kept.file.stat().st_size < 250_000


def test_what_is_long_unused_is_dropped(kept, monkeypatch):
    later = cache._hour() + cache.MOST_IDLE_HOURS + 1
    monkeypatch.setattr(cache, "_hour", lambda: later)
    kept.put({b"new": b"value"})
    assert list(kept.get([*VALUES, b"new"])) == [b"new"]


@pytest.mark.parametrize("start", [0, 100, 4096, 9000, 20_000, 60_000])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_damaged_file_gives_no_wrong_value_and_mends(kept, start, is_cut):
    content = kept.file.read_bytes()
    kept.file.write_bytes(
        content[:start] + (b"\x07" * 3000 + content[start + 3000 :]) * (not is_cut)
    )
    assert kept.get(VALUES).items() <= VALUES.items()
    assert kept.put(VALUES) or kept.put(VALUES)
    assert kept.get(VALUES) == VALUES


def test_a_value_under_the_wrong_key_is_absent(kept):
    with closing(sqlite3.connect(kept.file)) as db, db:
        db.execute("UPDATE entries SET value = (SELECT value FROM entries WHERE rowid = 1)")
    assert kept.get(VALUES) == {b"name 0": VALUES[b"name 0"]}


@pytest.mark.parametrize(
    "fault", ["query_only = ON", "max_page_count = 1"], ids=["read-only", "full"]
)
def test_a_disk_that_takes_no_more_is_still_read(kept, monkeypatch, fault):
    later = cache._hour() + 1
    monkeypatch.setattr(cache, "_hour", lambda: later)
    monkeypatch.setattr(cache, "_SETUP", f"PRAGMA {fault};{cache._SETUP}")
    assert not kept.put({b"new": bytes(100_000)})
    assert kept.get([*VALUES, b"new"]) == VALUES


def test_a_folder_that_cannot_be_made_holds_nothing(kept):
    nowhere = Cache(kept.file / "cache.sqlite", b"a secret")
    assert not nowhere.put(VALUES)
    assert nowhere.get(VALUES) == {}


def test_a_lock_that_is_never_released_loses_nothing(kept, monkeypatch):
    monkeypatch.setattr(cache, "_PATIENCE", 0.01)
    with closing(sqlite3.connect(kept.file)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert not kept.put({b"new": b"value"})
        assert kept.get(VALUES) == {}
    assert kept.get(VALUES) == VALUES


def test_writers_at_once_keep_each_others_values(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_PATIENCE", 60)
    shared = Cache(tmp_path / "cache.sqlite", b"a secret")
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda x: shared.put({x: VALUES[x]}) and shared.get([x]), VALUES))
    assert shared.get(VALUES) == VALUES


def test_the_variable_moves_the_cache_or_turns_it_off(monkeypatch, tmp_path):
    assert os.environ[cache.VARIABLE] == "off"  # so no other test touches the user's cache
    assert cache_file() is None
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path))
    assert cache_file().parent == tmp_path
    monkeypatch.delenv(cache.VARIABLE)
    assert "simplextune" in cache_file().parts
