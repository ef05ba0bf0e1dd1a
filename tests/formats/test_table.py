import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_formats.readers.header import Column
from seatrial_formats.readers.numbers import DecimalMark
from seatrial_formats.readers.table import read_table, read_tables

COLUMNS = [Column("unit", option="--unit"), Column("value", numeric=True, option="--value")]
RELATIVE = [Column("unit"), Column("value", numeric=True, relative=True)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read(content, columns=COLUMNS, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(path), columns, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "unit,value\na,1234.5\nb,7",
        "unit;value\na;1.234,5\nb;7\n",
        "unit\tvalue\na\t1\u00a0234,5\nb\t7,0\n",
        "unit;value\na;1'234.5\nb;7e0\n",
        '"unit", "value" \n"a", "1,234.5" \n"b", "7" \n',
        'unit,value\na,"1234,5"\nb,7\n',
        "  unit    value\n  a      1234.5\n  b\t7\n",
        "```\n| unit | value |\n|:--|--:|\n| a | 1234.5 |\n| b | 7 |\n```\n",
        " unit | value\n------+------\n a | 1234.5\n b | 7\n(2 rows)\n",
        "sep=;\nThe value of each unit\nUnit;TFLOPS\n\nVALUE (TFLOPS); Unit \n1234,5;a\n;\n7;b\n",
        '# unit,value\nunit,value\n# a comment,"with a quote, too\na,1234.5\nb,7\n',
        "# unit,value\na,1234.5\nb,7\n",
        "#,unit,value\n1,a,1234.5\n2,b,7\n",
        "unit,value,\na,1234.5,\nb,7\n,,\n",
        "unit,value\na,1234.5\n\ufeffunit,value\nb,7\n",
        'unit,value,remark\na,1234.5,"two\n# lines"\nb,7\n',
        "unit,value\n\x1b[31ma\x1b[0m,1234.5\n b ,\uff17\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    table = read(text)
    assert (table.texts["unit"], table.numbers["value"].tolist()) == (["a", "b"], [1234.5, 7])
    assert table.remarks == ()


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("unit,value\na,1\nTotal,1\n", "line 3 was left out: it is a summary row"),
        ("unit,value\n,TFLOPS\na,1\n", "line 2 was left out: it is a row of units"),
        ("unit,value\n#b,2\na,1\n#c,2\n", "line 2 was left out, and 1 more like it: it starts with #"),
    ],
)
def test_rows_that_are_left_out_are_reported(read, text, remark):
    table = read(text)
    assert (table.texts["unit"], table.remarks) == (["a"], (remark,))


def test_data_that_looks_like_a_comment_or_a_summary_is_kept(read):
    assert read("unit,value\n#3,1\n").texts["unit"] == ["#3"]
    assert read("stat,unit,value\nmean,a,1\n").texts["unit"] == ["a"]


@pytest.mark.parametrize(
    "cell", ["", "NaN", "N/A", "[N/A]", "-", "#DIV/0!", "inf", "1e999", "null", "FAILED"]
)
def test_a_cell_with_no_value_keeps_its_row(read, cell):
    table = read(f"value,unit\n{cell},a\n2,b\n")
    np.testing.assert_array_equal(table.numbers["value"], [np.nan, 2])
    assert table.lines.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("unit,value\na,1.234\nb,998\n", None, [1.234, 998]),
        ("unit;value\na;1,234\nb;1,250\n", None, [1.234, 1.25]),
        ("unit;value\na;1,234\nb;998.5\n", None, [1234, 998.5]),
        ("unit;value\na;1.234\nb;998,5\n", None, [1234, 998.5]),
        ("unit;value;w\na;1.234;0,5\nb;998;1\n", None, [1234, 998]),
        ("unit;value\na;1.234\nb;998\n", DecimalMark.COMMA, [1234, 998]),
        ("unit;value\na;1.234\nb;998\n", DecimalMark.POINT, [1.234, 998]),
    ],
)
def test_the_decimal_mark_follows_the_evidence(read, text, decimal, expected):
    assert read(text, decimal=decimal).numbers["value"].tolist() == expected


