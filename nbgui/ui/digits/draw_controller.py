"""The Draw tab's controller: editing the canvas, recognizing it, inspecting pixels and teaching.

During a stroke the canvas is recognized on a worker, so that no model is slow enough to cost the stroke a point. Every
other change is recognized at once, so that the prediction is up to date when the change returns.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import override

import numpy as np
from PySide6.QtCore import QMimeData, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QActionGroup, QImage, QKeySequence, QUndoCommand

from nbgui.bayes.arrays import Array, BoolArray
from nbgui.digits.collections.collection import rasterize_symbol
from nbgui.digits.collections.training import is_teachable
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import MNIST, ImageDataset, LabeledImages
from nbgui.digits.rasterization import IMAGE_SIZE, BoundingBox, convert_image_to_strokes, normalize_strokes
from nbgui.progress import ProgressCallback
from nbgui.ui.controller import DIGIT_TABS, Callback, Controller, FileHandler, MenuSection, Tab
from nbgui.ui.digits.draw_state import (
    CanvasContent,
    DrawState,
    Eraser,
    Focus,
    Pen,
    Point,
    Recognition,
    Recognizer,
    create_feature_mask,
)
from nbgui.ui.digits.model_controller import DigitModelController
from nbgui.ui.export import encode_png
from nbgui.ui.jobs import JobRunner
from nbgui.ui.widgets import create_action
lazy from nbgui.digits.images import loading

LOADING_JOB = "canvas image loading"
RECOGNITION_JOB = "canvas recognition"
RECOGNITION_INTERVAL_MS = 70  # during a stroke; the panels are redrawn within it, at `RedrawThrottle` delays
MAX_UNDO_IMAGE_COUNT = 4  # each may be a photograph of many megabytes
PLACEHOLDER_INDEX = 1061  # of the test image on the canvas at launch


class StripView(Enum):
    """What the strip of heatmaps shows. The values are the titles of its buttons."""

    CLASS = "Class"
    STYLE = "Closest style"
    EDGES = "Edge features"


class CanvasCommand(QUndoCommand):
    """An undoable change of the canvas. Undo and redo both swap the canvas with `other_content`."""

    def __init__(self, controller: DrawController, previous_content: CanvasContent) -> None:
        super().__init__("Draw")
        self.other_content = previous_content
        self._controller = controller
        self._is_applied = True  # the canvas has changed before the command is pushed

    @override
    def redo(self) -> None:
        if not self._is_applied:
            self._swap_contents()

    @override
    def undo(self) -> None:
        self._swap_contents()

    def _swap_contents(self) -> None:
        content = self.other_content
        self.other_content = self._controller.content
        self._is_applied = not self._is_applied
        self._controller.replace_content(content)


class RedrawThrottle(Controller[DrawState]):
    """A copy of the state that lags by `delay_ms` during a stroke, so that no frame redraws every panel.

    If it `waits_for_pause`, each move of the pen restarts the delay.
    """

    def __init__(self, source: DrawController, delay_ms: int, *, waits_for_pause: bool = False) -> None:
        super().__init__(source.jobs, source.state)
        self._source = source
        self._timer = QTimer(self, singleShot=True, interval=delay_ms, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._copy_state)
        source.state_changed.connect(self._schedule_copy)
        if waits_for_pause:
            source.pen_moved.connect(self._postpone_copy)

    def _schedule_copy(self) -> None:
        if self._source.is_drawing:
            self._timer.start()
        else:
            self._copy_state()

    def _postpone_copy(self) -> None:
        if self._timer.isActive():
            self._timer.start()

    def _copy_state(self) -> None:
        self._timer.stop()
        self.set_state(self._source.state)


class DrawController(Controller[DrawState]):
    """Owns the canvas.

    Attributes
    ----------
    content
        What is on the canvas, which during a stroke is ahead of `state.content`.
    hover
        The pixel under the pointer, in any view.
    """

    pen_moved = Signal()
    focus_requested = Signal()  # the user has asked for a pixel's counts
    explanation_requested = Signal()
    highlight_changed = Signal()
    strip_changed = Signal()

    def __init__(self, jobs: JobRunner, models: DigitModelController) -> None:
        super().__init__(jobs, DrawState(CanvasContent()))
        self.models = models
        self.collections = models.collections
        self.undo_stack = self.collections.undo_stack
        self.content = self.state.content
        self.hover: Focus | None = None
        self.strip_view = StripView.CLASS
        self.is_log_scale = False
        self.is_canvas_visible = False
        self._highlight: BoolArray | None = None
        self._is_focus_highlighted = False
        self._needs_placeholder = True
        self._tool: Pen | Eraser | None = None
        self._content_before_stroke = self.content
        self._pen_position: Point | None = None  # selects the symbol that was drawn last
        self._taught_content: CanvasContent | None = None
        self._recognizer: Recognizer | None = None
        self._test_set: tuple[ImageDataset, LabeledImages] | None = None
        self._recognition_timer = QTimer(self, singleShot=True, interval=RECOGNITION_INTERVAL_MS)
        self._recognition_timer.timeout.connect(self._recognize_in_background)
        self._create_actions()
        self.undo_stack.setParent(self)  # its destructor emits indexChanged, which must find no receiver left
        self.undo_stack.indexChanged.connect(self.update_actions)
        models.state_changed.connect(self._follow_model)
        self._follow_model()

    def _create_actions(self) -> None:
        stack = self.undo_stack
        add_undo_action = partial(self.add_action, MenuSection.EDIT_UNDO, tabs=DIGIT_TABS)
        keys = QKeySequence.StandardKey
        self.undo_action = add_undo_action("&Undo", stack.undo, keys.Undo, is_enabled=partial(self._can_replay, -1))
        self.redo_action = add_undo_action(
            "&Redo", stack.redo, keys.Redo, "Ctrl+Y", is_enabled=partial(self._can_replay, 0)
        )
        self.pen_action = self._add_tool("&Pen", self.trace_image, "Draw with the left button.", "P")
        self.eraser_action = self._add_tool("&Eraser", self.trace_image, "Erase. The right button always does.", "E")
        self.clear_action = self._add_tool("C&lear", self.clear_canvas, "Empty the canvas.", "C", "Del", "Backspace")
        self.clear_action.setObjectName("clear")
        tooltip = "Put a random test image on the canvas."
        self.test_image_action = self._add_tool("Te&st image", self.show_random_test_image, tooltip, "S")
        tool_group = QActionGroup(self)
        for action in (self.pen_action, self.eraser_action):
            tool_group.addAction(action).setCheckable(True)
        self.pen_action.setChecked(True)
        for title, step, key in (("&Next digit", 1, "PgDown"), ("Pre&vious digit", -1, "PgUp")):
            self.add_action(
                MenuSection.EDIT_TOOLS,
                title,
                partial(self._step_selection, step),
                key,
                tabs=[Tab.DRAW],
                is_enabled=lambda: len(self.state.symbols) > 1,
            )
        self.add_action(MenuSection.EDIT_TOOLS, "Taught &drawings", self.collections.show_drawings)

    def _add_tool(self, title: str, slot: Callback, tooltip: str, *shortcuts: str) -> QAction:
        action = create_action(self, title, slot, *shortcuts, tooltip=tooltip)
        self.register_action(MenuSection.EDIT_TOOLS, action, [Tab.DRAW])
        return action

    def _can_replay(self, offset: int) -> bool:
        """Return whether there is a command at `offset` from the stack's index whose effect would be seen."""
        command = self.undo_stack.command(self.undo_stack.index() + offset)
        return command is not None and (self.is_canvas_visible or not isinstance(command, CanvasCommand))

    # Editing

    @property
    def is_drawing(self) -> bool:
        """Whether a stroke is in progress."""
        return self._tool is not None

    def begin_stroke(self, point: Point, is_erasing: bool) -> None:
        """Put the pen or the eraser down. The pen starts afresh on a placeholder or a drawing in a collection."""
        self._discard_pending_image()
        self.set_hover(None)
        is_finished = self.content is self._taught_content and self.collections.state.custom is not None
        if is_erasing:
            self._tool = Eraser(self.content)
        else:
            self._tool = Pen(CanvasContent() if is_finished or self.content.is_placeholder else self.content)
        self._pen_position = None
        self._content_before_stroke = self.content
        self.extend_stroke(point)

    def extend_stroke(self, point: Point) -> None:
        """Move the pen or the eraser to `point`."""
        if not self._tool or point == self._pen_position:
            return
        self._pen_position = point
        content = self._tool.move_to(point)
        if content is self.content:
            return
        if self.content is self._content_before_stroke:
            self._push_content()
        self.content = content
        self.pen_moved.emit()
        if not self._recognition_timer.isActive() and not self.jobs.is_running(RECOGNITION_JOB):
            self._recognition_timer.start()

    def end_stroke(self) -> None:
        """Lift the pen or the eraser, and recognize the canvas."""
        self._tool = None
        self._recognize_content()

    def set_content(self, content: CanvasContent) -> None:
        """Replace what is on the canvas, as one undoable step."""
        self._push_content()
        self.replace_content(content)

    def replace_content(self, content: CanvasContent) -> None:
        """Replace what is on the canvas, without an undo step."""
        self._discard_pending_image()
        self.content = content
        self._tool = None
        self._pen_position = None
        self.state = replace(self.state, selected_index=0, focus=Focus() if content.is_empty else self.state.focus)
        self._recognize_content()

    def clear_canvas(self) -> None:
        """Empty the canvas."""
        self._discard_pending_image()
        if not self.content.is_empty:
            self.set_content(CanvasContent())

    def _push_content(self) -> None:
        self.undo_stack.push(CanvasCommand(self, self.content))
        if not self.content.source_image:
            return
        image_ids: set[int] = set()
        for command in map(self.undo_stack.command, reversed(range(self.undo_stack.count()))):
            if isinstance(command, CanvasCommand) and (image := command.other_content.source_image):
                if len(image_ids) < MAX_UNDO_IMAGE_COUNT:
                    image_ids.add(id(image))
                elif id(image) not in image_ids:
                    command.other_content = CanvasContent()

    # Images

    def show_image(self, image: Array, label: str) -> None:
        """Put a 28×28 `image` of the class `label` on the canvas."""
        self.set_content(_create_image_content(image, label))

    def explain_image(self, image: Array, label: str) -> None:
        """Put a 28×28 `image` of the class `label` on the canvas, and show the explanation of its prediction."""
        self.show_image(image, label)
        self.show_tab(Tab.DRAW)
        self.explanation_requested.emit()

    def show_random_test_image(self) -> None:
        """Show a random test image of the model's data set, or a random drawing of the collection."""
        rng = np.random.default_rng()
        if not (collection := self.collections.state.custom):
            self._load_test_image(int(rng.integers(2**31)), is_placeholder=False)
        elif collection.drawings:
            drawing = collection.drawings[rng.integers(len(collection.drawings))]
            self.show_image(drawing.image, drawing.label)

    def _load_test_image(self, index: int, is_placeholder: bool) -> None:
        experiment = self.state.experiment
        dataset = experiment.dataset if experiment and experiment.dataset else MNIST
        threshold = (experiment.model.config if experiment else TrainingConfig()).threshold
        cached_test_set = self._test_set[1] if self._test_set and self._test_set[0] is dataset else None

        def show_test_image(test_set: LabeledImages) -> None:
            self._test_set = dataset, test_set
            indices = [index % len(test_set.labels)]
            (image,) = LabeledImages(test_set.pixels[indices], test_set.labels[indices]).binarize_pixels(threshold)
            content = _create_image_content(image, dataset.classes[test_set.labels[indices[0]]])
            if is_placeholder:
                self.replace_content(replace(content, is_placeholder=True))
            else:
                self.set_content(content)

        if cached_test_set:
            show_test_image(cached_test_set)
        else:
            title = "Loading the test images"
            self.jobs.submit_job(LOADING_JOB, title, lambda _: dataset.load_test(), show_test_image, self.show_error)

    def open_image(self, source: Path | QImage, page_index: int = 0) -> None:
        """Show an image file or a pasted image instead of the canvas."""

        def load_source(progress: ProgressCallback) -> loading.LoadedImage:
            if isinstance(source, Path):
                image = loading.load_image(source, page_index=page_index)
            else:
                image = loading.load_image(BytesIO(encode_png(source, quality=100)), "the image")
            _ = image.preview  # computed here rather than on the GUI thread
            return image

        def show_loaded_image(image: loading.LoadedImage) -> None:
            if image.page_count > 1:
                open_next_page = partial(self.open_image, source, (page_index + 1) % image.page_count)
                self.show_message(f"This is {image.name}.", {"Next page": open_next_page})
            else:
                self.show_message()
            self.set_content(CanvasContent(source_image=image))

        self._discard_pending_image()
        self.show_tab(Tab.DRAW)
        self.jobs.submit_job(LOADING_JOB, "Opening the image", load_source, show_loaded_image, self.show_error)

    def crop_image(self, box: BoundingBox | None) -> None:
        """Read only the part of the opened image inside `box`, or all of it if `box` is None."""
        if self.content.source_image and box != self.content.crop:
            self.show_message()
            self.set_content(replace(self.content, crop=box))

    def trace_image(self) -> None:
        """Replace the opened image with the strokes that were found in it."""
        if self.content.source_image and not self.jobs.is_running(RECOGNITION_JOB):
            self.set_content(CanvasContent(tuple(self.state.recognition.strokes)))

    def _discard_pending_image(self) -> None:
        self._needs_placeholder = False
        self.jobs.discard_job(LOADING_JOB)

    # Inspection

    def set_normalization(self, normalize: bool) -> None:
        """Scale and center the drawing before it is scored, or give the model the bare canvas."""
        self.state = replace(self.state, normalize=normalize)
        self._recognize_content()

    def set_contrast_class(self, contrast_class: int | None) -> None:
        """Compare the predicted class with `contrast_class`, or with the runner-up if that is None."""
        self.update_state(contrast_class=contrast_class)

    def select_symbol(self, index: int) -> None:
        """Explain the symbol at `index`."""
        if 0 <= index < len(self.state.symbols):
            self._pen_position = None
            self._publish_state(replace(self.state, selected_index=index))

    def _step_selection(self, step: int) -> None:
        self.select_symbol((self.state.selected_index + step) % len(self.state.symbols))

    def select_alternative(self) -> None:
        """Swap the reading with the second reading."""
        current = self.state.recognition
        if current.alternative:
            swapped = replace(current.alternative, alternative=replace(current, alternative=None))
            self._show_recognition(self.state.content, swapped)

    def inspect_point(self, point: Point) -> None:
        """Select the symbol at `point`, or show the counts of a pixel if that symbol is selected already."""
        if (index := self.state.find_nearest_symbol(point)) != self.state.selected_index:
            self.select_symbol(index)
        elif pixel := self.state.find_pixel(point):
            self.set_focus(Focus(pixel))

    def set_focus(self, focus: Focus, *, reveal: bool = True) -> None:
        """Inspect the feature and class in `focus`, and with `reveal` bring their counts into view."""
        self.update_state(focus=focus)
        if reveal:
            self.focus_requested.emit()

    def set_hover(self, hover: Focus | None) -> None:
        """Highlight the pixel of `hover` in every view."""
        if hover != self.hover:
            self.hover = hover
            self.highlight_changed.emit()

    def set_highlight(self, mask: BoolArray | None) -> None:
        """Outline the pixels of a 28×28 `mask` in every view, while none is hovered."""
        self._highlight = mask
        self.highlight_changed.emit()

    def set_focus_highlighted(self, is_highlighted: bool) -> None:
        """Outline the feature in focus in every view, while nothing else is."""
        self._is_focus_highlighted = is_highlighted
        self.highlight_changed.emit()

    def get_highlight(self) -> BoolArray | None:
        """Return the pixels of the scored image to outline."""
        if self.hover and self.hover.pixel:
            row, column = self.hover.pixel
            return create_feature_mask(row * IMAGE_SIZE + column if self.hover.feature is None else self.hover.feature)
        if self._highlight is None and self._is_focus_highlighted and self.state.model and not self.is_drawing:
            return create_feature_mask(self.state.counted_feature)
        return self._highlight

    def set_strip_view(self, view: StripView) -> None:
        """Choose what the strip of heatmaps shows."""
        self.strip_view = view
        self.strip_changed.emit()

    def set_log_scale(self, is_log_scale: bool) -> None:
        """Color the strip of heatmaps by the logarithm of the probability, or by the probability."""
        self.is_log_scale = is_log_scale
        self.strip_changed.emit()

    # Teaching

    @property
    def can_teach(self) -> bool:
        """Whether there is a symbol that the model can be taught."""
        if self.collections.state.custom:
            return bool(self.state.recognition.strokes or self.content.strokes)
        return self.state.prediction is not None and is_teachable(self.state.prediction.model)

    def get_teaching_image(self) -> Array:
        """Return the selected symbol, normalized even if the model is given the bare canvas."""
        symbol = self.state.symbol
        if self.content.image is not None:
            return self.content.pixels
        if symbol and symbol.is_normalized:
            return symbol.prediction.image
        return (rasterize_symbol if self.collections.state.custom else normalize_strokes)(self.content.strokes)

    def teach_class(self, label: str) -> None:
        """Add the selected symbol to the current collection as `label`."""
        if self.can_teach and not self.is_drawing:
            self._taught_content = self.content if self.collections.state.custom else None
            self.collections.add_drawing(label, self.get_teaching_image())

    # Recognition

    def _follow_model(self) -> None:
        experiment = self.models.state.experiment
        if self.collections.state.custom and (self.content.is_placeholder or self._needs_placeholder):
            self.replace_content(CanvasContent())
        if experiment is (self._recognizer.experiment if self._recognizer else None):
            return
        self._recognizer = Recognizer(experiment) if experiment else None
        self.set_hover(None)
        self._recognize_content()
        dataset = experiment.dataset if experiment else None
        is_outdated = self.content.is_placeholder and self._test_set and self._test_set[0] is not dataset
        if dataset and (self._needs_placeholder or is_outdated):
            self._load_test_image(PLACEHOLDER_INDEX, is_placeholder=True)

    def _recognize_content(self) -> None:
        self._recognition_timer.stop()
        self.jobs.discard_job(RECOGNITION_JOB)
        if self._recognizer and not self.content.source_image:
            self._show_recognition(self.content, self._recognizer.recognize_content(self.content, self.state.normalize))
        else:
            self._show_recognition(self.content, Recognition())
            self._recognize_in_background()

    def _recognize_in_background(self) -> None:
        if not self._recognizer:
            return
        content = self.content
        recognize = partial(self._recognizer.recognize_content, content, self.state.normalize)

        def show_result(result: Recognition) -> None:
            self._show_recognition(content, result)
            if self.content is not content:
                self._recognition_timer.start()

        self.jobs.submit_job(RECOGNITION_JOB, "Reading", lambda _: recognize(), show_result, self.show_error)

    def _show_recognition(self, content: CanvasContent, result: Recognition) -> None:
        experiment = self._recognizer.experiment if self._recognizer else None
        state = replace(self.state, content=content, experiment=experiment, recognition=result)
        if self._pen_position:
            state = replace(state, selected_index=state.find_nearest_symbol(self._pen_position))
        elif result.symbols:
            state = replace(state, selected_index=min(state.selected_index, len(result.symbols) - 1))
        self._publish_state(state)

    def _publish_state(self, state: DrawState) -> None:
        """Publish `state`, without the indices that referred to another model or other classes."""
        if state.model is not self.state.model:
            state = replace(state, focus=replace(state.focus, feature=None))
        if state.classes != self.state.classes or not state.model or (state.focus_class >= len(state.model.classes)):
            state = replace(state, contrast_class=None, focus=replace(state.focus, class_index=None))
        self.set_state(state)

    # Hooks

    @override
    def get_file_handlers(self) -> Sequence[FileHandler]:
        return [FileHandler("Images", loading.IMAGE_SUFFIXES, lambda probe: probe.is_image, self.open_image)]

    @override
    def get_paste_handler(self, mime_data: QMimeData) -> Callback | None:
        return partial(self.open_image, QImage(mime_data.imageData())) if mime_data.hasImage() else None

    @override
    def create_snapshot(self) -> Callback:
        content = self.content
        normalize = self.state.normalize
        strip_view = self.strip_view
        is_log_scale = self.is_log_scale

        def restore_snapshot() -> None:
            self.set_content(content)
            self.set_normalization(normalize)
            self.set_strip_view(strip_view)
            self.set_log_scale(is_log_scale)
            self.set_highlight(None)

        return restore_snapshot

    @override
    def get_model_name(self) -> str:
        return self.models.get_model_name()


def _create_image_content(image: Array, label: str) -> CanvasContent:
    return CanvasContent(convert_image_to_strokes(image), image.copy(), label)
