"""The Digit model tab's pages of heatmaps: what the model has learned, and images generated from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import override

import numpy as np

from nbgui.bayes.arrays import Array, IntArray
from nbgui.digits.features import DIRECTION_ARROWS, EDGE_GRID_SIZE, FEATURE_NAMES, PIXEL_COUNT, reshape_edge_features
from nbgui.digits.model import DigitModel
from nbgui.digits.rasterization import IMAGE_SIZE
from nbgui.formatting import format_count, format_fixed
from nbgui.ui.controller import Panel
from nbgui.ui.digits.feature_images import (
    describe_feature,
    get_pixel_image,
    get_tree_segments,
)
from nbgui.ui.digits.model_controller import DigitModelController, DigitModelState
from nbgui.ui.plots.colormaps import INK_COLORMAP, PROBABILITY_COLORMAP, Colormap, ColormapKind
from nbgui.ui.plots.heatmaps import HeatmapGrid
from nbgui.ui.widgets import (
    CheckBox,
    ComboBox,
    ElidedLabel,
    Label,
    PageSpinBox,
    create_button,
    create_column,
    create_paragraph,
    create_row,
    create_scroll_area,
)

MIN_TILE_SIZE = 72  # smaller tiles scroll instead
TILES_PER_PAGE = 120
GENERATED_CLASSES_PER_PAGE = 10
GENERATED_IMAGES_PER_CLASS = 4
NO_MODEL_TEXT = "This collection has no drawings to count yet."
HOVER_HINT = "Point at a pixel to see its counts. Click a heatmap to enlarge it."
PARENT_DESCRIPTIONS = {
    "left": "the pixel to its left",
    "above": "the pixel above it",
    "tree": "its parent in the class's Chow-Liu tree",
}


class TemplateView(Enum):
    """What the Templates page shows. The values are the titles in its list of views."""

    CLASSES = "Classes"
    STYLES = "Styles"
    EDGES = "Edge features"
    DIFFERENCE = "Difference"


@dataclass(frozen=True, eq=False)
class TemplateSet:
    """The heatmaps of one view."""

    description: str
    images: Sequence[Array] | Array
    captions: Sequence[str]
    describe_pixel: Callable[[int, int, int], str]  # of a tile index, a row and a column
    colormap: Colormap = PROBABILITY_COLORMAP
    get_segments: Callable[[int], IntArray] | None = None  # of a tile index


class TemplatesPage(Panel[DigitModelState]):
    """Heatmaps of the model's probabilities, with the counts of the pixel under the pointer."""

    def __init__(self, controller: DigitModelController) -> None:
        super().__init__(controller)
        self._model: DigitModel | None = None
        self._views = [TemplateView.CLASSES]
        self._view = TemplateView.CLASSES
        self._templates: TemplateSet | None = None
        self._tile_indices = range(0)  # of the heatmaps that are shown
        self._enlarged_index: int | None = None
        self._view_box = ComboBox("View", "", lambda index: self.show_view(self._views[index]))
        self._view_box.setMinimumContentsLength(10)
        self._class_box = ComboBox("Class", "", lambda _: self._update_templates())
        self._minus_label = Label("minus")
        self._second_class_box = ComboBox("Second class", "", lambda _: self._update_templates())
        self._log_scale_box = CheckBox("Log scale", "Shows small probabilities.", lambda _: self._update_grid())
        self._page_box = PageSpinBox("", TILES_PER_PAGE, self._update_grid)
        self._show_all_button = create_button("Show all", lambda: self._enlarge_tile(None))
        self._description_label = create_paragraph()
        self._readout_label = ElidedLabel(HOVER_HINT, "muted")
        self._readout_label.setObjectName("template-readout")
        self.grid = HeatmapGrid("Templates", min_tile_size=MIN_TILE_SIZE, is_selectable=True)
        self.grid.setObjectName("templates")
        self.grid.pixel_hovered.connect(self._show_readout)
        self.grid.tile_activated.connect(self._toggle_enlarged)
        class_controls = (self._class_box, self._minus_label, self._second_class_box)
        controls = create_row(
            self._view_box, *class_controls, self._log_scale_box, None, self._page_box, self._show_all_button
        )
        self.setLayout(
            create_column(controls, self._description_label, (create_scroll_area(self.grid), 1), self._readout_label)
        )

    def show_view(self, view: TemplateView, class_index: int | None = None) -> None:
        """Show `view` as soon as the model has it, for the class at `class_index` if that is given."""
        self._view = view
        self._enlarged_index = None
        if class_index is not None:
            self._class_box.set_index(class_index)
        self._update_templates()

    @override
    def update_view(self, state: DigitModelState, previous_state: DigitModelState | None) -> None:
        model = state.experiment.model if state.experiment else None
        if model is self._model and previous_state:
            return
        self._model = model
        if model:
            for default_index, box in enumerate((self._class_box, self._second_class_box)):
                is_valid = 0 <= box.currentIndex() < len(model.classes)
                index = box.currentIndex() if is_valid else min(default_index, len(model.classes) - 1)
                box.set_items(model.classes, index)
        self._update_templates()

    @override
    def release_data(self) -> None:
        self._model = None
        self._templates = None

    def _update_templates(self) -> None:
        model = self._model
        self._views = _list_views(model)
        view = self._view if self._view in self._views else TemplateView.CLASSES
        self._view_box.set_items([view.value for view in self._views], self._views.index(view))
        self._class_box.setVisible(view is not TemplateView.CLASSES)
        self._minus_label.setVisible(view is TemplateView.DIFFERENCE)
        self._second_class_box.setVisible(view is TemplateView.DIFFERENCE)
        self._log_scale_box.setVisible(view is not TemplateView.DIFFERENCE)
        previous_count = len(self._templates.images) if self._templates else 0
        self._templates = self._create_templates(model, view) if model else None
        if not self._templates or len(self._templates.images) != previous_count:
            self._enlarged_index = None  # otherwise a tile stays enlarged, to be watched while the settings change
        self._update_grid()

    def _create_templates(self, model: DigitModel, view: TemplateView) -> TemplateSet:
        class_index = self._class_box.currentIndex()
        match view:
            case TemplateView.CLASSES:
                return _create_class_templates(model)
            case TemplateView.STYLES:
                return _create_style_templates(model, class_index)
            case TemplateView.EDGES:
                return _create_edge_templates(model, class_index)
            case TemplateView.DIFFERENCE:
                return _create_difference(model, class_index, self._second_class_box.currentIndex())

    def _update_grid(self) -> None:
        templates = self._templates
        self._show_all_button.setVisible(self._enlarged_index is not None)
        self._description_label.setText(templates.description if templates else "")
        tile_count = len(templates.images) if templates else 0
        page = self._page_box.update_page_slice(tile_count)
        if not templates:
            self.grid.show_placeholder(NO_MODEL_TEXT)
            return
        shown = page if self._enlarged_index is None else slice(self._enlarged_index, self._enlarged_index + 1)
        self._tile_indices = range(tile_count)[shown]
        images = templates.images[shown]
        colormap = templates.colormap
        is_probability = colormap.kind is ColormapKind.PROBABILITY
        self.grid.set_data(
            images,
            replace(colormap, is_logarithmic=is_probability and self._log_scale_box.isChecked()),
            templates.captions[shown],
            impossible=[image == 0 for image in images] if is_probability else None,
            segments=list(map(templates.get_segments, self._tile_indices)) if templates.get_segments else None,
        )

    def _toggle_enlarged(self, tile_index: int) -> None:
        self._enlarge_tile(self._tile_indices[tile_index] if len(self._tile_indices) > 1 else None)

    def _enlarge_tile(self, index: int | None) -> None:
        self._enlarged_index = index
        self._update_grid()

    def _show_readout(self, tile_index: int, row: int, column: int) -> None:
        if self._templates and 0 <= tile_index < len(self._tile_indices):
            self._readout_label.setText(self._templates.describe_pixel(self._tile_indices[tile_index], row, column))
        else:
            self._readout_label.setText(HOVER_HINT)


