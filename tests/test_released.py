"""The files that release 2.0 stored must load whole, and give the results that it gave."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from nbgui.paths import USER_DIRECTORIES
from tests.support.samples import PROJECT_ROOT

RELEASE_DIRECTORY = PROJECT_ROOT / "tests/released/fc9054b"


def run_json(cli, *arguments):
    exit_code, output, errors = cli(*arguments, "--json")
    assert exit_code == 0, errors
    return json.loads(output)


def assert_images_read_as_their_names(cli, directory, *options):
    paths = sorted(directory.glob("*.png"))
    results = run_json(cli, "digits", "read", *paths, *options)
    assert len(paths) == 3
    assert [result["class"] for result in results] == [path.stem for path in paths]


@pytest.mark.parametrize("name", ["gaussian", "kernel", "correlated", "weighted", "words"])
def test_table_model_gives_released_predictions(cli, name):
    directory = RELEASE_DIRECTORY / "tables"
    expected = pd.read_csv(directory / f"{name}.csv").filter(regex=r"^(prediction|p\()")
    actual = pd.read_csv(io.StringIO(cli("predict", directory / f"{name}.json", directory / "ask.csv")[1]))
    pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-6)


def test_project_gives_released_scores(cli):
    expected = json.loads((RELEASE_DIRECTORY / "projects/penguins.json").read_text())
    actual = run_json(cli, "evaluate", RELEASE_DIRECTORY / "projects/penguins.nbgui")
    assert {key: actual[key] for key in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["textbook.npz", "styles.npz", "edges.npz"])
def test_digit_model_gives_released_accuracy(cli, name):
    expected = json.loads((RELEASE_DIRECTORY / "digits/correct.json").read_text())[name]
    actual = run_json(cli, "digits", "evaluate", "--model", RELEASE_DIRECTORY / "digits" / name)["correct"]
    assert actual == pytest.approx(expected, abs=2)


def test_symbol_model_and_archive_load(cli):
    directory = RELEASE_DIRECTORY / "symbols"
    assert_images_read_as_their_names(cli, directory, "--model", directory / "shapes.npz")
    assert run_json(cli, "digits", "evaluate", "--from", directory / "shapes.zip")["images"] == 12


def test_stored_corrections_still_apply(cli):
    data_directory = Path(USER_DIRECTORIES.user_data_dir)
    data_directory.mkdir(parents=True)
    shutil.copy(RELEASE_DIRECTORY / "user/collections.sqlite", data_directory)
    assert_images_read_as_their_names(cli, RELEASE_DIRECTORY / "user")
