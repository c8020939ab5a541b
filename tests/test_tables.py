"""Tables as people and spreadsheets save them."""

from pathlib import Path

import pytest

from inspectcli import InputError
from inspectcli.io import bolt_table
from inspectcli.io.kernel_file import read_kernel


def written(text):
    (path := Path("table.csv")).write_text(text)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "0.5,0.25\n0,1\n",
        "0,5;0,25\r\n0;1\r\n;\r\n",
        '"0.5","0.25"\n"0","1"',
        "# smear\n 0.5  0.25\n0 1 # end",
        "0,5\t0,25\n0\t1",
    ],
)
def test_a_kernel_has_the_same_weights_however_it_is_spelt(text):
    assert read_kernel(written(text)).tolist() == [[0.5, 0.25], [0, 1]]


@pytest.mark.parametrize("text", ["#N/A,1\n1,1\n", "1,,1\n1,,1\n", "0,5 0,25\n0,5 0,25\n", ""])
def test_a_kernel_with_a_doubtful_cell_is_refused(text):
    with pytest.raises(InputError, match=r"table\.csv: is not a kernel"):
        read_kernel(written(text))


@pytest.mark.parametrize(
    "text",
    [
        "Pair,Nut,After X,After Y,Rotation (deg),Turned\na,3.0,1196,666,\N{MINUS SIGN}10.5,1.0\n",
        "pair;nut;x;y;rotation_deg;loose\na;3;1196;666;-10,500;yes\n",
    ],
)
def test_a_bolt_is_the_same_however_its_row_is_spelt(text):
    (row,) = bolt_table.read(written(text))
    assert (row.bolt, row.centre, row.attributes) == ("3", (1196, 666), {"status": "loose", "rotation_deg": -10.5})


def test_a_sign_that_may_mean_thousands_is_refused():
    with pytest.raises(InputError, match=r"table\.csv:2: the comma in 1,196"):
        bolt_table.read(written('pair,x,y,loose\na,"1,196",666,1\n'))
    with pytest.raises(InputError, match=r"table\.csv:2: the point in 1\.196"):
        bolt_table.read(written("pair;x;y;loose\na;1.196;666,5;1\n"))