def test_a_relative_column_takes_one_unit_and_a_doubtful_scale(read):
    assert read("unit,value\na,7.5 GB/s\nb,8GB/s\n", RELATIVE).numbers["value"].tolist() == [7.5, 8]
    table = read("unit;value\na;1.234\nb;1.250\n", RELATIVE)
    assert table.numbers["value"].tolist() == [1.234, 1.25]
    assert "'1.234' on line 2 was read with a decimal point" in table.remarks[0]
    with pytest.raises(InputError, match=r"line 3: '2 s' .* same unit as '900 ms' on line 2"):
        read("unit,value\na,900 ms\nb,2 s\n", RELATIVE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "it is empty"),
        ("unit,value\n", "line 1: the header has no rows"),
        (
            "My fleet\nuuid,perf\na,1\n",
            "line 2: no column 'unit' or 'value' among uuid, perf.*--unit and --value",
        ),
        ("unit,value,value\na,1,2\n", "columns 2 .* and 3 .* both match 'value'"),
        ('{"unit": "a", "value": 1}\n', "looks like JSON"),
        ("unit,value\na,1\nb,about 7\n", "line 3: 'about 7' in column 'value' is not a number"),
        ("unit,value\na,1_000\n", "line 2: '1_000' .* not a number"),
        ("unit,value\na,7,5\n", "line 2: 'a,7,5' has 3 cells but the header has 2; put quotes"),
        ("unit value watts\na 300\n", "line 2: .* has 2 cells"),
        ("unit;value\na;998\nb;1.002\n", "line 3: '1.002' .* --decimal"),
        ("unit;value;cuda\na;650,123;12.4\n", "line 2: '650,123' .* --decimal"),
        ("unit;value\na;998\nb;1,002\n", "line 3: '1,002' .* --decimal"),
        ('unit,value\na,998\nb,"1,002"\n', "line 3: '1,002' .* --decimal"),
        ('unit,value,x\na,1,"oops\nb,2,y\n', "line 2: a quote is not closed"),
        ('unit,value,x\na,1,"oops\nb,2,"y"\nc,3,z\n', "line 2: a quote is not closed"),
    ],
)
def test_bad_tables_name_the_place_and_the_fix(read, text, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read(text)


@given(
    rows=st.lists(
        st.tuples(st.text('ab é,;|"#0', max_size=6).map(lambda s: f"g{s}u"), st.integers(-(10**9), 10**9)),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ","), ("'", ".")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_what_a_spreadsheet_writes_is_read_back(read, rows, separator, marks, encoding, pack):
    style = str.maketrans({",": marks[0], ".": marks[1]})
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [
            ["Results"],
            ["Unit", "Value"],
            *([name, f"{cents / 100:,.2f}".translate(style)] for name, cents in rows),
        ]
    )
    table = read(pack(text.getvalue().encode(encoding)))
    assert table.texts["unit"] == [" ".join(name.split()) for name, _ in rows]
    assert table.numbers["value"].tolist() == [cents / 100 for _, cents in rows]


@given(st.text('ab1.,;|"#- \t\n', max_size=30), st.sampled_from(",;| "))
def test_any_text_gives_whole_columns_or_one_line_of_complaint(read, body, separator):
    try:
        table = read(f"unit{separator}value\n{body}")
    except InputError as error:
        assert "t.csv, line" in str(error) and "\n" not in str(error)
    else:
        assert len(table.lines) == len(table.texts["unit"]) == len(table.numbers["value"]) > 0


def test_a_real_job_table_with_comment_rows(shared_data):
    columns = [Column("num_chips", numeric=True), Column("duration_s", numeric=True)]
    jobs = read_table(str(shared_data / "jobs" / "helios_venus_2vc_sept.csv"), columns).numbers
    assert len(jobs["num_chips"]) == 1867
    assert jobs["num_chips"] @ jobs["duration_s"] / 3600 == pytest.approx(118_317.8, abs=0.1)


def read_as_one(folder, *labels):
    paths = [folder / f"{number}.csv" for number in range(len(labels))]
    for path, label in zip(paths, labels, strict=True):
        path.write_text(f"unit,value ({label})\ngpu0,700\n")
    return read_tables(list(map(str, paths)), RELATIVE, None)


@pytest.mark.parametrize(
    "labels",
    [
        ("TFLOPS", "GFLOPS"),
        ("GB/s", "Gb/s"),
        ("mW", "MW"),
        ("ms", "run 2", "s"),
        ("GB/s", "GiB/s"),
        ("ms/step", "s/step"),
        ("s/it", "it/s"),
        ("ms", "microseconds"),
    ],
)
def test_files_in_known_units_that_differ_are_refused(tmp_path, labels):
    with pytest.raises(InputError, match="all files in one unit"):
        read_as_one(tmp_path, *labels)


@pytest.mark.parametrize(
    ("labels", "remarks"),
    [
        (("TFLOPS", "TFlops", "TFLOP/s"), 0),
        (("Gbps", "Gbit/s"), 0),
        (("s", "sec"), 0),
        (("ms/it", "milliseconds / step"), 0),
        (("run 1", "run 2"), 1),
    ],
)
def test_other_labels_that_differ_get_at_most_a_remark(tmp_path, labels, remarks):
    assert sum(len(table.remarks) for table in read_as_one(tmp_path, *labels)) == remarks
