from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from simplextune.errors import (
    Notice,
    SimplextuneWarning,
    collect_notices,
    merge_notices,
    notify,
)

pytestmark = pytest.mark.filterwarnings("error::simplextune.errors.SimplextuneWarning")


def test_notice_is_a_warning_only_where_nothing_collects_it():
    with pytest.raises(KeyError), collect_notices() as notices:
        notify("First.")
        raise KeyError
    with pytest.warns(SimplextuneWarning, match="^3 of 1,024 texts were cut.$"):
        notify("texts were cut.", count=3, total=1024)
    assert notices == [Notice("First.")]


def test_threads_collect_only_their_own_notices():
    both_inside = Barrier(2, timeout=30)

    def work(name):
        with collect_notices() as notices:
            both_inside.wait()
            notify(name)
            both_inside.wait()
        return notices

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, "ab")) == [[Notice("a")], [Notice("b")]]


def test_inner_block_keeps_its_notices_unless_it_forwards_them():
    with collect_notices() as outer:
        with collect_notices():
            notify("Kept.")
        with collect_notices(forward=True) as inner:
            notify("Forwarded.")
    assert outer == inner == [Notice("Forwarded.")]


def test_merging_adds_counts_and_drops_repeats():
    notices = [Notice("were cut.", 900, 1024), Notice("Once."), Notice("were cut.", 200, 300)]
    assert list(map(str, merge_notices([*notices, Notice("Once.")]))) == [
        "1,100 were cut.",
        "Once.",
    ]
