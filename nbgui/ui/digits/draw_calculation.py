"""The Calculation page: preprocessing, the formula, one feature's counts, and the arithmetic of the prediction."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import override

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from nbgui.bayes.arrays import Array, compute_log
from nbgui.bayes.posterior import compute_log_posterior
from nbgui.digits.dependence import (
    ClassFeatures,
    FeatureDependence,
    compute_feature_dependence,
    extract_class_features,
    select_class_images,
    sort_by_template_distance,
)
from nbgui.digits.features import DIRECTION_ARROWS, FEATURE_NAMES, PIXEL_COUNT
from nbgui.digits.inference import (
    ImagePrediction,
    compute_scored_probabilities,
    find_features_at_pixel,
    get_feature_region,
    get_feature_terms,
)
from nbgui.digits.model import DigitModel
from nbgui.digits.rasterization import IMAGE_SIZE, normalize_strokes
from nbgui.formatting import format_count, format_fixed
from nbgui.ui.controller import Panel
from nbgui.ui.digits.draw_controller import DrawController, RedrawThrottle
from nbgui.ui.digits.draw_state import DrawState, Focus, create_feature_mask
from nbgui.ui.digits.feature_images import (
    format_fraction,
    format_probability,
    get_edge_direction,
    get_feature_counts,
    get_pixel_image,
    render_edges,
    smooth_counts,
)
from nbgui.ui.panels.calculation import CalculationPanel
from nbgui.ui.plots.colormaps import INK_COLORMAP, PROBABILITY_COLORMAP, Colormap, ColormapKind
from nbgui.ui.plots.gallery import THUMBNAIL_SIZE, ImageGallery
from nbgui.ui.plots.heatmaps import ColorbarPosition, HeatmapGrid
from nbgui.ui.plots.table_view import CELL_PADDING, TableView
from nbgui.ui.widgets import CheckBox, ComboBox, ElidedLabel, create_column, create_paragraph, create_row

REDRAW_DELAY_MS = 150
DEPENDENCE_JOB = "class features"
THIN_PEN_WIDTH = 1.0  # for one character of several, which is shown enlarged
MAX_EXAMPLE_COUNT = 100
EDGE_IMAGE_SIZE = 196
EDGE_OPACITY = 0.4
STAGE_LINE_COUNT = 7
MAX_TABLE_ROW_COUNT = 10
MAP_LINE_COUNT = 13
NORMALIZATION_TOOLTIP = (
    "Scale the drawing into 20×20 and center it, as the training images were. Turn it off to see why that matters."
)
FORMULA = (
    "P<sub>xy</sub> = (n + α) / (n<sub>y</sub> + 2α)<br>"
    "p(x | y) = ∏ P<sub>xy</sub><sup>t</sup> (1 − P<sub>xy</sub>)<sup>1 − t</sup>"
)
DEPENDENCE_DESCRIPTION = (
    "How much more often each feature is on in the training images that have this one on than in the rest. "
    "If features were independent, as naive Bayes assumes, the map would be blank."
)


class PreprocessingSection(QWidget):
    """The steps from the drawing to the features that are scored, without those that change nothing."""

    def __init__(self, controller: DrawController) -> None:
        super().__init__()
        self.grid = HeatmapGrid("Preprocessing", "The steps from the drawing to the features that are scored.")
        self.normalize_box = CheckBox(
            "Scale and center the drawing", NORMALIZATION_TOOLTIP, controller.set_normalization
        )
        self.setLayout(create_column(self.grid, self.normalize_box, spacing=2))

    def set_state(self, state: DrawState) -> None:
        """Show the steps of the selected symbol."""
        self.normalize_box.set_value(state.normalize)
        self.normalize_box.setEnabled(not state.content.source_image)
        self.grid.setFixedHeight(STAGE_LINE_COUNT * self.grid.line_height)
        if not state.symbol or not (prediction := state.prediction):
            self.grid.show_placeholder("The steps from a drawing to its features appear here.")
            return
        is_cut_out = state.content.source_image or len(state.symbols) > 1
        drawn = normalize_strokes(state.symbol.strokes, THIN_PEN_WIDTH) if is_cut_out else state.content.pixels
        stages: dict[str, Array] = {"drawn" if state.content.image is None else "binary image": drawn}
        later_stages = {"centered": prediction.image, "aligned": prediction.preprocessed_image}
        if prediction.model.config.features != "edges":
            later_stages["binarized"] = prediction.pixels
        for name, image in later_stages.items():
            if not np.array_equal(image, next(reversed(stages.values()))):
                stages[name] = image
        if prediction.edges is not None:
            # Edges reach so far from a stroke that they all look alike unless the ink lies over them.
            edges = render_edges(prediction.features, self.grid.height() * self.devicePixelRatioF())
            indices = np.arange(len(edges)) * IMAGE_SIZE // len(edges)
            stages["edges"] = np.maximum(EDGE_OPACITY * edges, prediction.pixels[np.ix_(indices, indices)])
        self.grid.set_data(list(stages.values()), INK_COLORMAP, [f"{name} →" for name in stages][:-1] + [*stages][-1:])


class FormulaSection(QWidget):
    """The Bernoulli likelihood, with its symbols explained."""

    def __init__(self) -> None:
        super().__init__()
        formula_label = create_paragraph(FORMULA, tone="")
        formula_label.setTextFormat(Qt.TextFormat.RichText)
        formula_label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        formula_label.setStyleSheet("font-family: serif; font-size: 13pt;")
        self.legend_label = create_paragraph()
        self.legend_label.setTextFormat(Qt.TextFormat.RichText)
        self.setLayout(create_column(formula_label, self.legend_label, spacing=4))

    def set_model(self, model: DigitModel) -> None:
        """Explain the symbols for `model`."""
        text = (
            f"Of the n<sub>y</sub> training images of class y, n have feature x on; "
            f"α = {model.config.alpha:g} is the smoothing. "
            "In the drawing, t is 1 where the feature is on and 0 where it is off."
        )
        if model.parent_indices is not None:
            text += " Only the images in which the pixel's parent has the same value as in the drawing are counted."
        self.legend_label.setText(text)


class CountsSection(QWidget):
    """One feature's count in each class, and the fraction that is made of it."""

    def __init__(self, controller: DrawController) -> None:
        super().__init__()
        self._controller = controller
        self._features: list[int] = []
        self._rows = [["y"]]
        self.title_label = ElidedLabel()
        self.feature_box = ComboBox(
            "Feature", "The pixel itself, or an edge in one of eight directions.", self._select_feature
        )
        self.table = TableView("Counts")
        self.table.fit_height(MAX_TABLE_ROW_COUNT)
        self.note_label = create_paragraph()
        heading = create_row((self.title_label, 1), self.feature_box)
        self.setLayout(create_column(heading, self.table, self.note_label, spacing=4))
        self.table.row_activated.connect(
            lambda index: controller.set_focus(replace(controller.state.focus, class_index=index), reveal=False)
        )

    def set_state(self, state: DrawState, model: DigitModel) -> None:
        """Show the counts of the feature in focus."""
        feature_index = state.counted_feature
        row, column = state.focus.pixel or get_feature_region(feature_index)[:2]
        pixel_index = row * IMAGE_SIZE + column
        self._features = list(dict.fromkeys([pixel_index, *find_features_at_pixel(model.config, row, column)]))
        names = ["pixel", *(f"edge {DIRECTION_ARROWS[get_edge_direction(index)]}" for index in self._features[1:])]
        self.feature_box.set_items(names, self._features.index(feature_index))
        self.feature_box.setVisible(len(names) > 1)
        self.title_label.setText(_describe_value(state, feature_index))
        self._rows = _create_count_rows(state, model, feature_index)
        self._fill_table()
        self.table.selectRow(state.focus_class)
        self.note_label.setText(_describe_counts(state, model, feature_index))

    def _fill_table(self) -> None:
        """Show the rows, without the spaces of their fractions if the table would otherwise scroll sideways."""
        measure = self.fontMetrics().horizontalAdvance
        width = sum(max(map(measure, column)) + CELL_PADDING for column in zip(*self._rows, strict=True))
        if width <= self.width():
            self.table.set_rows(self._rows)
        else:
            self.table.set_rows(
                [[text.replace(" ", "") if text.startswith("(") else text for text in row] for row in self._rows]
            )

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fill_table()

    def _select_feature(self, index: int) -> None:
        pixel = divmod(self._features[0], IMAGE_SIZE)
        focus = Focus(pixel, self._features[index] if index else None, self._controller.state.focus.class_index)
        self._controller.set_focus(focus, reveal=False)


