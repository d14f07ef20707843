import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from nbgui.cli import digit_commands
from nbgui.digits.collections.archive import export_collection
from nbgui.digits.collections.training import count_features
from nbgui.digits.images import recognition
from nbgui.digits.persistence import load_model
from nbgui.paths import USER_DIRECTORIES
from tests.support.samples import PROJECT_ROOT, load_mnist_test, write_idx_directory
from tests.support.symbols import (
    make_collection,
    make_shape_collection,
    make_shape_drawing,
    make_shape_image,
    make_shape_png,
    write_shape_images,
    write_shape_tree,
)

RELEASED_USER_DIRECTORY = PROJECT_ROOT / "tests/released/9fc1f5a/user"


@pytest.fixture
def run_json(cli):
    def run_command(*arguments, expected_status=0):
        status, output, errors = cli("digits", *arguments, "--json")
        assert status == expected_status, errors
        return json.loads(output)

    return run_command


@pytest.fixture
def train_model(cli, tmp_path):
    def run_command(*arguments):
        status, _, errors = cli("digits", "train", *arguments, "-o", tmp_path / "trained.npz")
        assert status == 0, errors
        return load_model(tmp_path / "trained.npz")

    return run_command


@pytest.fixture
def shapes_directory(tmp_path):
    return write_shape_images(tmp_path / "shapes")


@pytest.fixture
def model_path(train_model, shapes_directory, tmp_path):
    train_model("--from", shapes_directory)
    return tmp_path / "trained.npz"


def render_mnist_images(*indices):
    """Render MNIST test images side by side, dark on white. The first ones are 7, 2, 1, 0 and 4."""
    strip = np.pad(np.hstack([load_mnist_test().pixels[index] for index in indices]), 6)
    return Image.fromarray(~strip).convert("L").resize([4 * length for length in strip.shape[::-1]])


def test_trained_model_reads_and_evaluates_other_images(run_json, model_path, tmp_path):
    test_directory = write_shape_images(tmp_path / "test", [7, 8], ["ring", "cross"])
    (test_directory / "cross" / "9.png").write_bytes(make_shape_png("peak", 9))
    results = run_json("read", test_directory, "--model", model_path)
    assert [result["class"] for result in results] == ["cross", "cross", "peak", "ring", "ring"]
    scores = run_json("evaluate", "--from", test_directory, "--model", model_path)
    assert (scores["images"], scores["correct"], scores["accuracy"]) == (5, 4, 0.8)
    assert (scores["classes"], scores["confusion"]) == (["cross", "peak", "ring"], [[2, 1, 0], [0, 0, 0], [0, 0, 2]])


def test_training_on_exports_matches_collection_model(cli, tmp_path):
    paths = [tmp_path / "ana.zip", tmp_path / "ben.zip"]
    export_collection(make_shape_collection(), paths[0])
    export_collection(make_shape_collection([2]), paths[1])
    _, _, errors = cli("digits", "train", "--from", *paths, "-o", tmp_path / "model.npz")
    model = load_model(tmp_path / "model.npz")
    expected_model = count_features(make_shape_collection()).model
    images = make_shape_image("ring", 9)[None]
    assert (model.classes, errors) == (expected_model.classes, "Duplicates left out: 3.\n")
    assert np.allclose(model.compute_log_joint(images), expected_model.compute_log_joint(images))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", (0.25, True, "edges")),
        ("--model textbook", (1, False, "pixels")),
        ("--model textbook --align --alpha 0", (0, True, "pixels")),
        ("--no-align --features both", (0.25, False, "both")),
    ],
)
def test_options_set_collection_settings(train_model, shapes_directory, options, expected):
    config = train_model("--from", shapes_directory, *options.split()).config
    assert (config.alpha, config.align, config.features) == expected


def test_styles_partition_class_counts(train_model, tmp_path):
    drawings = [make_shape_drawing(shape, seed, "either") for shape in ("ring", "cross") for seed in range(20)]
    collection = make_collection([*drawings, *make_shape_collection(names=["peak"]).drawings])
    export_collection(collection, tmp_path / "in.zip")
    model = train_model("--from", tmp_path / "in.zip", "--styles", 5)
    assert (model.component_classes.tolist(), model.sample_counts.tolist()) == ([0, 0, 1], [160, 160, 24])
    assert np.array_equal(model.feature_counts[:2].sum(axis=0), count_features(collection).model.feature_counts[0])


@pytest.mark.slow
def test_options_set_training_config(train_model):
    options = "--model textbook --alpha 2 --align --styles 2 --images 600 --threshold 99 --seed 5 --passes 1"
    model = train_model(*options.split())
    assert (model.image_count, len(model.sample_counts), model.config.alpha, model.config.align) == (600, 20, 2, True)
    assert (model.config.threshold, model.config.seed, model.config.epoch_count) == (99, 5, 1)


def test_parents_option_trains_textbook_with_dependencies(train_model):
    model = train_model("--parents", "above", "--images", 200)
    assert (model.config.is_textbook, model.parent_indices[0, 100]) == (True, 72)


