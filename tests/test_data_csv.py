"""CsvDataset and read_csv, on files as people save them."""

import bz2
import csv
import datetime
import gzip
import io
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuragged.data import BadRecordError, CsvDataset, csv_chunks, read_csv
from tests.data_helpers import outcomes, plain


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def columns(dataset):
    return plain(next(iter(dataset.batch(10**6))))


def test_defaults_fill_gaps_and_set_the_dtypes(saved):
    defaults = [np.int32(-1), np.int64, np.float32(0.5), [2.5], "none"]
    [batch] = CsvDataset(saved('1,2,3,4,a\n,5,"",,\n'), defaults).batch(2)
    assert plain(batch) == ([1, -1], [2, 5], [3, 0.5], [4, 2.5], ["a", "none"])
    assert [column.dtype for column in batch[:4]] == [np.int32, np.int64, np.float32, np.float64]


def test_a_small_integer_is_a_default_and_not_the_code_of_a_dtype(saved):
    assert plain(CsvDataset(saved(",,\n"), [1, 3, 7])) == [(1, 3, 7)]


def test_byte_order_mark_blank_lines_and_spaced_na_read_as_if_clean(saved):
    path = saved('\ufeff"id","word"\n\n1, NA \n   \n NA ,b\r\n\r\n\n')
    assert plain(CsvDataset(path, [-1, "?"], header=True, na_value="NA")) == [(1, "?"), (-1, "b")]


def test_one_column_skips_blank_lines_but_keeps_quoted_blanks(saved):
    assert plain(CsvDataset(saved('a\n\n  \n""\n" "\nb'), ["?"])) == [("a",), ("?",), (" ",), ("b",)]


def test_a_quoted_crlf_survives_every_cut(saved):
    content = b'1,"ab\r\ncd"\r\n2,"""\r\n"\r\n3,x\r\n'
    for size in range(1, len(content) + 1):
        found = plain(CsvDataset(saved(content), [0, ""], buffer_size=size))
        assert found == [(1, "ab\r\ncd"), (2, '"\r\n'), (3, "x")]


