import io
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from zoo import curve_data

import bnpzoo as bz
from bnpzoo.cli import main

x, y = (values.round(5) for values in curve_data(40))
TABLE = pd.DataFrame({"Time": x, "Level": y})
CLEAN = TABLE.to_csv(index=False)
DAYS = pd.date_range("2021-01-01", periods=40)


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *options, name="in.csv"):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        code = main(["smooth", str(path), "--x", "Time", "--y", "Level", *map(str, options)])
        return code, *capsys.readouterr()

    return run


def test_the_table_is_the_confidence_band(run, tmp_path):
    files = [tmp_path / name for name in ("band.csv", "band.png", "fit.nc")]
    outputs = "--out", files[0], "--plot", files[1], "--save", files[2]
    code, out, _ = run(CLEAN, *outputs, "--level", 0.9, "--deriv", 1)
    assert code == 0 and "90% simultaneous confidence band" in out
    pd.testing.assert_frame_equal(
        pd.read_csv(files[0]), bz.confidence_band(bz.smooth(x, y), 0.9, deriv=1).to_frame()
    )
    assert files[1].read_bytes().startswith(b"\x89PNG")
    assert bz.load(files[2]).model.labels == ("Time", "Level")


@pytest.mark.parametrize(
    "content",
    [
        TABLE.to_csv(index=False, sep=";", decimal=","),
        TABLE.to_csv(index=False, decimal=","),
        TABLE.to_csv(sep="\t"),
        "Survey of 2021, site 3\n\n" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("Time,Level", " TIME , level"),
        CLEAN.replace("-", "\u2212") + "0.5,NA\n,3\n",
    ],
)
def test_untidy_files_give_the_clean_result(run, content):
    assert run(content)[:2] == run(CLEAN)[:2]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT00:00:00", "xlsx"],
)
def test_dates_and_workbooks(run, tmp_path, form):
    if form == "xlsx":
        TABLE.assign(Time=DAYS).to_excel(tmp_path / "in.xlsx", index=False, startrow=2, startcol=1)
        _, out, err = run(None, name="in.xlsx")
    else:
        _, out, err = run(TABLE.assign(Time=DAYS.strftime(form)).to_csv(index=False))
    table = pd.read_csv(io.StringIO(out), parse_dates=["x"])
    assert table["x"].iloc[[0, -1]].tolist() == [DAYS[0], DAYS[-1]] and "time unit: day" in err
    np.testing.assert_allclose(table["mean"], bz.smooth(DAYS, y).mean(table["x"]), atol=1e-9)


@pytest.mark.parametrize("options", [[], ["--decimal", ","]])
def test_a_workbooks_own_numbers_have_no_thousands_marks(run, tmp_path, options):
    table = TABLE.assign(Level=(5 + y).round(3).clip(1.001))
    typed = table.astype(object)
    typed.loc[0, "Level"] = str(table["Level"][0] + 1e-4).replace(".", ",")
    table.loc[0, "Level"] += 1e-4
    typed.to_excel(tmp_path / "in.xlsx", index=False)
    assert run(None, *options, name="in.xlsx")[:2] == run(table.to_csv(index=False))[:2]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "there is no file"),
        ("", [], "no column 'Time'"),
        (CLEAN.replace("Level", "Height"), [], "no column 'Level'; it has 'Time', 'Height'"),
        ("Time,Level,Level\n1,2,3\n", [], "2 columns are called"),
        ("Time,Level\n", [], "too few points"),
        (CLEAN + "2,high\n", [], "'high' in row 42"),
        (CLEAN + "2,inf\n", [], "infinite"),
        (CLEAN + "2,1,5\n", [], "row 42 has 3 cells"),
        ("Time;Level\n1;1,234\n2;2,5e3x\n", [], "not a number"),
        ("Time;Level\n1;1,234\n2;2,500\n", [], "--decimal"),
        ("Time,Level\n01/02/2024,1\n02/03/2024,2\n", [], "--date-format"),
        (CLEAN.encode("utf-16"), [], "not UTF-8 text; pass --encoding"),
        (CLEAN, ["--encoding", "ansi-ish"], "is unknown"),
        (CLEAN, ["--sheet", "Data"], "--sheet is for xlsx"),
        (CLEAN, ["--level", 95], "between 0 and 1"),
        (CLEAN, ["--deriv", 3], "no derivative of order 3"),
        (CLEAN, ["--engine", "jags"], "engine must be one of"),
        (CLEAN, ["--plot", "no/such/folder.png"], "does not exist"),
        (CLEAN, ["--difference", "a", "b"], "needs --by"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, tmp_path, content, options, message):
    code, _, err = run(content, "--out", tmp_path / "band.csv", *options)
    assert code == 1 and message in err and err.count("\n") == 1
    assert {path.name for path in tmp_path.iterdir()} <= {"in.csv"}


