"""Which rows are the header, and that no row of data is taken for one."""

import pytest

from simplextune.app.tables import read_chunks
from simplextune.errors import InputError, SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")


def test_rows_know_their_lines_past_titles_gaps_and_line_breaks(read):
    with pytest.warns(SimplextuneWarning, match='line 3 is the header.*"Tickets"'):
        table = read('Tickets\n\ntext,label\n"two\nlines",a\n\nlast,b\n')
    assert table.lines == [4, 7]
    assert table.where(1) == "t.csv, line 7"


def test_first_row_is_the_header_beside_an_unnamed_index(read):
    table = read(",Anmerkung\nfirst,good\nsecond,bad\n")
    assert (table.columns, len(table)) == (["column 1", "Anmerkung"], 2)


def test_labels_that_are_also_column_names_do_not_move_the_header(read):
    table = read("Anmerkung,Art\nwhy,question\nnice,comment\n")
    assert (table.columns, len(table)) == (["Anmerkung", "Art"], 2)


@pytest.mark.parametrize(
    ("above", "header", "row"),
    [
        ("Report:,Tickets\nDate:,2024-01-01", "Ref,Answer,Code", "r{},fine,a"),
        ("Report:,Tickets,\nBy:,Anna,", "Ref,Answer,Code", "r{},fine,a"),
        ("Report:,Tickets\nBy:,Anna", "Answer,Code", "fine {},a"),
        ("Title,Tickets\nDate,2024-01-01", "Ref,Answer,Code", "{},fine,a"),
        ("Title,Tickets\nDate,2024-01-01", "text,label", "fine {},a"),
        ("Title,Tickets,\nDate,2024-01-01,\n,,", "Ref,Why,Kind", "r{},fine,"),
        ("Spring,\nBy the desk,\n,", "Why,Kind", "it came late {},"),
        ("Spring,\nBy the desk,", "text,label", "fine {},"),
        ("Spring tickets", "Comment", "fine {}"),
        ("", "Answer:,Code", "fine {},a"),
    ],
)
def test_block_of_details_is_not_the_header(read, above, header, row):
    table = read("\n".join([above, header, *map(row.format, range(4))]))
    assert (table.columns, len(table)) == (header.split(","), 4)


def test_repeated_column_name_is_told_apart(read):
    with pytest.warns(SimplextuneWarning, match=r"called \"note \(2\)\""):
        assert read("note,note\na,b\n").column("note (2)") == ["b"]


def test_empty_rows_are_counted_and_line_breaks_in_cells_are_not(read):
    with pytest.warns(SimplextuneWarning, match="Skipped 2 empty rows"):
        table = read('text,label\r\n"a\r\nb\rc",x\r\n,\r\n\r\nd,y\r\n\r\n')
    assert table.origin.rows == len(table) == 2


@pytest.mark.parametrize(
    "content",
    [
        "Remark,Kind,\nlate again,a,\nall fine,b,\n,,\ntoo dear,c,see Monday\nrude,,\nslow,,",
        "Remark,Kind,\nlate again,a,\n,,\ntoo dear,c,see Monday",
        "Remark,Kind,\nlate again,c,see Monday\nall fine,b,",
        "Remark,\nlate again,\nall fine,\n,\ntoo dear,see Monday\nrude,",
        "Remark,\nlate again,see Monday\nall fine,",
        "Ref,Remark,Via,Kind\n1,late,mail,a\n2,all fine,review,comment\n3,rude,mail,b",
        "Remark,Via,Kind\nlate,mail,a\nall fine,review,comment\nrude,mail,b",
        "Remark,Kind\nlate,a\ntext,label\nrude,b",
        "Remark,Stars\n\nlate,n/a\nfine,4\nrude,1\nslow,2",
        "Remark\nlate\nfeedback\nrude",
        "text,billing,login\nlocked out,billing,login\nlate,billing,\nreset,,login",
        "text,Labels,Labels\nlocked out,billing,login\nlate,billing,",
        "Q1,Code\nWhy so late?,a\nCan I pay later?,b\nfine,a",
        "Remark,Kind,\n,a,see Monday\nlate,a,\nrude,b,see Friday",
    ],
)
def test_first_row_is_the_header_whatever_later_rows_hold(read, content):
    table = read(content)
    assert table.origin.header_rows == (1,)
    assert len(table) == sum(bool(line.strip(",")) for line in content.splitlines()) - 1


@pytest.mark.parametrize(
    "above",
    ["Spring,", "Spring,\n,", "Spring,\nBy the desk,\n,", "# From: the desk", "Spring\nDesk"],
)
@pytest.mark.parametrize(("header", "row"), [("Response,Code", "late {},"), ("Why,Kind", "r{},a")])
def test_titles_are_skipped_and_counted(read, above, header, row):
    titles = sum(bool(line.strip(",")) for line in above.splitlines())
    with pytest.warns(SimplextuneWarning, match=f"Skipped {titles} rows? above it"):
        table = read("\n".join([above, header, *map(row.format, range(4))]))
    assert (table.columns, len(table)) == (header.split(","), 4)


def test_expected_name_settles_the_header(read):
    content = "Project,Spring\nOwner,Desk\nRemark,Kind\nlate,a\nrude,b\n"
    assert read(content).columns == ["Project", "Spring"]
    assert read(content, expected_columns=["remark"]).rows == [["late", "a"], ["rude", "b"]]


