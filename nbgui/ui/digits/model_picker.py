"""The list of digit models, which the Draw and Digit model tabs share."""

from functools import partial
from typing import override

from PySide6.QtCore import QSize

from nbgui.digits.config import PRESET_CONFIGS
from nbgui.digits.experiment import COLLECTION_MODEL_NAME, CUSTOM_MODEL_NAME
from nbgui.digits.persistence import read_shipped_accuracy
from nbgui.ui.controller import Callback
from nbgui.ui.digits.model_controller import DigitModelController, DigitModelState
from nbgui.ui.widgets import ComboBox, truncate_text

MODEL_DESCRIPTIONS = {
    "textbook": "Bernoulli naive Bayes on pixels",
    "styles": "Bernoulli mixture of aligned pixels",
    "edges": "Bernoulli mixture of edge directions",
}
TOOLTIP = (
    "Textbook has one template of pixels per digit. Styles aligns the image and has many templates per digit. "
    "Edges counts the directions of edges in place of pixels. The percentage is the accuracy on MNIST's test images. "
    "A collection classifies your own symbols."
)
MAX_NAME_LENGTH = 40
FRAME_WIDTH = 40  # of the arrow and the padding


class ModelPicker(ComboBox):
    """Lists the shipped models, the custom model and the collections, and switches to the selected one."""

    def __init__(self, controller: DigitModelController) -> None:
        super().__init__("Digit model", TOOLTIP, self._select_item)
        self._controller = controller
        self._item_callbacks: list[Callback] = []
        self._shipped_titles = {
            name: f"{name.title()}: {MODEL_DESCRIPTIONS[name]}, {read_shipped_accuracy(name):.1%}"
            for name in PRESET_CONFIGS
        }
        self.setObjectName("digit-model")
        controller.state_changed.connect(self._update_items)
        controller.collections.state_changed.connect(self._update_items)
        self._update_items()

    @override
    def sizeHint(self) -> QSize:
        text_width = max(map(self.fontMetrics().horizontalAdvance, self._shipped_titles.values()))
        return QSize(text_width + FRAME_WIDTH, super().sizeHint().height())

    def _select_item(self, index: int) -> None:
        self._item_callbacks[index]()
        self._update_items()

    def _update_items(self) -> None:
        state = self._controller.state
        collections = self._controller.collections
        collection_names = collections.state.names
        titles = dict(self._shipped_titles)
        if state.custom_record or state.name == CUSTOM_MODEL_NAME:
            titles[CUSTOM_MODEL_NAME] = _describe_custom_model(state)
        self._item_callbacks = [partial(self._controller.select_model, name) for name in titles]
        self._item_callbacks += [partial(collections.select_collection, name) for name in collection_names]
        self._item_callbacks.append(collections.create_collection)
        if state.name != COLLECTION_MODEL_NAME:
            current_index = list(titles).index(state.name)
        elif collections.state.selected_name in collection_names:
            current_index = len(titles) + collection_names.index(collections.state.selected_name)
        else:
            current_index = -1
        collection_titles = [truncate_text(name, MAX_NAME_LENGTH) for name in collection_names]
        self.set_items([*titles.values(), *collection_titles, "New collection"], current_index)


def _describe_custom_model(state: DigitModelState) -> str:
    title = "Example" if state.is_example else "Yours"
    record = state.custom_record
    if not record:
        return title
    config = record.plan.config
    model_type = "Bernoulli mixture" if config.max_components > 1 else "Bernoulli"
    if config.has_parents:
        model_type += " with parents"
    dataset_name = truncate_text(record.dataset_name.removeprefix("binary "), MAX_NAME_LENGTH)
    accuracy = "" if record.accuracy is None else f", {record.accuracy:.1%}"
    return f"{title}: {model_type} on {dataset_name}{accuracy}"
