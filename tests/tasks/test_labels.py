import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import sparse

from simplextune.errors import InputError
from simplextune.tasks import UNKNOWN, Classes, LabelSets

ROWS = [[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 1, 0]]
USED = np.ones(4, bool)
UNNAMED = {
    "lists": ROWS,
    "tuples": tuple(map(tuple, ROWS)),
    "booleans": np.array(ROWS, bool).tolist(),
    "floats": np.array(ROWS, float).tolist(),
    "strings": np.array(ROWS, str).tolist(),
    "arrays": list(np.array(ROWS)),
    "Series": pd.Series(ROWS, [9, 8, 7, 6]),
    "a column": pd.DataFrame({"labels": ROWS}),
    "sparse matrix": sparse.csr_matrix(ROWS),
    "sparse array": sparse.coo_array(ROWS),
    "tensor": torch.tensor(ROWS),
    "tensors": list(torch.tensor(ROWS).float()),
    "Arrow": pa.chunked_array([ROWS]),
}
RECORDS = [dict(zip("abc", row, strict=True)) for row in ROWS]


@pytest.mark.parametrize("container", UNNAMED)
def test_an_indicator_matrix_is_one_in_any_container(container):
    y = UNNAMED[container]
    task = LabelSets.from_y(y, USED)
    assert LabelSets.matches(y)
    assert (task.form, task.labels) == ("array", [0, 1, 2])
    for each in (task, LabelSets(labels=["a", "b", "c"]), LabelSets(labels=[0, 1, 2])):
        assert_array_equal(each.encode(y)[0], ROWS)


@pytest.mark.parametrize("y", [pd.DataFrame(RECORDS), RECORDS, pa.Table.from_pylist(RECORDS)])
def test_named_columns_give_the_labels(y):
    task = LabelSets.from_y(y, USED)
    assert (task.form, task.labels) == ("frame", ["a", "b", "c"])
    assert task.plain(task.decode(task.encode(y)[0])) == [["a"], ["b", "c"], [], ["a", "b"]]


def test_two_columns_are_a_matrix_too():
    y = [[1, 0], [0, 1], [1, 0], [0, 1]]
    assert_array_equal(LabelSets.from_y(y, USED).encode(y)[0], y)


@pytest.mark.parametrize(
    "y", [[[0], [0, 1], [], [1]], [[0, 1], [1, 2], [0, 2], [0, 1]], [{0, 1}] * 4, [[0], [1]] * 2]
)
def test_lists_of_labels_that_are_numbers_stay_lists(y):
    task = LabelSets.from_y(y, USED)
    for rows in (y, y[:1], y[1:2]):
        assert task.decode(task.encode(rows)[0]) == [sorted(row) for row in rows]


@pytest.mark.parametrize(
    ("last", "message"),
    [([1, 0], "Row 3 of y has 2 values, and row 0 has 3"), ([2, 0, 0], "Row 3 of y has 2 in")],
)
def test_a_matrix_with_a_fault_is_not_read_as_lists(last, message):
    with pytest.raises(InputError, match=message):
        LabelSets.from_y([*ROWS[:3], last], USED)


@pytest.mark.parametrize(
    ("labels", "y"),
    [
        ([0, 1], ["1", "0", "7"]),
        ([0.0, 1.0], ["1.0", "0", "7"]),
        (["0", "1"], [1, 0.0, 7]),
        ([False, True], ["True", "False", "7"]),
    ],
)
def test_a_number_and_its_text_are_the_same_label(labels, y):
    codes, unknown = Classes(labels=labels).encode(y)
    assert (codes.tolist(), unknown) == ([1, 0, UNKNOWN], y[2:])
    targets = LabelSets(labels=labels).encode([y[:1], y[1:]])[0]
    assert targets.tolist() == [[0, 1], [1, 0]]