@pytest.mark.parametrize(
    "rows", ["1,late,mail\n2,fine,tweet\n3,rude,mail", "a,late,tweet\nb,fine,mail\nc,rude,tweet"]
)
def test_expected_name_among_the_data_does_not_move_the_header(read, rows):
    assert len(read(f"Ref,Remark,Via\n{rows}", expected_columns=["tweet"])) == 3


def test_header_row_overrides_the_rule_in_both_directions(read):
    assert read("Spring,\nRemark,Kind\nlate,a\n", header_row=1).lines == [2, 3]
    with pytest.warns(SimplextuneWarning, match="line 51 is the header. Skipped 50 rows"):
        table = read("text,label\n" * 50 + "Remark;Kind\nlate;a\n", header_row=51)
    assert (table.columns, table.rows) == (["Remark", "Kind"], [["late", "a"]])


@pytest.mark.parametrize(("row", "message"), [(0, "counts from 1"), (2, "2 is empty"), (9, "9 is")])
def test_header_row_that_holds_nothing_is_refused(read, row, message):
    with pytest.raises(InputError, match=message):
        read("text\n\nlate\n", header_row=row)


NAMES = "StartDate,Finished,Q2,Theme"
QUESTIONS = "Start Date,Finished,Tell us why.,Theme"
IMPORT_IDS = '"{""ImportId"":""startDate""}","{""ImportId"":""finished""}",,'
ANSWERS = ["2024-05-01 09:00,True,too slow,speed", "2024-05-02 09:00,True,too dear,price"]


@pytest.mark.parametrize("header_row", [None, 1])
@pytest.mark.parametrize(
    "header", [[NAMES, QUESTIONS, IMPORT_IDS], [NAMES, QUESTIONS], [NAMES, IMPORT_IDS]]
)
def test_qualtrics_header_rows_are_not_data(read, header, header_row):
    with pytest.warns(SimplextuneWarning, match=f"Skipped {len(header) - 1} rows? under"):
        table = read("\n".join(header + ANSWERS), header_row=header_row)
    assert table.column("Theme") == ["speed", "price"]
    assert table.origin.header_rows == tuple(range(1, len(header) + 1))


def test_qualtrics_column_is_also_found_by_its_question(read):
    content = "\n".join(["Spring survey,,,", NAMES, QUESTIONS, IMPORT_IDS, *ANSWERS])
    table = read(content, expected_columns=["Tell us why.", "Theme"])
    assert (table.find("Tell us why."), table.lines) == ("Q2", [5, 6])


def test_question_row_of_a_trimmed_survey_is_data_only_if_the_header_row_is_given(read):
    content = "Q1,Q2\nWhat went well?,What did not?\nthe food,the wait\n"
    assert (len(read(content)), len(read(content, header_row=1))) == (1, 2)


def test_surveymonkey_columns_take_the_question_or_the_option(read):
    table = read(
        "Respondent ID,Why?,Which apply?,,Return?,Theme\n"
        ",Open-Ended Response,Speed,Price,Response,\n"
        "101,too slow,Speed,,No,a\n102,too dear,,Price,Yes,b\n"
    )
    assert table.columns == ["Respondent ID", "Why?", "Speed", "Price", "Return?", "Theme"]
    assert (table.under("Which apply?"), table.lines) == (["Speed", "Price"], [3, 4])


@pytest.mark.parametrize("expected", [[], ["speed", "price"]])
@pytest.mark.parametrize(
    "header",
    [
        "Ref,Remark,Themes,\n,,speed,price",
        "Ref,Remark,Themes,Themes\n,,speed,price",
        "Ticket,,Themes,\nRef,Remark,speed,price",
        ",,Themes,\nRef,Remark,speed,price",
    ],
)
def test_columns_under_a_heading_take_their_own_names(read, header, expected):
    table = read(f"{header}\na,too slow,x,\nb,too dear,,x\n", expected_columns=expected)
    assert (table.columns, table.lines) == (["Ref", "Remark", "speed", "price"], [3, 4])
    assert table.under("themes") == ["speed", "price"]


@pytest.mark.parametrize(
    "content",
    [
        "text,wait\nwhat was said,minutes\nslow,9\nfine,2\nokay,3\n",
        "Customer,Ours\ntext,label\nslow,bad\nfine,good\nokay,good\n",
    ],
)
def test_possible_second_header_row_is_pointed_out_and_kept(read, content):
    with pytest.warns(SimplextuneWarning, match="line 2 looks like a second header row"):
        assert len(read(content)) == 4


def test_columns_of_one_name_are_found_together(read):
    table = read("Summary,Labels,Key,Labels\nlate,a,K-1,b\n")
    assert (table.repeats("Labels"), table.repeats("Key")) == (["Labels", "Labels (2)"], ["Key"])


def test_positions_are_kept_through_chunks_and_take(read):
    read("Spring\n,text,,label\n,a,,x\n\n,b,,y\n,c,,z\n")
    first, second = read_chunks("t.csv", rows=2)
    table = first.take([1]).with_columns({"new": [0]})
    assert (table.lines, second.lines, table.origin.header_rows) == ([5], [6], (2,))
    assert table.column_numbers == second.column_numbers == {"text": 2, "label": 4}
