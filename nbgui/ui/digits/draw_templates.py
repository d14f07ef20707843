"""The strip of heatmaps under the canvas: each class's P_xy, its closest style, or its edge features."""

from functools import partial
from typing import override

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QActionGroup, QResizeEvent
from PySide6.QtWidgets import QSizePolicy

from nbgui.bayes.arrays import FloatArray
from nbgui.digits.features import PIXEL_COUNT
from nbgui.digits.inference import find_features_at_pixel
from nbgui.digits.model import DigitModel
from nbgui.digits.rasterization import IMAGE_SIZE
from nbgui.ui.controller import Panel
from nbgui.ui.digits.draw_controller import DrawController, RedrawThrottle, StripView
from nbgui.ui.digits.draw_state import DrawState, Focus
from nbgui.ui.digits.feature_images import (
    describe_feature,
    get_pixel_image,
    get_tree_segments,
    render_edges,
)
from nbgui.ui.plots.colormaps import Colormap, ColormapKind
from nbgui.ui.plots.heatmaps import HeatmapGrid
from nbgui.ui.widgets import CheckBox, ElidedLabel, Label, create_action, create_column, create_row, create_tool_button

DESCRIPTION = "How often each feature was on in training. Point at a pixel for its fraction, and click for its counts."
LOG_SCALE_TOOLTIP = "Color by the logarithm of the probability, which shows the rare pixels that weigh heavily."
VIEW_TOOLTIPS = {
    StripView.CLASS: "How often each pixel is on in all the training images of a class.",
    StripView.STYLE: "How often each pixel is on in the style of a class that is closest to the drawing.",
    StripView.EDGES: "How often an edge of each direction runs through each cell. A dash lies along its edge.",
}
MAX_CLASS_COUNT = 10  # of more classes, the likeliest are shown
MAX_LEFT_ALIGNED_COUNT = 4  # this many tiles fit to the left of a message
REDRAW_DELAY_MS = 25


def list_views(model: DigitModel) -> list[StripView]:
    """Return the views that apply to `model`."""
    return [StripView.CLASS, *[StripView.STYLE] * model.is_mixture, *[StripView.EDGES] * model.config.uses_edges]


def list_scored_views(model: DigitModel) -> list[StripView]:
    """Return the views that show what `model` scores."""
    pixel_view = StripView.STYLE if model.is_mixture else StripView.CLASS
    return [*[pixel_view] * (model.config.features != "edges"), *[StripView.EDGES] * model.config.uses_edges]


