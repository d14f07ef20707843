"""Random actions on the real window. Controls and menu actions are discovered, so that new ones are tried too."""

import random

from PIL import Image, ImageDraw
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractScrollArea,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QFileDialog,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QSlider,
    QSplitterHandle,
    QTabBar,
    QWidget,
)

from nbgui.digits import download
from tests.support.driving import (
    LEFT,
    NONE,
    RIGHT,
    click_point,
    drag_mouse,
    list_menu_actions,
    run_event_loop,
    send_mouse_event,
    type_text,
)
from tests.support.samples import IRIS_PATH, PENGUINS_PATH

CONTROL_TYPES = (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QSlider,
    QSplitterHandle,
    QTabBar,
)
EDGE_CASE_TABLES = (
    "a,class\nx,p\ny,q\nx,p\nz,q\n",
    "a,b,class\n1e90,,p\n-1e90,1e-90,q\n3,,p\n4,2e-90,q\n5,,r\n6,1e-91,\n",
    "1 2 1\n1 3 2\n1 4 1\n1 9 2\n",
    "text,label\n" + "".join(f"win {n} free prizes now today,spam\nsee you at {n} for lunch,ham\n" for n in range(20)),
    "not a table",
)
TYPED_TEXTS = ("", "0", "-3,5", "1e99", "1e999", "nan", "abc", "5.2", "1", "<b>&", "free lunch")
KEYS = (
    Qt.Key.Key_Left,
    Qt.Key.Key_Down,
    Qt.Key.Key_Return,
    Qt.Key.Key_Right,
    Qt.Key.Key_Escape,
    Qt.Key.Key_Delete,
    Qt.Key.Key_Plus,
    Qt.Key.Key_3,
)


def write_input_files(directory):
    """Write tables, and a directory with a subdirectory of images per class. Return the paths to open."""
    table_paths = [directory / f"{index}.csv" for index in range(len(EDGE_CASE_TABLES))]
    for path, text in zip(table_paths, EDGE_CASE_TABLES, strict=True):
        path.write_text(text)
    for shape, color_argument in (("ellipse", "outline"), ("line", "fill")):
        (directory / "shapes" / shape).mkdir(parents=True)
        for size in (40, 46, 52):
            image = Image.new("L", (64, 64), 255)
            getattr(ImageDraw.Draw(image), shape)((12, 8, size, 56), width=4, **{color_argument: 0})
            image.save(directory / "shapes" / shape / f"{size}.png")
    return [IRIS_PATH, PENGUINS_PATH, *table_paths, directory / "shapes", directory / "shapes" / "ellipse" / "40.png"]


def refuse_download(*_, **__):
    raise OSError("No test downloads anything.")


class Monkey:
    def __init__(self, window, directory, seed, monkeypatch):
        self.window = window
        self.directory = directory
        self.rng = random.Random(seed)
        self.input_paths = write_input_files(directory)
        self.last_action = ""  # for the report of an error
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(self.choose_path()), ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(self.choose_path())], ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(directory / "shapes"))
        monkeypatch.setattr(QFileDialog, "exec", lambda _: True)
        monkeypatch.setattr(
            QFileDialog, "selectedFiles", lambda dialog: [str(directory / f"saved.{dialog.defaultSuffix()}")]
        )
        monkeypatch.setattr(QMenu, "exec", QMenu.popup)
        monkeypatch.setattr(download, "has_torchvision", lambda: False)
        monkeypatch.setattr(download, "fetch_dataset", refuse_download)

    def perform_action(self):
        weights = {
            self.open_file: 3,
            self.trigger_menu_action: 7,
            self.resize_window: 1,
            self.draw_stroke: 14,
            self.use_random_control: 75,
        }
        self.rng.choices(list(weights), list(weights.values()))[0]()
        while popup := QApplication.activePopupWidget():
            if isinstance(popup, QMenu):
                self.trigger_menu_action(popup)
            popup.close()
        run_event_loop(self.rng.choice([0, 0, 15]))

    def choose_path(self):
        return self.rng.choice([*self.input_paths, *sorted(self.directory.glob("saved.*"))])

    def open_file(self):
        path = self.choose_path()
        self.last_action = f"open {path}"
        self.window.open_file(path)

    def trigger_menu_action(self, menu=None):
        actions = [action for action in list_menu_actions(menu or self.window.menuBar()) if "Quit" not in action.text()]
        if actions:
            action = self.rng.choice(actions)
            self.last_action = action.text()
            action.trigger()

    def resize_window(self):
        self.last_action = "resize"
        self.window.resize(self.rng.randrange(700, 1900), self.rng.randrange(450, 1100))

    def make_stroke(self):
        return [(self.rng.uniform(-0.1, 1.1), self.rng.uniform(-0.1, 1.1)) for _ in range(self.rng.randrange(1, 9))]

    def draw_stroke(self):
        canvas = self.window.findChild(QWidget, "canvas")
        if canvas.isVisible():
            self.last_action = "stroke"
            drag_mouse(canvas, self.make_stroke(), self.rng.choice([LEFT, LEFT, RIGHT]))
        else:
            self.use_random_control()

    def use_random_control(self):
        dialogs = [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]
        widgets = (dialogs or [self.window])[-1].findChildren(QWidget)
        controls = [
            widget
            for widget in widgets
            if widget.isVisible() and widget.isEnabled()
            if isinstance(widget, CONTROL_TYPES) or widget.property("plot") or widget.objectName() == "formula-term"
        ]
        control = self.rng.choice(controls)
        self.last_action = f"{type(control).__name__} {control.accessibleName()}"
        self.use_control(control)

    def use_control(self, control):
        rng = self.rng
        match control:
            case QAbstractButton() if menu := getattr(control, "menu", lambda: None)():
                self.trigger_menu_action(menu)
            case QAbstractButton():
                control.click()
            case QComboBox():
                control.setCurrentIndex(rng.randrange(control.count()) if control.count() else -1)
            case QTabBar():
                control.setCurrentIndex(rng.choice(list(filter(control.isTabVisible, range(control.count())))))
            case QSlider():
                control.setValue(rng.randint(control.minimum(), control.maximum()))
            case QAbstractSpinBox():
                control.stepBy(rng.choice([-40, -1, 1, 3]))
            case QLineEdit() | QPlainTextEdit():
                type_text(control, rng.choice(TYPED_TEXTS))
                QTest.keyClick(control, Qt.Key.Key_Return)
            case QSplitterHandle():
                drag_mouse(control, [(0.5, 0.5), (rng.uniform(-20, 20), rng.uniform(-20, 20))])
            case _:
                self.use_pointer(control)

    def use_pointer(self, widget):
        surface = widget.viewport() if isinstance(widget, QAbstractScrollArea) else widget
        point = QPointF(self.rng.random() * surface.width(), self.rng.random() * surface.height())
        screen_point = surface.mapToGlobal(point.toPoint())
        QCursor.setPos(screen_point)
        send_mouse_event(surface, QEvent.Type.MouseMove, point, NONE)
        choice = self.rng.random()
        if choice < 0.1:
            event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point.toPoint(), screen_point)
            QApplication.sendEvent(surface, event)
        elif choice < 0.25:
            drag_mouse(surface, self.make_stroke())
        else:
            click_point(surface, point)
            QTest.keyClick(widget, self.rng.choice(KEYS))
