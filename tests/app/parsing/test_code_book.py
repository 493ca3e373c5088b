import json
from pathlib import Path

import pytest
from openpyxl import Workbook

from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.errors import InputError, collect_notices

FULL = CodeBook(
    (
        Category("refund", "1.10", "Billing", "money back", ("=Pay me", 'It said "no", twice')),
        Category("fee", "1.1", "Billing"),
        Category("späte Ware", "02", description="late"),
    )
)


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def parse(content, name="c.csv"):
        Path(name).write_bytes(content.encode())
        with collect_notices():
            return CodeBook.parse(name)

    return parse


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "late, or lost: a parcel\n\n- bug\n"),
        ("c.md", "# Our themes\n\n* **late, or lost**: a parcel\n* **bug**\n"),
        ("c.txt", "Category\tMeaning\nlate, or lost\ta parcel\nbug\t\n"),
        ("c.csv", 'label,description\n"late, or lost",a parcel\nbug,\n'),
        ("c.csv", '"late, or lost",a parcel\nbug,\n'),
        ("c.csv", 'Name of theme,When to use it\n"late, or lost",a parcel\nbug,\n'),
        ("c.csv", 'Code,Definition\n"late, or lost",a parcel\nbug,\n'),
        ("c.csv", 'Rubrique,Description\n"late, or lost",a parcel\nbug,\n'),
        ("c.csv", 'Spring code book\n\nTheme,Definition\n"late, or lost",a parcel\nbug,\n'),
        ("c.csv", "\ufeffCategory;Meaning\r\nlate, or lost;a parcel\r\nbug;\r\n"),
        ("c.json", '{"late, or lost": "a parcel", "bug": ""}'),
        ("c.json", '{"categories": {"late, or lost": {"Description": "a parcel"}, "bug": {}}}'),
        ("c.json", '[{"name": "late, or lost", "about": "a parcel"}, {"name": "bug"}]'),
    ],
)
def test_names_and_descriptions(parse, name, content):
    expected = {"late, or lost": {"description": "a parcel"}, "bug": {}}
    assert parse(content, name).to_json() == expected


@pytest.mark.parametrize(
    ("name", "content", "names"),
    [
        ("c.csv", "x\ny\n", ["x", "y"]),
        ("c.csv", "Category name\nx\ny\n", ["x", "y"]),
        ("c.csv", "x,\ny,\n", ["x", "y"]),
        ("c.csv", "sep=;\nx\ny\n", ["x", "y"]),
        ("c.csv", "Value\nStaff\n", ["Value", "Staff"]),
        ("c.csv", "Code quality\nStaff\n", ["Code quality", "Staff"]),
        ("c.csv", "1,fees\n2,staff\n", ["1", "2"]),
        ("c.csv", "Code No.,Definition\n1,fees\n2,staff\n", ["1", "2"]),
        ("c.json", '["x", "y"]', ["x", "y"]),
        ("c.txt", "1 star\n2 stars\n", ["1 star", "2 stars"]),
        ("c.txt", "x, y\n", ["x", "y"]),
    ],
)
def test_only_a_header_is_left_out(parse, name, content, names):
    assert parse(content, name).names == names


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", "Code,Label,Definition\n1,fees,money\n2,staff,people\n"),
        ("c.csv", "Value,Label\n1,fees\n2,staff\n"),
        ("c.csv", "Category,Code No.\nfees,1\nstaff,2\n"),
        ("c.csv", "1,fees,money\n2,staff,people\n"),
        ("c.csv", "Kennung,Rubrik,Inhalt\n1,fees,money\n2,staff,people\n"),
        ("c.txt", "1. fees: money\n2. staff\n"),
        ("c.txt", "1 = fees\n2 = staff\n"),
        ("c.json", '{"fees": {"code": 1}, "staff": {"code": "2"}}'),
    ],
)
def test_codes(parse, name, content):
    assert parse(content, name).codes == {"fees": "1", "staff": "2"}


