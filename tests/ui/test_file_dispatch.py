import re
import shutil
import sys
import zipfile
from dataclasses import replace

import pytest
import xlsxwriter
from PIL import Image, ImageDraw
from PySide6.QtCore import QMimeData
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QFileDialog

from nbgui.paths import get_resource_path
from tests.support.samples import IRIS_PATH, PENGUINS_PATH, write_idx_directory

pytestmark = pytest.mark.slow

CONTROLLER_NAMES = ("collections", "model", "draw", "table")


@pytest.fixture
def opened_files(window, monkeypatch):
    """Replace each handler's `open_file` with one that records the controller's name and the file's."""
    calls = []
    for name, controller in zip(CONTROLLER_NAMES, window.document_controllers, strict=True):
        handlers = [
            replace(handler, open_file=lambda path, name=name: calls.append((name, path.name)))
            for handler in controller.get_file_handlers()
        ]
        monkeypatch.setattr(controller, "get_file_handlers", lambda handlers=handlers: handlers)
    return calls


def test_file_is_dispatched_by_content_not_suffix(window_page, opened_files, tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "image.csv", "PNG")
    shutil.copy(IRIS_PATH, tmp_path / "table.png")
    shutil.copy(get_resource_path("textbook.npz"), tmp_path / "digits.xlsx")
    with xlsxwriter.Workbook(tmp_path / "workbook.npz") as workbook:
        workbook.add_worksheet().insert_image(0, 0, tmp_path / "image.csv")
    (tmp_path / "BMI").write_text("BMI,class\n21,a\n30,b\n")
    (tmp_path / "P1").write_text("P1 P2 class\n1 2 a\n3 4 b\n")
    (tmp_path / "project.jpg").write_text('{\n"format": "nbgui project"\n}')
    expected_controllers = {"image.csv": "draw", "digits.xlsx": "model"}
    for path in sorted(tmp_path.iterdir()):
        window_page.drop_files(path)
        assert opened_files.pop() == (expected_controllers.get(path.name, "table"), path.name)


def test_second_table_is_offered_not_dropped_silently(window_page, opened_files):
    window_page.drop_files(IRIS_PATH, PENGUINS_PATH)
    assert window_page.message_text == "Tables open one at a time, so only iris.csv was opened of 2 files."
    window_page.click_button("Open penguins.csv")
    assert opened_files == [("table", "iris.csv"), ("table", "penguins.csv")]


@pytest.mark.skipif(sys.platform == "win32", reason="symbolic links need a privilege")
def test_link_loop_and_missing_file_show_error(window_page, tmp_path):
    (tmp_path / "loop.csv").symlink_to(tmp_path / "loop.csv")
    for name, cause in (("loop.csv", "symbolic links"), ("missing.csv", "No such file")):
        window_page.drop_files(tmp_path / name)
        assert window_page.has_error
        assert name in window_page.message_text
        assert cause in window_page.message_text


def test_spreadsheet_cells_take_precedence_over_their_image(window, window_page):
    calls = []
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, controller in zip(CONTROLLER_NAMES[2:], window.document_controllers[2:], strict=True):
            monkeypatch.setattr(controller, "get_paste_handler", lambda _, name=name: lambda: calls.append(name))
        for text in ("a\tb\n1\t2\n", "an image's caption"):
            mime_data = QMimeData()
            mime_data.setText(text)
            mime_data.setImageData(QImage(9, 9, QImage.Format.Format_RGB32))
            window.file_dispatcher.find_drop_handler(mime_data)()
    assert calls == ["table", "draw"]
    QApplication.clipboard().clear()
    window_page.trigger_action("Paste")
    assert window_page.message_text == "The clipboard holds no image, file or spreadsheet cells."


def test_open_dialog_lists_all_suffixes_and_pools_selected_zips(window, window_page, tmp_path, monkeypatch):
    paths = [tmp_path / "ana.zip", tmp_path / "ben.zip"]
    for index, path in enumerate(paths):
        with zipfile.ZipFile(path, "w") as archive:
            for shape, color_argument in (("ellipse", "outline"), ("line", "fill")):
                image = Image.new("L", (64, 64), 255)
                getattr(ImageDraw.Draw(image), shape)((12, 8, 36 + 16 * index, 56), width=4, **{color_argument: 0})
                with archive.open(f"{shape}/1.png", "w") as member:
                    image.save(member, "PNG")
    suffixes = set()

    def select_zips(parent, title, directory, filters):
        suffixes.update(re.findall(r"\*(\.\w+)", filters.split(";;")[0]))
        return list(map(str, paths)), ""

    monkeypatch.setattr(QFileDialog, "getOpenFileNames", select_zips)
    window_page.trigger_action("Open…")
    assert {".xlsx", ".xls", ".ods", ".nbgui", ".zip", ".npz", ".png"} <= suffixes
    assert window.collection_controller.state.collection.class_counts == {"ellipse": 2, "line": 2}


def test_directory_of_text_files_goes_to_table_tab(window_page, opened_files, tmp_path):
    for label, text in {"good": "a lovely and moving film", "bad": "a dull waste of time"}.items():
        (tmp_path / "reviews" / label).mkdir(parents=True)
        for index in range(3):
            (tmp_path / "reviews" / label / f"{index}.txt").write_text(f"{text} {index}")
    window_page.drop_files(tmp_path / "reviews")
    window_page.drop_files(write_idx_directory(tmp_path / "idx"))
    assert opened_files == [("table", "reviews"), ("model", "idx")]
