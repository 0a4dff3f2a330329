import gzip
import io
import zipfile
from datetime import datetime, time, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
import xlsxwriter

from dayflip.errors import InvalidError, TooLargeError
from dayflip.tables.dialect import Dialect
from dayflip.tables.table import read_table

CLEAN = "city,net_sales,open\nNA,1200.5,1\nMálaga,,0\n"
FRAME = pl.DataFrame({"city": ["NA", "Málaga"], "net_sales": [1200.5, None], "open": [True, False]})


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(**sheets):
    def write(buffer):
        with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(index, 1, row)

    return written(write)


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("sales.csv", CLEAN)


SAME = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode(),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "padding and colours": CLEAN.replace("NA", "\x1b[1mNA\x1b[0m\0\0").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "spaces": CLEAN.replace(",", ", ").encode(),
    "title": f"Sales, by city\n\n{CLEAN}".encode(),
    "empty rows and column": (CLEAN.replace("\n", ",\n  \n") + ",,,\n").encode(),
    "german": "sep=;\nCity;Net Sales;OPEN\nNA;1.200,5;Yes\nMálaga;n/a;no\n".encode(),
    "french": "city;net_sales;open\nNA;1\u00a0200,5;Y\nMálaga;;N\n".encode(),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').encode(),
    "parquet": written(FRAME.write_parquet),
    "dollars": CLEAN.replace("1200.5", '"$1,200.50"').encode(),
    "euros": "city;net_sales;open\nNA;1.200,50 €;1\nMálaga;-;0\n".encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": written(zipped),
    "json": written(FRAME.write_json),
    "json lines": written(FRAME.write_ndjson),
    "xlsx": workbook(a=[[], ["Sales"], [], FRAME.columns, *FRAME.rows()], notes=[["Hello"]]),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_table_reads_the_same_however_it_was_saved(content):
    table = read_table(content)
    assert table.text("city").to_list() == ["NA", "Málaga"]
    np.testing.assert_array_equal(table.numbers("net_sales"), [1200.5, np.nan])
    assert table.numbers("open").tolist() == [1, 0]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for(encoding):
    with pytest.raises(InvalidError, match="option encoding"):
        read_table(CLEAN.encode(encoding))
    assert (
        read_table(CLEAN.encode(encoding), Dialect(encoding=encoding)).text("city")[1] == "Málaga"
    )


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        (b"a;b\n1.234;1\n", 1.234, 1234),
        ("a,b\n€1.234,1\n".encode(), 1.234, 1234),
        (b'a,b\n"1,234",1\n', 1234, 1.234),
    ],
)
def test_an_ambiguous_number_is_never_guessed(content, point, comma):
    with pytest.raises(InvalidError, match=r"Row 2, column 'a'.*option decimal"):
        read_table(content).numbers("a")
    assert read_table(content, Dialect(decimal="point")).numbers("a") == [point]
    assert read_table(content, Dialect(decimal="comma")).numbers("a") == [comma]


def test_another_column_can_settle_the_decimal_mark():
    assert read_table(b"a;b\n1.234;0,5\n").numbers("a") == [1234]
    assert read_table(workbook(a=[["a", "b"], ["1.234", "0,5"]])).numbers("a") == [1234]
    assert read_table(b"a;b\n1.234;0.5\n").numbers("a") == [1.234]


@pytest.mark.parametrize("value", ["about 3", "inf", "#DIV/0!", '"1,5"', "1e999"])
def test_a_bad_number_is_named_with_its_row(value):
    with pytest.raises(InvalidError, match="Row 6, column 'b'"):
        read_table(f"Title\na,b\n1,2.5\n\n1,2.5\n1,{value}\n".encode()).numbers("b")


def test_a_workbook_keeps_digits_dates_and_row_numbers():
    noon = datetime.fromisoformat("2024-03-01T12:00")
    rows = [[], ["Title"], ["t", "x", "store", "y"], [noon, 1 / 3e9, 7, 1], [], [noon, 2, 8, "?"]]
    table = read_table(workbook(a=rows))
    assert table.numbers("x") == pytest.approx([1 / 3e9, 2], rel=1e-14, abs=0)
    assert table.column("t").to_list() == [noon, noon]
    assert table.text("store").to_list() == ["7", "8"]
    with pytest.raises(InvalidError, match="Row 6, column 'y'"):
        table.numbers("y")


