import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nbgui.digits import persistence
from nbgui.digits.config import PRESET_CONFIGS
from nbgui.digits.inference import predict_image
from nbgui.digits.persistence import get_shipped_model_path, load_model, save_model
from nbgui.errors import UserError
from tests.support.fuzzing import corrupt_bytes, corrupt_zip_member, find_unexpected_errors
from tests.support.samples import PROJECT_ROOT, load_mnist_test, load_shipped_model

VERSION_1_DIRECTORY = PROJECT_ROOT / "tests/released/9fc1f5a/digits"


def read_metadata(path):
    with np.load(path) as arrays:
        return json.loads(arrays["about"].tobytes())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "correct_count", "unusual_count", "confidence_sum"),
    [("textbook", 412, 8, 492.0356), ("styles", 469, 8, 470.5943), ("edges", 485, 11, 485.3244)],
)
def test_version_1_file_predicts_as_its_release_did(tmp_path, name, correct_count, unusual_count, confidence_sum):
    model = load_model(VERSION_1_DIRECTORY / f"{name}.npz")
    images = load_mnist_test().pixels[:500]
    predictions = [predict_image(model, image) for image in images]
    labels = [int(prediction.label) for prediction in predictions]
    assert np.count_nonzero(labels == load_mnist_test().labels[:500]) == correct_count
    assert sum(prediction.is_unusual for prediction in predictions) == unusual_count
    assert sum(prediction.confidence for prediction in predictions) == pytest.approx(confidence_sum, abs=1e-3)
    save_model(model, tmp_path / "model.npz")
    reloaded = load_model(tmp_path / "model.npz")
    assert_array_equal(reloaded.compute_log_joint(images[:20]), model.compute_log_joint(images[:20]))


def test_saved_metadata_extends_version_2(tmp_path):
    save_model(load_shipped_model("textbook"), tmp_path / "model.npz")
    expected = read_metadata(get_shipped_model_path("textbook"))
    expected["version"] = 3
    expected["recipe"]["parents"] = "none"
    assert read_metadata(tmp_path / "model.npz") == expected


def test_shipped_models_match_presets_and_are_small():
    assert {name: load_shipped_model(name).config for name in PRESET_CONFIGS} == PRESET_CONFIGS
    assert sum(get_shipped_model_path(name).stat().st_size for name in PRESET_CONFIGS) < 15e6


def test_model_of_one_class_round_trips(tmp_path):
    model = load_shipped_model("textbook")
    model = replace(
        model,
        classes=("dot",),
        feature_counts=model.feature_counts[:1],
        sample_counts=model.sample_counts[:1],
        component_classes=model.component_classes[:1],
    )
    save_model(model, tmp_path / "model.npz")
    assert predict_image(load_model(tmp_path / "model.npz"), np.eye(28)).label == "dot"


def test_truncated_file_raises(write):
    with pytest.raises(UserError, match=r"model\.npz is damaged"):
        load_model(write(get_shipped_model_path("textbook").read_bytes()[:4000], "model.npz"))


def test_newer_format_version_raises(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(persistence, "FORMAT_VERSION", persistence.FORMAT_VERSION + 1)
        save_model(load_shipped_model("textbook"), tmp_path / "model.npz")
    with pytest.raises(UserError, match="newer"):
        load_model(tmp_path / "model.npz")


def test_oversized_file_raises(monkeypatch):
    monkeypatch.setattr(persistence, "MAX_UNPACKED_BYTES", 12_000)
    with pytest.raises(UserError, match="unpacks to over"):
        load_model(get_shipped_model_path("textbook"))


@pytest.mark.parametrize(
    ("array_name", "corrupt"),
    [
        ("owner", lambda array: array + 1),
        ("rows", lambda array: array // 2),
        ("on", lambda array: array[:, :, 1:]),
        ("shifts", lambda array: array[1:]),
        ("weight", lambda array: -array),
        ("non_digit_weight", lambda array: array * np.inf),
        ("non_digit_owner", lambda array: array * 0),
    ],
)
def test_invalid_array_is_named(tmp_path, array_name, corrupt):
    with np.load(get_shipped_model_path("styles")) as arrays:
        np.savez(tmp_path / "model.npz", **{**arrays, array_name: corrupt(arrays[array_name])})
    with pytest.raises(UserError, match=f"model.npz is damaged: `{array_name}`"):
        load_model(tmp_path / "model.npz")


def test_invalid_setting_is_named(tmp_path):
    model = load_shipped_model("textbook")
    save_model(replace(model, config=replace(model.config, alpha=-1)), tmp_path / "model.npz")
    with pytest.raises(UserError, match=r"damaged.*recipe\.alpha"):
        load_model(tmp_path / "model.npz")


@pytest.mark.parametrize("corrupt", [corrupt_bytes, corrupt_zip_member])
def test_corrupted_file_raises_only_user_errors(tmp_path, corrupt):
    def use_model(path):
        assert not np.isnan(predict_image(load_model(path), np.eye(28)).explanation.log_posterior).any()

    content = get_shipped_model_path("textbook").read_bytes()
    assert find_unexpected_errors(tmp_path / "model.npz", content, use_model, corrupt) == {}