@given(
    st.lists(
        st.tuples(st.integers(-(2**63), 2**63 - 1), st.text(' a,;"\r\né\0\ufeff', max_size=6)), max_size=12
    ),
    st.sampled_from([",", ";", "\t", " ", "|", "\\", "]"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 80),
)
def test_reads_back_what_pythons_writer_wrote(saved, rows, delimiter, quoting, size):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert plain(CsvDataset(saved(text.getvalue()), [int, ""], None, size, field_delim=delimiter)) == rows


@pytest.mark.parametrize("size", [1, 7, None])
def test_errors_come_in_place_and_name_file_line_and_column(saved, size):
    path = saved(
        'id,word\n1,"two\nlines"\n\nx,b\n3\n,c\n4,d,e\r5,f\n6,"g"h\n7,\xe9\n'.encode("latin-1") + b"8,i"
    )
    found = outcomes(CsvDataset(path, [int, str], header=True, buffer_size=size))
    assert [str(each).removeprefix(f"{path}, ")[:62] for each in found] == [
        "(1, 'two\\nlines')",
        "line 5, column 1 ('id'): 'x' is not a valid int64",
        "line 6: expected 2 fields, found 1",
        "line 7, column 1 ('id'): a required value is missing",
        "line 8: expected 2 fields, found 3",
        "(5, 'f')",
        "line 10: a quote is never closed, or a quoted field has other ",
        "line 11: not UTF-8 text. Pass the file's encoding, as in encod",
        "(8, 'i')",
    ]
    assert sum(isinstance(each, BadRecordError) for each in found) == 6


@pytest.mark.parametrize(
    ("cell", "dtype"),
    [
        *((cell, np.int32) for cell in ["1.5", "1e3", "0x10", "2147483648", "1_000", "--1", "+-1", "\uff11"]),
        *((cell, np.float32) for cell in ["1e39", "1.2.3", "1 2", "-", "#DIV/0!"]),
        ("9223372036854775808", np.int64),
    ],
)
def test_a_number_is_never_rounded_wrapped_or_guessed(saved, cell, dtype):
    dataset = CsvDataset(saved(f" +1\n{cell}\n-2 \n"), [dtype]).ignore_errors()
    assert plain(dataset) == [(1,), (-2,)]
    assert "line 2" in dataset.dropped.causes[0]


@given(
    st.lists(st.sampled_from([b"1", b",", b'"', b" ", b"\n", b"\r", b"\xff", b"1,a\n"])), st.integers(1, 9)
)
def test_damaged_files_read_the_same_wherever_they_are_cut(saved, parts, size):
    path = saved(b"".join(parts))
    whole, cut = (outcomes(CsvDataset(path, [0, ""], buffer_size=each)) for each in (None, size))
    assert all(isinstance(each, tuple | BadRecordError) for each in whole)
    assert list(map(str, whole)) == list(map(str, cut))


def test_a_stray_quote_costs_no_later_rows(saved):
    assert plain(CsvDataset(saved('1,5" nail\n2,b\n3,"c"\n'), [0, ""])) == [
        (1, '5" nail'),
        (2, "b"),
        (3, "c"),
    ]


@pytest.mark.parametrize("rest", ["3,c\n4,d\n", '3,"c"\n4,d'])
def test_a_quote_never_closed_is_an_error_at_its_line(saved, rest):
    first, error, *others = outcomes(CsvDataset(saved('1,a\n2,"b\n' + rest), [0, ""]))
    assert "line 2: a quote is never closed" in str(error)
    assert [first, *others] == [(1, "a"), (3, "c"), (4, "d")]


def test_a_record_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(csv_chunks, "LONGEST_RECORD", 100)
    error, *others = outcomes(CsvDataset(saved('1,"a\n' + "2,b\n" * 100), [0, ""], buffer_size=8))
    assert "line 1: a quote is still open" in str(error) and len(others) == 100
    with pytest.raises(ValueError, match="line 1: the line is longer"):
        list(CsvDataset(saved("a" * 300), [""], buffer_size=8).ignore_errors())


@pytest.mark.parametrize(
    ("compress", "name", "kind"),
    [
        (gzip.compress, "a", "GZIP"),
        (zlib.compress, "a", "ZLIB"),
        (gzip.compress, "a.GZ", None),
        (bz2.compress, "a.bz2", None),
    ],
)
def test_compressed_files_read_whole_or_raise(saved, compress, name, kind):
    packed = compress("".join(f"{n * 7919}\n" for n in range(3000)).encode())
    assert columns(CsvDataset(saved(packed, name), [int], kind)) == ([n * 7919 for n in range(3000)],)
    for length in (len(packed) // 2, len(packed) - 1):
        with pytest.raises(OSError, match=f"/{name}: the file is damaged or cut short"):
            list(CsvDataset(saved(packed[:length], name), [int], kind).ignore_errors())


def test_later_files_are_matched_by_their_headers(saved):
    files = [
        saved("", "0"),
        saved("a,b,c\n1,2,3\n", "1"),
        saved("C,a,b\n6,4,5\n", "2"),
        saved("x,y,z\n7,8,9\n", "3"),
    ]
    assert plain(CsvDataset(files, [0, 0, 0], header=True)) == [(1, 2, 3), (4, 5, 6), (7, 8, 9)]
    assert plain(CsvDataset(files, [0], header=True, select_cols=[2])) == [(3,), (6,), (9,)]
    assert columns(read_csv(files[:3])) == {"a": [1, 4], "b": [2, 5], "c": [3, 6]}
    with pytest.raises(ValueError, match="no column is named 'c'"):
        list(CsvDataset([files[1], saved("b,a,d\n1,2,3\n")], [0, 0, 0], header=True))
    with pytest.raises(ValueError, match="lacks this one's columns 'd'"):
        list(read_csv([files[1], saved("a,b,c,d\n1,2,3,4\n")]))


def test_a_missing_file_raises_under_ignore_errors_and_the_next_follows(saved, tmp_path):
    error, record = outcomes(CsvDataset([tmp_path / "missing", saved("1\n")], [0]).ignore_errors())
    assert isinstance(error, FileNotFoundError) and record == (1,)


def test_names_stay_text(saved, tmp_path):
    saved("a\n1\n", "log1.csv")
    odd = saved('"x\'); --",*\n2,3\n', "log[1].csv")
    assert plain(read_csv(odd)) == [{"x'); --": 2, "*": 3}]
    with pytest.raises(FileNotFoundError, match="never a pattern"):
        read_csv(tmp_path / "log*.csv")


def test_selected_columns_do_not_hide_a_record_of_another_width(saved):
    dataset = CsvDataset(saved("0,0,0,0\n1,2,3\n4,5,6\n7\n"), [0], select_cols=[1]).ignore_errors()
    assert plain(dataset) == [(2,), (5,)] and dataset.dropped.count == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select_cols": [1, 0]}, "strictly increasing"),
        ({"select_cols": [0]}, "names 1 columns"),
        ({"select_cols": [0, 1], "exclude_cols": [2]}, "not both"),
        ({"exclude_cols": [3]}, "past the last"),
        ({"field_delim": "::"}, "one ASCII character"),
        ({"compression_type": "RAR"}, "compression_type"),
        ({"encoding": "nope"}, "encoding"),
        ({"record_defaults": [[1, 2]]}, r"record_defaults\[0\]"),
        ({"record_defaults": [np.complex64]}, "a CSV column holds"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CsvDataset("unread.csv", **{"record_defaults": [0, 0], **options})


CLEAN = {
    "id": [1200, 17],
    "price": [1234.5, 0.25],
    "day": [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)],
    "name": ["Zoë", "a, b"],
    "ok": [True, False],
}
ROWS = '1200,1234.5,2024-01-31,Zoë,true\n17,0.25,2024-02-01,"a, b",false\n'
TABLE = "id,price,day,name,ok\n" + ROWS


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r"),
        "Sales\n\n" + TABLE,
        'The 5" report,,,,\nExported,2024-03-01\n' + TABLE + ",,,,\n,,,,\n",
        TABLE.replace("\n", ",\n"),
        'id, price, day, name, ok\n1200, 1234.5, 2024/1/31, Zoë, TRUE\n17, 2.5e-1, 2024/2/1, "a, b", False\n',
        "sep=;\nid;price;day;name;ok\n1.200;1.234,5;31.01.2024;Zoë;true\n17;0,25;01.02.2024;a, b;false",
        "id\tprice\tday\tname\tok\n"
        "1\u00a0200\t1\u00a0234,5\t1/31/2024\tZoë\ttrue\n17\t0,25\t2/1/2024\ta, b\tfalse",
        'id,price,day,name,ok\n"1,200","1,234.5",2024-01-31,Zoë,true\n17,0.25,2024-02-01,"a, b",false\n',
    ],
)
def test_read_csv_reads_each_spelling_as_the_clean_file(saved, content):
    assert columns(read_csv(saved(content))) == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_or_refused(saved, encoding):
    path = saved(TABLE.encode(encoding))
    assert columns(read_csv(path, encoding=encoding)) == CLEAN
    with pytest.raises(ValueError, match="not UTF-8 text"):
        list(read_csv(path))


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;b\n1.234;x\n", "line 2, column 'a': '1.234' may", {"decimal": ","}, [1234]),
        ('a,b\n7,x\n"1,234",y\n', "line 3, column 'a': '1,234' may", {"decimal": "."}, [7, 1234]),
        ('a,b\n"3,17",x\n', "or a list", {"types": {"a": str}}, ["3,17"]),
        ("a,b\n01/02/2024,x\n", "day or the month", {"day_first": True}, [datetime.date(2024, 2, 1)]),
        ("1,2\n3,4\n", "looks like data", {"column_names": ["a", "b"]}, [1, 3]),
        (
            "a,b\nkg,m\n1,2\n3,4\n",
            "line 2, column 1 .'a'.: 'kg'",
            {"types": {"a": str, "b": str}},
            ["kg", "1", "3"],
        ),
        ("a,b\n9007199254740993,x\n,y\n", "defaults=", {"defaults": {"a": 0}}, [9007199254740993, 0]),
        ("a,A,a\n1,2,3\n", "2 columns are named 'a'", {"column_names": list("abc"), "header": True}, [1]),
    ],
)
def test_what_has_two_readings_is_refused_with_the_fix(saved, content, message, options, expected):
    with pytest.raises(ValueError, match=message):
        list(read_csv(saved(content)))
    assert columns(read_csv(saved(content), **options))["a"] == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "90210"],
        ["3", "17", "42", "3|17"],
        ["3|17", "4|5", "6|7"],
        ["a|b", "c|d"],
        ["18446744073709551615", "1"],
        ["NA", "DE"],
        ["10.0.0.1", "192.168.100.200"],
    ],
)
def test_what_a_number_would_change_stays_text(saved, cells):
    assert columns(read_csv(saved("\n".join(["code", *cells])))) == {"code": cells}


