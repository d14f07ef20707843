import base64
import io
import shlex
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from nbgui.bayes.evaluation import Evaluation
from nbgui.cli.main import build_parser
from nbgui.digits.experiment import Experiment
from nbgui.digits.report import write_report
from tests.support.samples import load_mnist_test, load_shipped_model
from tests.support.tables import HtmlPage


@pytest.fixture
def build_report(tmp_path):
    def build_page(model, **arguments):
        write_report(tmp_path / "report.html", Experiment("custom", model, None), **arguments)
        return HtmlPage(tmp_path / "report.html")

    return build_page


def test_report_shows_misclassified_images_by_descending_probability(build_report):
    images = np.zeros((3, 28, 28))
    images[[0, 1, 2], [0, 1, 2]] = 1
    probabilities = np.full((3, 10), 0.01)
    probabilities[[0, 1, 2], [4, 5, 6]] = [0.6, 0.9, 0.8]
    evaluation = Evaluation(np.array([9, 5, 0]), np.log(probabilities))
    page = build_report(load_shipped_model("textbook"), evaluation=evaluation, test_images=images)
    assert page.get_texts_after("Misclassified images", 3)[1:] == ["0 → 6", "9 → 4"]
    png = base64.b64decode(page.find_elements("img")[0]["src"].partition(",")[2])
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(png))), 255 * (1 - images[2]))


def test_training_command_has_changed_settings(build_report):
    model = load_shipped_model("textbook")
    page = build_report(replace(model, config=replace(model.config, alpha=0.25, threshold=64, max_images=500)))
    train, evaluate = (text for text in page.texts if text.startswith("nbgui digits"))
    assert train == "nbgui digits train --model textbook --alpha 0.25 --images 500 --threshold 64 -o digits.npz"
    assert evaluate == "nbgui digits evaluate --model digits.npz"
    assert build_parser().parse_args(shlex.split(train)[1:]).alpha == 0.25


def test_unusual_drawing_is_not_given_a_class(build_report):
    digit = load_mnist_test().pixels[0].reshape(28, 28).astype(np.float32)
    checkerboard = np.kron(np.indices((7, 7)).sum(axis=0) % 2, np.ones((4, 4))).astype(np.float32)
    page = build_report(load_shipped_model("edges"), images=[digit / digit.max(), checkerboard])
    headings = [text for text in page.texts if text.startswith("The drawing")]
    assert headings == ["The drawing, read as 7", "The drawing, which is unlike any class"]