def test_train_replaces_only_models_without_force(cli, shapes_directory, model_path, write):
    command = ["digits", "train", "--from", shapes_directory, "-o"]
    table_path = write("a,b\n1,2\n")
    assert cli(*command, model_path)[0] == 0
    status, _, errors = cli(*command, table_path)
    assert (status, "is not a digit model" in errors, table_path.read_text()) == (2, True, "a,b\n1,2\n")
    assert cli(*command, table_path, "--force")[0] == 0
    assert load_model(table_path).classes == ("cross", "peak", "ring")


def test_train_never_replaces_input_image(cli, shapes_directory):
    image_path = shapes_directory / "ring" / "0.png"
    status, _, errors = cli("digits", "train", "--from", shapes_directory, "-o", image_path, "--force")
    assert (status, "is the input" in errors, image_path.read_bytes()) == (2, True, make_shape_png("ring"))


@pytest.mark.parametrize("file_name", ["textbook.npz", "mnist.npz"])
def test_train_into_directory_preserves_other_arrays(cli, tmp_path, file_name):
    (tmp_path / "idx").mkdir()
    write_idx_directory(tmp_path / "idx")
    command = ["digits", "train", "--model", "textbook", "--mnist", tmp_path / "idx", "-o", tmp_path / "models"]
    assert [cli(*command)[0] for _ in range(2)] == [0, 0]
    np.savez(tmp_path / "models" / file_name, measurements=[1, 2])
    assert cli(*command)[0] == 2
    with np.load(tmp_path / "models" / file_name) as arrays:
        assert arrays["measurements"].tolist() == [1, 2]


def test_leave_one_out_reports_suspects_and_skipped_files(cli, run_json, tmp_path):
    directory = write_shape_images(tmp_path / "shapes", range(3))
    (directory / "ring" / "odd.png").write_bytes(make_shape_png("cross", 9))
    (directory / "ring" / "notes.txt").write_text("text")
    scores = run_json("evaluate", "--from", directory)
    assert (scores["method"], scores["images"], scores["correct"]) == ("leave-one-out", 10, 9)
    assert scores["suspects"] == [{"file": "shapes/ring/odd.png", "class": "ring", "looks_like": "cross"}]
    assert scores["notes"][0].startswith("Skipped shapes/ring/notes.txt")
    assert run_json("evaluate", "--from", directory, "--alpha", "50")["log_loss"] != scores["log_loss"]
    assert "9 of 10, 90.00% (leave-one-out)" in cli("digits", "evaluate", "--from", directory)[1]


def test_leave_one_author_out_reports_each_author(cli, run_json, tmp_path):
    tree = {f"{author}/{shape}": shape for author in ("ana", "ben", "cleo") for shape in ("ring", "cross")}
    directory = write_shape_tree(tmp_path / "lab", tree, image_count=2)
    (directory / "ben/ring/odd.png").write_bytes(make_shape_png("cross", 99))
    scores = run_json("evaluate", "--from", directory, "--leave-one-author-out")
    assert (scores["method"], scores["images"], scores["correct"]) == ("leave-one-author-out", 13, 12)
    assert scores["authors"][1] == {"author": "ben", "images": 5, "correct": 4, "accuracy": 0.8}
    output = cli("digits", "evaluate", "--from", directory, "--leave-one-author-out")[1]
    assert ["ben", "5", "4", "80.0%"] in [line.split() for line in output.splitlines()]


def test_class_level_overrides_inference(run_json, tmp_path):
    tree = {f"{shape}/{author}": shape for author in ("ana", "ben") for shape in ("ring", "cross")}
    directory = write_shape_tree(tmp_path / "lab", tree)
    assert run_json("evaluate", "--from", directory)["classes"] == ["cross", "ring"]
    assert run_json("evaluate", "--from", directory, "--class-level", -1)["classes"] == ["ana", "ben"]
    assert run_json("evaluate", "--from", directory, "--class-level", 1, 2)["classes"] == sorted(tree)


def test_case_variants_are_reported(run_json, tmp_path):
    export_collection(make_collection(make_shape_drawing("ring", seed, "ring") for seed in (0, 1)), tmp_path / "a.zip")
    export_collection(make_collection([make_shape_drawing("ring", 2, "Ring")]), tmp_path / "b.zip")
    scores = run_json("evaluate", "--from", tmp_path / "a.zip", tmp_path / "b.zip")
    assert scores["notes"][0].startswith("The classes “ring” and “Ring” differ only in case")


def test_digit_directories_test_shipped_model(run_json, tmp_path):
    for index in (0, 17, 1, 35):
        directory = tmp_path / "digits" / str(load_mnist_test().labels[index])
        directory.mkdir(parents=True, exist_ok=True)
        render_mnist_images(index).save(directory / f"{index}.png")
    scores = run_json("evaluate", "--from", tmp_path / "digits")
    assert (scores["method"], scores["correct"], len(scores["classes"])) == ("your pictures", 4, 10)
    assert run_json("evaluate", "--from", tmp_path / "digits", "--leave-one-out")["classes"] == ["2", "7"]


