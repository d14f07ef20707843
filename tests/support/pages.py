"""Page objects: each finds the widgets of a part of the window by name, as a screen reader would, and operates them."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSlider,
    QComboBox,
    QLabel,
    QLineEdit,
    QSpinBox,
    QTabWidget,
    QWidget,
)

from tests.support.driving import (
    LEFT,
    PLAIN,
    click_button,
    drop_file,
    get_question_text,
    trigger_action,
    type_text,
    wait_for_jobs,
)


class PageObject:
    """Operates the visible descendants of `root`. Each action returns once the window's jobs have finished."""

    def __init__(self, window, root):
        self.window = window
        self.root = root

    def wait_for_jobs(self):
        wait_for_jobs(self.window)

    def find_widgets(self, name, widget_type=QWidget):
        """Return the visible widgets whose accessible name or object name is `name`."""
        widgets = self.root.findChildren(widget_type)
        return [
            widget
            for widget in widgets
            if name in (widget.accessibleName(), widget.objectName()) and widget.isVisible()
        ]

    def find_widget(self, name, widget_type=QWidget):
        matches = self.find_widgets(name, widget_type)
        assert len(matches) == 1, f"expected one visible {widget_type.__name__} named {name!r}, got {len(matches)}"
        return matches[0]

    def is_shown(self, name):
        return bool(self.find_widgets(name))

    def get_label_texts(self):
        return [label.text() for label in self.root.findChildren(QLabel) if label.isVisible() and label.text()]

    def click_button(self, title):
        button = self.find_widget(title, QAbstractButton)
        assert button.isEnabled(), title
        QTest.mouseClick(button, LEFT, pos=QPoint(8, button.height() // 2))
        self.wait_for_jobs()

    def select_item(self, name, text):
        """Select the first item of the combo box `name` that starts with `text`."""
        combo_box = self.find_widget(name, QComboBox)
        index = combo_box.findText(text, Qt.MatchFlag.MatchStartsWith)
        assert index >= 0, f"{name!r} has no item that starts with {text!r}"
        combo_box.setCurrentIndex(index)
        self.wait_for_jobs()

    def set_value(self, name, value):
        """Type into a line edit, check a check box, or set the position of a slider or spin box."""
        control_types = (QAbstractSlider, QSpinBox, QLineEdit, QAbstractButton)
        (control,) = [widget for widget in self.find_widgets(name) if isinstance(widget, control_types)]
        if isinstance(control, QLineEdit):
            type_text(control, str(value))
            QTest.keyClick(control, Qt.Key.Key_Return)
        elif isinstance(control, QAbstractButton):
            control.setChecked(value)
        else:
            control.setValue(value)
        self.wait_for_jobs()

    def show_page(self, title):
        for tab_widget in self.root.findChildren(QTabWidget):
            for index in range(tab_widget.count()):
                if tab_widget.isVisible() and tab_widget.isTabVisible(index) and tab_widget.tabText(index) == title:
                    tab_widget.setCurrentIndex(index)
                    self.wait_for_jobs()
                    return
        raise AssertionError(f"no visible page is titled {title!r}")


class WindowPage(PageObject):
    """The menus, messages and questions of the main window."""

    def __init__(self, window):
        super().__init__(window, window)

    @property
    def message_text(self):
        return self.window.message_overlay.message.text

    @property
    def has_error(self):
        return self.window.message_overlay.message.is_error

    @property
    def question_text(self):
        return get_question_text(self.window)

    @property
    def prediction_text(self):
        return self.window.findChild(QLabel, "prediction").text()

    def show_tab(self, tab):
        self.window.show_tab(tab)
        self.wait_for_jobs()

    def trigger_action(self, title):
        trigger_action(self.window, title)

    def drop_files(self, *paths):
        drop_file(self.window, *paths)

    def respond_to_question(self, title):
        click_button(self.window, title)
        self.wait_for_jobs()

    def press_key(self, key, modifier=PLAIN):
        QTest.keyClick(self.window, key, modifier)
        self.wait_for_jobs()