def _describe_value(state: DrawState, feature_index: int) -> str:
    name = FEATURE_NAMES[feature_index].capitalize()
    return f"{name} is {'on' if state.prediction.features[feature_index] else 'off'} here" if state.prediction else name


def _create_count_rows(state: DrawState, model: DigitModel, feature_index: int) -> list[list[str]]:
    alpha = model.config.alpha
    prediction = state.prediction
    is_conditional = prediction is not None and model.parent_indices is not None
    header = ["y", *["parent"] * is_conditional, f"(n + {alpha:g}) / (n_y + {2 * alpha:g})", "= P"]
    if prediction:
        header.append("log P" if prediction.features[feature_index] else "log(1−P)")
    rows = [header]
    for class_index, name in enumerate(model.classes):
        cells = [name]
        counts = model.get_class_counts(class_index, feature_index)
        if prediction and model.parent_indices is not None:
            counts = model.get_conditional_counts(class_index, feature_index, prediction.features)
            parent = int(model.parent_indices[class_index, feature_index])
            parent_value = "on" if prediction.features[parent] else "off"
            cells.append("none" if parent < 0 else "{},{} {}".format(*divmod(parent, IMAGE_SIZE), parent_value))
        probability = smooth_counts(*counts, alpha)
        cells += [format_fraction(*counts, alpha), format_probability(probability)]
        if prediction:
            likelihood = probability if prediction.features[feature_index] else 1 - probability
            cells.append(format_fixed(float(compute_log(np.array(likelihood))), 3))
        rows.append(cells)
    return rows


