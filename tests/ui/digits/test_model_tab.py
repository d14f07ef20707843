import csv

import numpy as np
import pytest
from PySide6.QtWidgets import QComboBox, QSlider, QSpinBox
from sklearn.metrics import log_loss
from sklearn.naive_bayes import BernoulliNB

from nbgui.digits.datasets import MNIST
from nbgui.digits.persistence import load_model
from nbgui.digits.validation_curves import ALPHAS
from nbgui.ui.controller import Tab
from nbgui.ui.digits.model_tab import ModelPage
from nbgui.ui.panels.evaluation import EvaluationPanel
from tests.support.charts import click_value
from tests.support.driving import get_grid_cells
from tests.support.samples import load_mnist_test, make_unipen_text, write_idx_directory

pytestmark = pytest.mark.slow


@pytest.fixture
def textbook_page(model_page):
    model_page.select_model("Textbook")
    return model_page


def list_items(combo_box):
    return [combo_box.itemText(index) for index in range(combo_box.count())]


def count_isolated_fraction(images):
    """Return the fraction of the pixels that are on but have no neighbor that is."""
    images = np.asarray(images, bool)
    has_neighbor = np.any([np.roll(images, shift, axis) for shift in (-1, 1) for axis in (1, 2)], axis=0)
    return (images & ~has_neighbor).sum() / images.sum()


def test_model_list_describes_each_model(window):
    titles = list_items(window.findChild(QComboBox, "digit-model"))
    assert titles[0] == "Textbook: Bernoulli naive Bayes on pixels, 84.3%"
    assert [title.partition(":")[0] for title in titles] == ["Textbook", "Styles", "Edges", "New collection"]


def test_views_follow_model(model_page):
    tile_counts = []
    for title in list_items(model_page.find_widget("View")):
        model_page.select_item("View", title)
        tile_counts.append(len(model_page.heatmaps.images))
    assert tile_counts == [10, len(model_page.model.mixture.components_by_class[0]), 8, 1]
    model_page.select_model("Textbook")
    assert list_items(model_page.find_widget("View")) == ["Classes", "Difference"]
    templates = model_page.model.templates
    assert np.allclose(model_page.heatmaps.images[0].ravel(), templates[0] - templates[1])


def test_enlarged_template_reads_out_its_counts(textbook_page):
    train = MNIST.load_train()
    sevens = train.pixels[train.labels == 7]
    textbook_page.click_heatmap(7)
    assert np.allclose(textbook_page.heatmaps.images, [(sevens.sum(axis=0) + 1) / (len(sevens) + 2)])
    assert f"in 7: ({sevens[:, 9, 14].sum():,} + 1) / (6,265 + 2)" in textbook_page.hover_pixel(0, 9, 14)
    textbook_page.click_button("Show all")
    assert len(textbook_page.heatmaps.images) == 10


def test_trees_are_drawn_and_generate_strokes(textbook_page):
    textbook_page.show_page("Generated images")
    independent_fraction = count_isolated_fraction(textbook_page.heatmaps.images)
    textbook_page.retrain_model(max_images=5000)
    textbook_page.select_item("Parent", "Chow-Liu tree")
    assert count_isolated_fraction(textbook_page.heatmaps.images) < independent_fraction / 4
    assert textbook_page.controller.state.experiment.accuracy >= 0.9
    textbook_page.show_page("Templates")
    assert "; its parent is pixel" in textbook_page.hover_pixel(3, 14, 14)
    textbook_page.retrain_model(max_images=100, features="edges")
    assert not textbook_page.is_shown("Parent")


def test_misclassified_image_opens_on_canvas(window, window_page, textbook_page):
    textbook_page.show_page("Evaluation")
    assert any("8,427 of 10,000 test images" in text for text in textbook_page.get_label_texts())
    confusion = textbook_page.controller.state.experiment.results.evaluation.confusion
    assert textbook_page.get_text("gallery-caption") == f"{confusion[4, 9]:.0f} images of 4 predicted as 9"
    textbook_page.click_test_image(2)
    assert (window.current_tab, window_page.prediction_text) == (Tab.DRAW, "9")


