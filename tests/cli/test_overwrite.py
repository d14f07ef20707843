import subprocess
import sys

import pytest

from nbgui.tables.project import Project, save_project
from tests.support.samples import IRIS_PATH, PROJECT_ROOT


@pytest.fixture(params=["train", "report", "predict"])
def command(request, cli, tmp_path):
    """The arguments of a command that writes a file, up to its table."""
    if request.param != "predict":
        return [request.param]
    cli("train", IRIS_PATH, "-o", tmp_path / "model.json")
    return ["predict", tmp_path / "model.json"]


@pytest.mark.parametrize(
    "content", [IRIS_PATH.read_bytes(), b"\0\1\2", b"id,prediction\n1,a\n", b'{"format": "other"}']
)
def test_file_of_other_kind_is_replaced_only_with_force(cli, write, command, content):
    output_path = write(content, "other.csv")
    status, _, error = cli(*command, IRIS_PATH, "-o", output_path)
    assert (status, output_path.read_bytes()) == (2, content)
    assert "--force" in error
    assert cli(*command, IRIS_PATH, "-o", output_path, "--force")[0] == 0
    assert output_path.read_bytes() != content


def test_empty_file_and_earlier_output_are_replaced(cli, write, command):
    output_path = write("", "output")
    assert [cli(*command, IRIS_PATH, "-o", output_path)[0] for _ in range(2)] == [0, 0]
    assert output_path.stat().st_size > 1000


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.xlsx"])
@pytest.mark.parametrize(("prefix", "separator"), [("", ","), ("sep=;\n", ";")])
def test_predictions_are_recognized_in_every_dialect(cli, write, tmp_path, name, prefix, separator):
    table_path = write(prefix + IRIS_PATH.read_text().replace(",", separator))
    cli("train", IRIS_PATH, "-o", tmp_path / "model.json")
    assert [cli("predict", tmp_path / "model.json", table_path, "-o", tmp_path / name)[0] for _ in range(2)] == [0, 0]


def test_input_is_preserved_even_with_force(cli, write, command):
    table_path = write(IRIS_PATH.read_text())
    assert "is the input" in cli(*command, table_path, "-o", table_path, "--force")[2]
    assert table_path.read_text() == IRIS_PATH.read_text()


@pytest.mark.parametrize("command_name", ["train", "report"])
def test_project_test_file_is_preserved_even_with_force(cli, write, tmp_path, command_name):
    test_path = write(IRIS_PATH.read_text())
    save_project(Project(IRIS_PATH, test_path=test_path), tmp_path / "iris.nbgui")
    assert "is the input" in cli(command_name, tmp_path / "iris.nbgui", "-o", test_path, "--force")[2]
    assert test_path.read_text() == IRIS_PATH.read_text()


@pytest.mark.slow
def test_redirected_standard_input_is_preserved(write):
    table_path = write(IRIS_PATH.read_text())
    arguments = [sys.executable, "-m", "nbgui", "train", "-", "-o", table_path, "--force"]
    with table_path.open("rb") as file:
        result = subprocess.run(arguments, stdin=file, capture_output=True, text=True, cwd=PROJECT_ROOT, check=False)
    assert (result.returncode, table_path.read_text()) == (2, IRIS_PATH.read_text())
    assert "is the input" in result.stderr


def test_predictions_wider_than_the_column_limit_are_recognized(cli, write, tmp_path, monkeypatch):
    monkeypatch.setattr("nbgui.tables.io.limits.MAX_COLUMN_COUNT", 6)
    cli("train", IRIS_PATH, "-o", tmp_path / "model.json")
    command = "predict", tmp_path / "model.json", IRIS_PATH, "-o"
    assert [cli(*command, tmp_path / "out.csv")[0] for _ in range(2)] == [0, 0]
    assert cli(*command, write("a,b,c,d,e,f,g,h\n1,2,3,4,5,6,7,8\n"))[0] == 2
