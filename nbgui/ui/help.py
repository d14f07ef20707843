"""The dialogs of the Help menu. The list of shortcuts is read from the menu bar, so it cannot go out of date."""

from collections.abc import Mapping

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QTextBrowser, QWidget

from nbgui import __version__
from nbgui.paths import get_resource_path
from nbgui.ui.controller import ALL_TABS, Tab
from nbgui.ui.dialogs import show_dialog
from nbgui.ui.menus import MenuBar
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.widgets import Label, create_column, create_paragraph, create_scroll_area, create_tab_widget, wrap_layout

GUIDE_SECTIONS = {
    "Draw": "Write a digit or a number, or drop an image of one. Click a class to contrast the prediction with it, "
    "and point at a pixel to see its counts.",
    "Digit model": "See what the model learned and which images it misclassifies. Change a setting to retrain it.",
    "Table (CSV)": "Open or drop a table, or paste cells from a spreadsheet. Edit the row, and the prediction follows.",
    "Examples": "Start the lesson, or explore a data set. Back to my work restores what you had before.",
    "Presenting": "Drag the gaps between panels. The button in a panel's corner expands it to fill the window. "
    "Right-click a plot or a table to copy or save it.",
}
OTHER_SHORTCUTS = (
    ("1 to 9, 0", "Teach the drawing as that class", "Draw"),
    ("Alt+Left, Alt+Right", "Go to a lesson's previous or next step", ""),
    ("Esc", "Close a message, show all panels, cancel a job, or leave full screen", ""),
    ("Tab, arrows, Enter", "Reach and use any control", ""),
    ("+, −, arrows, Home", "Zoom, pan and reset the focused chart", ""),
)


def show_help(parent: QWidget, menu_bar: MenuBar, tab_titles: Mapping[Tab, str]) -> None:
    """Show a short guide and every shortcut."""
    guide_layout = create_column(spacing=2)
    for title, text in GUIDE_SECTIONS.items():
        guide_layout.addWidget(Label(title, bold=True))
        guide_layout.addWidget(create_paragraph(text, ""))
        guide_layout.addSpacing(10)
    guide_layout.addStretch(1)
    shortcut_table = TableView("Shortcuts", text_column_count=3, fit_width=True)
    shortcut_table.set_rows([("Keys", "Action", "Tab"), *_list_shortcuts(menu_bar, tab_titles), *OTHER_SHORTCUTS])
    pages: dict[str, QWidget] = {
        "Getting started": create_scroll_area(wrap_layout(guide_layout)),
        "Shortcuts": shortcut_table,
    }
    show_dialog(parent, "Help", (create_tab_widget("Help", pages), 1))


def show_about(parent: QWidget) -> None:
    """Show the version, and the credits for the bundled data."""
    credits_browser = QTextBrowser()
    credits_browser.setAccessibleName("Credits")
    credits_browser.setOpenExternalLinks(True)
    credits_browser.setMarkdown(get_resource_path("NOTICE.md").read_text("utf-8"))
    title = Label(f"nbgui {__version__}", scale=1.8, bold=True)
    show_dialog(parent, "About nbgui", title, create_paragraph("A workbench for naive Bayes."), (credits_browser, 1))


def _list_shortcuts(menu_bar: MenuBar, tab_titles: Mapping[Tab, str]) -> list[tuple[str, str, str]]:
    """Return each shortcut's keys, its action, and its tabs if it does not work on all of them."""
    rows = []
    for action, tabs in menu_bar.iter_actions():
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        title = action.iconText().removesuffix("…")
        if keys and keys != title:
            rows.append(
                (keys, title, "" if len(tabs) == len(ALL_TABS) else ", ".join(map(tab_titles.__getitem__, tabs)))
            )
    return rows