def test_column_that_says_the_same_of_all_describes_none(parse):
    assert parse("Theme,Status\nfees,agreed\nstaff,agreed\n").to_json() == {"fees": {}, "staff": {}}


def test_codes_of_letters(parse):
    assert parse("Code,Theme\nFEE,fees\nSTF,staff\n").codes == {"fees": "FEE", "staff": "STF"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", "Category,Subcategory\nMoney,fees\n,refunds\nPeople,staff\n"),
        ("c.csv", "Category,Sub-category\nMoney,\n,fees\n,refunds\nPeople,\n,staff\n"),
        ("c.csv", "Theme,Code,Definition\nMoney,fees,a\nMoney,refunds,b\nPeople,staff,c\n"),
        ("c.csv", "Subcategory,Category\nfees,Money\nrefunds,MONEY.\nstaff,People\n"),
        ("c.csv", "Code,Label\n1.0,Money\n1.1,fees\n1.2,refunds\n2.0,People\n2.1,staff\n"),
        ("c.csv", "Level 1,Level 2\nMoney,fees\nMoney,refunds\nPeople,staff\n"),
        ("c.csv", "Name,Parent\nMoney,\nfees,Money\nrefunds,Money\nstaff,People\n"),
        ("c.csv", "Code,Label\n1,Money\n1.1,fees\n1.2,refunds\n2,People\n2.1,staff\n"),
        ("c.txt", "Money:\n  - fees\n  - refunds\nPeople:\n  - staff\n"),
        ("c.txt", "1 Money\n1.1 fees\n1.2 refunds\n2 People\n2.1 staff\n"),
        ("c.md", "## Money\n- fees\n- refunds\n## People\n- staff\n"),
    ],
)
def test_two_levels(parse, name, content):
    book = parse(content, name)
    assert book.parents == {"fees": "Money", "refunds": "Money", "staff": "People"}
    assert len(book) == 3


def test_one_name_under_two_parents_is_two_categories(parse):
    book = parse("Theme,Sub-theme\nMoney,fees\n,Other\nPeople,other\nWeather,\n")
    assert book.names == ["fees", "Money / Other", "People / other", "Weather"]


def test_examples_in_cells_columns_and_rows(parse):
    book = parse('Theme,Example 1,Example 2\nfees,"- a\n- b",c\nfees,d,\nstaff,e | f,\n,g,\n')
    assert [each.examples for each in book] == [("a", "b", "c", "d"), ("e", "f", "g")]


def test_workbook_with_merged_parents_and_numbers_for_codes(tmp_path):
    book = Workbook()
    for row in (["Theme", "No.", "Sub-theme"], ["Money", 1.1, "fees"], [None, 1.2, "refunds"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "c.xlsx")
    expected = (Category("fees", "1.1", "Money"), Category("refunds", "1.2", "Money"))
    assert CodeBook.read(tmp_path / "c.xlsx").categories == expected


@pytest.mark.parametrize("suffix", ["json", "csv", "xlsx", "jsonl"])
def test_what_is_written_reads_back(tmp_path, suffix):
    FULL.write(tmp_path / f"c.{suffix}")
    assert CodeBook.read(tmp_path / f"c.{suffix}") == FULL


def test_json_is_the_documented_form():
    text = '{"refund": {"code": 1.10, "parent": "Billing", "description": "d", "examples": ["e"]}}'
    assert CodeBook.from_text(text).to_json() == json.loads(text, parse_float=str)


def test_typed_list():
    assert CodeBook.parse(" late  parcel,bug, Bug,").names == ["late parcel", "bug"]
    assert CodeBook.parse("late, or lost; bug").names == ["late, or lost", "bug"]
    assert len(CodeBook.parse(", ".join(f"class {i}" for i in range(200)))) == 200
    assert CodeBook.from_text("fees: charges, invoices").names == ["fees"]


def test_category_is_found_by_its_name_or_its_code():
    for label in ("Refund ", "1.10", "billing / refund", "1.10 refund"):
        assert FULL.find(label).name == "refund"
    assert FULL.find(1.1).name == "fee" and FULL.find("Billing") is None


def test_update_keeps_what_the_other_lacks():
    book = FULL.updated([Category("FEE", description="a charge"), Category("new")])
    assert book.categories[1] == Category("fee", "1.1", "Billing", "a charge")
    assert book.names == [*FULL.names, "new"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.txt", " \n", "names no category"),
        ("c.csv", "Code,Label\n1,a\n1,b\n", 'the code 1 to both "a" and "b"'),
        ("c.csv", "Code,Name\n1,a\n2,a\n", '"a" the codes 1 and 2'),
        ("c.json", '{"a": ["x", "y"], "b": []}', "examples or subcategories"),
        ("c.json", '{"a": "x",\n"b"}', "line 2 is not valid JSON"),
        ("c.json", "7", "must be a list"),
        ("c.txt", "\n".join(f"c{i}" for i in range(1001)), "the limit is 1,000"),
    ],
)
def test_fault_is_named(parse, name, content, message):
    with pytest.raises(InputError, match=message):
        parse(content, name)


