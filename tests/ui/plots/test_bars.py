from types import SimpleNamespace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from nbgui.bayes.explanation import Explanation
from nbgui.ui.plots.bars import EvidenceBars, PosteriorBars
from nbgui.ui.plots.colormaps import get_evidence_color
from nbgui.ui.plots.painting import PlotPainter
from nbgui.ui.theme import get_class_color
from tests.support.driving import click_point

pytestmark = pytest.mark.usefixtures("app")


def create_posterior_bars(logs, size=(420, 200), **options):
    bars = PosteriorBars(2)
    bars.resize(*size)
    bars.set_data([f"c{index}" for index in range(len(logs))], SimpleNamespace(log_posterior=np.array(logs)), **options)
    return bars


def create_evidence_bars(terms, decimals=1, weights=None):
    """Return bars with room for four rows, for a top class that has `terms` against a class that has zeros."""
    names = [f"x{index}" for index in range(len(terms))]
    explanation = Explanation(["a", "b"], names, np.zeros(2), np.array([terms, np.zeros(len(terms))]))
    bars = EvidenceBars(decimals)
    bars.resize(400, 6 * bars.line_height)
    bars.set_data(explanation, 1, ["prior", *names], np.append(0, terms), weights)
    return bars


def find_color(plot, color):
    image = plot.grab().toImage()
    return np.frombuffer(image.constBits(), np.uint32).reshape(image.height(), -1) == color.rgba()


@pytest.fixture
def get_painted_texts(monkeypatch):
    def paint_texts(plot):
        texts = []
        monkeypatch.setattr(PlotPainter, "drawText", lambda self, box, align, text: texts.append(text))
        plot.grab()
        return texts

    return paint_texts


@pytest.mark.parametrize("width", [250, 600])
def test_bar_length_is_proportional_to_probability(width):
    def measure_bar(probability):
        bars = create_posterior_bars(np.log([probability, *[(1 - probability) / 3] * 3]), (width, 200))
        mask = find_color(bars, get_class_color(0)).astype(int)
        return max(len(run) for row in mask for run in "".join(map(str, row)).split("0"))

    assert measure_bar(0.3) / measure_bar(0.9) == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize(("probabilities", "expected"), [([0.4, 0.6], [False, True]), ([0.5, 0.5], [True, True])])
def test_only_top_classes_have_full_color(probabilities, expected):
    bars = create_posterior_bars(np.log(probabilities))
    assert [find_color(bars, get_class_color(index)).any() for index in range(2)] == expected


def test_unusual_sample_gets_no_bars(get_painted_texts):
    bars = create_posterior_bars(np.log([0.4, 0.6]), is_unusual=True)
    assert not find_color(bars, get_class_color(1)).any()
    assert [row.probability for row in bars.get_rows()] == [0, 0]
    assert not any("%" in text for text in get_painted_texts(bars))


def test_dots_follow_log_posterior_order(monkeypatch, get_painted_texts):
    positions = []
    monkeypatch.setattr(PlotPainter, "draw_dot", lambda self, center, *_: positions.append(center.x()))
    texts = get_painted_texts(create_posterior_bars([-317.6, -0.08, -2.59, -np.inf], (700, 200)))
    assert len(positions) == 3
    assert positions[0] < positions[2] < positions[1]
    assert {"<0.1%", "92.3%", "7.5%", "−317.60", "−∞", "−1000", "−10"} <= set(texts)


def test_short_axis_labels_both_ends(get_painted_texts):
    assert {"0", "−1000"} <= set(get_painted_texts(create_posterior_bars([0, *[-300] * 9], (250, 190))))


def test_reference_column_is_painted_and_copied(get_painted_texts):
    bars = create_posterior_bars(np.log([0.25, 0.75]), reference=("Textbook", np.array([0, -134.5])))
    assert {"Textbook", "−134.50"} <= set(get_painted_texts(bars))
    grid = bars.get_cell_grid()
    assert (grid.header[3], grid.get_cell(1, 3)) == ("Textbook", "−134.500000")


def test_many_classes_show_likeliest_and_contrast_class():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(1000))
    rows = create_posterior_bars(np.log(probabilities), contrast_class=int(probabilities.argmin())).get_rows()
    assert (rows[0].class_index, rows[-2].class_index) == (probabilities.argmax(), probabilities.argmin())
    assert rows[-1].name == f"{1001 - len(rows)} others"
    assert sum(row.probability for row in rows) == pytest.approx(1)


def test_click_and_arrow_key_select_class():
    bars = create_posterior_bars(np.log([0.2, 0.7, 0.1]), contrast_class=0)
    selections = []
    bars.class_selected.connect(selections.append)
    click_point(bars, bars.get_row_rect(0, 3).center())
    QTest.keyClick(bars, Qt.Key.Key_Down)
    assert selections == [0, 2]


def test_contrast_mark_is_not_exported():
    bars = create_posterior_bars(np.log([0.2, 0.7, 0.1]), contrast_class=0)
    unmarked = create_posterior_bars(np.log([0.2, 0.7, 0.1])).grab().toImage()
    assert bars.grab().toImage() != unmarked
    bars.set_exporting(True)
    assert bars.grab().toImage() == unmarked


@pytest.mark.parametrize(("log", "expected"), [(-987654.32, "987654.32"), (-3e200, "3.0e200")])
def test_large_numbers_are_not_clipped(get_painted_texts, log, expected):
    assert f"−{expected}" in get_painted_texts(create_posterior_bars([0, log], (280, 120)))
    assert get_painted_texts(create_evidence_bars([-log], 2)).count(f"+{expected}") == 2


def test_evidence_bars_are_signed_and_merge_smallest_terms():
    bars = create_evidence_bars([9.0, -4.0, *[0.125] * 40], 3)
    assert bars.get_rows() == [("prior", 0), ("x0", 9), ("x1", -4), ("40 others", 5), ("log-odds", 10)]
    positive, negative = (np.flatnonzero(find_color(bars, get_evidence_color(sign)).any(axis=0)) for sign in (1, 0))
    assert negative.max() < positive.min()
    assert len(positive) / len(negative) == pytest.approx(9 / 4, abs=0.1)


def test_merged_terms_do_not_set_scale(get_painted_texts):
    bars = create_evidence_bars([2.0, *[0.5] * 2000])
    assert find_color(bars, get_evidence_color(True)).any(axis=0).sum() > 100
    assert "»" in get_painted_texts(bars)


def test_weights_and_clicks_follow_sorted_bars(get_painted_texts):
    bars = create_evidence_bars([1.0, 2, 9, 3, 7], weights=[None, 0.1, 0.2, 0.3, 0.4, 0.5])
    assert [name for name, _ in bars.get_rows()[:3]] == ["prior", "x2", "x4"]
    assert get_painted_texts(bars)[:4] == ["weight", "", "× 0.30", "× 0.50"]
    activations = []
    bars.bar_activated.connect(activations.append)
    for row_index in (2, 3):
        click_point(bars, bars.get_row_rect(row_index).center())
    assert activations == [5]


def test_long_names_take_room_of_axis(get_painted_texts):
    names = [f"card_delivery_estimate_{index}" for index in range(10)]
    bars = PosteriorBars(2)
    bars.resize(340, 220)
    bars.set_data(names, SimpleNamespace(log_posterior=np.log(np.full(10, 0.1))))
    assert set(names) <= set(get_painted_texts(bars))