class TemplateStrip(Panel[DrawState]):
    """A heatmap for each of ten classes, with a title that gives way to the fraction of the hovered pixel."""

    def __init__(self, controller: DrawController) -> None:
        self._throttle = RedrawThrottle(controller, REDRAW_DELAY_MS)
        super().__init__(self._throttle)
        self.setObjectName("heatmaps")
        self._controller = controller
        self._view = StripView.CLASS
        self._content_key: object = None
        self.class_indices: list[int] = []  # of the tiles
        self.title_label = Label(bold=True)
        self.title_label.setTextFormat(Qt.TextFormat.RichText)
        self.subtitle_label = ElidedLabel(tone="muted")
        self.readout_label = ElidedLabel()
        for label in (self.subtitle_label, self.readout_label):
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.readout_label.hide()
        self.grid = HeatmapGrid("Heatmaps", DESCRIPTION, is_selectable=True)
        self._log_box = CheckBox("Log scale", LOG_SCALE_TOOLTIP, controller.set_log_scale)
        self._view_buttons = {}
        view_group = QActionGroup(self)
        for view, tooltip in VIEW_TOOLTIPS.items():
            action = create_action(self, view.value, partial(controller.set_strip_view, view), tooltip=tooltip)
            view_group.addAction(action).setCheckable(True)
            self._view_buttons[view] = button = create_tool_button(action)
            button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
            button.setStyleSheet("QToolButton { padding: 1px 5px; }")
        buttons = create_row(*self._view_buttons.values(), spacing=3)
        header = create_row(
            self.title_label, (self.subtitle_label, 1), (self.readout_label, 1), buttons, self._log_box, spacing=14
        )
        self.setLayout(create_column(header, (self.grid, 1), spacing=3))
        self.grid.pixel_hovered.connect(self._hover_pixel)
        self.grid.tile_activated.connect(self._focus_class)
        self.grid.pixel_activated.connect(lambda *position: controller.set_focus(self._create_focus(*position)))
        controller.strip_changed.connect(self.refresh_view)
        controller.highlight_changed.connect(self._update_highlight)

    @override
    def update_view(self, state: DrawState, previous_state: DrawState | None) -> None:
        model = state.model
        views = list_views(model) if model else []
        self._view = self._controller.strip_view if self._controller.strip_view in views else StripView.CLASS
        for view, button in self._view_buttons.items():
            button.setVisible(view in views and len(views) > 1)
        self._view_buttons[self._view].defaultAction().setChecked(True)
        self._log_box.set_value(self._controller.is_log_scale)
        if model:
            self._update_title(state, model)
            self._update_tiles(state, model)
        else:
            self.release_data()
            self._set_title("P_xy = P(pixel on | class)")
            self.subtitle_label.setText("")
            self.grid.show_placeholder("Each class's heatmap appears here.")
        self._update_highlight()

    @override
    def release_data(self) -> None:
        self._content_key = None

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._view is StripView.EDGES:
            self.refresh_view()

    def _get_component(self, state: DrawState, class_index: int) -> int | None:
        """Return the style that a class's tile shows, or None if it shows the whole class."""
        is_class_level = self._view is StripView.CLASS or not (state.model and state.model.is_mixture)
        return None if is_class_level else int(state.components[class_index])

    def _get_probabilities(self, state: DrawState, class_index: int) -> FloatArray:
        assert state.model
        if (component := self._get_component(state, class_index)) is None:
            return np.asarray(state.model.templates[class_index])
        return state.model.counted_likelihood.compute_probabilities(component)

    def _set_title(self, title: str) -> None:
        self.title_label.setAccessibleName(title)
        self.title_label.setText(title.replace("P_xy", "P<sub>xy</sub>"))

    def _update_title(self, state: DrawState, model: DigitModel) -> None:
        feature_name = "edge" if self._view is StripView.EDGES else "pixel"
        if self._get_component(state, 0) is None:
            self._set_title(f"P_xy = P({feature_name} on | {state.class_noun})")
        else:
            self._set_title(f"P({feature_name} on | {'closest' if state.prediction else 'commonest'} style)")
        scored_views = list_scored_views(model)
        if model.parent_indices is not None:
            subtitle = "The model scores each pixel given its parent, to which a line joins it."
        elif self._view in scored_views:
            subtitle = f"The model scores this view{', after tuning' if model.tuning else ''}."
        else:
            subtitle = f"The model scores {' and '.join(view.value for view in scored_views)}, not this view."
        self.subtitle_label.setText(subtitle)

    def _update_tiles(self, state: DrawState, model: DigitModel) -> None:
        prediction = state.prediction
        ranking = prediction.explanation.ranking if prediction else range(len(model.classes))
        self.class_indices = sorted(ranking[:MAX_CLASS_COUNT])
        is_recognized = prediction and prediction.explanation.is_possible and not prediction.is_unusual
        marked = {self.class_indices.index(ranking[0]): ranking[0]} if is_recognized else {}
        size = self.grid.get_tile_rect(0).width() * self.devicePixelRatioF() if self._view is StripView.EDGES else 0
        components = [self._get_component(state, index) for index in self.class_indices]
        content_key = model, self._view, self._controller.is_log_scale, self.class_indices, components, size
        if content_key == self._content_key:
            self.grid.set_marked(marked)
            return
        self._content_key = content_key
        probabilities = [self._get_probabilities(state, index) for index in self.class_indices]
        impossible = segments = None
        if self._view is StripView.EDGES:
            images = [render_edges(values, size) for values in probabilities]
        else:
            images = [get_pixel_image(values) for values in probabilities]
            impossible = [(image == 0) | (image == 1) for image in images]
        if model.parent_indices is not None:
            segments = [get_tree_segments(model, index) for index in self.class_indices]
        colormap = Colormap(ColormapKind.PROBABILITY, is_logarithmic=self._controller.is_log_scale)
        captions = [model.classes[index] for index in self.class_indices]
        self.grid.is_left_aligned = len(images) <= MAX_LEFT_ALIGNED_COUNT
        self.grid.set_data(images, colormap, captions, marked=marked, impossible=impossible, segments=segments)

    def _create_focus(self, tile_index: int, row: int, column: int) -> Focus:
        """Return the pixel at a position, or in the edge view the cell's most probable edge."""
        state = self._throttle.state
        class_index = self.class_indices[tile_index]
        if self._view is not StripView.EDGES or not state.model:
            return Focus((row, column), None, class_index)
        edges = [index for index in find_features_at_pixel(state.model.config, row, column) if index >= PIXEL_COUNT]
        return Focus((row, column), max(edges, key=self._get_probabilities(state, class_index).item), class_index)

    def _hover_pixel(self, tile_index: int, row: int, column: int) -> None:
        self._controller.set_hover(self._create_focus(tile_index, row, column) if tile_index >= 0 else None)

    def _focus_class(self, tile_index: int) -> None:
        focus = self._controller.state.focus
        if self._controller.state.model:
            self._controller.set_focus(Focus(focus.pixel, focus.feature, self.class_indices[tile_index]))

    def _update_highlight(self) -> None:
        state = self._throttle.state
        hover = self._controller.hover
        readout = ""
        if hover and hover.pixel and state.model:
            class_index = state.focus_class if hover.class_index is None else hover.class_index
            row, column = hover.pixel
            feature_index = row * IMAGE_SIZE + column if hover.feature is None else hover.feature
            readout = describe_feature(state.model, class_index, feature_index, self._get_component(state, class_index))
        self.readout_label.setText(readout[:1].upper() + readout[1:])
        self.subtitle_label.setVisible(not readout)
        self.readout_label.setVisible(bool(readout))
        self.grid.set_highlight(self._controller.get_highlight())
