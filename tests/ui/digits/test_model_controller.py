import numpy as np
import pytest

from nbgui.digits.config import TrainingConfig
from nbgui.digits.model import DigitModel
from nbgui.digits.persistence import load_model
from nbgui.ui.digits.collection_controller import CollectionController
from nbgui.ui.digits.model_controller import SETTINGS_KEY, DigitModelController, RememberedModel
from nbgui.ui.settings import SettingsStore
from tests.support.driving import wait_until


@pytest.fixture
def wait_until_idle(jobs):
    return lambda: wait_until(lambda: not jobs.running_jobs)


@pytest.fixture
def create_controller(jobs, wait_until_idle):
    def start_controller():
        controller = DigitModelController(jobs, SettingsStore(), CollectionController(jobs))
        wait_until_idle()
        return controller

    return start_controller


@pytest.fixture
def controller(create_controller):
    SettingsStore().store_value(SETTINGS_KEY, RememberedModel("textbook"))
    return create_controller()


@pytest.fixture
def retrain_model(controller, wait_until_idle):
    def retrain_and_wait(**changes):
        controller.retrain_model(**changes)
        wait_until_idle()
        return controller.state.experiment.model

    return retrain_and_wait


def list_unsaved_sizes(controller):
    return [record.image_count for record in controller.get_unsaved_records()]


def test_retrain_while_loading_applies_to_loaded_model(controller, retrain_model):
    retrain_model(alpha=5, max_images=100)
    controller.select_model("textbook")
    config = retrain_model(max_images=200).config
    assert (config.alpha, config.max_images) == (1, 200)


def test_new_selection_discards_deferred_retraining(controller, wait_until_idle):
    controller.select_model("textbook")
    controller.retrain_model(max_images=200)
    controller.select_model("textbook")
    wait_until_idle()
    assert (controller.state.name, controller.state.history.records) == ("textbook", ())


def test_every_trained_model_is_unsaved_until_written(controller, retrain_model, wait_until_idle, tmp_path):
    retrain_model(max_images=100)
    retrain_model(max_images=200)
    assert list_unsaved_sizes(controller) == [200, 100]
    controller.save_model(tmp_path / "missing" / "model.npz")
    wait_until_idle()
    assert list_unsaved_sizes(controller) == [200, 100]
    controller.save_model(tmp_path / "model.npz")
    wait_until_idle()
    assert list_unsaved_sizes(controller) == [100]


@pytest.mark.parametrize("switches_model", [False, True])
def test_save_during_training_writes_requested_model(controller, wait_until_idle, tmp_path, switches_model):
    controller.retrain_model(max_images=300, alpha=2)
    assert [item.description for item in controller.get_unsaved_work()] == ["The digit model that is being trained"]
    controller.save_model(tmp_path / "model.npz")
    if switches_model:
        controller.select_model("textbook")
    wait_until_idle()
    model = load_model(tmp_path / "model.npz")
    assert (model.image_count, model.config.alpha, controller.get_unsaved_work()) == (300, 2, [])


def test_evicted_model_is_retrained_identically(controller, retrain_model, wait_until_idle, monkeypatch):
    monkeypatch.setattr("nbgui.digits.experiment.MAX_HISTORY_BYTES", 0)
    models = [retrain_model(alpha=3), retrain_model(max_images=100)]
    retrain_model(max_images=200)
    for model, record in zip(models, controller.state.history.records, strict=False):
        assert record.model is None
        controller.select_record(record)
        wait_until_idle()
        assert np.array_equal(controller.state.experiment.model.templates, model.templates)


def test_test_images_are_scored_once_per_model(controller, retrain_model, wait_until_idle, monkeypatch):
    batch_sizes = []
    compute_log_posterior = DigitModel.compute_log_posterior

    def record_batch(model, images, *arguments):
        batch_sizes.append(len(images))
        return compute_log_posterior(model, images, *arguments)

    monkeypatch.setattr(DigitModel, "compute_log_posterior", record_batch)
    retrain_model(max_images=100)
    for name in ("textbook", "yours", "textbook"):
        controller.select_model(name)
        wait_until_idle()
        controller.evaluate_model()
        wait_until_idle()
        assert controller.state.experiment.results
    assert batch_sizes.count(10_000) == 2


def test_example_model_is_not_users_work(controller, retrain_model, wait_until_idle):
    retrain_model(max_images=100)
    restore = controller.create_snapshot()
    controller.train_example_model(TrainingConfig(max_images=50))
    wait_until_idle()
    assert (controller.state.is_example, list_unsaved_sizes(controller)) == (True, [100])
    retrain_model(max_images=200)
    restore()
    wait_until_idle()
    assert (controller.state.experiment.model.image_count, list_unsaved_sizes(controller)) == (100, [200, 100])


def test_alignment_removes_pixel_parents(retrain_model):
    assert retrain_model(max_images=100, parents="left").parent_indices[0, 30] == 29
    assert retrain_model(features="edges").parent_indices is None


@pytest.mark.slow
def test_next_run_starts_with_last_stored_model(
    controller, create_controller, retrain_model, wait_until_idle, tmp_path
):
    def get_next_model():
        experiment = create_controller().state.experiment
        return experiment.name, experiment.model.image_count

    retrain_model(max_images=100)
    assert get_next_model() == ("textbook", 60_000)
    controller.save_model(tmp_path / "model.npz")
    wait_until_idle()
    assert get_next_model() == ("yours", 100)
    (tmp_path / "model.npz").write_text("corrupt")
    assert get_next_model()[0] == "edges"
