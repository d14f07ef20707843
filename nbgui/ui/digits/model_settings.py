"""The training settings of the Digit model tab. Every change trains a custom model."""

from functools import partial
from typing import override

from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from nbgui.digits.config import DEFAULT_MODEL_NAME, FEATURE_SETS, PARENT_STRUCTURES
from nbgui.digits.datasets import MNIST
from nbgui.digits.experiment import CUSTOM_MODEL_NAME, load_bundled_mnist
from nbgui.digits.validation_curves import ALPHAS, TRAINING_SIZES
from nbgui.ui.controller import Panel
from nbgui.ui.dialogs import choose_directory, choose_file, make_file_filter
from nbgui.ui.digits.model_controller import DigitModelController, DigitModelState
from nbgui.ui.widgets import (
    CheckBox,
    ComboBox,
    ElidedLabel,
    Label,
    LabeledSlider,
    SpinBox,
    add_menu_action,
    create_button,
    create_column,
    create_paragraph,
    create_row,
    escape_mnemonics,
    set_accessible_text,
    truncate_text,
    wrap_layout,
)
lazy from nbgui.digits import download

ALL_IMAGES = 10**6  # the slider's value for the whole training set
MAX_COMPONENT_COUNT = 500
MAX_DATASET_NAME_LENGTH = 24
PEN_FILE_SUFFIXES = (".tra", ".tes", ".dat", ".txt", ".jsonl", ".gz")
PARENT_TITLES = {"none": "none", "left": "left pixel", "above": "pixel above", "tree": "Chow-Liu tree"}


