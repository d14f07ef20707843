import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from nbgui.digits.collections.collection import CollectionChange
from nbgui.digits.collections.repository import CollectionRepository
from nbgui.digits.collections.training import count_features
from nbgui.ui.digits import collection_controller
from nbgui.ui.digits.collection_controller import COUNTING_JOB, CollectionController
from tests.support.driving import wait_for_jobs
from tests.support.symbols import make_shape_collection, make_shape_drawing, make_shape_image, write_shape_images


@pytest.fixture
def repository():
    return CollectionRepository(pytest.fail)


@pytest.fixture
def controller(jobs):
    """A controller whose selected collection has three drawings of each of three shapes."""
    collections = CollectionController(jobs)
    collections.add_collection(make_shape_collection())
    wait_for_jobs(collections)
    return collections


def count_stored_drawings(repository, controller):
    return len(repository.load_collection(controller.state.collection.key).labels)


def set_database_version(repository, version):
    with closing(sqlite3.connect(repository.path)) as database:
        (previous_version,) = database.execute("PRAGMA user_version").fetchone()
        database.execute(f"PRAGMA user_version = {version}")
    return previous_version


def test_database_is_never_opened_on_gui_thread(jobs, monkeypatch):
    threads = set()
    connect = sqlite3.connect

    def record_thread(*arguments, **options):
        threads.add(threading.current_thread())
        return connect(*arguments, **options)

    monkeypatch.setattr(sqlite3, "connect", record_thread)
    controller = CollectionController(jobs)
    controller.add_drawing("7", make_shape_image("peak"))
    controller.add_collection(make_shape_collection())
    controller.rename_collection("Lab")
    controller.delete_collection()
    controller.undo_stack.undo()
    wait_for_jobs(controller)
    restarted = CollectionController(jobs)
    restarted.select_collection("Lab")
    wait_for_jobs(restarted)
    assert (len(restarted.state.custom.labels), len(restarted.state.taught.labels)) == (9, 1)
    assert threads
    assert threading.main_thread() not in threads


def test_teaching_is_shown_while_database_is_locked(controller, repository):
    with closing(sqlite3.connect(repository.path)) as database:
        database.execute("BEGIN EXCLUSIVE")
        controller.add_drawing("zigzag", make_shape_image("zigzag"))
        assert controller.state.model.classes[-1] == "zigzag"
    wait_for_jobs(controller)
    assert count_stored_drawings(repository, controller) == 10


def test_failed_writes_are_reported_and_retried_in_order(controller, repository):
    version = set_database_version(repository, 99)
    controller.add_drawing("zigzag", make_shape_image("zigzag"))
    controller.rename_class("zigzag", "bolt")
    wait_for_jobs(controller)
    assert "not saved yet" in controller.last_error.text
    assert [item.description for item in controller.get_unsaved_work()] == ["The last change to your drawings"]
    set_database_version(repository, version)
    controller.last_error.actions["Try again"]()
    wait_for_jobs(controller)
    stored = repository.load_collection(controller.state.custom.key)
    assert (stored.classes, stored.class_counts["bolt"]) == (("ring", "peak", "cross", "bolt"), 1)
    assert not controller.get_unsaved_work()


def test_pending_writes_finish_at_shutdown(controller, repository):
    for seed in range(5):
        controller.add_drawing("zigzag", make_shape_image("zigzag", seed))
    controller.jobs.shut_down()
    assert count_stored_drawings(repository, controller) == 14


def test_pending_read_does_not_overwrite_edit(controller, repository):
    collection = controller.state.custom
    repository.save_change(collection, collection.plan_addition([make_shape_drawing("zigzag")]))
    repository.save_change(make_shape_collection(name="Other"), CollectionChange())
    controller.handle_window_activated()
    controller.add_drawing("ring", make_shape_image("ring", 20))
    ring_counts = set()
    controller.state_changed.connect(lambda: ring_counts.add(controller.state.custom.class_counts["ring"]))
    wait_for_jobs(controller)
    assert (controller.state.names, len(controller.state.custom.labels), ring_counts) == (("Shapes", "Other"), 11, {4})
    assert controller.state.model.classes == ("ring", "peak", "cross", "zigzag")


def test_deletion_by_another_window_is_followed(controller, repository):
    controller.delete_class("ring")
    wait_for_jobs(controller)
    repository.delete_collection(controller.state.custom.key)
    controller.handle_window_activated()
    wait_for_jobs(controller)
    assert (controller.state.selected_name, controller.state.names) == (None, ())
    controller.undo_stack.undo()
    assert controller.last_error.text == "That collection has been deleted."


def test_later_selection_cancels_pending_one(controller):
    restarted = CollectionController(controller.jobs)
    restarted.select_collection("Shapes")
    restarted.select_collection(None)
    wait_for_jobs(restarted)
    assert (restarted.state.names, restarted.state.selected_name) == (("Shapes",), None)


def test_edits_during_background_count_are_counted(controller, monkeypatch):
    monkeypatch.setattr(collection_controller, "MAX_IMMEDIATE_IMAGE_COUNT", 0)
    for seed in range(3):
        controller.add_drawing("zigzag", make_shape_image("zigzag", seed))
    controller.rename_class("ring", "peak")
    assert controller.state.model.image_count == 9
    wait_for_jobs(controller)
    expected = count_features(controller.state.custom).model
    assert controller.state.model.classes == ("peak", "cross", "zigzag")
    assert np.array_equal(controller.state.model.feature_counts, expected.feature_counts)


def test_cancelled_count_leaves_no_outdated_model(controller, monkeypatch):
    monkeypatch.setattr(collection_controller, "MAX_IMMEDIATE_IMAGE_COUNT", 0)
    controller.delete_class("ring")
    controller.jobs.cancel_job(COUNTING_JOB)
    assert (controller.state.model, "cancelled" in controller.last_error.text) == (None, True)
    controller.delete_class("peak")
    wait_for_jobs(controller)
    assert controller.state.model.classes == ("cross",)


def test_other_symbols_are_not_merged_into_taught_digits(jobs, tmp_path):
    controller = CollectionController(jobs)
    controller.merge_paths([write_shape_images(tmp_path / "shapes", [0])])
    wait_for_jobs(controller)
    assert (controller.state.taught.labels, "0 to 9 only" in controller.last_error.text) == ({}, True)


def test_select_or_add_prefers_stored_version(controller):
    restarted = CollectionController(controller.jobs)
    sizes = []
    for key in (controller.state.custom.key, "new"):
        example = make_shape_collection([0], key=key)
        restarted.select_or_add_collection(example, lambda: sizes.append(len(restarted.state.custom.labels)))
        wait_for_jobs(restarted)
    assert (sizes, restarted.state.names) == ([9, 3], ("Shapes", "Shapes 2"))
