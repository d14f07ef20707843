from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QGraphicsSimpleTextItem

from nbgui.ui.export import render_figure_file
from nbgui.ui.plots.colormaps import IMPOSSIBLE_COLOR, INK_COLORMAP, PROBABILITY_COLORMAP, Colormap, ColormapKind
from nbgui.ui.plots.gallery import ImageGallery
from nbgui.ui.plots.heatmaps import SEGMENT_COLOR, HeatmapGrid
from nbgui.ui.plots.painting import HIGHLIGHT_COLORS
from nbgui.ui.theme import get_colors
from tests.support.driving import NONE, click_point, send_mouse_event

pytestmark = pytest.mark.usefixtures("app")


def create_grid(images, colormap=PROBABILITY_COLORMAP, captions=(), **options):
    grid = HeatmapGrid("Heatmaps", is_selectable=True)
    grid.resize(640, 320)
    grid.show()
    grid.set_data(images, colormap, captions, **options)
    return grid


def get_position(grid, index, row, column):
    rect = grid.get_tile_rect(index)
    return rect.topLeft() + QPointF(column + 0.5, row + 0.5) * rect.width() / 28


def get_color(grid, position):
    return grid.grab().toImage().pixelColor(position.toPoint())


def get_texts(grid):
    items = grid.scene().items()
    return {item.text(): item.y() for item in items if isinstance(item, QGraphicsSimpleTextItem) and item.isVisible()}


def test_log_scale_spans_four_decades():
    colormap = Colormap(ColormapKind.PROBABILITY, is_logarithmic=True)
    assert colormap.normalize_values(np.array([0, 1e-4, 0.01, 0.1, 1])) == pytest.approx([0, 0, 0.5, 0.75, 1])
    assert colormap.get_ticks() == [(0, "0.0001"), (0.5, "0.01"), (1, "1")]


def test_evidence_colormap_is_neutral_at_zero_and_saturates():
    image = Colormap(ColormapKind.EVIDENCE, 2).create_image(np.array([[-np.inf, -2, 0, 2, 9]]))
    colors = [image.pixelColor(column, 0) for column in range(5)]
    assert colors[2].name() == get_colors().inset
    assert colors[0] == colors[1] != colors[3] == colors[4]


def test_pixels_are_painted_in_row_major_order():
    images = np.zeros((2, 28, 28))
    images[1, 3, 20] = 1
    grid = create_grid(images, impossible=[np.zeros((28, 28), bool), np.eye(28, dtype=bool)])
    low, high = (QColor(*PROBABILITY_COLORMAP.get_lookup_table()[level].tolist()) for level in (0, -1))
    positions = [(1, 3, 20), (1, 20, 3), (0, 3, 20), (1, 9, 9)]
    colors = [get_color(grid, get_position(grid, *position)) for position in positions]
    assert colors == [high, low, low, QColor(IMPOSSIBLE_COLOR)]
    assert "impossible" in get_texts(grid)


def test_colorbar_matches_its_ticks():
    colormap = Colormap(ColormapKind.EVIDENCE, 4, "evidence")
    grid = create_grid(np.full((1, 28, 28), 4), colormap, ["<b>R&D"])
    texts = get_texts(grid)
    assert texts["+4"] < texts["0"] < texts["−4"]
    assert {"evidence", "<b>R&D"} <= set(texts)
    top_color = get_color(grid, grid.get_tile_rect(0).topRight() + QPointF(13, 0.4))
    assert top_color.getRgb() == pytest.approx(get_color(grid, get_position(grid, 0, 9, 9)).getRgb(), abs=3)


