"""Separators and quote marks."""

import csv
import io
from unittest.mock import patch

import pytest

from simplextune.errors import InputError, SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")


def test_backslash_escapes_are_recognised(read):
    with pytest.warns(SimplextuneWarning, match="with backslashes as escapes"):
        assert read('text,label\n"say \\"hi\\", now",a\n').column("text") == ['say "hi", now']


def test_two_stray_quotes_that_pair_up_are_pointed_out(read):
    with pytest.warns(SimplextuneWarning, match="line 2: a quote mark joins several lines"):
        read('id,text,label\n1,"open,a\n2,size 5",b\n')


@pytest.mark.parametrize("header", ["text", "Anmerkung"])
def test_one_column_keeps_its_commas(read, header):
    lines = ["Hello, there", "Well, no", "one; two"]
    assert read("\n".join([header, *lines])).column(header) == lines


@pytest.mark.parametrize(
    "rows",
    [
        ["'Sorry, no',a", "plain,b"],
        ["plain,a", "'it won''t start',b"],
        ["fine,a", "'one, two',b", "'a \"big\" one, and it won''t',a", "'say ''no'',then go',b"],
        ["'Padded, with a NUL\0',a"],
        ["plain,a"] * 500 + ["'Late, and quoted',b"],
    ],
)
def test_single_quotes_are_read_as_the_csv_module_reads_them(read, rows):
    content = "\n".join(["text,label", *rows]) + "\n"
    with pytest.warns(SimplextuneWarning, match="with single quotes around cells"):
        assert read(content).rows == list(csv.reader(io.StringIO(content), quotechar="'"))[1:]


@pytest.mark.parametrize(
    "typed", ['a 27" screen', "'tis broken", "'Great'", "C:\\temp\\", "~about~", "why?"]
)
def test_other_marks_in_a_standard_file_are_text(read, typed):
    table = read(f'id,text,label\n1,{typed},a\n2,plain,b\n3,"x, y",c\n')
    assert table.column("text") == [typed, "plain", "x, y"]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("typed", ['"never closed', '"Great" product'])
def test_file_with_no_quoting_keeps_its_quote_marks(read, separator, typed):
    texts = ["plain"] * 400 + [typed, "last"]
    with pytest.warns(SimplextuneWarning, match="with quote marks as part of the text"):
        table = read("\n".join(f"{text}{separator}a" for text in ["text", *texts]))
    assert table.column("text") == texts


@pytest.mark.parametrize("separator", ",\t")
def test_first_quoted_cell_may_come_after_the_sample(read, separator):
    texts = ["plain " * 100] * 100 + ['"two\nlines"']
    table = read("\n".join(f"{text}{separator}a" for text in ["text", *texts]))
    assert table.rows[-1] == ["two\nlines", "a"]


@pytest.mark.parametrize("separator", ",\t")
def test_sample_may_end_within_a_quoted_cell(read, separator):
    log = "A line of a pasted log\n" * 10_000
    assert read(f'id{separator}text\n1{separator}"{log}"\n').rows == [["1", log]]


@pytest.mark.parametrize("text", ["Hi, you\nall", "'Great'", r"log \"x\"", r"it\'s"])
def test_valid_file_that_looks_like_another_dialect_is_read_exactly(read, text):
    csv.writer(content := io.StringIO()).writerows([["text", "label"], ["why", "a"], [text, "b"]])
    assert read(content.getvalue()).column("text") == ["why", text]


@pytest.mark.parametrize(
    "typed", ['"never closed', '"Great" product', '"it said "no", twice"', "“Hello, you”"]
)
def test_stray_quote_in_a_quoted_file_is_refused_by_its_line(read, typed):
    with pytest.raises(InputError, match=r"line 2 has .*double quotes"):
        read(f'id,text,label\n1,{typed},a\n2,plain,b\n3,"x, y",c\n')


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Why, please;Code\nWell, no;a\nYes, now;b\n", ["Why, please", "Code"]),
        ("Pick (a,b,c)\tCode\nx\ta\n", ["Pick (a,b,c)", "Code"]),
        ("Pick (a,b,c);Code\nsome words;a\nmore words;b\n", ["Pick (a,b,c)", "Code"]),
        ('"Your\nanswer";Code\nx;a\n', ["Your answer", "Code"]),
        ('"What, if anything?"\nno\n', ["What, if anything?"]),
    ],
)
def test_separator_is_not_confused_with_marks_in_the_header(read, content, columns):
    assert read(content).columns == columns


def test_very_long_word_is_not_given_to_the_detector(read):
    with patch("clevercsv.Sniffer.sniff", return_value=None) as sniff:
        assert read("text|s,label\n" + "a." * 20_000 + ",b\n").rows == [["a." * 20_000, "b"]]
    assert sniff.call_args.args[0] == "text|s,label\nx,b\n"
