from datetime import date, datetime

import numpy as np
import pytest

from simplextune.app.tables.table import FileInfo, Table
from simplextune.app.workflow.grouping import group_rows
from simplextune.errors import InputError


def groupings(**columns):
    names, rows = list(columns), list(map(list, zip(*columns.values(), strict=True)))
    return group_rows(Table(FileInfo("t.csv"), names, names, rows, list(range(len(rows)))), names)


def grouped(cells):
    return groupings(x=cells)[0]


def members(grouping):
    return [(name, np.flatnonzero(rows).tolist()) for name, rows in grouping.members.items()]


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
        [202501, "Dec '24", None],
        ["Mon 13/01/2025", "Tuesday, 31 December 2024 at 09:00", None],
        ["2025\u5e741\u67082\u65e5", "12.2024", None],
        [date(2025, 1, 2), 45657, None],
    ],
)
def test_dates_as_programs_write_them_become_months_in_order(cells):
    found = grouped(cells)
    assert found.is_months
    assert members(found) == [("2024-12", [1]), ("2025-01", [0]), ("(no date)", [2])]


def test_files_may_write_their_dates_differently(said):
    stamps = [datetime(2025, 1, 3, 9, x) for x in range(60)]
    found = grouped([*stamps, "13/02/2025", "01/03/2025", "unknown"])
    assert members(found)[1:] == [("2025-02", [60]), ("2025-03", [61]), ("(no date)", [62])]
    assert said("1 row under (no date)")


@pytest.mark.parametrize(
    "cells", [["12-Mar", "2-Apr"], ["2024/25"], ["101112"], ["1.5", "2025.5"], ["A", "1/2/24"]]
)
def test_values_that_give_no_year_and_month_stay_as_they_are(cells):
    assert list(grouped(cells).members) == cells


def test_dates_that_can_be_read_two_ways_are_refused():
    with pytest.raises(InputError, match="day or the month first"):
        grouped(["01/02/2025", "03/04/2025"])


def test_other_values_are_grouped_whatever_their_case_and_numbers_are_sorted():
    found = grouped(["West", "", "May", " west"])
    assert not found.is_months
    assert members(found) == [("West", [0, 3]), ("May", [2]), ("(blank)", [1])]
    assert list(grouped([10, 9, 2025]).members) == ["9", "10", "2025"]


@pytest.mark.parametrize("cells", [["a|b", "B", "", "none"], [["a", "b"], ["b"], None, []]])
def test_a_column_of_several_labels_makes_a_group_for_each(cells):
    found = grouped(cells)
    assert members(found) == [("a", [0]), ("b", [0, 1]), ("none", [3]), ("(blank)", [2])]


def test_a_value_with_a_comma_stays_whole():
    assert list(grouped(["Leeds, North", "York, South"]).members) == ["Leeds, North", "York, South"]


def test_two_columns_group_alone_and_together_and_a_month_follows_its_own_group():
    date, ward, both = groupings(date=["2025-01", "2025-02", "2025-02"], ward=["A", "A", "B"])
    assert (date.name, ward.name, both.name) == ("date", "ward", "ward / date")
    assert members(both) == [("A / 2025-01", [0]), ("A / 2025-02", [1]), ("B / 2025-02", [2])]
    assert both.previous == {"A / 2025-02": "A / 2025-01"}