def test_hover_click_and_keys_report_tile_and_pixel():
    grid = create_grid(np.zeros((2, 56, 56)))
    events = []
    grid.pixel_hovered.connect(lambda *pixel: events.append(("hover", *pixel)))
    grid.pixel_activated.connect(lambda *pixel: events.append(("pixel", *pixel)))
    grid.tile_activated.connect(lambda index: events.append(("tile", index)))
    for position in (get_position(grid, 0, 27, 1), QPointF(639, 319)):
        send_mouse_event(grid.viewport(), QEvent.Type.MouseMove, position, NONE)
    click_point(grid.viewport(), get_position(grid, 1, 2, 25))
    QTest.keyClick(grid, Qt.Key.Key_Left)
    QTest.keyClick(grid, Qt.Key.Key_Return)
    assert events == [("hover", 0, 27, 1), ("hover", -1, -1, -1), ("tile", 1), ("pixel", 1, 2, 25), ("tile", 0)]


def test_highlight_and_segments_are_drawn_at_their_pixels():
    segments = [np.array([[20, 2, 20, 12]]), np.zeros((0, 4), int)]
    grid = create_grid(np.zeros((2, 28, 28)), segments=segments)
    mask = np.zeros((28, 28), bool)
    mask[5, 9] = True
    grid.set_highlight(mask)

    def measure_blue(index, row, column):
        position = get_position(grid, index, row, column)
        return max(get_color(grid, position + QPointF(0, offset)).blue() for offset in (-1, 0, 1))

    threshold = min(QColor(SEGMENT_COLOR).blue(), QColor(HIGHLIGHT_COLORS[1]).blue()) / 2
    positions = [(0, 4.5, 9), (1, 4.5, 9), (0, 8.5, 5), (0, 20, 7), (1, 20, 7)]
    assert [measure_blue(*position) > threshold for position in positions] == [True, True, False, True, False]


def test_fewer_images_remove_tiles():
    grid = create_grid(np.zeros((3, 28, 28)), INK_COLORMAP, "abc")
    grid.set_data(np.zeros((1, 28, 28)), INK_COLORMAP, "z")
    assert set(get_texts(grid)) == {"z"}


def test_gallery_activates_on_click_and_requests_deletion():
    events = []
    for is_multi_select in (False, True):
        gallery = ImageGallery("Images", is_multi_select=is_multi_select)
        gallery.set_data(np.zeros((3, 28, 28)), ["a", "b\nby Ana", "c"])
        gallery.show()
        gallery.image_activated.connect(events.append)
        gallery.deletion_requested.connect(lambda gallery=gallery: events.append(gallery.get_selected_indices()))
        click_point(gallery.viewport(), gallery.visualRect(gallery.model().index(1)).center())
        QTest.keyClick(gallery, Qt.Key.Key_Delete)
    assert events == [1, [1]]


def test_large_highlight_dims_other_pixels():
    grid = create_grid(np.zeros((1, 28, 28)))
    mask = np.indices((28, 28))[0] < 14
    lightness = []
    for highlight in (mask, ~mask, None):
        grid.set_highlight(highlight)
        lightness.append([get_color(grid, get_position(grid, 0, row, 9)).lightness() > 100 for row in (5, 20)])
    assert lightness == [[False, True], [True, False], [False, False]]


def test_cursor_frame_appears_only_for_keyboard():
    grid = create_grid(np.zeros((2, 28, 28)))
    click_point(grid.viewport(), get_position(grid, 0, 9, 9))
    colors = [get_color(grid, grid.get_tile_rect(0).topLeft() + QPointF(20, -1)).name()]
    QTest.keyClick(grid, Qt.Key.Key_Right)
    colors.append(get_color(grid, grid.get_tile_rect(1).topLeft() + QPointF(20, -1)).name())
    assert colors == [get_colors().card, get_colors().accent]


def test_svg_has_captions_and_no_empty_paths(tmp_path):
    render_figure_file(create_grid(np.zeros((2, 28, 28)), captions=["<b>", "R&D"]), tmp_path / "grid.svg")()
    root = ElementTree.parse(tmp_path / "grid.svg").getroot()
    assert {"<b>", "R&D"} <= {element.text.strip() for element in root.findall(".//{*}text")}
    assert all(element.get("d") for element in root.findall(".//{*}path"))
