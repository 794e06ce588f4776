import contextlib
import random

import numpy as np
import pandas as pd
import pytest

from estimable import DataError
from estimable.readers.tables.file import from_file, read_column

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(content, names=("y",)):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if len(names) == 1:
            return {names[0]: read_column(path, names[0])}
        table = from_file(path, [names], names)
        return {name: table.numbers(column) for name, column in table.find(names, names).items()}

    return read


@pytest.mark.parametrize(
    "content",
    [
        "t,y\n1,1200.5\n2,\n3,-2\n",
        "\ufeffT;Y\r\n1;1200,5\r\n2;\r\n3;-2\r\n",
        "t;y\n1;1.200,5\n2;#N/A\n3;−2\n;\n;\n",
        't,y\n1,"1,200.5"\n2,NA\n3,-2',
        "t\t y \n1\t1200.5\n2\t\n3\t-2\n",
        "Flows, as measured\n\nt,y\n\n1, 1200.5\n2,\n\n3, -2\n\n",
        "y;\n;\nt;y\n1;1200,5\n2;\n3;-2\n",
        'y\n1200.5\n""\n-2\n\n',
        "y\n1200,5\nNA\n-2\n",
        "y,w\n1200.5,1\n,\n-2,\n",
        '"Long" field, second cut\nt,y\n1,1200.5\n2,\n3,-2\n',
        'A 5" pipe; "open\nt,y\n1,1200.5\n2,\n3,-2\n',
        "Variable,y,2020\nt,y\n1,1200.5\n2,\n3,-2\n",
        "y,traps\n1200.5,1;2;3\n,4;5;6\n-2,7;8;9\n",
        '"plot\n(number)",y\n1,1200.5\n2,\n3,-2\n',
        "Débit\nt,y\n1,1200.5\n2,\n3,-2\n".encode("cp1252"),
    ],
)
def test_forms_of_one_table(read, content):
    np.testing.assert_array_equal(read(content)["y"], [1200.5, NAN, -2])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("t,y\n1,1.234\n", 1.234),
        ("t;y\n1;1,234\n", 1.234),
        ("t;y\n0,5;1.234\n", 1234),
        ('t,y\n0.5,"1,234"\n', 1234),
    ],
)
def test_the_rest_of_the_table_settles_a_doubtful_mark(read, content, expected):
    assert read(content)["y"] == [expected]


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("y\n1\n\n2\n", 3, "may be a missing observation"),
        ("y\n1\n  \n2\n", 3, "may be a missing observation"),
        ("t,y\n1,1\n,\n3,2\n", 3, "may be a missing observation"),
        ('t,y\n1,"1,234"\n', 2, "decimals or thousands"),
        ("t;y\n1;1.234\n", 2, "decimals or thousands"),
        ("t;y\n1;1.5\n2;1,5\n", 3, "decimal mark"),
        ("t,y\n1,2\n2,3\n3,1,5\n", 4, "this row has 3"),
        ("t,y\n1,2\n2,3\nSource: a book\n", 4, "this row has 1"),
        ("t,y\n1,2\n2,3\nTotal,5\n", 4, "summary"),
        ("ward,y\nTotal,5\nAsh,2\nElm,3\n", 2, "total"),
        ("ward,y\nAsh,2\nElm,3\nFir,1\nOak,4\nYew,2\nSumme,12\n", 7, "total"),
        ("t,y\n1,2\n2,<0.1\n", 3, "'<0.1', which is not a number"),
        ("t,y\n1,1e999\n", 2, "too large"),
        ('t,y\n1,2\n"2,3\n3,4\n', 3, "quotes"),
        ("t,yy\n1,2\n", 1, "Did you mean 'yy'?"),
        ("y,y\n1,2\n", 1, "which column"),
        ("t,y\n1,2\nt,y\n1,2\n", 3, "second time"),
        ("t,y\n", 1, "no rows"),
        ("", None, "empty"),
        ("t,y\n1,2\n".encode("utf-16"), None, "UTF-8"),
    ],
)
def test_what_would_take_a_guess_is_refused(read, content, line, words):
    with pytest.raises(DataError) as caught:
        read(content)
    assert caught.value.place.line == line
    assert words in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_a_header_with_an_accent(read, encoding):
    assert read("année;débit\n1;2,5\n".encode(encoding), ["débit"])["débit"] == [2.5]


def test_names_that_differ_in_case(read):
    columns = read("Series,S,s\nAnna,1,2\n007,4,5\n", ["s", "S"])
    assert {name: column.tolist() for name, column in columns.items()} == {"s": [2, 5], "S": [1, 4]}
    with pytest.raises(DataError, match="no column 's'"):
        read("S\n1\n", ["S", "s"])


@pytest.mark.parametrize(
    ("sep", "decimal"), [(",", "."), (";", ","), (";", "."), ("\t", ","), (",", ",")]
)
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("width", [1, 2, 4])
def test_what_pandas_writes_is_read_exactly(read, sep, decimal, index, width):
    rng = np.random.default_rng(width)
    values = rng.normal(size=(30, width)) * 10.0 ** rng.integers(-8, 8, size=width)
    values[rng.random(values.shape) < 0.3] = NAN
    names = list("abcd"[:width])
    columns = read(
        pd.DataFrame(values, columns=names).to_csv(sep=sep, decimal=decimal, index=index), names
    )
    np.testing.assert_array_equal(np.column_stack([columns[name] for name in names]), values)


@pytest.mark.parametrize("rounds", [300, pytest.param(20_000, marks=pytest.mark.slow)])
def test_any_text_is_read_or_refused_clearly(read, rounds):
    rng = random.Random(rounds)
    pieces = [*"\n\n\n,,;\t|\"'\\. -e", "y", "id", "1", "234", "NA", "\r"]
    sizes = []
    for _ in range(rounds):
        content = rng.choice(["", "y\n", "id,y\n1,"]) + "".join(
            rng.choices(pieces, k=rng.randrange(12))
        )
        with contextlib.suppress(DataError):
            sizes.append(len(read(content)["y"]))
    assert min(sizes) >= 1
