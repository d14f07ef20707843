"""Messages and progress, in widgets that neither block the window nor shift its layout."""

from typing import override

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent
from PySide6.QtWidgets import QFrame, QMenu, QProgressBar, QPushButton, QWidget

from nbgui.ui.controller import Message, MessageActions
from nbgui.ui.jobs import Job, JobRunner
from nbgui.ui.widgets import (
    ElidedLabel,
    add_menu_action,
    create_button,
    create_paragraph,
    create_row,
    escape_mnemonics,
    truncate_text,
)

MAX_BUTTON_COUNT = 3  # more actions go into a menu
MAX_MESSAGE_LENGTH = 700
MAX_OVERLAY_WIDTH_FRACTION = 0.8
OVERLAY_MARGIN = 16
BASE_TIMEOUT_MS = 4000
TIMEOUT_PER_CHARACTER_MS = 60
PROGRESS_DELAY_SECONDS = 0.25  # a shorter job shows no progress bar
PROGRESS_INTERVAL_MS = 100


class MessageOverlay(QFrame):
    """Shows the latest message over the bottom of its parent.

    An error, or a message with actions, stays until it is closed. Any other disappears after a timeout.
    """

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.message = Message()
        self._sender: object = None
        self._label = create_paragraph(tone="")
        self._label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._button_row = create_row()
        self._close_button = create_button("Close", self.dismiss_message)
        self._layout = create_row((self._label, 1), self._button_row, self._close_button)
        self._layout.setContentsMargins(14, 8, 8, 8)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._hide_unless_in_use)
        self.setLayout(self._layout)
        self.setObjectName("notice")
        self.hide()
        parent.installEventFilter(self)

    def show_message(self, message: Message, sender: object = None) -> None:
        """Show `message`. An empty one dismisses the current message only if that has the same `sender`."""
        if not message.text:
            if sender is self._sender:
                self.dismiss_message()
            return
        self.message = message
        self._sender = sender
        self._label.setText(truncate_text(message.text, MAX_MESSAGE_LENGTH))
        self._set_actions(message.actions)
        if message.is_error != bool(self.property("error")):
            self.setProperty("error", message.is_error)
            self.style().polish(self)
        self._timer.stop()
        if message.is_transient or not (message.is_error or message.actions):
            self._timer.start(BASE_TIMEOUT_MS + TIMEOUT_PER_CHARACTER_MS * len(message.text))
        self.show()
        self.raise_()
        self.update_placement()
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, message.text))

    def dismiss_message(self) -> None:
        """Hide the current message and release its actions."""
        self.message = Message()
        self._timer.stop()
        self._set_actions({})
        self.hide()

    def update_placement(self) -> None:
        """Fit the overlay to its text, and center it at the bottom of its parent."""
        parent = self.parentWidget()
        assert parent
        self._layout.invalidate()
        text_width = self._label.fontMetrics().horizontalAdvance(self._label.text())
        preferred_width = self._layout.minimumSize().width() + text_width + OVERLAY_MARGIN
        width = min(preferred_width, round(MAX_OVERLAY_WIDTH_FRACTION * parent.width()))
        height = max(self._layout.heightForWidth(width), self._close_button.sizeHint().height() + OVERLAY_MARGIN) + 2
        self.setGeometry((parent.width() - width) // 2, parent.height() - height - OVERLAY_MARGIN, width, height)

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and self.isVisible():
            self.update_placement()
        return False

    def _set_actions(self, actions: MessageActions) -> None:
        while (item := self._button_row.takeAt(0)) and (old_button := item.widget()):
            old_button.hide()
            old_button.deleteLater()
        if len(actions) > MAX_BUTTON_COUNT:
            menu_button = QPushButton("Choose…")
            menu = QMenu(menu_button)
            for title, callback in actions.items():
                add_menu_action(menu, escape_mnemonics(title), callback)
            menu_button.setMenu(menu)
            buttons = [menu_button]
        else:
            buttons = [create_button(title, callback) for title, callback in actions.items()]
        for button in buttons:
            self._button_row.addWidget(button)
            button.show()

    def _hide_unless_in_use(self) -> None:
        if self.underMouse() or any(button.hasFocus() for button in self.findChildren(QPushButton)):
            self._timer.start(BASE_TIMEOUT_MS)
        else:
            self.hide()


class ActivityIndicator(QWidget):
    """Shows the progress of the job that has run longest, with a button that cancels it."""

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__()
        self._jobs = jobs
        self._title_label = ElidedLabel(tone="muted")
        self._progress_bar = QProgressBar(textVisible=False)
        self._progress_bar.setFixedWidth(80)
        self._progress_bar.setAccessibleName("Progress")
        self._cancel_button = create_button("Cancel", self.cancel_job, "Stop this job and keep things as they were.")
        self._timer = QTimer(self, interval=PROGRESS_INTERVAL_MS)
        self._timer.timeout.connect(self._update_view)
        self.setLayout(create_row(self._title_label, self._progress_bar, self._cancel_button))
        self.hide()
        jobs.jobs_changed.connect(self._update_view)

    def cancel_job(self) -> None:
        """Cancel the job whose progress is shown."""
        if job := self._get_oldest_job():
            self._jobs.cancel_job(job.key)

    def _get_oldest_job(self) -> Job | None:
        return next(iter(self._jobs.running_jobs.values()), None)

    def _update_view(self) -> None:
        job = self._get_oldest_job()
        if job is None:
            self._timer.stop()
        elif not self._timer.isActive():
            self._timer.start()
        self.setVisible(job is not None and job.elapsed_seconds > PROGRESS_DELAY_SECONDS)
        if job and self.isVisible():
            self._title_label.setText(f"{job.title}…")
            self._progress_bar.setValue(round(100 * job.progress.fraction))
            self._cancel_button.setEnabled(job.is_cancellable)
