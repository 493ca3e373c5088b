from datetime import date, datetime

import pytest

from simplextune.app.tables.table import FileInfo, Table
from simplextune.app.workflow.grouping import group_rows
from simplextune.errors import InputError


def grouped(cells):
    table = Table(FileInfo("t.csv"), ["x"], ["x"], [[x] for x in cells], list(range(len(cells))))
    return group_rows(table, "x")


@pytest.mark.parametrize(
    "cells",
    [
        [datetime(2025, 1, 2, 9, 30), date(2024, 12, 31), None],
        ["2025-01-02T09:30:00+01:00", "2024/12/31", ""],
        ["2025-01", "2024-12", ""],
        ["02/01/2025", "31/12/2024 23:59", ""],
        ["1/2/25", "12/31/24", ""],
        ["02.01.2025", "03.12.2024", ""],
        ["02/Jan/25 9:30 AM", "31/Dec/24 1:00 PM", ""],
        ["January 2, 2025", "Dec 2024", ""],
        ["Jan-25", "Dec-24", ""],
        ["01/2025", "12/2024", ""],
        [20250102, 20241231, None],
    ],
)
def test_dates_as_programs_write_them_become_months_in_order(cells):
    found = grouped(cells)
    assert found.by_month
    assert list(found.members.items()) == [("2024-12", [1]), ("2025-01", [0]), ("(no date)", [2])]


def test_dates_that_can_be_read_two_ways_are_refused():
    with pytest.raises(InputError, match="day or the month first"):
        grouped(["01/02/2025", "03/04/2025"])


def test_other_values_are_grouped_whatever_their_case_and_numbers_are_sorted():
    found = grouped(["West", "", "May", " west"])
    assert not found.by_month
    assert list(found.members.items()) == [("West", [0, 3]), ("May", [2]), ("(blank)", [1])]
    assert list(grouped([10, 9, 2025]).members) == ["9", "10", "2025"]