def test_the_summary_says_how_the_file_was_read(run):
    months = pd.date_range("1920", periods=40, freq="MS").strftime("%b-%y")
    table = TABLE.assign(Time=months, Arm=["Süd", "Süd", "süd", "Ost"] * 10)
    content = table.to_csv(index=False).encode("cp1252")
    options = "--by", "Arm", "--method", "eb", "--encoding", "cp1252", "--first-year", 1900
    _, out, err = run(content, *options)
    assert "1920-01-01 to 1923-04-01" in err and "merged: 'Süd' = 'süd'" in err
    assert set(pd.read_csv(io.StringIO(out))["curve"]) == {"Süd", "Ost"}
    assert "süd" in run(content, *options, "--keep-case")[1]


def test_covariates_are_adjusted_for(run, tmp_path):
    frame = TABLE.assign(Dose=np.cos(50 * x), Sex=["f", "m"] * 20)
    frame["Level"] += frame["Dose"] + (frame["Sex"] == "m")
    code, out, err = run(
        frame.to_csv(index=False), "--covariate", "dose", "Sex", "--plot", tmp_path / "a.png"
    )
    fit = bz.smooth("Time", "Level", data=frame, covariates=["Dose", "Sex"])
    assert code == 0 and "Sex[m]" in err and (tmp_path / "a.png").exists()
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), bz.confidence_band(fit).to_frame())


def test_the_input_is_never_overwritten(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run(CLEAN, "--out", tmp_path / "in.csv")[0] == run(CLEAN, "--out=~/in.csv")[0] == 1
    assert (tmp_path / "in.csv").read_text() == CLEAN


def test_a_label_that_no_workbook_can_hold_is_refused(run, tmp_path):
    content = TABLE.assign(Arm=["a\x01", "b"] * 20).to_csv(index=False)
    code, _, err = run(content, "--by", "Arm", "--method", "eb", "--out", tmp_path / "band.xlsx")
    assert code == 1 and "control characters" in err and not (tmp_path / "band.xlsx").exists()


def test_labels_stay_text(run, tmp_path):
    content = TABLE.assign(Arm=["=1+1", "$a_b$"] * 20, Who=np.arange(40) % 4).to_csv(index=False)
    options = ["--by", "Arm", "--group", "Who"]
    assert (
        run(content, *options, "--out", tmp_path / "band.xlsx", "--plot", tmp_path / "band.png")[0]
        == 0
    )
    cells = [
        row[4] for row in openpyxl.load_workbook(tmp_path / "band.xlsx").active.iter_rows(min_row=2)
    ]
    assert {(cell.value, cell.data_type) for cell in cells} == {("=1+1", "s"), ("$a_b$", "s")}
    curves = set(pd.read_csv(io.StringIO(run(content, *options, "--each-group")[1]))["curve"])
    assert {"'=1+1", "$a_b$", "1, $a_b$"} < curves
    assert "excludes zero: nowhere" in run(content, *options, "--difference", "=1+1", "$a_b$")[2]


@pytest.mark.ecosystem
def test_the_demo_passes_its_cross_check(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "bnpzoo", "demo", "--engine", "stan"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "PASSED" in done.stdout, done.stderr
    assert (tmp_path / "demo-output" / "nile.png").exists()