def _describe_counts(state: DrawState, model: DigitModel, feature_index: int) -> str:
    sentences = ["Click a pixel on the canvas or on a heatmap for its counts."]
    if model.config.warp_count:
        sentences.insert(0, "The counts include warped copies of the images.")
    if _is_refined(model):
        sentences.insert(0, "This is plain counting, which the model refines as the last section shows.")
    elif state.prediction and feature_index >= model.config.scored_slice.start:
        sentences.insert(0, "The last column is this feature's term in each class's sum.")
    return " ".join(sentences)


def _is_refined(model: DigitModel) -> bool:
    """Return whether the model's terms differ from the logarithms of its classes' counted pixel probabilities."""
    return model.is_mixture or model.temperature != 1 or model.config.uses_edges


class RefinementSection(QWidget):
    """What a model does beyond plain counting, and the term that it really scores for the feature in focus."""

    def __init__(self) -> None:
        super().__init__()
        self.description_label = create_paragraph()
        self.term_label = create_paragraph(tone="")
        self.table = TableView("Scored terms")
        self.table.fit_height(MAX_TABLE_ROW_COUNT)
        self.setLayout(create_column(self.description_label, self.term_label, self.table, spacing=6))

    def set_state(self, state: DrawState, model: DigitModel) -> None:
        """Show each class's scored probability of the feature in focus."""
        feature_index = state.scored_feature
        alpha = model.config.alpha
        offset = feature_index - model.config.scored_slice.start
        scored_probabilities = compute_scored_probabilities(model, state.components)[:, offset].tolist()
        counts = [get_feature_counts(model, 0, feature_index, component) for component in state.components.tolist()]
        columns = {
            "y": list(model.classes),
            "closest style" if model.is_mixture else "counts": [
                format_fraction(*pair, alpha).replace(" ", "") for pair in counts
            ],
            "= P": [format_probability(smooth_counts(*pair, alpha)) for pair in counts],
        }
        if model.tuning:
            columns["tuned"] = [format_probability(probability) for probability in scored_probabilities]
        text = f"{_describe_value(state, feature_index)}."
        if prediction := state.prediction:
            columns["term"] = [format_fixed(term, 3) for term in get_feature_terms(prediction, feature_index)]
            probability = format_probability(scored_probabilities[state.focus_class])
            likelihood = probability if prediction.features[feature_index] else f"(1 − {probability})"
            divisor = f" ÷ {prediction.temperature:.3g}" if prediction.temperature != 1 else ""
            name = model.classes[state.focus_class]
            text += f" Its term for {name} is log {likelihood}{divisor} = {columns['term'][state.focus_class]}."
        self.term_label.setText(text)
        self.description_label.setText(_describe_refinements(model, state.prediction))
        self.table.set_rows([list(columns), *map(list, zip(*columns.values(), strict=True))])


def _describe_refinements(model: DigitModel, prediction: ImagePrediction | None) -> str:
    temperature = (prediction or model).temperature
    sentences = []
    if model.config.uses_edges:
        sentences.append("Edges: a feature is on where the ink has an edge of one direction in a cell of 2×2 pixels.")
    if model.is_mixture:
        sentences.append("Styles: similar images of a class are counted together, and the closest style counts most.")
    if model.tuning:
        sentences.append("Tuning: training moves each counted probability so that it separates the classes better.")
    if temperature != 1:
        sentences.append(
            f"Temperature: each feature's term is divided by {temperature:.3g}, "
            "because neighboring features repeat the same evidence."
        )
    return "\n".join(sentences)