class GeneratedImagesPage(Panel[DigitModelState]):
    """Random images drawn from each class's distribution."""

    def __init__(self, controller: DigitModelController) -> None:
        super().__init__(controller)
        self._rng = np.random.default_rng(0)
        self._description_label = create_paragraph()
        self._page_box = PageSpinBox("", GENERATED_CLASSES_PER_PAGE, self.refresh_view)
        self.grid = HeatmapGrid("Generated images", column_count=GENERATED_CLASSES_PER_PAGE)
        self.grid.setObjectName("generated-images")
        generate_button = create_button("Generate again", self.refresh_view)
        controls = create_row(generate_button, (self._description_label, 1), self._page_box)
        self.setLayout(create_column(controls, (self.grid, 1)))

    @override
    def update_view(self, state: DigitModelState, previous_state: DigitModelState | None) -> None:
        if not state.experiment:
            self._description_label.clear()
            self._page_box.update_page_slice(0)
            self.grid.show_placeholder(NO_MODEL_TEXT)
            return
        model = state.experiment.model
        if previous_state and previous_state.experiment and previous_state.experiment.model is model:
            return
        page_classes = range(len(model.classes))[self._page_box.update_page_slice(len(model.classes))]
        repeat_count = GENERATED_IMAGES_PER_CLASS * (GENERATED_CLASSES_PER_PAGE // len(page_classes))
        class_indices = np.tile(page_classes, repeat_count)
        if len(page_classes) < GENERATED_CLASSES_PER_PAGE:
            class_indices.sort()
        images = [model.sample_image(index, self._rng).reshape(IMAGE_SIZE, IMAGE_SIZE) for index in class_indices]
        self._description_label.setText(_describe_generation(model))
        self.grid.set_data(images, INK_COLORMAP, [model.classes[index] for index in class_indices])


def _list_views(model: DigitModel | None) -> list[TemplateView]:
    is_available = {
        TemplateView.CLASSES: True,
        TemplateView.STYLES: model and model.is_mixture,
        TemplateView.EDGES: model and model.config.uses_edges,
        TemplateView.DIFFERENCE: model and len(model.classes) > 1,
    }
    return [view for view in TemplateView if is_available[view]]


def _describe_scoring(model: DigitModel) -> str:
    """Return a sentence that says what the model scores, if that is not the pixels."""
    return " The model scores edge features, not this view." * (model.config.features == "edges")


def _create_class_templates(model: DigitModel) -> TemplateSet:
    config = model.config
    prior_name = "the tuned prior" if model.tuning else "the prior P_y"
    description = f"P_xy = P(pixel x is on | class y). Each caption gives {prior_name}."
    if config.has_parents:
        description += f" A line joins each pixel to {PARENT_DESCRIPTIONS[config.parents]}, on which it depends."

    def describe_pixel(class_index: int, row: int, column: int) -> str:
        pixel_index = row * IMAGE_SIZE + column
        text = describe_feature(model, class_index, pixel_index)
        parent_index = -1 if model.parent_indices is None else model.parent_indices[class_index, pixel_index]
        return f"{text}; its parent is {FEATURE_NAMES[parent_index]}" if parent_index >= 0 else text

    return TemplateSet(
        description + _describe_scoring(model),
        [get_pixel_image(probabilities) for probabilities in model.templates],
        [f"{name} · {prior:.1%}" for name, prior in zip(model.classes, model.mixture.prior, strict=True)],
        describe_pixel,
        replace(PROBABILITY_COLORMAP, title="P_xy"),
        (lambda class_index: get_tree_segments(model, class_index)) if config.has_parents else None,
    )


def _create_style_templates(model: DigitModel, class_index: int) -> TemplateSet:
    mixture = model.mixture
    components = mixture.components_by_class[class_index]
    components = components[np.argsort(-mixture.weights[components], kind="stable")]
    fractions = mixture.weights[components] / mixture.prior[class_index]
    captions = [
        "taught" if component >= model.trained_component_count else f"{fraction:.2%}"
        for component, fraction in zip(components, fractions, strict=True)
    ]
    return TemplateSet(
        f"This class is a mixture of {format_count(len(components), 'style')}, each with its weight."
        + _describe_scoring(model),
        [get_pixel_image(values) for values in model.counted_likelihood.compute_probabilities(components)],
        captions,
        lambda index, row, column: describe_feature(
            model, class_index, row * IMAGE_SIZE + column, int(components[index])
        ),
    )


def _create_edge_templates(model: DigitModel, class_index: int) -> TemplateSet:
    cell_size = IMAGE_SIZE // EDGE_GRID_SIZE

    def describe_cell(direction: int, row: int, column: int) -> str:
        cell_index = (direction * EDGE_GRID_SIZE + row // cell_size) * EDGE_GRID_SIZE + column // cell_size
        return describe_feature(model, class_index, PIXEL_COUNT + cell_index)

    return TemplateSet(
        "The probability that ink begins in the direction of the arrow, in each cell of 2×2 pixels.",
        reshape_edge_features(model.templates[class_index, PIXEL_COUNT:]),
        DIRECTION_ARROWS,
        describe_cell,
    )


def _create_difference(model: DigitModel, first_index: int, second_index: int) -> TemplateSet:
    probabilities = model.templates
    difference = get_pixel_image(probabilities[first_index] - probabilities[second_index])
    first_name = model.classes[first_index]
    second_name = model.classes[second_index]

    def describe_pixel(_: int, row: int, column: int) -> str:
        return f"{FEATURE_NAMES[row * IMAGE_SIZE + column]}: {format_fixed(difference[row, column], 4, '+')}"

    return TemplateSet(
        f"Green pixels are on more often in {first_name}, and purple ones in {second_name}." + _describe_scoring(model),
        [difference],
        (),
        describe_pixel,
        Colormap(ColormapKind.EVIDENCE, title=f"P(on | {first_name}) − P(on | {second_name})"),
    )


def _describe_generation(model: DigitModel) -> str:
    if model.config.has_parents:
        parent = PARENT_DESCRIPTIONS[model.config.parents]
        return f"Each pixel is drawn given {parent}, so neighboring pixels agree and strokes appear."
    subject = "After a style is chosen at random, each pixel" if model.is_mixture else "Each pixel"
    return f"{subject} is drawn independently of the others. The noise shows what the naive assumption leaves out."
