"""The operations with which a lesson's steps set up the window."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbgui.bayes.arrays import BoolArray
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import MNIST, LabeledImages
from nbgui.digits.experiment import CUSTOM_MODEL_NAME
from nbgui.digits.features import PIXEL_COUNT
from nbgui.digits.rasterization import IMAGE_SIZE, convert_image_to_strokes
from nbgui.paths import get_resource_path
from nbgui.ui.controller import LazyWidget, Tab
from nbgui.ui.digits.draw_controller import DrawController, StripView
from nbgui.ui.digits.draw_state import CanvasContent, Focus
from nbgui.ui.digits.draw_tab import DrawTab
from nbgui.ui.digits.draw_tab import Page as DrawPage
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.page import Page as TablePage
lazy from nbgui.tables.spec import TableSpec
lazy from nbgui.ui.digits.model_tab import DigitModelTab, ModelPage
lazy from nbgui.ui.digits.model_templates import TemplateView

type ModelChoice = str | TrainingConfig  # a shipped model's name, or the settings of one to train


@dataclass
class LessonContext:
    """The parts of the window that lessons drive."""

    drawing: DrawController
    draw_tab: DrawTab
    model_tab: LazyWidget[DigitModelTab]
    tables: TableController

    @cached_property
    def test_set(self) -> LabeledImages:
        """MNIST's test images."""
        return MNIST.load_test()

    def use_model(self, model: ModelChoice) -> None:
        """Switch to a shipped model or train an example one, unless it is in use or on its way already."""
        models = self.drawing.models
        state = models.state
        if isinstance(model, str):
            if state.name != model or state.pending_plan:
                models.select_model(model)
            return
        is_example = state.name == CUSTOM_MODEL_NAME and state.is_example and not state.pending_plan
        if not (is_example and state.experiment and state.experiment.model.config == model):
            models.train_example_model(model)

    def show_test_image(
        self, model: ModelChoice, index: int, section: str | None = None, focus: Focus | None = None
    ) -> None:
        """Put a test image on the canvas, beside the explanation or a `section` of the calculation."""
        self.use_model(model)
        if not self.drawing.state.normalize:
            self.drawing.set_normalization(True)
        image = self.test_set.pixels[index]
        content = self.drawing.content
        if not (content.is_placeholder and content.image is not None and np.array_equal(content.image, image)):
            # As with the image that the window starts with, the first stroke replaces it.
            label = str(self.test_set.labels[index])
            self.drawing.set_content(CanvasContent(convert_image_to_strokes(image), image, label, is_placeholder=True))
        self.show_draw_tab(section, focus)

    def show_draw_tab(self, section: str | None = None, focus: Focus | None = None) -> None:
        """Show the Draw tab in its default view, with the explanation or a `section` of the calculation."""
        drawing = self.drawing
        focus = focus or Focus()
        # Each of these redraws several panels, so only what differs is set.
        if drawing.state.contrast_class is not None:
            drawing.set_contrast_class(None)
        if drawing.state.focus != focus:
            drawing.set_focus(focus, reveal=False)
        if drawing.strip_view is not StripView.CLASS:
            drawing.set_strip_view(StripView.CLASS)
        if drawing.is_log_scale:
            drawing.set_log_scale(False)
        drawing.show_tab(Tab.DRAW)
        if section:
            self.draw_tab.show_calculation_section(section)
        else:
            self.draw_tab.show_page(DrawPage.EXPLANATION)

    def show_model_page(self, model: ModelChoice, page: str, section: str = "test") -> None:
        """Show the page of the Digit model tab named `page`. `section` applies to the Evaluation page."""
        self.use_model(model)
        self.drawing.show_tab(Tab.MODEL)
        tab = self.model_tab.content
        tab.show_page(ModelPage[page])
        tab.templates_page.show_view(TemplateView.CLASSES)
        if ModelPage[page] is ModelPage.EVALUATION:
            tab.evaluation_page.content.show_section(section)

    def show_template_view(self, model: ModelChoice, view: str, class_index: int) -> None:
        """Show one class in the `TemplateView` named `view`."""
        self.show_model_page(model, "TEMPLATES")
        self.model_tab.content.templates_page.show_view(TemplateView[view], class_index)

    def open_table(
        self,
        file_name: str,
        page: TablePage,
        values: Mapping[str, float | str | None] | None = None,
        *,
        is_truth_table: bool = False,
        **fields: object,
    ) -> None:
        """Open a bundled table on `page`, with `values` in its input row and `fields` set in its spec.

        A truth table lists every possible row, so it is scored on itself instead of by cross-validation.
        """
        path = get_resource_path(file_name)
        self.tables.open_example(
            path,
            TableSpec().replace_fields(**fields),
            dict(values or {}),
            lambda: self.tables.show_page(page),
            test_path=path if is_truth_table else None,
        )

    def highlight_pixels(self, select_pixels: Callable[[BoolArray], BoolArray], is_highlighted: bool) -> None:
        """Mark or unmark the pixels that `select_pixels` returns for the binarized image on the canvas."""
        prediction = self.drawing.state.prediction
        pixels = prediction.features[:PIXEL_COUNT] if prediction else np.zeros(PIXEL_COUNT, bool)
        image = pixels.reshape(IMAGE_SIZE, IMAGE_SIZE)
        self.drawing.set_highlight(select_pixels(image) if is_highlighted else None)