class TrainingSettingsPanel(Panel[DigitModelState]):
    """The data set and the `TrainingConfig` of the current model."""

    def __init__(self, controller: DigitModelController) -> None:
        super().__init__(controller)
        self._controller = controller
        retrain = controller.retrain_model
        self._dataset_menu = QMenu(self)
        self._dataset_menu.aboutToShow.connect(self._populate_dataset_menu)
        self._dataset_button = QPushButton()
        self._dataset_button.setMenu(self._dataset_menu)
        set_accessible_text(self._dataset_button, "Data set", "The images to train and test on, and any pen strokes.")
        self._threshold_slider = LabeledSlider(
            "Gray threshold",
            "The gray level, of 255, from which a data set's pixel is on.",
            range(1, 256),
            lambda level: retrain(threshold=level),
        )
        self._alpha_slider = LabeledSlider(
            "Smoothing α",
            "Imaginary images with each feature on, and as many with it off: the pseudo-counts of a Beta(α, α) prior.",
            ALPHAS,
            lambda alpha: retrain(alpha=alpha),
        )
        self._size_slider = LabeledSlider(
            "Training images",
            "How many of the data set's training images are counted.",
            (*TRAINING_SIZES, ALL_IMAGES),
            lambda size: retrain(max_images=None if size == ALL_IMAGES else size),
            lambda size: "all" if size == ALL_IMAGES else f"{size:,}",
        )
        self._size_slider.setObjectName("training-size")
        self._align_box = CheckBox(
            "Align slant and size",
            "Deskew each image and normalize its size, in training and in use.",
            lambda is_checked: retrain(align=is_checked),
        )
        self._styles_box = SpinBox(
            "Styles per class",
            "The number of templates, or mixture components, for each class.",
            1,
            MAX_COMPONENT_COUNT,
            lambda count: retrain(max_components=count),
        )
        self._tuning_box = CheckBox(
            "Tune the styles",
            "After counting, adjust the styles' probabilities so that they separate the classes better.",
            lambda is_checked: retrain(epoch_count=int(is_checked)),
        )
        self._features_box = ComboBox(
            "Features",
            "What is counted: pixels, the directions of edges, or both.",
            lambda index: retrain(features=FEATURE_SETS[index]),
            FEATURE_SETS,
        )
        self._parents_box = ComboBox(
            "Parent",
            "Let each pixel depend on one other pixel. A Chow-Liu tree chooses the most informative one.",
            lambda index: retrain(parents=PARENT_STRUCTURES[index]),
            [PARENT_TITLES[structure] for structure in PARENT_STRUCTURES],
        )
        self._parents_box.setMinimumContentsLength(10)
        self._parents_row = _create_labeled_row(self._parents_box)
        self._parents_row.setObjectName("pixel-parents")
        self._provenance_label = create_paragraph()
        self._provenance_label.setObjectName("provenance")
        self._restore_button = create_button(
            "Restore shipped model", lambda: controller.select_model(DEFAULT_MODEL_NAME), "Yours stays in the list."
        )
        sliders = (self._threshold_slider, self._alpha_slider, self._size_slider)
        for labeled_slider in sliders:
            labeled_slider.slider.sliderPressed.connect(partial(controller.set_previewing, True))
            labeled_slider.slider.sliderReleased.connect(partial(controller.set_previewing, False))
        layout = create_column(
            Label("Training", bold=True),
            self._dataset_button,
            *sliders,
            self._align_box,
            _create_labeled_row(self._styles_box),
            self._tuning_box,
            _create_labeled_row(self._features_box),
            self._parents_row,
            self._provenance_label,
            self._restore_button,
            None,
            spacing=10,
        )
        self.setLayout(layout)

    @override
    def update_view(self, state: DigitModelState, previous_state: DigitModelState | None) -> None:
        experiment = state.experiment
        if not experiment:
            return
        config = state.pending_plan.config if state.pending_plan else experiment.model.config
        dataset_name = truncate_text(experiment.model.dataset_name, MAX_DATASET_NAME_LENGTH)
        self._dataset_button.setText(escape_mnemonics(f"{dataset_name} ▾"))
        self._threshold_slider.setVisible(experiment.dataset is not MNIST)  # the bundled images are binary already
        self._threshold_slider.set_value(config.threshold)
        self._alpha_slider.set_value(config.alpha)
        self._size_slider.set_value(config.max_images or ALL_IMAGES)
        self._align_box.set_value(config.align)
        self._styles_box.set_value(config.max_components)
        self._tuning_box.set_value(config.is_tuned)
        self._tuning_box.setVisible(config.max_components > 1)
        self._features_box.set_index(FEATURE_SETS.index(config.features))
        self._parents_box.set_index(PARENT_STRUCTURES.index(config.parents))
        self._parents_row.setVisible(config.is_textbook)
        self._provenance_label.setText(experiment.model.provenance)
        self._restore_button.setVisible(state.name == CUSTOM_MODEL_NAME or state.pending_plan is not None)

    def _populate_dataset_menu(self) -> None:
        menu = self._dataset_menu
        use_dataset = self._controller.use_dataset
        menu.clear()
        add_menu_action(menu, "Binary MNIST (bundled)", partial(use_dataset, load_bundled_mnist))
        add_menu_action(menu, "A directory of IDX files…", self._choose_idx_directory)
        menu.addSeparator()
        can_download = download.has_torchvision()
        if not can_download:
            menu.addAction(f"To download these, run: {download.INSTALL_COMMAND}").setEnabled(False)
        for name in download.TORCHVISION_SOURCES:
            is_cached = download.get_cache_directory(name).exists()
            title = name if is_cached else f"Download {name}"
            action = add_menu_action(menu, title, partial(use_dataset, partial(download.fetch_dataset, name)))
            action.setEnabled(can_download or is_cached)
        menu.addSeparator()
        experiment = self._controller.state.experiment
        pen_action = add_menu_action(menu, "Add pen strokes…", self._choose_pen_file)
        pen_action.setEnabled(bool(experiment and experiment.model.reads_numbers))

    def _choose_idx_directory(self) -> None:
        if directory := choose_directory(self, "Open a directory of IDX files"):
            self._controller.use_directory(directory)

    def _choose_pen_file(self) -> None:
        if path := choose_file(self, "Add pen strokes", make_file_filter("Pen strokes", *PEN_FILE_SUFFIXES)):
            self._controller.use_pen_file(path)


def _create_labeled_row(control: QWidget) -> QWidget:
    return wrap_layout(create_row((ElidedLabel(control.accessibleName()), 1), control))