class DependenceSection(Panel[DrawState]):
    """The heatmap of the class in focus, enlarged, beside the features that go with the one in focus."""

    def __init__(self, controller: DrawController, throttle: RedrawThrottle) -> None:
        super().__init__(throttle)
        self._controller = controller
        self._model: DigitModel | None = None
        self._requested_class: int | None = None
        self._class_features: dict[int, ClassFeatures] = {}  # cached, as the top class changes often during a drawing
        create_map = partial(HeatmapGrid, is_selectable=True, colorbar=ColorbarPosition.BOTTOM)
        self.template_map = create_map("Template", "Click a pixel, or use the arrow keys, for its counts.")
        self.dependence_map = create_map("Dependence", DEPENDENCE_DESCRIPTION)
        self.summary_label = create_paragraph(tone="")
        self.examples_label = ElidedLabel(tone="muted")
        self.gallery = ImageGallery("Training images", "Training images in which the feature is on, as counted.")
        self.gallery.setFixedHeight(2 * (THUMBNAIL_SIZE + 12))
        maps = create_row(self.template_map, self.dependence_map)
        self.setLayout(create_column(maps, self.summary_label, self.examples_label, self.gallery, spacing=4))
        for heatmap in (self.template_map, self.dependence_map):
            heatmap.pixel_activated.connect(self._focus_pixel)

    @override
    def update_view(self, state: DrawState, previous_state: DrawState | None) -> None:
        if not (model := state.model):
            return
        if model is not self._model:
            self.release_data()
            self._model = model
        feature_index = state.counted_feature
        probabilities = model.templates[state.focus_class]
        if feature_index < PIXEL_COUNT:
            template = get_pixel_image(probabilities)
        else:
            template = render_edges(probabilities, EDGE_IMAGE_SIZE, get_edge_direction(feature_index))
        self.template_map.set_data([template], PROBABILITY_COLORMAP, [f"P(on | {model.classes[state.focus_class]})"])
        for heatmap in (self.template_map, self.dependence_map):
            heatmap.setFixedHeight(MAP_LINE_COUNT * heatmap.line_height)
            heatmap.set_highlight(create_feature_mask(feature_index))
            heatmap.current_pixel = state.focus.pixel or get_feature_region(feature_index)[:2]
        if class_features := self._class_features.get(state.focus_class):
            self._show_dependence(state, model, class_features)
        elif state.focus_class != self._requested_class:
            self._request_class_features(state, model)

    @override
    def release_data(self) -> None:
        self._controller.jobs.discard_job(DEPENDENCE_JOB)
        self._model = None
        self._requested_class = None
        self._class_features = {}

    def _focus_pixel(self, tile_index: int, row: int, column: int) -> None:
        focus = Focus((row, column), class_index=self._controller.state.focus.class_index)
        self._controller.set_focus(focus, reveal=False)

    def _show_placeholder(self, text: str) -> None:
        self.dependence_map.show_placeholder(text or " ")
        self.summary_label.setText("")
        self.examples_label.setText("")
        self.gallery.set_data(())

    def _show_dependence(self, state: DrawState, model: DigitModel, class_features: ClassFeatures) -> None:
        dependence = compute_feature_dependence(class_features, state.counted_feature)
        difference = dependence.difference
        if dependence.feature_index < PIXEL_COUNT:
            image = get_pixel_image(difference)
        else:
            positive, negative = (render_edges(np.maximum(sign * difference, 0), EDGE_IMAGE_SIZE) for sign in (1, -1))
            image = np.where(positive > negative, positive, -negative)
        self.dependence_map.set_data([image], Colormap(ColormapKind.EVIDENCE), ["change when it is on"])
        name = model.classes[state.focus_class]
        self.summary_label.setText(_describe_dependence(model, dependence, name))
        indices = dependence.matching_indices
        if model.is_mixture:
            indices = sort_by_template_distance(
                model, int(state.components[state.focus_class]), class_features, indices
            )
        examples = class_features.features[indices[:MAX_EXAMPLE_COUNT], :PIXEL_COUNT]
        self.gallery.set_data(examples.reshape(-1, IMAGE_SIZE, IMAGE_SIZE))
        image_count = len(class_features.features)
        is_complete = image_count == class_features.image_count
        source = format_count(image_count, "training image") if is_complete else f"the first {image_count:,} images"
        ending = ", such as:" if len(indices) else "."
        self.examples_label.setText(f"On in {len(indices):,} of {source} of {name}{ending}")

    def _request_class_features(self, state: DrawState, model: DigitModel) -> None:
        class_index = self._requested_class = state.focus_class
        if not (load_images := self._get_image_loader(state, model)):
            self._show_placeholder(f"To see the training images, choose this model's data set, {model.dataset_name}.")
            return

        def store_features(class_features: ClassFeatures) -> None:
            self._class_features[class_index] = class_features
            self.refresh_view()

        self._show_placeholder("Counting…")
        self._controller.jobs.submit_job(
            DEPENDENCE_JOB,
            "Counting",
            lambda progress: extract_class_features(model.config, load_images(), progress),
            store_features,
            self._show_placeholder,
            coalesce=True,
        )

    def _get_image_loader(self, state: DrawState, model: DigitModel) -> Callable[[], Array] | None:
        if collection := self._controller.collections.state.custom:
            drawings = collection.get_class_drawings(model.classes[state.focus_class])
            return (lambda: np.array([drawing.image for drawing in drawings])) if drawings else None
        if state.experiment and (dataset := state.experiment.dataset):
            return lambda: select_class_images(model.config, dataset.load_train(), state.focus_class)
        return None


