from dataclasses import replace
from pathlib import Path

import pytest

from nbgui.digits import experiment
from nbgui.digits.config import TrainingConfig
from nbgui.digits.experiment import (
    CUSTOM_MODEL_NAME,
    Experiment,
    ModelHistory,
    ModelRecord,
    TrainingPlan,
    TrainingRun,
    load_shipped_experiment,
)
from nbgui.progress import JobCancelledError, ignore_progress
from tests.support.samples import load_shipped_model


def make_record(alpha, training_seconds=0.0):
    plan = TrainingPlan(TrainingConfig(alpha=alpha))
    model = load_shipped_model("textbook")
    return ModelRecord.from_experiment(Experiment(CUSTOM_MODEL_NAME, model, None, plan, None, training_seconds))


def test_textbook_record_has_clipped_log_loss():
    shipped = load_shipped_experiment("textbook")
    record = ModelRecord.from_experiment(TrainingRun(shipped.plan, shipped).get_result(ignore_progress))
    assert (record.accuracy, record.log_loss) == (0.8427, pytest.approx(2.564, abs=1e-3))
    assert record.description == "α 1 · 60,000 images"


def test_changing_alpha_reuses_counts():
    shipped = load_shipped_experiment("textbook")
    result = TrainingRun(replace(shipped.plan, config=TrainingConfig(alpha=500)), shipped).get_result(ignore_progress)
    assert result.model.feature_counts is shipped.model.feature_counts
    assert result.accuracy < 0.83


def test_canceled_run_is_executed_by_next_caller_once():
    def cancel_job(_):
        raise JobCancelledError

    run = TrainingRun(TrainingPlan(TrainingConfig(max_images=100)), None)
    with pytest.raises(JobCancelledError):
        run.get_result(cancel_job)
    result = run.get_result(ignore_progress)
    assert result.model.image_count == 100
    assert run.get_result(cancel_job) is result


def test_history_evicts_quickly_trained_models_first(monkeypatch):
    monkeypatch.setattr(experiment, "MAX_HISTORY_RECORDS", 5)
    monkeypatch.setattr(experiment, "MAX_HISTORY_BYTES", 3 * make_record(0).byte_count)
    history = ModelHistory().add_record(make_record(0, training_seconds=60))
    for alpha in range(1, 9):
        history = history.add_record(make_record(alpha))
    has_model = {record.plan.config.alpha: record.model is not None for record in history.records}
    assert has_model == {0: True, 5: False, 6: False, 7: True, 8: True}


def test_record_keeps_index_and_path_until_file_is_overwritten():
    slow = make_record(1, training_seconds=60)
    quick = make_record(2)
    path = Path("model.npz")
    history = ModelHistory().add_record(slow).add_record(quick).mark_saved(slow.plan, path)
    history = history.add_record(replace(slow, training_seconds=0))
    assert [(record.path, record.is_expensive_to_retrain) for record in history.records] == [
        (path, False),
        (None, False),
    ]
    history = history.mark_saved(quick.plan, path)
    assert [(record.path, record.is_expensive_to_retrain) for record in history.records] == [
        (None, True),
        (path, False),
    ]