def test_log_loss_matches_scikit_learn_and_zero_probabilities_are_noted(textbook_page):
    train = MNIST.load_train()
    test = load_mnist_test()
    oracle = BernoulliNB().fit(train.pixels[:500].reshape(500, -1), train.labels[:500])
    expected = log_loss(test.labels, oracle.predict_proba(test.pixels.reshape(10_000, -1)))
    textbook_page.show_page("Evaluation")
    textbook_page.retrain_model(max_images=500)
    panel = textbook_page.find_widget("digit-scores", EvaluationPanel)
    assert panel.score_labels["Log loss"].text() == f"{expected:.3f}"
    textbook_page.retrain_model(alpha=0)
    assert panel.notes_label.text().startswith("The true class has a probability of exactly 0 for")


def test_history_has_starting_model_and_omits_dragged_values(textbook_page):
    textbook_page.show_page("Evaluation")
    slider = textbook_page.find_widget("Smoothing α", QSlider)
    slider.setSliderDown(True)
    for alpha in (2, 5, 10):
        textbook_page.set_value("Smoothing α", ALPHAS.index(alpha))
        assert textbook_page.model.config.alpha == alpha
    slider.setSliderDown(False)
    rows = textbook_page.get_history_rows()
    assert [row[0] for row in rows] == ["✓ Yours (not saved)", "Edges", "Textbook"]
    assert [rows[0][1], rows[2][1]] == ["α 10 · 60,000 images", "α 1 · 60,000 images"]
    textbook_page.click_history_row(2)
    assert textbook_page.model_title.startswith("Textbook")
    textbook_page.click_history_row(0)
    assert textbook_page.model.config.alpha == 10


def test_curves_exist_only_for_model_they_describe_and_retrain_on_click(model_page):
    model_page.show_page("Evaluation")
    model_page.click_button("Validation curves")
    assert not model_page.is_shown("Accuracy against smoothing")
    model_page.click_button("Switch to Textbook")
    chart = model_page.find_widget("Accuracy against smoothing")
    accuracies = next(series.y for series in chart.series if series.name == "100 images")
    assert accuracies[0] + 0.2 < accuracies[ALPHAS.index(1)]
    click_value(chart, 30, accuracies[ALPHAS.index(30)])
    model_page.wait_for_jobs()
    chart = model_page.find_widget("Accuracy against training size")
    click_value(chart, 200, chart.series[0].y[2])
    model_page.wait_for_jobs()
    assert (model_page.model.config.alpha, model_page.model.image_count) == (30, 200)


def test_retrained_model_saves_exports_and_reopens(window_page, textbook_page, queue_dialog_paths, tmp_path):
    textbook_page.set_value("Training images", 3)
    textbook_page.set_value("Smoothing α", 4)
    model = textbook_page.model
    title = textbook_page.model_title
    assert (model.image_count, model.config.alpha, title[:16]) == (100, 0.1, "Yours: Bernoulli")
    queue_dialog_paths(tmp_path / "model.npz", tmp_path / "p_xy.csv")
    window_page.trigger_action("Save model")
    window_page.trigger_action("Export P_xy")
    rows = list(csv.reader((tmp_path / "p_xy.csv").read_text("utf-8-sig").splitlines()))
    assert (len(rows), float(rows[1 + 400][1 + 3])) == (785, model.templates[3, 400])
    textbook_page.click_button("Restore shipped model")
    assert textbook_page.model_title.startswith("Edges")
    window_page.drop_files(tmp_path / "model.npz")
    assert textbook_page.model_title == title


def test_cancelled_training_keeps_model_and_settings(window, textbook_page):
    model = textbook_page.model
    styles_box = textbook_page.find_widget("Styles per class", QSpinBox)
    styles_box.setValue(300)
    window.activity_indicator.cancel_job()
    textbook_page.wait_for_jobs()
    assert (textbook_page.model is model, styles_box.value()) == (True, 1)


