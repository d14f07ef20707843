"""The Drawings page and the collection commands, through the window."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QMessageBox, QPlainTextEdit

from nbgui.digits.collections.archive import export_collection
from nbgui.digits.collections.collection import TEXTBOOK_SETTINGS, CollectionSettings
from nbgui.digits.collections.repository import CollectionRepository
from nbgui.digits.collections.training import count_features
from nbgui.ui.controller import Tab
from nbgui.ui.window import MainWindow
from tests.support.draw_page import DrawPage
from tests.support.driving import close_window, type_text
from tests.support.symbols import (
    make_collection,
    make_shape_collection,
    make_shape_drawing,
    make_shape_image,
    write_shape_images,
    write_shape_tree,
)

pytestmark = pytest.mark.slow

MISLABELED = make_shape_drawing("cross", 9, label="ring")


@pytest.fixture
def page(draw_page):
    """The Drawings page, with three drawings of each of three shapes and one that is mislabeled."""
    draw_page.collections.add_collection(make_collection([*make_shape_collection().drawings, MISLABELED]))
    draw_page.show_page("Drawings")
    return draw_page


def load_stored(collection):
    return CollectionRepository(pytest.fail).load_collection(collection.key)


def get_accuracy_texts(page):
    return page.drawings_page.accuracy_label.text(), page.drawings_page.summary_label.text()


def respond_to_question(window_page, title):
    window_page.respond_to_question(title)
    window_page.window.activateWindow()
    window_page.wait_for_jobs()


def test_page_shows_counts_accuracy_and_suspects(page):
    assert page.get_class_counts() == {"All": 10, "Mislabeled?": 1, "ring": 4, "peak": 3, "cross": 3}
    assert get_accuracy_texts(page) == ("90.0%", "9 of 10, leave-one-out")
    assert not page.is_shown("Author")
    page.select_class("peak")
    assert set(page.drawings_page.gallery.drawings) == set(make_shape_collection(names=["peak"]).drawings)
    page.select_class("Mislabeled?")
    assert page.gallery.captions == ["is in ring\nlooks like cross"]
    page.select_drawing(0)
    page.trigger_menu_item("Move to ▾", "cross")
    assert page.get_class_counts() == {"All": 10, "Mislabeled?": 0, "ring": 3, "peak": 3, "cross": 4}
    assert get_accuracy_texts(page)[0] == "100.0%"
    page.collections.add_collection(make_shape_collection([4]))
    assert (len(page.gallery.images), get_accuracy_texts(page)[0]) == (3, "")


def test_confusion_cell_lists_its_drawings(page):
    page.click_button("Evaluation")
    assert page.find_widget("Confusion matrix").values.tolist() == [[3, 0, 1], [0, 3, 0], [0, 0, 3]]
    assert "1 drawing of ring predicted as cross" in page.get_label_texts()
    page.select_drawing(0)
    QTest.keyClick(page.gallery, Qt.Key.Key_Return)
    assert (page.prediction_text, page.current_page) == ("cross", "Explanation")


def rename_class(page):
    page.trigger_menu_item("Class ▾", "Rename")
    editor = page.find_widget("Classes").findChild(QLineEdit)
    type_text(editor, "hill")
    QTest.keyClick(editor, Qt.Key.Key_Return)


def remove_drawing(page):
    page.select_drawing(0)
    QTest.keyClick(page.gallery, Qt.Key.Key_Delete)


@pytest.mark.parametrize(
    ("edit_class", "expected"),
    [
        (rename_class, {"ring": 4, "hill": 3, "cross": 3}),
        (lambda page: page.trigger_menu_item("Class ▾", "cross"), {"ring": 4, "cross": 6}),
        (lambda page: page.trigger_menu_item("Class ▾", "Delete"), {"ring": 4, "cross": 3}),
        (remove_drawing, {"ring": 4, "peak": 2, "cross": 3}),
    ],
    ids=["rename", "merge", "delete", "remove"],
)
def test_edits_are_stored_and_undone(page, edit_class, expected):
    original = page.collections.state
    page.select_class("peak")
    edit_class(page)
    page.wait_for_jobs()
    assert (load_stored(original.custom).class_counts, page.state.classes) == (expected, tuple(expected))
    page.undo()
    stored = load_stored(original.custom)
    assert (stored.labels, stored.classes) == (original.custom.labels, original.custom.classes)
    assert np.array_equal(page.state.model.feature_counts, original.model.feature_counts)
    page.redo()
    assert page.collections.state.custom.class_counts == expected


def test_deleting_collection_asks_and_is_undone(page, window_page):
    page.set_value("Collection name", "Lab")
    page.trigger_menu_item("Collection ▾", "Delete this collection…")
    assert window_page.question_text.startswith("Delete “Lab” and its 10 drawings?")
    respond_to_question(window_page, "Cancel")
    assert page.collections.state.names == ("Lab",)
    page.trigger_menu_item("Collection ▾", "Delete this collection…")
    respond_to_question(window_page, "Delete")
    assert (page.collections.state.names, CollectionRepository(pytest.fail).load_headers()) == ((), {})
    assert len(page.state.classes) == 10
    page.undo()
    assert (page.collections.state.selected_name, len(load_stored(page.collections.state.custom).labels)) == ("Lab", 10)
    page.undo()
    assert page.collections.state.names == ("Shapes",)


def test_settings_are_applied_and_stored(page, window_page):
    page.select_item("Collection settings", "Textbook")
    assert load_stored(page.collections.state.custom).settings == TEXTBOOK_SETTINGS
    assert page.state.model.config.is_textbook
    window_page.show_tab(Tab.MODEL)
    window_page.set_value("Smoothing α", 7)
    window_page.set_value("Align and warp", True)
    window_page.select_item("Features", "both")
    state = page.collections.state
    assert np.array_equal(state.model.feature_counts, count_features(state.custom).model.feature_counts)
    assert state.custom.settings == CollectionSettings(2, True, "both")
    assert window_page.find_widget("Collection settings").currentText() == "Custom"
    assert "10 drawings of 3 classes. Each is counted as 32 warped copies." in window_page.get_label_texts()


def test_export_merge_and_restart(page, window_page, tmp_path, queue_dialog_paths, monkeypatch):
    paths = [tmp_path / "first.zip", tmp_path / "second.zip"]
    queue_dialog_paths(paths[0])
    window_page.trigger_action("Export drawings")
    export_collection(make_shape_collection([2, 3], ["ring", "zigzag"]), paths[1])
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (list(map(str, paths)), ""))
    window_page.trigger_action("Merge zips")
    assert window_page.message_text == "Added 3 drawings to “Shapes”. Left out 11 duplicates."
    restarted = DrawPage(MainWindow())
    restarted.draw_shape("zigzag", 9)
    assert restarted.prediction_text == "zigzag"
    assert restarted.collections.state.custom.class_counts == {"ring": 5, "peak": 3, "cross": 3, "zigzag": 2}
    close_window(restarted.window)
    page.click_button("Undo")
    assert len(page.collections.state.custom.labels) == 10


def test_dropped_directory_opens_and_lists_skipped_files(page, window_page, tmp_path):
    directory = write_shape_images(tmp_path / "Year 7", [5], ["ring", "zigzag"])
    for name in "abc":
        (directory / "ring" / f"{name}.txt").write_text("not an image")
    window_page.drop_files(directory)
    assert (page.collections.state.selected_name, page.state.classes) == ("Year 7", ("ring", "zigzag"))
    assert window_page.message_text.startswith("Opened 2 drawings of 2 classes. Skipped Year 7/ring/a.txt")
    window_page.click_button("Show all 3 notes")
    assert "Skipped Year 7/ring/c.txt" in page.window.findChild(QPlainTextEdit).toPlainText()


@pytest.mark.parametrize(("is_edited", "names"), [(False, ("Shapes",)), (True, ("Shapes", "Year 7"))])
def test_merge_instead_deletes_only_unedited_collection(page, window_page, tmp_path, is_edited, names):
    window_page.drop_files(write_shape_images(tmp_path / "Year 7", [5]))
    merge_instead = page.window.message_overlay.message.actions["Merge into “Shapes” instead"]
    if is_edited:
        page.collections.add_drawing("zigzag", make_shape_image("zigzag"))
    merge_instead()
    assert (page.collections.state.names, len(page.collections.state.custom.labels)) == (names, 13)


def test_pooled_drawings_are_filtered_and_evaluated_by_author(draw_page, window_page, tmp_path):
    export_collection(make_shape_collection([0, 1]), tmp_path / "ana.zip")
    export_collection(make_collection([*make_shape_collection([2]).drawings, MISLABELED]), tmp_path / "ben.zip")
    window_page.drop_files(tmp_path / "ana.zip", tmp_path / "ben.zip")
    assert sorted(caption.split("\n")[1] for caption in draw_page.gallery.captions) == ["ana"] * 6 + ["ben"] * 4
    draw_page.select_item("Author", "ben (4)")
    assert sorted(draw_page.gallery.captions) == ["cross", "peak", "ring", "ring"]
    draw_page.click_button("Evaluation")
    draw_page.select_item("Evaluation method", "Leave one author out")
    _, ben = draw_page.get_table_cells("Accuracy by author")
    assert ben == ["ben", "4", "3", "75.0%"]
    assert "author" in get_accuracy_texts(draw_page)[1]


def test_classes_that_differ_in_case_are_merged_on_request(page, window_page, tmp_path):
    export_collection(make_collection([make_shape_drawing("ring", 30, label="Ring")]), tmp_path / "ana.zip")
    page.collections.merge_paths([tmp_path / "ana.zip"])
    page.wait_for_jobs()
    assert "The classes “ring” and “Ring” differ only in case." in window_page.message_text
    assert page.state.classes == ("ring", "peak", "cross", "Ring")
    window_page.click_button("Merge these classes")
    assert page.collections.state.custom.class_counts == {"ring": 5, "peak": 3, "cross": 3}
    page.undo()
    assert "Ring" in page.state.classes


def test_ambiguous_class_level_is_asked(draw_page, window_page, tmp_path):
    window_page.drop_files(write_shape_tree(tmp_path / "lab", dict.fromkeys(["a/x", "a/y", "b/x", "b/y"], "ring")))
    assert window_page.question_text == "Which directories name the classes?"
    assert draw_page.collections.state.names == ()
    titles = [button.text() for button in window_page.window.findChild(QMessageBox).buttons()]
    respond_to_question(window_page, next(title for title in titles if "x, y" in title))
    assert draw_page.collections.state.custom.class_counts == {"x": 6, "y": 6}


@pytest.mark.parametrize("is_merged", [False, True])
def test_guessed_class_level_can_be_overridden(draw_page, window_page, tmp_path, is_merged):
    tree = {"ring/ana": "ring", "ring/ben": "ring", "cross/cleo": "cross", "cross/dan": "cross"}
    directory = write_shape_tree(tmp_path / "lab", tree)
    if is_merged:
        draw_page.collections.add_collection(make_collection([], name="lab"))
        draw_page.collections.merge_paths([directory])
    else:
        draw_page.collections.open_paths([directory])
    draw_page.wait_for_jobs()
    assert draw_page.state.classes == ("cross", "ring")
    assert window_page.message_text.endswith(". The images decided which directories name the classes.")
    window_page.click_button("Other classes…")
    respond_to_question(window_page, window_page.window.findChild(QMessageBox).defaultButton().text())
    assert (draw_page.collections.state.names, sorted(draw_page.collections.state.custom.classes)) == (
        ("lab",),
        ["ana", "ben", "cleo", "dan"],
    )


def test_many_classes_list_confused_pairs(draw_page):
    drawings = [make_shape_drawing("ring", seed, label=f"class {seed // 2}") for seed in range(28)]
    draw_page.collections.add_collection(make_collection(drawings, settings=TEXTBOOK_SETTINGS))
    draw_page.show_page("Drawings")
    draw_page.click_button("Evaluation")
    assert not draw_page.is_shown("Confusion matrix")
    true_name, predicted_name, count = draw_page.get_table_cells("Most confused pairs")[0]
    assert any(
        text.startswith(count) and text.endswith(f"{true_name} predicted as {predicted_name}")
        for text in draw_page.get_label_texts()
    )
