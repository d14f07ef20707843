"""The Digit model tab: what the model has learned, how well it does, and how it is trained."""

from collections.abc import Callable
from enum import IntEnum

from PySide6.QtWidgets import QWidget

from nbgui.bayes.arrays import Array
from nbgui.digits.experiment import COLLECTION_MODEL_NAME
from nbgui.ui.controller import LazyWidget
from nbgui.ui.digits.model_controller import DigitModelController
from nbgui.ui.digits.model_settings import TrainingSettingsPanel
from nbgui.ui.digits.model_templates import GeneratedImagesPage, TemplatesPage
from nbgui.ui.widgets import (
    create_card,
    create_column,
    create_horizontal_splitter,
    create_scroll_area,
    create_tab_widget,
    wrap_layout,
)
lazy from nbgui.ui.digits.collection_evaluation import CollectionEvaluationPanel
lazy from nbgui.ui.digits.collection_settings import CollectionSettingsPanel
lazy from nbgui.ui.digits.model_evaluation import EvaluationPage


class ModelPage(IntEnum):
    """A page of the Digit model tab."""

    TEMPLATES = 0
    GENERATED_IMAGES = 1
    EVALUATION = 2


class DigitModelTab(QWidget):
    """Three pages beside the training settings. A collection brings its own evaluation and settings."""

    def __init__(self, controller: DigitModelController, explain_image: Callable[[Array, str], object]) -> None:
        super().__init__()
        self._controller = controller
        self.templates_page = TemplatesPage(controller)
        self.evaluation_page = LazyWidget(lambda: EvaluationPage(controller, explain_image))
        self._collection_evaluation = LazyWidget(
            lambda: CollectionEvaluationPanel(controller.collections, explain_image)
        )
        self._settings = create_scroll_area(TrainingSettingsPanel(controller))
        self._collection_settings = LazyWidget(lambda: CollectionSettingsPanel(controller.collections))
        pages = {
            "Templates": self.templates_page,
            "Generated images": LazyWidget(lambda: GeneratedImagesPage(controller)),
            "Evaluation": wrap_layout(create_column(self.evaluation_page, self._collection_evaluation)),
        }
        self._pages = create_tab_widget("Pages", pages)
        settings_card = create_card(self._settings, self._collection_settings)
        self.setLayout(create_column(create_horizontal_splitter((create_card(self._pages), 77), (settings_card, 23))))
        controller.state_changed.connect(self._update_visible_panels)
        self._update_visible_panels()

    def show_page(self, page: ModelPage) -> None:
        """Switch to `page`."""
        self._pages.setCurrentIndex(page)

    def _update_visible_panels(self) -> None:
        is_collection = self._controller.state.name == COLLECTION_MODEL_NAME
        self.evaluation_page.setHidden(is_collection)
        self._settings.setHidden(is_collection)
        self._collection_evaluation.setHidden(not is_collection)
        self._collection_settings.setHidden(not is_collection)
