"""The selected collection of drawings, its live model and evaluation, and every edit to it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import override

from PySide6.QtCore import Signal
from PySide6.QtGui import QUndoCommand, QUndoStack
from PySide6.QtWidgets import QPlainTextEdit

from nbgui.bayes.arrays import Array
from nbgui.digits.collections.collection import (
    EMPTY_TAUGHT_DIGITS,
    TAUGHT_KEY,
    TAUGHT_NAME,
    Collection,
    CollectionChange,
    CollectionSettings,
    Drawing,
    make_unique_name,
    validate_name,
)
from nbgui.digits.model import DigitModel
from nbgui.errors import UserError
from nbgui.formatting import format_count
from nbgui.progress import ProgressCallback
from nbgui.ui import dialogs
from nbgui.ui.controller import DIGIT_TABS, Callback, Controller, FileHandler, FileProbe, MenuSection, Tab, UnsavedWork
from nbgui.ui.digits.collection_storage import STORAGE_JOB, AsyncRepository, StorageSnapshot
from nbgui.ui.jobs import JobRunner
lazy from nbgui.digits.collections import importing, listing, training
lazy from nbgui.digits.collections.archive import escape_file_name, export_collection
lazy from nbgui.digits.collections.class_levels import AmbiguousClassLevelError, ClassLevelChoice
lazy from nbgui.digits.collections.evaluation import CollectionEvaluation, evaluate_by_author, evaluate_leave_one_out

NEW_COLLECTION_NAME = "My symbols"
OTHER_CLASSES_TITLE = "Other classes…"
COUNTING_JOB = "collection counting"
EVALUATION_JOB = "collection evaluation"
MAX_IMMEDIATE_IMAGE_COUNT = 600  # counting this many takes about 20 ms; more are counted in the background
MAX_UNDO_COUNT = 200
MAX_INLINE_NOTE_COUNT = 2

type PrepareImport = Callable[[importing.ImportedDrawings], Callback]  # runs on a worker; its result on the GUI thread

# A dataclass evaluates its fields' annotations, which would resolve the lazy imports at launch. An alias defers that.
type _Counts = training.CollectionCounts
type _Evaluation = CollectionEvaluation


@dataclass(frozen=True, eq=False)
class CollectionState:
    """The collections as the window shows them."""

    names: tuple[str, ...] = ()  # of the custom collections
    custom: Collection | None = None  # the selected one; None while a digit model is in use
    taught: Collection = EMPTY_TAUGHT_DIGITS
    counts: _Counts | None = None  # of `custom`; outdated while a large change is being counted
    evaluation: _Evaluation | None = None  # of `collection`, perhaps before its last change
    group_by_author: bool = False  # whether the evaluation leaves out an author at a time

    @property
    def selected_name(self) -> str | None:
        """The name of the selected custom collection."""
        return self.custom.name if self.custom else None

    @property
    def collection(self) -> Collection:
        """The collection that teaching adds to."""
        return self.custom or self.taught

    @property
    def model(self) -> DigitModel | None:
        """The model of the selected custom collection, once that has a drawing."""
        return self.counts.model if self.counts else None


class CollectionCommand(QUndoCommand):
    """An undoable edit to a collection."""

    def __init__(self, title: str, redo: Callback, undo: Callback) -> None:
        super().__init__(title)
        self._redo = redo
        self._undo = undo

    @override
    def redo(self) -> None:
        self._redo()

    @override
    def undo(self) -> None:
        self._undo()


class CollectionController(Controller[CollectionState]):
    """Edits are shown at once and stored in the background. `undo_stack` also holds the canvas's commands."""

    drawings_requested = Signal()  # the Drawings page should be shown

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__(jobs, CollectionState())
        self.undo_stack = QUndoStack(self, undoLimit=MAX_UNDO_COUNT)
        self._names: dict[str, str] = {}  # of the custom collections, by key
        self._loaded_collections = {TAUGHT_KEY: EMPTY_TAUGHT_DIGITS}
        self._requested_name: str | None = None
        self._evaluation_key: tuple[Collection, bool] | None = None
        self._taught_counts: training.CollectionCounts | None = None
        self._storage = AsyncRepository(jobs)
        self._storage.error_occurred.connect(self.show_error)
        self._storage.write_failed.connect(self._report_write_failure)
        self._storage.conflict_detected.connect(self.reload_collections)
        self.add_action(MenuSection.FILE_OPEN, "&New collection", self.create_collection, "Ctrl+N")
        self.add_action(MenuSection.FILE_OPEN, "Open a &directory of classes…", self.ask_to_open, tabs=DIGIT_TABS)
        self.add_action(MenuSection.FILE_OPEN, "&Merge zips of drawings…", self.ask_to_merge_zips, tabs=DIGIT_TABS)
        self.add_action(
            MenuSection.FILE_EXPORT,
            "Export &drawings…",
            self.ask_to_export,
            tabs=DIGIT_TABS,
            is_enabled=lambda: bool(self.state.collection.labels),
        )
        self.reload_collections()

    # Selection

    def reload_collections(self) -> None:
        """Read the list of collections, and any change that another window has made to a loaded one."""
        self._storage.read_snapshot(set(self._loaded_collections), self._requested_name, self._apply_snapshot)

    def select_collection(self, name: str | None) -> None:
        """Use a collection's model once it has loaded, or return to the digits if `name` is None."""
        key = self._find_key(name)
        self._requested_name = None
        if name is not None and key not in self._loaded_collections:
            self._requested_name = name
            self.reload_collections()
        elif name != self.state.selected_name:
            self._show_collection(key or TAUGHT_KEY)

    def select_or_add_collection(self, collection: Collection, on_selected: Callback) -> None:
        """Select the stored collection that has the key of `collection`, or else add `collection`."""

        def select_stored(snapshot: StorageSnapshot) -> None:
            self._apply_snapshot(snapshot)
            if collection.key in self._loaded_collections:
                self._show_collection(collection.key)
            else:
                self.add_collection(collection)
            on_selected()

        self._storage.read_snapshot({collection.key}, None, select_stored)

    def _find_key(self, name: str | None) -> str | None:
        return next((key for key, other_name in self._names.items() if other_name == name), None)

    def _apply_snapshot(self, snapshot: StorageSnapshot) -> None:
        unsaved_keys = self._storage.unsaved_keys
        names = {key: name for key, name in snapshot.names.items() if key not in unsaved_keys or key in self._names}
        names |= {key: name for key, name in self._names.items() if key in unsaved_keys}
        has_changed = bool(snapshot.collections) or names != self._names
        self._names = names
        collections = self._loaded_collections | snapshot.collections
        self._loaded_collections = {key: collections[key] for key in (TAUGHT_KEY, *names) if key in collections}
        key = self.state.collection.key
        if (requested_key := self._find_key(self._requested_name)) in self._loaded_collections:
            self._show_collection(requested_key or key)
        elif has_changed:
            self._publish_collection(key)

    def _show_collection(self, key: str) -> None:
        """Select a loaded collection, and cancel any pending selection."""
        self._requested_name = None
        self._publish_collection(key)

    def _publish_collection(self, key: str) -> None:
        previous = self.state
        custom = None if key == TAUGHT_KEY else self._loaded_collections.get(key)
        state = CollectionState(tuple(self._names.values()), custom, self._loaded_collections[TAUGHT_KEY])
        if state.collection.key == previous.collection.key:
            state = replace(previous, names=state.names, custom=custom, taught=state.taught)
        else:
            self.jobs.discard_job(EVALUATION_JOB)
            self._evaluation_key = None
        if (state.collection.key, state.collection.settings) != (previous.collection.key, previous.collection.settings):
            self.jobs.discard_job(COUNTING_JOB)
        self._publish_counted_state(state)

    # Counting and evaluation

    def _publish_counted_state(self, state: CollectionState) -> None:
        """Publish `state`, with its counts brought up to date at once or else in the background."""
        is_outdated = not state.counts or state.counts.collection is not state.custom
        if state.custom and is_outdated and not self.jobs.is_running(COUNTING_JOB):
            update = training.CountUpdate.from_collection(state.custom, state.counts)
            if update.image_count <= MAX_IMMEDIATE_IMAGE_COUNT:
                state = replace(state, counts=update.compute_counts())
            else:
                self.jobs.submit_job(
                    COUNTING_JOB,
                    "Counting the drawings",
                    update.compute_counts,
                    lambda counts: self._publish_counted_state(replace(self.state, counts=counts)),
                    self._discard_counts,
                )
        self.set_state(state)

    def _discard_counts(self, message: str) -> None:
        self.update_state(counts=None, evaluation=None)
        self.show_error(message or "Counting was cancelled. The model returns with the next change to the collection.")

    @property
    def is_evaluating(self) -> bool:
        """Whether an evaluation is running, or waiting for the counts."""
        return self.jobs.is_running(EVALUATION_JOB) or self.jobs.is_running(COUNTING_JOB)

    def request_evaluation(self) -> None:
        """Evaluate the current collection, unless that has been done or its counts are outdated."""
        state = self.state
        group_by_author = state.group_by_author and len(state.collection.author_counts) > 1
        is_counted = not state.custom or (state.counts is not None and state.counts.collection is state.custom)
        if not is_counted or self._evaluation_key == (state.collection, group_by_author):
            return
        self._evaluation_key = state.collection, group_by_author
        evaluate = evaluate_by_author if group_by_author else evaluate_leave_one_out

        def run_evaluation(progress: ProgressCallback) -> CollectionEvaluation | None:
            if state.counts:
                return evaluate(state.counts, progress)
            counts = training.CountUpdate.from_collection(state.taught, self._taught_counts).compute_counts(progress)
            self._taught_counts = counts
            return evaluate(counts, progress)

        def report_failure(message: str) -> None:
            self.update_state(evaluation=None)
            self.show_error(message)

        self.jobs.submit_job(
            EVALUATION_JOB,
            "Evaluating the collection",
            run_evaluation,
            lambda result: self.update_state(evaluation=result),
            report_failure,
        )

    def set_group_by_author(self, group_by_author: bool) -> None:
        """Evaluate by leaving out one author at a time, or one drawing."""
        self.update_state(group_by_author=group_by_author, evaluation=None)

    # Edits

    def create_collection(self) -> None:
        """Start an empty collection, on the Draw tab."""
        self.show_drawings()
        self.add_collection(Collection(NEW_COLLECTION_NAME))

    def add_collection(self, collection: Collection) -> None:
        """Store and select a new collection, under a name that no other has."""
        name = make_unique_name(collection.name, [TAUGHT_NAME, *self._names.values()])
        self._store_collection(replace(collection, name=name))

    def delete_collection(self) -> None:
        """Delete the selected collection, or empty the taught digits."""
        if not (collection := self.state.custom):
            self.remove_drawings(self.state.taught.drawings)
            return

        def delete_latest_version() -> None:
            nonlocal collection
            assert collection
            collection = self._loaded_collections.pop(collection.key, collection)
            self._names.pop(collection.key, None)
            self._storage.delete_collection(collection.key)
            self._show_collection(self.state.collection.key)

        def restore_collection() -> None:
            assert collection
            self.add_collection(collection)

        self.undo_stack.push(CollectionCommand(f"Delete {collection.name}", delete_latest_version, restore_collection))
        drawings = format_count(len(collection.labels), "drawing")
        self.show_message(f"Deleted “{collection.name}” with {drawings}. Undo restores it until you quit.")

    def rename_collection(self, text: str) -> None:
        """Rename the selected collection."""
        if not (collection := self.state.custom):
            return
        other_names = [name for key, name in self._names.items() if key != collection.key]
        try:
            name = make_unique_name(validate_name(text), [TAUGHT_NAME, *other_names])
        except UserError as error:
            self.show_error(str(error))
            return
        if name != collection.name:
            rename = partial(self._set_name, collection.key)
            command = CollectionCommand(
                "Rename the collection", partial(rename, name), partial(rename, collection.name)
            )
            self.undo_stack.push(command)

    def set_settings(self, settings: CollectionSettings) -> None:
        """Change how the selected collection is counted."""
        if (collection := self.state.custom) and settings != collection.settings:
            self._store_collection(replace(collection, settings=settings))

    def add_drawing(self, label: str, image: Array) -> None:
        """Teach `image` as `label`, and confirm that on screen with an Undo button."""
        key = self.state.collection.key
        drawing = Drawing.from_image(image, label)
        if change := self.edit_collection(f"Teach {label}", lambda collection: collection.plan_addition([drawing])):
            command = self.undo_stack.command(self.undo_stack.index() - 1)

            def undo_teaching() -> None:
                if self.undo_stack.command(self.undo_stack.index() - 1) is command:
                    self.undo_stack.undo()
                else:  # strokes have followed, which the user wants to keep
                    self._push_change(f"Undo teaching {label}", key, change.inverse)
                self.show_message()

            self.show_message(f"Taught this drawing as “{label}”.", {"Undo": undo_teaching}, transient=True)

    def add_class(self, text: str) -> None:
        """Add a class without drawings."""
        self.edit_collection("Add a class", lambda collection: collection.plan_addition([], [validate_name(text)]))

    def rename_class(self, label: str, text: str) -> None:
        """Rename a class. Under another class's name, the two are merged."""
        title = f"Rename or merge {label}"
        self.edit_collection(title, lambda collection: collection.plan_class_rename(label, validate_name(text)))

    def delete_class(self, label: str) -> None:
        """Delete a class with its drawings."""
        self.edit_collection(f"Delete {label}", lambda collection: collection.plan_class_deletion(label))

    def relabel_drawings(self, drawings: Iterable[Drawing], label: str) -> None:
        """Move `drawings` to the class `label`."""
        self.edit_collection(f"Move to {label}", lambda collection: collection.plan_relabeling(drawings, label))

    def remove_drawings(self, drawings: Iterable[Drawing]) -> None:
        """Remove `drawings` from the current collection."""
        self.edit_collection("Remove drawings", lambda collection: collection.plan_removal(drawings))

    def edit_collection(self, title: str, plan: Callable[[Collection], CollectionChange]) -> CollectionChange | None:
        """Apply the change that `plan` returns as one undoable step, and return it unless it is empty or refused."""
        try:
            change = plan(self.state.collection)
        except UserError as error:
            self.show_error(str(error))
            return None
        if change.is_empty:
            return None
        self._push_change(title, self.state.collection.key, change)
        return change

    def _push_change(self, title: str, key: str, change: CollectionChange) -> None:
        apply_change = partial(self._apply_change, key)
        command = CollectionCommand(title, partial(apply_change, change), partial(apply_change, change.inverse))
        self.undo_stack.push(command)

    def _apply_change(self, key: str, change: CollectionChange) -> None:
        if collection := self._get_collection(key):
            self._store_collection(collection.apply_change(change), change)

    def _set_name(self, key: str, name: str) -> None:
        if collection := self._get_collection(key):
            self._store_collection(replace(collection, name=name))

    def _get_collection(self, key: str) -> Collection | None:
        if key not in self._loaded_collections:
            self.show_error("That collection has been deleted.")
        return self._loaded_collections.get(key)

    def _store_collection(self, collection: Collection, change: CollectionChange | None = None) -> None:
        self._loaded_collections[collection.key] = collection
        if not collection.is_taught_digits:
            self._names[collection.key] = collection.name
        self._storage.save_change(collection, change or CollectionChange())
        self._show_collection(collection.key)

    def _report_write_failure(self, message: str) -> None:
        retry = partial(self._storage.flush_writes, partial(self.show_message, "Saved the drawings."))
        self.show_error(f"The last changes to your drawings are not saved yet. {message}", {"Try again": retry})

    # Import and export

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open directories or zips of images as one new collection."""
        self.show_drawings()
        self._open_collection(paths, self.state.collection)

    def merge_paths(self, paths: Sequence[Path]) -> None:
        """Add the images in directories or zips to the current collection."""
        self._merge_collection(paths, self.state.collection.key)

    def export_collection(self, path: Path) -> None:
        """Write the current collection to a zip."""
        self.write_file(path, partial(export_collection, self.state.collection, path))

    def _import_drawings(self, paths: Sequence[Path], prepare: PrepareImport, class_levels: Sequence[int] = ()) -> None:
        def read_drawings(progress: ProgressCallback) -> Callback:
            try:
                return prepare(importing.import_drawings(paths, progress, class_levels=class_levels))
            except AmbiguousClassLevelError as error:
                return partial(self._ask_for_class_level, error.choices, partial(self._import_drawings, paths, prepare))

        # Other paths get another job key, so that a second drop does not cancel the first.
        job_key = ("collection import", *paths)
        self.jobs.submit_job(job_key, "Reading the images", read_drawings, lambda proceed: proceed(), self.show_error)

    def _ask_for_class_level(
        self, choices: Sequence[ClassLevelChoice], import_levels: Callable[[Sequence[int]], object]
    ) -> None:
        actions = {choice.description: partial(import_levels, choice.levels) for choice in choices}
        dialogs.ask_question(self.dialog_parent, "Which directories name the classes?", actions)

    def _open_collection(self, paths: Sequence[Path], previous: Collection, class_levels: Sequence[int] = ()) -> None:
        def build_collection(imported: importing.ImportedDrawings) -> Callback:
            empty = Collection(importing.suggest_collection_name(paths))
            result = importing.merge_drawings(empty, imported)
            return partial(self._add_imported, paths, previous, imported, result, empty.apply_change(result.change))

        self._import_drawings(paths, build_collection, class_levels)

    def _add_imported(
        self,
        paths: Sequence[Path],
        previous: Collection,
        imported: importing.ImportedDrawings,
        result: importing.MergeResult,
        opened: Collection,
    ) -> None:
        self.add_collection(opened)

        def discard_opened() -> None:
            current = self.state.collection
            if (current.key, current.labels) == (opened.key, opened.labels):  # unless the user has added to it
                self.delete_collection()

        def merge_instead() -> None:
            discard_opened()
            self._merge_imported(paths, previous.key, imported)

        def open_again(class_levels: Sequence[int]) -> None:
            discard_opened()
            self._open_collection(paths, previous, class_levels)

        actions: dict[str, Callback] = {}
        if not previous.is_taught_digits or set(imported.classes) <= set(previous.classes):
            actions[f"Merge into “{previous.name}” instead"] = merge_instead
        if imported.other_choices:
            actions[OTHER_CLASSES_TITLE] = partial(self._ask_for_class_level, imported.other_choices, open_again)
        drawings = format_count(len(opened.labels), "drawing")
        self._report_import(f"Opened {drawings} of {format_count(len(imported.classes), 'class')}.", result, actions)

    def _merge_collection(self, paths: Sequence[Path], key: str, class_levels: Sequence[int] = ()) -> None:
        self._import_drawings(paths, lambda imported: partial(self._merge_imported, paths, key, imported), class_levels)

    def _merge_imported(self, paths: Sequence[Path], key: str, imported: importing.ImportedDrawings) -> None:
        if not (collection := self._get_collection(key)):
            return
        try:
            result = importing.merge_drawings(collection, imported)
        except UserError as error:
            self.show_error(str(error))
            return
        self._show_collection(key)
        self.edit_collection("Merge images", lambda _: result.change)

        def merge_again(class_levels: Sequence[int]) -> None:
            self._push_change("Undo the merge", key, result.change.inverse)
            self._merge_collection(paths, key, class_levels)

        actions: dict[str, Callback] = {}
        if imported.other_choices:
            actions[OTHER_CLASSES_TITLE] = partial(self._ask_for_class_level, imported.other_choices, merge_again)
        drawings = format_count(len(result.change.added), "drawing")
        self._report_import(f"Added {drawings} to “{collection.name}”.", result, actions)

    def _report_import(self, summary: str, result: importing.MergeResult, actions: dict[str, Callback]) -> None:
        sentences = [summary]
        if result.duplicate_count:
            sentences.append(f"Left out {format_count(result.duplicate_count, 'duplicate')}.")
        if variants := self.state.collection.find_case_variants():
            spellings = " and ".join(f"“{name}”" for name in variants[0])
            others = f", as do {format_count(len(variants) - 1, 'other group')}" if len(variants) > 1 else ""
            sentences.append(f"The classes {spellings} differ only in case{others}.")
            actions = {"Merge these classes": partial(self._merge_case_variants, self.state.collection.key), **actions}
        if OTHER_CLASSES_TITLE in actions:
            sentences.append("The images decided which directories name the classes.")
        notes = [note for note in result.notes if "--class-level" not in note]  # that button replaces the option
        sentences += notes[:MAX_INLINE_NOTE_COUNT]
        if len(notes) > MAX_INLINE_NOTE_COUNT:
            actions = {f"Show all {len(notes):,} notes": partial(self._show_notes, notes), **actions}
        self.show_message(" ".join(sentences), actions)

    def _merge_case_variants(self, key: str) -> None:
        if collection := self._get_collection(key):
            self._push_change("Merge classes", key, collection.plan_case_merge())
            self.show_message("Merged the classes that differed only in case.")

    def _show_notes(self, notes: Sequence[str]) -> None:
        text_edit = QPlainTextEdit("\n".join(notes), readOnly=True)
        text_edit.setAccessibleName("Notes")
        dialogs.show_dialog(self.dialog_parent, "Skipped files", (text_edit, 1))

    def show_drawings(self) -> None:
        """Switch to the Drawings page."""
        self.show_tab(Tab.DRAW)
        self.drawings_requested.emit()

    # Dialogs and hooks

    def ask_to_open(self) -> None:
        """Ask for a directory to open as a collection."""
        if directory := dialogs.choose_directory(self.dialog_parent, "Open a directory with a subdirectory per class"):
            self.open_paths([directory])

    def ask_to_merge_directory(self) -> None:
        """Ask for a directory to merge into the current collection."""
        if directory := dialogs.choose_directory(self.dialog_parent, "Merge a directory of classes or of zips"):
            self.merge_paths([directory])

    def ask_to_merge_zips(self) -> None:
        """Ask for zips to merge into the current collection."""
        file_filter = dialogs.make_file_filter("Zips", ".zip")
        if paths := dialogs.choose_files(self.dialog_parent, "Merge exported collections", file_filter):
            self.merge_paths(paths)

    def ask_to_export(self) -> None:
        """Ask for a path, and export the current collection to it."""
        file_name = f"{escape_file_name(self.state.collection.name)}.zip"
        if path := dialogs.choose_save_path(self.dialog_parent, "Export the drawings", file_name):
            self.export_collection(path)

    def ask_to_delete(self) -> None:
        """Ask before deleting the current collection."""
        collection = self.state.collection
        drawings = format_count(len(collection.labels), "drawing")
        question = f"Delete “{collection.name}” and its {drawings}? Undo restores it only until you quit."
        dialogs.ask_question(self.dialog_parent, question, {"Delete": self.delete_collection})

    @override
    def get_file_handlers(self) -> Sequence[FileHandler]:
        return [
            FileHandler("Collections", [".zip"], _is_collection, lambda path: self.open_paths([path]), self.open_paths)
        ]

    @override
    def get_unsaved_work(self) -> Sequence[UnsavedWork]:
        if not self._storage.has_failed:
            return ()
        return [UnsavedWork("The last change to your drawings", self._storage.flush_writes)]

    @override
    def handle_window_activated(self) -> None:
        if not self.jobs.is_running(STORAGE_JOB):
            self.reload_collections()


def _is_collection(probe: FileProbe) -> bool:
    return bool(probe.is_directory or probe.zip_members) and listing.contains_labeled_images(probe.path)