def test_missing_file_is_not_taken_for_a_name():
    with pytest.raises(InputError, match=r"no file clases\.txt"):
        CodeBook.parse("clases.txt")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "Complaint categories\nfees\nstaff\n"),
        ("c.txt", "Spring survey\n\nfees\nstaff\n"),
        ("c.txt", "Spring survey\n=====\nfees\nstaff\n"),
        ("c.txt", "What people wrote about:\nfees\nstaff\n"),
        ("c.txt", "Spring survey\n- fees\n- staff\n"),
        ("c.txt", "Spring survey\n1. fees\n2. staff\n"),
        ("c.txt", "Our themes\nfees, staff\n"),
        ("c.csv", "Code book 2026\nfees\nstaff\n"),
        ("c.csv", "Spring survey\n\nfees\nstaff\n"),
        ("c.csv", "Spring survey\n\nCategory\nfees\nstaff\n"),
        ("c.csv", "Spring survey,\n,\nfees,money\nstaff,people\n"),
        ("c.csv", "Coding frame,,\n1,fees,money\n2,staff,people\n"),
    ],
)
def test_title_above_a_list_is_no_category(parse, name, content):
    assert parse(content, name).names == ["fees", "staff"]


@pytest.mark.parametrize(
    "content",
    [
        "Late fees\nFood\nStaff\n",
        "API errors\nfees\nstaff\n",
        "Other categories\nfees\nstaff\n",
        "Other\n\nfees\n\nstaff\n",
        "Other\nfees: a\nstaff: b\n",
    ],
)
def test_first_category_is_no_title(parse, content):
    assert len(parse(content, "c.txt")) == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "Spring survey\nfees: a\nstaff: b\n"),
        ("c.txt", "What guests wrote\nfees\nstaff\n"),
        ("c.csv", "Spring Survey\nFees\nStaff\n"),
        ("c.csv", "Guests 2026\nFees\nStaff\n"),
        ("c.csv", "Spring survey,\nfees,a\nstaff,b\n"),
    ],
)
def test_line_that_could_be_a_title_or_a_category_is_refused(parse, name, content):
    with pytest.raises(InputError, match="could be a title or a category"):
        parse(content, name)


def test_an_edited_json_book_gets_the_line_and_the_cause(parse):
    with pytest.raises(InputError, match=r"line [23] .*a comma follows the last item"):
        parse('{\n"fees": "money",\n}', "c.json")


def test_verbatims_are_examples_which_no_prompt_holds(parse):
    [fees] = parse("Category,Verbatim\nfees,Ann paid twice\n", "c.csv")
    assert (fees.description, fees.examples) == ("", ("Ann paid twice",))
