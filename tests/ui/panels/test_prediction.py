import numpy as np
import pytest

from nbgui.bayes.explanation import Explanation
from nbgui.ui.panels.explanation import IMPOSSIBLE_TEXT, ExplanationPanel
from nbgui.ui.panels.prediction import PredictionPanel

pytestmark = pytest.mark.usefixtures("app")


def create_explanation(*likelihoods):
    with np.errstate(divide="ignore"):
        terms = np.log(np.array(likelihoods, float).reshape(len(likelihoods), -1))
    return Explanation(list("abcd"[: len(terms)]), ["x", "y"][: terms.shape[1]], np.zeros(len(terms)), terms)


@pytest.mark.parametrize(
    ("likelihoods", "predicted_class", "expected"),
    [
        ([0.1, 0.3], None, ("b", "probability 75.0%")),
        ([0.1, 0.3], 0, ("a", "probability 25.0%")),
        ([0.2, 0.1, 0.2], None, ("a or c", "tie, 40.0% each")),
        ([0.2, 0.1, 0.2], 1, ("b", "probability 20.0%")),
        ([0.5] * 4, None, ("4 classes", "tie, 25.0% each")),
        ([0, 0], None, ("No class", "")),
        ([0.3], None, ("a", "the only class")),
    ],
)
def test_headline_names_prediction_or_tie(likelihoods, predicted_class, expected):
    explanation = create_explanation(*likelihoods)
    panel = PredictionPanel(2)
    panel.set_data(explanation.classes, explanation, predicted_class=predicted_class)
    assert (panel.headline.text(), panel.probability_label.text()) == expected


def test_explanation_compares_with_runner_up_or_selected_class():
    explanation = create_explanation([0.8, 0.2], [0.2, 0.4], [0.1, 0.1])
    panel = ExplanationPanel(2)
    panel.contrast_class_selected.connect(lambda index: panel.set_data(explanation, index))
    panel.set_data(explanation, None)
    assert panel.selector.question_label.text() == "Why a rather than"
    assert panel.selector.combo_box.currentText() == "b (runner-up)"
    assert panel.summary_label.text() == "Most in favor: x; most against: y."
    panel.selector.combo_box.setCurrentText("c")
    assert panel.bars.get_rows() == [("prior", 0), ("x", 2.08), ("y", 0.69), ("log-odds", 2.77)]


def test_explanation_of_tie_and_of_impossible_sample():
    panel = ExplanationPanel(2)
    panel.set_data(create_explanation(0.5, 0.5), None)
    assert (panel.selector.question_label.text(), panel.selector.combo_box.currentText()) == (
        "Compare a with",
        "b (tied)",
    )
    assert panel.summary_label.text() == "Nothing tells these two classes apart."
    panel.set_data(create_explanation(0, 0), None)
    assert panel.bars.placeholder == IMPOSSIBLE_TEXT


def test_probability_wraps_under_long_headline():
    explanation = create_explanation(0.5, 0.5)
    panel = PredictionPanel(2)
    panel.show()
    positions = []
    for width in (600, 240):
        panel.resize(width, 200)
        panel.set_data(explanation.classes, explanation, subject="x1 xor x2 =")
        panel.layout().activate()
        assert panel.probability_label.width() >= panel.probability_label.sizeHint().width()
        positions.append(panel.probability_label.y() > panel.headline.geometry().center().y())
    assert positions == [False, True]
