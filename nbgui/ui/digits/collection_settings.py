"""The controls for how the selected collection is counted."""

from typing import get_args, override

import msgspec

from nbgui.digits.collections.collection import SETTINGS_PRESETS, FeatureSet
from nbgui.formatting import format_count
from nbgui.ui.controller import Panel
from nbgui.ui.digits.collection_controller import CollectionController, CollectionState
from nbgui.ui.widgets import CheckBox, ComboBox, Label, LabeledSlider, create_column, create_paragraph, create_row

ALPHAS = (0, 0.01, 0.03, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 100)
FEATURE_SETS = get_args(FeatureSet)
PRESET_TOOLTIP = (
    "Textbook counts each drawing's pixels once, as the book does. Edges counts the directions of its edges, "
    "in it and in warped copies of it, and learns well from one example."
)
SMOOTHING_TOOLTIP = "Imaginary drawings with each feature on, and as many with it off."
ALIGNMENT_TOOLTIP = "Give each drawing one size, spread its strokes evenly, and count warped copies of it too."
FEATURES_TOOLTIP = "What is counted: pixels, the directions of edges, or both."


class PresetComboBox(ComboBox):
    """Textbook or Edges, and Custom while the settings are neither's."""

    def __init__(self, collections: CollectionController) -> None:
        super().__init__("Collection settings", PRESET_TOOLTIP, self._select_preset)
        self._collections = collections
        self._presets = list(SETTINGS_PRESETS.values())
        self.setMinimumContentsLength(8)
        collections.state_changed.connect(self._update_items)
        self._update_items()

    def _select_preset(self, index: int) -> None:
        if index < len(self._presets):
            self._collections.set_settings(self._presets[index])

    def _update_items(self) -> None:
        settings = self._collections.state.collection.settings
        titles = [name.title() for name in SETTINGS_PRESETS]
        if settings in self._presets:
            self.set_items(titles, self._presets.index(settings))
        else:
            self.set_items([*titles, "Custom"], len(titles))


class CollectionSettingsPanel(Panel[CollectionState]):
    """The preset, smoothing, alignment and features of the selected collection."""

    def __init__(self, collections: CollectionController) -> None:
        super().__init__(collections)
        self._collections = collections
        self.preset_box = PresetComboBox(collections)
        self.alpha_slider = LabeledSlider(
            "Smoothing α", SMOOTHING_TOOLTIP, ALPHAS, lambda alpha: self._change_settings(alpha=alpha)
        )
        self.alignment_box = CheckBox(
            "Align and warp", ALIGNMENT_TOOLTIP, lambda is_checked: self._change_settings(align=is_checked)
        )
        self.features_box = ComboBox(
            "Features",
            FEATURES_TOOLTIP,
            lambda index: self._change_settings(features=FEATURE_SETS[index]),
            FEATURE_SETS,
        )
        self.summary_label = create_paragraph()
        features_row = create_row(Label("Features"), None, self.features_box)
        controls = (self.preset_box, self.alpha_slider, self.alignment_box, features_row, self.summary_label)
        self.setLayout(create_column(Label("Training", bold=True), *controls, None, spacing=10))

    @override
    def update_view(self, state: CollectionState, previous_state: CollectionState | None) -> None:
        collection = state.collection
        self.alpha_slider.set_value(collection.settings.alpha)
        self.alignment_box.set_value(collection.settings.align)
        self.features_box.set_index(FEATURE_SETS.index(collection.settings.features))
        drawings = format_count(len(collection.labels), "drawing")
        summary = f"{drawings} of {format_count(len(collection.class_counts), 'class')}."
        if state.counts and state.counts.config.warp_count:
            summary += f" Each is counted as {state.counts.config.warp_count + 1} warped copies."
        self.summary_label.setText(summary)

    def _change_settings(self, **changes: object) -> None:
        self._collections.set_settings(msgspec.structs.replace(self._collections.state.collection.settings, **changes))
