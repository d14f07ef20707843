"""Experiments: a digit model with its data set and test results, the jobs that produce one, and their history."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from nbgui.bayes.arrays import BoolArray
from nbgui.bayes.evaluation import Evaluation
from nbgui.digits.collections.collection import Collection
from nbgui.digits.collections.training import add_taught_digits
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import BUNDLED_DATASET_NAME, MNIST, ImageDataset
from nbgui.digits.inference import predict_image
from nbgui.digits.model import DigitModel
from nbgui.digits.numbers import recognize_line
from nbgui.digits.persistence import load_model, resolve_model
from nbgui.digits.rasterization import IMAGE_SIZE, Stroke
from nbgui.errors import EXPECTED_ERRORS
from nbgui.progress import ProgressCallback, scale_progress
lazy from nbgui.digits.stroke_files import PenSample
lazy from nbgui.digits.training import train_model

CUSTOM_MODEL_NAME = "yours"  # of a retrained or opened model
COLLECTION_MODEL_NAME = "collection"  # of a collection's live model
MAX_HISTORY_RECORDS = 100
MAX_HISTORY_BYTES = 100 * 2**20
SLOW_TRAINING_SECONDS = 5.0
LOCK_POLL_SECONDS = 0.05
PARENT_DESCRIPTIONS = {"left": "left parents", "above": "parents above", "tree": "Chow-Liu trees"}

type DatasetLoader = Callable[[ProgressCallback], ImageDataset]
type PenSampleLoader = Callable[[], tuple[PenSample, ...]]


def load_bundled_mnist(progress: ProgressCallback) -> ImageDataset:
    """Return the bundled MNIST. This is the default `DatasetLoader`."""
    return MNIST


@dataclass(frozen=True)
class TrainingPlan:
    """The inputs of training. Training is seeded, so equal plans give equal models."""

    config: TrainingConfig
    dataset_loader: DatasetLoader | None = load_bundled_mnist  # None for an opened model of an unknown data set
    pen_loader: PenSampleLoader = tuple
    base_model_name: str = ""  # the shipped model or file whose counts are reused, if only `alpha` differs

    def has_same_counts(self, other: TrainingPlan) -> bool:
        """Return whether `other` differs from this plan in `alpha` at most."""
        return replace(other, config=replace(other.config, alpha=self.config.alpha)) == self


@dataclass(frozen=True, eq=False)
class HeldOutResults:
    """A data set's test images, and a model's evaluation on them without any taught drawings."""

    images: BoolArray
    evaluation: Evaluation


@dataclass(frozen=True, eq=False)
class Experiment:
    """A model, with how it was trained and tested."""

    name: str  # of a shipped model, or CUSTOM_MODEL_NAME or COLLECTION_MODEL_NAME
    model: DigitModel
    dataset: ImageDataset | None
    plan: TrainingPlan | None = None  # None for a collection's model
    results: HeldOutResults | None = None
    training_seconds: float = 0.0

    @property
    def accuracy(self) -> float | None:
        """The accuracy on the test images, if known."""
        return self.results.evaluation.accuracy if self.results else self.model.accuracy

    @property
    def base_model(self) -> DigitModel:
        """The model as it is saved: with its accuracy, and without taught drawings or cached arrays."""
        model = self.model if self.name == COLLECTION_MODEL_NAME else add_taught_digits(self.model, None)
        return replace(model, accuracy=self.accuracy)

    @property
    def baseline_model(self) -> DigitModel | None:
        """The shipped Textbook, if it can be compared with this model."""
        return _load_textbook_model() if self.model.reads_numbers and self.name != "textbook" else None


@cache
def _load_textbook_model() -> DigitModel:
    return resolve_model("textbook")


class TrainingRun:
    """One execution of a plan, which several jobs may wait for. If the executing job is canceled, another takes over.

    Parameters
    ----------
    plan : TrainingPlan
        What to train.
    previous_experiment : Experiment or None
        Its data set and counts are reused where its plan has the same ones.
    trained_model : DigitModel, optional
        The plan's model, if it is already known.
    """

    def __init__(
        self, plan: TrainingPlan, previous_experiment: Experiment | None, trained_model: DigitModel | None = None
    ) -> None:
        self.plan = plan
        self._previous_experiment = previous_experiment
        self._trained_model = trained_model
        self._lock = threading.Lock()
        self._completed_fraction = 0.0
        self._result: Experiment | None = None

    def get_result(self, progress: ProgressCallback) -> Experiment:
        """Execute the plan, or wait for the job that is executing it, and return the experiment."""

        def report_progress(fraction: float) -> None:
            self._completed_fraction = fraction
            progress(fraction)

        while not self._lock.acquire(timeout=LOCK_POLL_SECONDS):
            progress(self._completed_fraction)
        try:
            self._result = self._result or self._execute_plan(report_progress)
            return self._result
        finally:
            self._lock.release()

    def _execute_plan(self, progress: ProgressCallback) -> Experiment:
        plan = self.plan
        if self._trained_model:
            dataset = None
            with suppress(*EXPECTED_ERRORS):  # the model still classifies drawings if its data set is gone
                dataset = self._load_dataset(progress)
            return Experiment(CUSTOM_MODEL_NAME, self._trained_model, dataset, plan)

        dataset = self._load_dataset(progress)
        start_time = time.monotonic()
        model = self._build_model(dataset, scale_progress(progress, 0, 0.9))
        training_seconds = time.monotonic() - start_time
        results = evaluate_model(model, dataset, scale_progress(progress, 0.9, 1)) if dataset else None
        return Experiment(CUSTOM_MODEL_NAME, model, dataset, plan, results, training_seconds)

    def _build_model(self, dataset: ImageDataset | None, progress: ProgressCallback) -> DigitModel:
        plan = self.plan
        previous = self._previous_experiment
        if previous and previous.plan and plan.has_same_counts(previous.plan):
            return replace(previous.base_model, config=plan.config, accuracy=None)
        if plan.base_model_name:
            return replace(resolve_model(plan.base_model_name), config=plan.config, accuracy=None)
        assert dataset
        return train_model(plan.config, dataset, plan.pen_loader(), progress, evaluate=False)

    def _load_dataset(self, progress: ProgressCallback) -> ImageDataset | None:
        previous = self._previous_experiment
        loader = self.plan.dataset_loader
        if previous and previous.dataset and previous.plan and previous.plan.dataset_loader is loader:
            return previous.dataset
        return loader(progress) if loader else None


def load_shipped_experiment(name: str) -> Experiment:
    """Return the experiment of the shipped model `name`."""
    model = resolve_model(name)
    return Experiment(name, model, MNIST, TrainingPlan(model.config, base_model_name=name))


def load_saved_experiment(path: Path, previous_experiment: Experiment | None) -> Experiment:
    """Return the experiment of a model file. Its data set is known if it is MNIST or that of `previous_experiment`."""
    model = load_model(path)
    known_datasets: list[tuple[ImageDataset, DatasetLoader | None]] = [(MNIST, load_bundled_mnist)]
    if previous_experiment and previous_experiment.dataset and previous_experiment.plan:
        known_datasets.append((previous_experiment.dataset, previous_experiment.plan.dataset_loader))
    matches = (
        (dataset, loader)
        for dataset, loader in known_datasets
        if dataset.name == model.dataset_name and dataset.classes == model.classes
    )
    dataset, loader = next(matches, (None, None))
    return Experiment(CUSTOM_MODEL_NAME, model, dataset, TrainingPlan(model.config, loader, base_model_name=str(path)))


def evaluate_model(
    model: DigitModel, dataset: ImageDataset, progress: ProgressCallback, cached_evaluation: Evaluation | None = None
) -> HeldOutResults:
    """Evaluate `model` on the test images of `dataset`, unless `cached_evaluation` already holds the result."""
    test = dataset.load_test()
    images = test.binarize_pixels(model.config.threshold)
    if cached_evaluation:
        return HeldOutResults(images, cached_evaluation)
    log_posterior = add_taught_digits(model, None).compute_log_posterior(images, progress)
    return HeldOutResults(images, Evaluation(test.labels, log_posterior))


def prepare_experiment(experiment: Experiment, taught: Collection | None) -> Experiment:
    """Add the `taught` digits to the model, and fill the caches that the GUI thread would otherwise wait for."""
    experiment = replace(experiment, model=add_taught_digits(experiment.model, taught))
    for model in filter(None, (experiment.model, experiment.baseline_model)):
        predict_image(model, np.zeros((IMAGE_SIZE, IMAGE_SIZE), np.float32))
    recognize_line(experiment.model, [Stroke(np.array([[0.0, 0.0], [0.0, IMAGE_SIZE]]))])
    _ = experiment.model.templates
    return experiment


@dataclass(frozen=True, eq=False)
class ModelRecord:
    """A model that the user has trained or opened, as the history keeps it."""

    plan: TrainingPlan
    dataset_name: str
    image_count: int
    accuracy: float | None
    log_loss: float | None
    training_seconds: float
    model: DigitModel | None  # None once it is evicted from memory; the plan can rebuild it
    evaluation: Evaluation | None
    path: Path | None = None  # of a file that holds the model

    @classmethod
    def from_experiment(cls, experiment: Experiment) -> ModelRecord:
        """Return the record of `experiment`, which must have a plan."""
        assert experiment.plan
        model = experiment.base_model
        evaluation = experiment.results.evaluation if experiment.results else None
        return cls(
            plan=experiment.plan,
            dataset_name=model.dataset_name,
            image_count=model.image_count,
            accuracy=model.accuracy,
            log_loss=evaluation.log_loss if evaluation else None,
            training_seconds=experiment.training_seconds,
            model=model,
            evaluation=evaluation,
        )

    @property
    def is_expensive_to_retrain(self) -> bool:
        """Whether the model trained slowly and is in no file."""
        return self.training_seconds >= SLOW_TRAINING_SECONDS and not self.path

    @property
    def byte_count(self) -> int:
        """The approximate memory that the record holds."""
        byte_count = self.evaluation.log_posterior.nbytes if self.evaluation else 0
        if self.model:
            byte_count += self.model.feature_counts.nbytes
            byte_count += self.model.tuning.shifts.nbytes if self.model.tuning else 0
        return byte_count

    @property
    def description(self) -> str:
        """A summary of the settings, such as "α 1 · 60,000 images · aligned"."""
        config = self.plan.config
        parts = [f"α {config.alpha:g}", f"{self.image_count:,} images"]
        if config.has_parents:
            parts.append(PARENT_DESCRIPTIONS[config.parents])
        if config.align:
            parts.append("aligned")
        if config.max_components > 1:
            parts.append(f"{config.max_components} styles")
        if config.is_tuned:
            parts.append("tuned")
        if config.uses_edges:
            parts.append("edges" if config.features == "edges" else "pixels and edges")
        if self.plan.pen_loader is not tuple and config.pen_copy_count:
            parts.append("pen")
        if self.dataset_name != BUNDLED_DATASET_NAME:
            parts += [self.dataset_name, f"threshold {config.threshold}"]
        return " · ".join(parts)


@dataclass(frozen=True, eq=False)
class ModelHistory:
    """The records of this run of the program, oldest first, within limits on their number and memory."""

    records: tuple[ModelRecord, ...] = ()

    def find_record(self, plan: TrainingPlan | None) -> ModelRecord | None:
        """Return the record of `plan`, if there is one."""
        return next((record for record in self.records if record.plan == plan), None)

    def add_record(self, new_record: ModelRecord) -> ModelHistory:
        """Return the history with `new_record`. A known plan keeps its index, path, evaluation and training time."""
        records = list(self.records)
        if old_record := self.find_record(new_record.plan):
            training_seconds = max(new_record.training_seconds, old_record.training_seconds)
            new_record = replace(new_record, path=new_record.path or old_record.path, training_seconds=training_seconds)
            if not new_record.evaluation:
                new_record = replace(new_record, evaluation=old_record.evaluation, log_loss=old_record.log_loss)
            records[records.index(old_record)] = new_record
        else:
            records.append(new_record)

        # Models that retrain quickly are evicted first, from the oldest.
        other_records = [record for record in records if record is not new_record]
        for record in sorted(other_records, key=lambda record: record.is_expensive_to_retrain):
            if len(records) > MAX_HISTORY_RECORDS and not record.is_expensive_to_retrain:
                records.remove(record)
            elif sum(kept.byte_count for kept in records) > MAX_HISTORY_BYTES:
                records[records.index(record)] = replace(record, model=None, evaluation=None)
        return ModelHistory(tuple(records))

    def mark_saved(self, plan: TrainingPlan | None, path: Path) -> ModelHistory:
        """Return the history in which `path` holds the model of `plan`, and no longer any other."""

        def update_path(record: ModelRecord) -> ModelRecord:
            if record.plan == plan:
                return replace(record, path=path)
            return replace(record, path=None) if record.path == path else record

        return ModelHistory(tuple(map(update_path, self.records)))