@pytest.mark.parametrize(("cell", "text"), [("x", "x"), ('" x, y "', " x, y ")])
def test_spaces_around_text_count_only_within_quotes(saved, cell, text):
    dataset = read_csv(saved(f"a,b\n  one two ,{cell}\n  \n , \nshort\n")).ignore_errors()
    assert plain(dataset) == [{"a": "one two", "b": text}]
    assert dataset.dropped.count == 1 and "line 5" in dataset.dropped.causes[0]


def test_gaps_become_nan_or_the_default(saved):
    path = saved("a,b,c,d\n1,n/a,x,2024-01-31 09:30:00+01:00\n,2,,\n")
    [batch] = read_csv(path, ["D", "b", "a", "c"], defaults={"b": -1}).batch(2)
    np.testing.assert_array_equal(batch["a"], [1, np.nan])
    np.testing.assert_array_equal(batch["D"], np.array(["2024-01-31T08:30", "NaT"], "datetime64[us]"))
    assert plain((batch["b"], batch["c"])) == ([-1, 2], ["x", ""])


def test_a_cell_past_the_sample_that_does_not_fit_is_a_bad_record(saved):
    path = saved("n,day\n" + "1234567,2024-01-31\n" * 70_000 + "1.5,2024-01-31\n2,2024-02-30\n")
    dataset = read_csv(path).ignore_errors()
    assert sum(len(batch["n"]) for batch in dataset.batch(8192)) == 70_000
    assert "line 70002, column 1 ('n'): '1.5' is not a valid int64" in dataset.dropped.causes[0]
    assert "line 70003, column 2" in dataset.dropped.causes[1]


def test_files_with_no_records(saved):
    assert plain(read_csv(saved("a,b\n"))) == plain(CsvDataset(saved(""), [0], header=True)) == []
    with pytest.raises(ValueError, match="the file is empty"):
        read_csv(saved("\n"))
