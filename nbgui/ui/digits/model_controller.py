"""The digit model in use: a shipped, retrained or opened one with the user's taught digits, or a collection's."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import override

import numpy as np
from PySide6.QtGui import QKeySequence

from nbgui.bayes.arrays import Array
from nbgui.digits.config import DEFAULT_MODEL_NAME, PRESET_CONFIGS, TrainingConfig
from nbgui.digits.datasets import load_idx_directory
from nbgui.digits.experiment import (
    COLLECTION_MODEL_NAME,
    CUSTOM_MODEL_NAME,
    DatasetLoader,
    Experiment,
    HeldOutResults,
    ModelHistory,
    ModelRecord,
    PenSampleLoader,
    TrainingPlan,
    TrainingRun,
    evaluate_model,
    load_bundled_mnist,
    load_saved_experiment,
    load_shipped_experiment,
    prepare_experiment,
)
from nbgui.digits.model import DigitModel
from nbgui.digits.persistence import save_model
from nbgui.paths import write_csv
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.serialization import Record
from nbgui.ui.controller import DIGIT_TABS, Callback, Controller, FileHandler, FileProbe, MenuSection, Tab, UnsavedWork
from nbgui.ui.dialogs import choose_save_path
from nbgui.ui.digits.collection_controller import CollectionController
from nbgui.ui.jobs import JobRunner, Task
from nbgui.ui.settings import SettingsStore
lazy from nbgui.digits.collections.evaluation import evaluate_leave_one_out
lazy from nbgui.digits.report import write_report
lazy from nbgui.digits.stroke_files import read_pen_file
lazy from nbgui.tables.io.frame_formats import is_text_directory

LOAD_JOB = "load a digit model"
TRAIN_JOB = "train a digit model"
EVALUATE_JOB = "evaluate a digit model"
SETTINGS_KEY = "digit model"


class RememberedModel(Record, frozen=True):
    """The model that the next run starts with. The field names are keys in the settings file."""

    shipped: str = DEFAULT_MODEL_NAME
    file: bytes = b""  # a path, which need not be valid Unicode
    collection: str | None = None


@dataclass(frozen=True, eq=False)
class DigitModelState:
    """The model in use, and those that the user can return to."""

    experiment: Experiment | None = None  # None until the first model has loaded, and for an empty collection
    name: str = DEFAULT_MODEL_NAME  # of the model that is in use or loading
    custom_record: ModelRecord | None = None  # the model list's entry for a retrained or opened model
    is_example: bool = False  # whether a lesson trained `custom_record`
    pending_plan: TrainingPlan | None = None
    evaluation_error: str = ""  # why `experiment` has no test results, if evaluating it failed or was cancelled
    history: ModelHistory = ModelHistory()  # noqa: RUF009
    shipped_records: tuple[tuple[str, ModelRecord], ...] = ()  # the shipped models used in this run, by name


class DigitModelController(Controller[DigitModelState]):
    """Loads, trains, evaluates and saves digit models in the background.

    A request that depends on a model that is still loading is deferred until it has loaded.
    """

    def __init__(self, jobs: JobRunner, settings: SettingsStore, collections: CollectionController) -> None:
        super().__init__(jobs, DigitModelState())
        self.collections = collections
        self.get_canvas_images: Callable[[], Sequence[Array]] = tuple  # the drawings that a report explains
        self._settings = settings
        self._remembered_model: RememberedModel | None = None
        self._taught_digits = collections.state.taught
        self._pen_loader: PenSampleLoader = tuple
        self._pending_loader: Callable[[], Experiment] | None = None
        self._pending_path: Path | None = None
        self._deferred_requests: list[Callback] = []
        self._training_run: TrainingRun | None = None
        self._last_digit_model_name = DEFAULT_MODEL_NAME  # to return to from a collection
        self._example_plan: TrainingPlan | None = None
        self._is_previewing = False
        add_action = partial(self.add_action, tabs=DIGIT_TABS)
        add_action(MenuSection.FILE_SAVE, "&Save model…", self._ask_to_save_model, QKeySequence.StandardKey.Save)
        add_action(MenuSection.FILE_EXPORT, "&Report…", self._ask_to_write_report, "Ctrl+R")
        add_action(MenuSection.FILE_EXPORT, "Export P_&xy as CSV…", self._ask_to_export_templates)
        collections.state_changed.connect(self._handle_collection_change)
        self._restore_model(settings.load_value(SETTINGS_KEY, RememberedModel) or RememberedModel())
        self.state_changed.connect(self._remember_model)

    def select_model(self, name: str) -> None:
        """Switch to a shipped model, or to the custom one if `name` is `CUSTOM_MODEL_NAME`."""
        if name == CUSTOM_MODEL_NAME and self.state.custom_record:
            self.select_record(self.state.custom_record)
        else:
            name = name if name in PRESET_CONFIGS else DEFAULT_MODEL_NAME
            self._switch_model(name, partial(load_shipped_experiment, name))

    def select_record(self, record: ModelRecord) -> None:
        """Return to an earlier model. One whose counts were evicted from the history is trained again."""
        run = TrainingRun(record.plan, self.state.experiment, record.model)
        if record.model and record.plan.dataset_loader in (None, load_bundled_mnist):
            self._switch_model(CUSTOM_MODEL_NAME, partial(run.get_result, ignore_progress))
        else:
            self._start_training(run)

    def open_model(self, path: Path) -> None:
        """Switch to the model that is saved at `path`."""
        path = path.absolute()
        self._switch_model(CUSTOM_MODEL_NAME, partial(load_saved_experiment, path, self.state.experiment), path)

    def retrain_model(self, **changes: object) -> None:
        """Train a model whose `TrainingConfig` differs from the current one by `changes`."""

        def change_plan(plan: TrainingPlan) -> TrainingPlan:
            config = replace(plan.config, **changes)  # type: ignore[arg-type]
            if not config.is_textbook:
                config = replace(config, parents="none")
            new_plan = replace(plan, config=config)
            can_reuse_counts = new_plan.has_same_counts(plan)
            return new_plan if can_reuse_counts else TrainingPlan(config, plan.dataset_loader, self._pen_loader)

        self._run_when_loaded(partial(self._revise_plan, change_plan))

    def set_previewing(self, is_previewing: bool) -> None:
        """Keep the models out of the history while a slider is dragged, and record the one at which it is released."""
        self._is_previewing = is_previewing
        self._record_current_model()

    def train_example_model(self, config: TrainingConfig) -> None:
        """Train a model for a lesson. It is not the user's work, and so stays out of the history."""
        self._example_plan = TrainingPlan(config)
        self._start_training(TrainingRun(self._example_plan, None))

    def use_dataset(self, dataset_loader: DatasetLoader) -> None:
        """Train on another data set, with Textbook's settings because they are the fastest."""
        self._train_plan(TrainingPlan(PRESET_CONFIGS["textbook"], dataset_loader, self._pen_loader))

    def use_directory(self, directory: Path) -> None:
        """Train on the IDX files in `directory`."""
        self.use_dataset(lambda _: load_idx_directory(directory))

    def use_pen_file(self, path: Path) -> None:
        """Retrain the model with the pen strokes in `path` added to its data set."""

        def change_plan(plan: TrainingPlan) -> TrainingPlan:
            config = replace(plan.config, pen_copy_count=plan.config.pen_copy_count or 1)
            return TrainingPlan(config, plan.dataset_loader, cache(lambda: tuple(read_pen_file(path))))

        self._run_when_loaded(partial(self._revise_plan, change_plan))

    def evaluate_model(self) -> None:
        """Score the test images, unless that has been done."""
        experiment = self.state.experiment
        if not experiment or not experiment.dataset or experiment.results or self.jobs.is_running(EVALUATE_JOB):
            return
        if experiment.name == CUSTOM_MODEL_NAME:
            record = self.state.history.find_record(experiment.plan)
        else:
            record = dict(self.state.shipped_records).get(experiment.name)

        def add_results(results: HeldOutResults) -> None:
            self.set_state(self._record_experiment(self.state, replace(experiment, results=results)))

        def record_failure(message: str) -> None:
            self.update_state(evaluation_error=message or "The evaluation was cancelled.")

        cached_evaluation = record.evaluation if record else None
        task = partial(evaluate_model, experiment.model, experiment.dataset, cached_evaluation=cached_evaluation)
        self.jobs.submit_job(EVALUATE_JOB, "Evaluating", task, add_results, record_failure)

    def save_model(self, path: Path, record: ModelRecord | None = None, on_saved: Callback | None = None) -> None:
        """Write the model of `record` to `path`, or by default the one that the settings show."""
        get_experiment = TrainingRun(record.plan, None, record.model).get_result if record else self._get_model_task()
        if not get_experiment:
            return
        saved_experiments: list[Experiment] = []

        def write_model(progress: ProgressCallback) -> None:
            saved_experiments.append(get_experiment(progress))
            save_model(saved_experiments[0].base_model, path)

        def mark_saved() -> None:
            experiment = saved_experiments[0]
            history = self.state.history
            plan = experiment.plan if experiment.name == CUSTOM_MODEL_NAME else None
            if plan and not history.find_record(plan):
                history = history.add_record(ModelRecord.from_experiment(experiment))
            self.update_state(history=history.mark_saved(plan, path.absolute()))
            if on_saved:
                on_saved()

        self.write_file(path, write_model, mark_saved)

    def get_unsaved_records(self) -> list[ModelRecord]:
        """Return every trained model that is not in a file, the latest first."""
        return [record for record in reversed(self.state.history.records) if not record.path]

    @override
    def get_unsaved_work(self) -> Sequence[UnsavedWork]:
        unsaved_work = [
            UnsavedWork(
                f"The digit model that you trained ({record.description})", partial(self._ask_to_save_model, record)
            )
            for record in self.get_unsaved_records()
        ]
        plan = self.state.pending_plan
        if plan and plan is not self._example_plan and not self.state.history.find_record(plan):
            save = partial(self._ask_to_save_model, None)
            unsaved_work.insert(0, UnsavedWork("The digit model that is being trained", save))
        return unsaved_work

    @override
    def get_file_handlers(self) -> Sequence[FileHandler]:
        def open_model(path: Path) -> None:
            self.show_tab(Tab.MODEL)
            self.open_model(path)
            self.file_opened.emit(path)

        def open_directory(directory: Path) -> None:
            self.show_tab(Tab.MODEL)
            self.use_directory(directory)

        return (
            FileHandler("Digit models", [".npz"], _is_model_archive, open_model),
            FileHandler("Directories of IDX files", [], _is_idx_directory, open_directory),
        )

    @override
    def create_snapshot(self) -> Callback:
        state = self.state
        name = self._last_digit_model_name if state.name == COLLECTION_MODEL_NAME else state.name
        pending_path = self._pending_path
        collection_name = self.collections.state.selected_name

        def restore_snapshot() -> None:
            records = self.state.history.records
            custom_record = state.custom_record or (records[-1] if records else None)
            self.state = replace(self.state, custom_record=custom_record, is_example=False)
            if pending_path:
                self.open_model(pending_path)
            else:
                self.select_model(name)
            if state.pending_plan:
                self._run_when_loaded(partial(self._train_plan, state.pending_plan))
            elif collection_name:
                self.collections.select_collection(collection_name)

        return restore_snapshot

    @override
    def get_model_name(self) -> str:
        state = self.state
        if state.name == COLLECTION_MODEL_NAME:
            return self.collections.state.selected_name or ""
        if state.name == CUSTOM_MODEL_NAME and state.custom_record:
            return f"Digit model: {state.custom_record.description}"
        return f"{state.name.title()} digit model"

    def _ask_to_save_model(self, record: ModelRecord | None = None, on_saved: Callback | None = None) -> None:
        if path := choose_save_path(self.dialog_parent, "Save the digit model", "digits.npz"):
            self.save_model(path, record, on_saved)

    def _ask_to_export_templates(self) -> None:
        get_experiment = self._get_model_task()
        if get_experiment and (path := choose_save_path(self.dialog_parent, "Export P_xy", "p_xy.csv")):
            self.write_file(
                path, lambda progress: write_csv(path, get_experiment(progress).model.iterate_template_rows())
            )

    def _ask_to_write_report(self) -> None:
        get_experiment = self._get_model_task()
        if not get_experiment:
            return
        path = choose_save_path(self.dialog_parent, "Write a report on the digit model", "digit-model.html")
        if not path:
            return
        history = self.state.history
        counts = self.collections.state.counts
        images = self.get_canvas_images()

        def write_page(progress: ProgressCallback) -> None:
            experiment = get_experiment(progress)
            record = history.find_record(experiment.plan) if experiment.name == CUSTOM_MODEL_NAME else None
            results = evaluate_leave_one_out(counts, progress) if counts else None
            model_path = record.path if record else None
            evaluation = results.evaluation if results else None
            test_images = np.array([drawing.image for drawing in results.drawings]) if results else None
            write_report(path, experiment, images, model_path, progress, evaluation, test_images)

        self.write_file(path, write_page)

    def _get_model_task(self) -> Task[Experiment] | None:
        """Return a task that yields the model that the settings show now, even if it is still training or loading."""
        if self._training_run:
            return self._training_run.get_result
        if loader := self._pending_loader:
            return lambda _: loader()
        if experiment := self.state.experiment:
            return lambda _: experiment
        self.show_error("There is no model yet. Add a drawing to this collection first.")
        return None

    def _restore_model(self, remembered_model: RememberedModel) -> None:
        path = Path(os.fsdecode(remembered_model.file))
        if remembered_model.file and path.is_file():
            self.open_model(path)
        else:
            self.select_model(remembered_model.shipped)
        if remembered_model.collection:
            self.collections.select_collection(remembered_model.collection)

    def _remember_model(self) -> None:
        """Store the current model for the next run, unless that could not find it."""
        state = self.state
        record = state.history.find_record(state.experiment.plan) if state.experiment else None
        if state.name == COLLECTION_MODEL_NAME:
            remembered_model = RememberedModel(collection=self.collections.state.selected_name)
        elif state.name in PRESET_CONFIGS:
            remembered_model = RememberedModel(state.name)
        elif record and record.path:
            remembered_model = RememberedModel(file=os.fsencode(record.path))
        else:
            return
        if remembered_model != self._remembered_model and not self._settings.is_paused:
            self._remembered_model = remembered_model
            self._settings.store_value(SETTINGS_KEY, remembered_model)

    def _handle_collection_change(self) -> None:
        collection_state = self.collections.state
        experiment = self.state.experiment
        has_new_taught_digits = collection_state.taught is not self._taught_digits
        self._taught_digits = collection_state.taught
        if collection_state.selected_name is not None:
            model = experiment.model if experiment else None
            if self.state.name != COLLECTION_MODEL_NAME or collection_state.model is not model:
                self._show_collection_model(collection_state.model)
        elif self.state.name == COLLECTION_MODEL_NAME:
            self.select_model(self._last_digit_model_name)
        elif has_new_taught_digits and self._pending_loader:
            self._load_experiment(self._pending_loader)
        elif has_new_taught_digits and experiment:
            self._load_experiment(lambda: experiment)

    def _show_collection_model(self, model: DigitModel | None) -> None:
        self._discard_pending_jobs()
        self.jobs.discard_job(EVALUATE_JOB)
        experiment = Experiment(COLLECTION_MODEL_NAME, model, None) if model else None
        self.update_state(experiment=experiment, name=COLLECTION_MODEL_NAME, pending_plan=None)

    def _discard_pending_jobs(self) -> None:
        self.jobs.discard_job(LOAD_JOB)
        self.jobs.discard_job(TRAIN_JOB)
        self._pending_loader = self._pending_path = self._training_run = None
        self._deferred_requests.clear()

    def _switch_model(self, name: str, loader: Callable[[], Experiment], path: Path | None = None) -> None:
        is_collection = self.state.name == COLLECTION_MODEL_NAME
        self.state = replace(self.state, name=name)
        if is_collection:
            self.collections.select_collection(None)
        self._discard_pending_jobs()
        self._pending_path = path
        self._load_experiment(loader)
        self.update_state(pending_plan=None)

    def _load_experiment(self, loader: Callable[[], Experiment]) -> None:
        """Run `loader` in the background, and add the taught digits to its model."""
        taught_digits = self._taught_digits
        self._pending_loader = loader

        def handle_success(experiment: Experiment) -> None:
            path = self._pending_path
            self._pending_loader = self._pending_path = None
            self._show_experiment(experiment, path)
            self._run_deferred_requests()

        self.jobs.submit_job(
            LOAD_JOB,
            "Loading the model",
            lambda _: prepare_experiment(loader(), taught_digits),
            handle_success,
            self._handle_load_failure,
        )

    def _handle_load_failure(self, message: str) -> None:
        """Keep the model in use, or fall back to the default if there is none."""
        self._pending_loader = self._pending_path = None
        self._deferred_requests.clear()
        experiment = self.state.experiment
        if experiment and experiment.name != COLLECTION_MODEL_NAME:
            self.update_state(name=experiment.name)
        elif self.state.name != DEFAULT_MODEL_NAME:
            self.select_model(DEFAULT_MODEL_NAME)
        self.show_error(message)

    def _run_when_loaded(self, request: Callback) -> None:
        if self.jobs.is_running(LOAD_JOB):
            self._deferred_requests.append(request)
        else:
            request()

    def _run_deferred_requests(self) -> None:
        while self._deferred_requests and not self.jobs.is_running(LOAD_JOB):
            self._deferred_requests.pop(0)()

    def _revise_plan(self, change_plan: Callable[[TrainingPlan], TrainingPlan]) -> None:
        experiment = self.state.experiment
        if self.state.pending_plan:
            self._train_plan(change_plan(self.state.pending_plan))
        elif experiment and experiment.plan and experiment.dataset:
            self._train_plan(change_plan(experiment.plan))
        elif experiment and experiment.plan:
            self.update_state()  # resets the control that was changed
            dataset_name = experiment.model.dataset_name
            self.show_error(f"To change this model, choose its data set, {dataset_name}, and open it again.")

    def _train_plan(self, plan: TrainingPlan) -> None:
        self._example_plan = None
        record = self.state.history.find_record(plan)
        self._start_training(TrainingRun(plan, self.state.experiment, record.model if record else None))

    def _start_training(self, run: TrainingRun) -> None:
        if self.state.name == COLLECTION_MODEL_NAME:
            is_shipped = self._last_digit_model_name in PRESET_CONFIGS
            self.select_model(self._last_digit_model_name if is_shipped else DEFAULT_MODEL_NAME)
        if self.jobs.is_running(LOAD_JOB):
            self._deferred_requests.append(partial(self._start_training, run))
            return
        taught_digits = self._taught_digits
        previous_plan = self.state.pending_plan

        def handle_success(experiment: Experiment) -> None:
            self.jobs.discard_job(LOAD_JOB)  # it would add new taught digits to the previous model
            self._pending_loader = None
            if run.plan.pen_loader is not tuple:
                self._pen_loader = run.plan.pen_loader
            if not self.jobs.is_running(TRAIN_JOB):
                self._training_run = None
                self.state = replace(self.state, pending_plan=None)
            self._show_experiment(experiment)
            if self._taught_digits is not taught_digits:
                self._load_experiment(lambda: experiment)
            self._run_deferred_requests()

        def handle_failure(message: str) -> None:
            if not self.jobs.is_running(TRAIN_JOB):
                self._training_run = None
                self.update_state(pending_plan=None)
                self._record_current_model()
            self.show_error(message)

        self._training_run = run
        self.update_state(pending_plan=run.plan)
        self.jobs.submit_job(
            TRAIN_JOB,
            "Training",
            lambda progress: prepare_experiment(run.get_result(progress), taught_digits),
            handle_success,
            handle_failure,
            coalesce=previous_plan is not None and previous_plan.config.is_textbook,
        )

    def _show_experiment(self, experiment: Experiment, path: Path | None = None) -> None:
        """Make `experiment` the model in use. `path` is the file that it has just been read from."""
        self.jobs.discard_job(EVALUATE_JOB)
        self._last_digit_model_name = experiment.name
        self.set_state(self._record_experiment(replace(self.state, name=experiment.name), experiment, path))
        if experiment.accuracy is None:
            self.evaluate_model()

    def _record_current_model(self) -> None:
        """Add a custom model to the history if it was left out as an intermediate result that is now final."""
        experiment = self.state.experiment
        if experiment and experiment.name == CUSTOM_MODEL_NAME and not self.state.is_example:
            self.set_state(self._record_experiment(self.state, experiment))

    def _record_experiment(
        self, state: DigitModelState, experiment: Experiment, path: Path | None = None
    ) -> DigitModelState:
        """Return `state` with `experiment` in use, and with its record updated."""
        state = replace(state, experiment=experiment, evaluation_error="")
        record = replace(ModelRecord.from_experiment(experiment), path=path)
        if experiment.name != CUSTOM_MODEL_NAME:
            shipped_records = dict(state.shipped_records)
            if record.evaluation or experiment.name not in shipped_records:
                shipped_records[experiment.name] = replace(record, model=None)
            return replace(state, shipped_records=tuple(shipped_records.items()))
        state = replace(state, custom_record=record, is_example=experiment.plan is self._example_plan)
        is_intermediate = self._is_previewing or state.pending_plan is not None
        return (
            state if state.is_example or is_intermediate else replace(state, history=state.history.add_record(record))
        )


def _is_model_archive(probe: FileProbe) -> bool:
    return any(name.endswith(".npy") for name in probe.zip_members)


def _is_idx_directory(probe: FileProbe) -> bool:
    """Accept any directory that is not a table, so that one without IDX files gets the IDX reader's error."""
    return probe.is_directory and not is_text_directory(probe.path)