def _describe_dependence(model: DigitModel, dependence: FeatureDependence, class_name: str) -> str:
    name = FEATURE_NAMES[dependence.feature_index]
    if not dependence.is_measurable:
        value = "on" if len(dependence.matching_indices) else "off"
        return (
            f"{name.capitalize()} is {value} in every one of these images of {class_name}, so nothing varies with it."
        )
    is_pixel = dependence.feature_index < PIXEL_COUNT
    other = dependence.find_strongest_dependent(slice(0, PIXEL_COUNT) if is_pixel else slice(PIXEL_COUNT, None))
    conclusion = "Independence says that the two are equal."
    if model.is_mixture or model.parent_indices is not None:
        conclusion = f"{'Styles' if model.is_mixture else 'Parents'} account for some of that."
    return (
        f"{FEATURE_NAMES[other].capitalize()} is on in {dependence.frequencies_if_on[other]:.0%} of the images that "
        f"have {name} on, and in {dependence.frequencies_if_off[other]:.0%} of the rest. {conclusion}"
    )


class DigitCalculationPanel(Panel[DrawState]):
    """The whole calculation, from top to bottom. During a stroke it is redrawn only when the pen pauses."""

    def __init__(self, controller: DrawController) -> None:
        throttle = RedrawThrottle(controller, REDRAW_DELAY_MS, waits_for_pause=True)
        super().__init__(throttle)
        self.setObjectName("calculation")
        self.preprocessing = PreprocessingSection(controller)
        self.formula = FormulaSection()
        self.counts = CountsSection(controller)
        self.dependence = DependenceSection(controller, throttle)
        self.refinements = RefinementSection()
        self.panel = CalculationPanel()
        self.panel.add_section("preprocessing", "From the drawing to features", self.preprocessing)
        self.panel.add_section("formula", "The Bernoulli likelihood", self.formula)
        self.panel.add_section("counts", "One pixel's counts", self.counts)
        add_folded_section = partial(self.panel.add_section, is_folded=True, is_last=True)
        add_folded_section("dependence", "Are the pixels independent?", self.dependence)
        add_folded_section("details", "Beyond plain counting", self.refinements)
        self.panel.sections["details"].toggled.connect(self.refresh_view)
        self.setLayout(create_column(self.panel))

    @override
    def update_view(self, state: DrawState, previous_state: DrawState | None) -> None:
        model = state.model
        is_punctuation = bool(state.symbol and state.symbol.is_punctuation)
        self.panel.set_section_visible("preprocessing", not is_punctuation)
        for key in ("formula", "counts", "dependence"):
            self.panel.set_section_visible(key, model is not None and not is_punctuation)
        self.panel.set_section_visible("details", model is not None and not is_punctuation and _is_refined(model))
        self.preprocessing.set_state(state)
        if model:
            self.formula.set_model(model)
            self.counts.set_state(state, model)
        if model and self.panel.sections["details"].is_expanded:
            self.refinements.set_state(state, model)
        if previous_state and (previous_state.symbol, previous_state.contrast_class) == (
            state.symbol,
            state.contrast_class,
        ):
            return
        explanation = state.symbol.explanation if state.symbol else None
        if explanation:
            # Tempered priors do not sum to 1. Normalizing them moves every class alike, and no posterior.
            explanation = replace(explanation, log_prior=compute_log_posterior(explanation.log_prior))
        self.panel.set_data(explanation, state.contrast_class, has_scores=bool(model and model.temperature != 1))
