"""The menu bar, built from the actions that the controllers own."""

from collections.abc import Iterator, Sequence
from typing import Any

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QMenuBar

from nbgui.ui.controller import Controller, MenuSection, Tab

MENU_TITLES = {"FILE": "&File", "EDIT": "&Edit", "VIEW": "&View", "EXAMPLES": "E&xamples", "HELP": "&Help"}


class MenuBar(QMenuBar):
    """Places each controller's actions by section, in the order of `controllers`."""

    def __init__(self, controllers: Sequence[Controller[Any]]) -> None:
        super().__init__()
        self._controllers = controllers
        entries = [entry for controller in controllers for entry in controller.menu_entries]
        self._entries = sorted(entries, key=lambda entry: entry.section.value)
        menus = {name: self.addMenu(title) for name, title in MENU_TITLES.items()}
        for menu in menus.values():
            menu.aboutToShow.connect(self._update_actions)
        for section in MenuSection:
            menu = menus[section.name.partition("_")[0]]
            menu.addActions([entry.action for entry in entries if entry.section is section])
            menu.addSeparator()

    def set_tab(self, tab: Tab) -> None:
        """Show the actions of `tab`. Hiding the others also disables their shortcuts."""
        for entry in self._entries:
            entry.action.setVisible(tab in entry.tabs)
        self._update_actions()

    def iter_actions(self) -> Iterator[tuple[QAction, Sequence[Tab]]]:
        """Yield each action, including those of submenus, with the tabs on which it exists."""
        for entry in self._entries:
            for action in entry.item.actions() if isinstance(entry.item, QMenu) else [entry.item]:
                yield action, entry.tabs

    def _update_actions(self) -> None:
        for controller in self._controllers:
            controller.update_actions()