def test_one_of_several_sheets_must_be_chosen():
    content = workbook(north=[["x", "y"], [1, 1]], south=[["x", "y"], [2, 2]])
    with pytest.raises(InvalidError, match="north, south"):
        read_table(content)
    assert read_table(content, Dialect(sheet="south")).numbers("x") == [2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"1,2\n3,4\n", "no row of column names"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is an image"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "is an image"),
        (b"%PDF-1.7\n\xe2", "is a PDF"),
        (b"\x28\xb5\x2f\xfd\x04\x58", "not text"),
        (SAME["gzip"][:-9], "cannot be read"),
        (b"a,b\n$5,1\n\xc2\xa36,1\n", "Row 3.*is not in"),
        (b"a,b\n5%,1\n6,1\n", "Row 3.*is not in %"),
        (b"a,b\n5:30,1\n", "not a number"),
        (b"a,b\n", "no rows"),
        (workbook(a=[["a", "b"]]), "no rows"),
        (workbook(a=[]), "empty"),
        (b"a,b\n1,1,200\n", "Row 2 has more values"),
        (b"a,b\n" + b"1,2\n" * 99 + b"1,1,200\n", "more fields"),
        (b"a,a,b\n1,2,3\n", "2 columns named 'a'"),
        (b"b,c\n1,2\n", "columns are: b, c"),
        (b'{"a": [[1]]}\n', "cannot be read"),
        (b'{"a": 1}\n{"a"', "cannot be read"),
        (SAME["parquet"][:-9], "cannot be read"),
        (SAME["xlsx"][:-99], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_gets_its_cause(content, cause):
    with pytest.raises(InvalidError, match=cause):
        read_table(content).numbers("a")


def test_a_small_file_that_expands_hugely_is_refused():
    def padded(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/worksheets/sheet1.xml", " " * 10**6)

    zeros = written(pl.DataFrame({"a": np.zeros(10**6)}).write_parquet)
    for content in (zeros, written(padded), gzip.compress(b"a" * 10**6), b"a,b,c\n" + b"\n" * 5000):
        with pytest.raises(TooLargeError):
            read_table(content, max_cells=10_000)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200", "$950", "-$5", "$-6", "($7)", "$ (8)", "$ -"], [1200, 950, -5, -6, -7, -8, 0]),
        (["R$ 1.200,50", "3"], [1200.5, 3]),
        (["1 200,5 kr", "12,5- kr"], [1200.5, -12.5]),
        (["USD 1.5e3"], [1500]),
        (["₹1,20,000"], [120000]),
        (["12.5%", "0", "-3 %"], [0.125, 0, -0.03]),
        (["00:05:30", "26:00:00.5", "NA"], [330, 93600.5, np.nan]),
        (["1 days 00:00:01", "-1 days +23:59:00", "2 days"], [86401, -60, 172800]),
        (["P0DT0H5M30S", "PT2H"], [330, 7200]),
    ],
)
def test_amounts_shares_and_durations(cells, numbers):
    content = pl.DataFrame({"a": cells, "b": 1}).write_csv().encode()
    np.testing.assert_array_equal(read_table(content).numbers("a"), numbers)


def test_numeric_cells_keep_their_values_beside_text():
    rows = [["a", "b", "c"], [1.125, "0,5", 1e-12], [], [2.375, "1", "1.234"], ["-", "1", "2,5"]]
    table = read_table(workbook(a=rows))
    np.testing.assert_array_equal(table.numbers("a"), [1.125, 2.375, np.nan])
    np.testing.assert_array_equal(table.numbers("c"), [1e-12, 1234, 2.5])
    # A numeric cell says nothing of how the text is written.
    with pytest.raises(InvalidError, match="two ways"):
        read_table(workbook(a=[["a", "b"], ["1.234", 1.5], ["1", "-"]])).numbers("a")


def test_a_typed_duration_is_read_in_seconds(tmp_path):
    interval = duckdb.sql("select interval 330 second as a, interval 1 month as b")
    interval.write_parquet(str(tmp_path / "interval"))
    sources = [
        interval,
        tmp_path / "interval",
        written(pl.DataFrame({"a": [timedelta(seconds=330)]}).write_parquet),
        pl.DataFrame({"a": [time(0, 5, 30)]}),
        workbook(a=[["a", "b"], [time(0, 5, 30), 1]]),
    ]
    for table in map(read_table, sources):
        assert table.numbers("a") == [330]
        assert "seconds" in table.notes[0]
    with pytest.raises(InvalidError, match="'1 months' is not a number"):
        read_table(tmp_path / "interval").numbers("b")


def test_some_rows_keep_their_numbers_and_cells():
    table = read_table(workbook(a=[["a", "b"], [1, 1], [], [1.125, "0,5"], ["-", "?"]]))
    part = table.take(np.array([1, 2])).numbered_after(100)
    np.testing.assert_array_equal(part.numbers("a"), [1.125, np.nan])
    with pytest.raises(InvalidError, match="Row 105"):
        part.numbers("b")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (b"# SELECT a, b, c FROM t\n\nday,sales\n2026-01-01,1\n2026-01-02,2\n", [4, 5]),
        (b"# day,sales\n2026-01-01,1\n2026-01-02,2\n", [2, 3]),
        (b"day,sales\n2026-01-01,1\nday,sales\n2026-01-02,2\n", [2, 4]),
    ],
)
def test_comments_and_repeated_headers_are_not_data(content, rows):
    table = read_table(content)
    assert (table.numbers("sales").tolist(), table.row_numbers().to_list()) == ([1, 2], rows)