def test_read_continues_after_unreadable_file(cli, run_json, tmp_path, write):
    paths = [write("text", "bad.png"), tmp_path / "number.png", tmp_path / "missing.png", tmp_path / "empty"]
    render_mnist_images(0, 1, 3).save(paths[1])
    paths[3].mkdir()
    results = run_json("read", *paths, expected_status=2)
    assert [result["file"] for result in results] == list(map(str, paths))
    assert results[0].keys() == {"error", "file"}
    assert results[1].keys() - {"alternative"} == {"class", "confidence", "file", "unusual"}
    assert [result.get("class") for result in results] == [None, "720", None, None]
    status, output, errors = cli("digits", "read", *paths)
    assert (status, output.startswith(f"{paths[1]}: 720 (probability "), errors.count("nbgui: ")) == (2, True, 3)


def test_read_reports_alternative_and_ignored_marks(cli, run_json, tmp_path, monkeypatch):
    def recognize_image(model, image):
        page = recognition.recognize_image(model, image)
        return replace(page, confidence=0.7, alternative=replace(page, text="7.2", confidence=0.25))

    monkeypatch.setattr(digit_commands, "recognize_image", recognize_image)
    path = tmp_path / "number.png"
    image = ImageOps.expand(render_mnist_images(0, 1), 80, 255)
    image.paste(0, (40, 40, 52, 52))
    image.save(path)
    (result,) = run_json("read", path)
    assert (result["alternative"], result["ignored_marks"]) == ({"class": "7.2", "confidence": 0.25}, 1)
    assert cli("digits", "read", path)[1] == f"{path}: 72 (probability 70.0%) or 7.2 (25.0%) [1 mark ignored]\n"


def test_read_reports_each_tiff_page(cli, run_json, tmp_path):
    path = tmp_path / "scan.tif"
    pages = [render_mnist_images(1), Image.new("L", (99, 99), 255), render_mnist_images(4)]
    pages[0].save(path, save_all=True, append_images=pages[1:])
    results = run_json("read", path, expected_status=2)
    assert [(result["page"], result.get("class")) for result in results] == [(1, "2"), (2, None), (3, "4")]
    assert results[1]["error"] == "No ink was found in scan.tif, page 2 of 3."
    assert f"{path}, page 3: 4 (" in cli("digits", "read", path)[1]


def test_read_reports_taught_digits_unless_disabled(cli):
    def read_images(*options):
        _, output, errors = cli("digits", "read", *sorted(RELEASED_USER_DIRECTORY.glob("*.png")), "--json", *options)
        return [result["class"] for result in json.loads(output)], errors

    untaught_labels, errors = read_images()
    assert (untaught_labels == ["1", "3", "6"], errors) == (False, "")
    USER_DIRECTORIES.user_data_path.mkdir(parents=True)
    shutil.copy(RELEASED_USER_DIRECTORY / "taught.sqlite", USER_DIRECTORIES.user_data_path)
    assert read_images() == (["1", "3", "6"], "Using 3 taught digits. --no-taught reads without them.\n")
    assert read_images("--no-taught") == (untaught_labels, "")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --from single -o out.npz", "two classes or more, got only “zigzag”"),
        ("train --from nowhere -o out.npz", "No such file"),
        ("train --from shapes.zip -o shapes.zip --force", "is the input"),
        ("train --from shapes --images 5 -o out.npz", "--images is for a data set"),
        ("train --from shapes --alpha nan -o out.npz", "expected a number from 0 to 1,000,000, got 'nan'"),
        ("train --from shapes --parents tree -o out.npz", "--parents is for a data set"),
        ("train --model edges --parents tree -o out.npz", "parents"),
        ("train --class-level 1 -o out.npz", "--class-level needs --from"),
        ("evaluate --model trained.npz", "--from"),
        ("evaluate --model trained.npz --from single", "no class named “zigzag”"),
        ("evaluate --model trained.npz --from shapes --alpha 1", "no saved model"),
        ("evaluate --from single", "two classes"),
        ("evaluate --from shapes --leave-one-author-out", "two authors"),
    ],
)
def test_invalid_command_exits_with_message(cli, model_path, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    write_shape_images(tmp_path / "single", [0], ["zigzag"])
    export_collection(make_shape_collection([0]), tmp_path / "shapes.zip")
    status, _, errors = cli("digits", *command.split())
    assert (status, message in errors, (tmp_path / "out.npz").exists()) == (2, True, False), errors


@pytest.mark.slow
def test_documented_commands_succeed(cli, shapes_directory, tmp_path, monkeypatch):
    render_mnist_images(0).save(tmp_path / "seven.png")
    for seed, author in enumerate(("ana", "ben", "cleo")):
        export_collection(make_shape_collection([seed]), tmp_path / f"{author}.zip")
    monkeypatch.chdir(tmp_path)
    manual = "".join((PROJECT_ROOT / "docs" / page).read_text("utf-8") for page in ("commands.md", "lab.md"))
    commands = [line.split()[1:] for line in manual.splitlines() if line.startswith("nbgui digits")]
    assert len(commands) >= 8
    assert [cli(*command)[0] for command in commands] == [0] * len(commands)