def test_cancelled_evaluation_is_reported_and_retried_when_shown_again(window, textbook_page):
    window.model_tab.content.show_page(ModelPage.EVALUATION)
    window.activity_indicator.cancel_job()
    textbook_page.wait_for_jobs()
    assert "The evaluation was cancelled." in textbook_page.get_label_texts()
    textbook_page.show_page("Templates")
    textbook_page.show_page("Evaluation")
    assert textbook_page.get_text("accuracy") == "Accuracy 84.3%"


def test_other_dataset_takes_every_setting(window_page, model_page, tmp_path):
    window_page.drop_files(write_idx_directory(tmp_path / "fashion", 600))
    assert model_page.heatmaps.captions[0].startswith("T-shirt")
    model_page.set_value("Gray threshold", 254)
    assert not model_page.model.feature_counts.any()
    model_page.set_value("Gray threshold", 127)
    model_page.set_value("Align slant and size", True)
    model_page.set_value("Styles per class", 2)
    model_page.set_value("Tune the styles", True)
    model_page.select_item("Features", "edges")
    model_page.show_page("Evaluation")
    assert "aligned · 2 styles · tuned · edges" in model_page.get_history_rows()[0][1]
    assert get_grid_cells(model_page.find_widget("Scores by class"))[1][0] == "Trouser"


def test_dataset_menu_names_install_command_and_adds_pen_strokes(
    window_page, textbook_page, queue_dialog_paths, tmp_path, monkeypatch
):
    monkeypatch.setattr("nbgui.digits.download.has_torchvision", lambda: False)
    (tmp_path / "invalid.tra").write_text("no strokes")
    (tmp_path / "pen.tra").write_text(make_unipen_text())
    queue_dialog_paths(tmp_path / "invalid.tra", tmp_path / "pen.tra")
    textbook_page.trigger_dataset_action("Add pen strokes…")
    assert "no pen strokes" in window_page.message_text
    textbook_page.trigger_dataset_action("Add pen strokes…")
    assert "50 pen digits" in textbook_page.get_text("provenance")
    titles = [action.text() for action in textbook_page.get_dataset_menu().actions()]
    assert "To download these, run: python app.py install datasets" in titles


def test_quit_offers_to_save_model_that_is_no_longer_shown(
    window, window_page, textbook_page, queue_dialog_paths, tmp_path
):
    textbook_page.retrain_model(max_images=100)
    textbook_page.select_model("Textbook")
    window.close()
    assert window_page.question_text == "The digit model that you trained (α 1 · 100 images) is not saved."
    queue_dialog_paths(tmp_path / "model.npz")
    window_page.respond_to_question("Save…")
    assert (load_model(tmp_path / "model.npz").image_count, window.isVisible()) == (100, False)


def test_report_has_test_scores_and_drawing(window, window_page, textbook_page, queue_dialog_paths, tmp_path):
    window.draw_controller.show_image(load_mnist_test().pixels[0], "7")
    queue_dialog_paths(tmp_path / "report.html")
    window_page.trigger_action("Report")
    page = (tmp_path / "report.html").read_text("utf-8")
    for expected in ("8,427 of 10,000", " as 7", "nbgui digits evaluate --model textbook"):
        assert expected in page


def test_collection_replaces_model_until_deleted(window, window_page, textbook_page, queue_dialog_paths, tmp_path):
    textbook_page.select_model("New collection")
    window_page.show_tab(Tab.MODEL)
    assert not textbook_page.is_shown("Training images")
    for label, index in (("<b>", 0), ("<b>", 17), ("one", 2), ("one", 5)):
        window.collection_controller.add_drawing(label, load_mnist_test().pixels[index].astype(np.float32))
    textbook_page.wait_for_jobs()
    assert textbook_page.heatmaps.captions == ["<b> · 50.0%", "one · 50.0%"]
    queue_dialog_paths(tmp_path / "report.html")
    window_page.trigger_action("Report")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("4 of 4 drawings" in page, "<b>" in page) == (True, False)
    window.collection_controller.delete_collection()
    textbook_page.wait_for_jobs()
    assert (textbook_page.model_title[:8], textbook_page.is_shown("Training images")) == ("Textbook", True)
