import numpy as np
import pytest
from PIL import Image, ImageDraw
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from nbgui.ui.digits.draw_controller import MAX_UNDO_IMAGE_COUNT
from tests.support.driving import click_button, click_point, drag_mouse
from tests.support.lines import make_line_strokes
from tests.support.samples import DIGIT_STROKES
from tests.support.scenes import render_page, render_writing

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    """The path of an image with the lines 27 and 03, and the boxes of its digits."""
    path = tmp_path_factory.mktemp("photo") / "numbers.png"
    lines = [[DIGIT_STROKES[digit] for digit in line] for line in ("27", "03")]
    opacity, boxes = render_writing(lines, (400, 300), 70, 4)
    render_page(opacity).save(path)
    return path, boxes


def drag_on_image(draw_page, *fractions):
    view = draw_page.image_view
    points = [view.map_box((x, y, x, y)).topLeft() for x, y in fractions]
    drag_mouse(view, [(point.x() / view.width(), point.y() / view.height()) for point in points])
    draw_page.wait_for_jobs()


def test_digits_of_image_are_boxed_and_selectable(draw_page, window_page, photo):
    path, boxes = photo
    window_page.drop_files(path)
    view = draw_page.image_view
    assert (draw_page.prediction_text, view.isVisible(), draw_page.canvas.isVisible()) == ("27 03", True, False)
    assert view.image_rect.width() / view.image_rect.height() == pytest.approx(4 / 3)
    assert np.array([symbol.box for symbol in draw_page.state.symbols]) == pytest.approx(np.array(boxes), abs=0.02)
    click_point(view, view.map_box(boxes[3]).center())
    assert (draw_page.posterior_bars.top_class, draw_page.controller.content.crop) == (3, None)
    draw_page.select_model("Styles")
    assert (draw_page.posterior_bars.top_class, draw_page.state.prediction.model) == (3, draw_page.state.model)


def test_crop_is_created_resized_moved_and_undone(draw_page, window_page, photo):
    window_page.drop_files(photo[0])
    drag_on_image(draw_page, (0.9, 0.5), (0.1, 0.1))
    assert draw_page.prediction_text == "27"
    assert draw_page.controller.content.crop == pytest.approx((0.1, 0.1, 0.9, 0.5))
    drag_on_image(draw_page, (0.9, 0.3), (0.5, 0.35))
    assert draw_page.prediction_text == "2"
    drag_on_image(draw_page, (0.3, 0.3), (0.7, 0.7))
    assert draw_page.prediction_text == "3"
    assert draw_page.controller.content.crop == pytest.approx((0.5, 0.5, 0.9, 0.9))
    draw_page.undo()
    assert draw_page.prediction_text == "2"
    draw_page.click_button("Whole image")
    assert draw_page.prediction_text == "27 03"


def test_ink_of_image_moves_to_canvas(draw_page, window_page, photo):
    window_page.drop_files(photo[0])
    drag_on_image(draw_page, (0.1, 0.1), (0.9, 0.5))
    draw_page.click_button("Edit on canvas")
    assert (draw_page.prediction_text, draw_page.canvas.isVisible()) == ("27", True)


def test_unreadable_image_loses_no_drawing(draw_page, window_page, tmp_path, photo):
    draw_page.draw_digit("7")
    (tmp_path / "cut.png").write_bytes(photo[0].read_bytes()[:200])
    window_page.drop_files(tmp_path / "cut.png")
    assert (draw_page.prediction_text, "cut.png" in window_page.message_text) == ("7", True)
    (tmp_path / "photo.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99))
    window_page.drop_files(tmp_path / "photo.heic")
    assert (draw_page.prediction_text, "JPEG" in window_page.message_text) == ("7", True)
    Image.new("L", (90, 90), 255).save(tmp_path / "blank.png")
    window_page.drop_files(tmp_path / "blank.png")
    assert (draw_page.prediction_text, "No ink" in window_page.message_text) == ("", True)
    draw_page.undo()
    assert draw_page.prediction_text == "7"


def test_pasted_image_is_read_and_cleared(draw_page, window_page, photo):
    QApplication.clipboard().setImage(QImage(str(photo[0])))
    window_page.trigger_action("Paste")
    assert draw_page.prediction_text == "27 03"
    draw_page.click_button("Clear")
    assert (draw_page.prediction_text, draw_page.canvas.isVisible()) == ("", True)


def test_multipage_tiff_offers_next_page(draw_page, window_page, tmp_path):
    first, second = (render_page(render_writing([[DIGIT_STROKES[digit]]], (200, 200), 90)[0]) for digit in "72")
    first.save(tmp_path / "scan.tif", save_all=True, append_images=[second])
    window_page.drop_files(tmp_path / "scan.tif")
    assert (draw_page.prediction_text, window_page.message_text) == ("7", "This is scan.tif, page 1 of 2.")
    click_button(draw_page.window, "Next page")
    draw_page.wait_for_jobs()
    assert (draw_page.prediction_text, window_page.message_text) == ("2", "This is scan.tif, page 2 of 2.")


def test_undo_stack_keeps_only_latest_images(draw_page, window_page, tmp_path):
    Image.new("L", (20, 20), 255).save(tmp_path / "blank.png")
    for _ in range(MAX_UNDO_IMAGE_COUNT + 3):
        window_page.drop_files(tmp_path / "blank.png")
    has_images = []
    while draw_page.controller.undo_action.isEnabled():
        draw_page.undo()
        has_images.append(draw_page.controller.content.source_image is not None)
    assert has_images == [True] * MAX_UNDO_IMAGE_COUNT + [False] * 3
    assert draw_page.controller.content.is_placeholder


def test_point_in_image_is_boxed_and_explained(draw_page, window_page, tmp_path):
    image = Image.new("L", (440, 200), 255)
    painter = ImageDraw.Draw(image)
    for stroke in make_line_strokes("3.14", 100):
        for x, y in stroke.resample_points(1) + 50:
            painter.circle((x, y), 5, fill=0)
    image.save(tmp_path / "pi.png")
    window_page.drop_files(tmp_path / "pi.png")
    view = draw_page.image_view
    click_point(view, view.map_box(draw_page.state.symbols[1].box).center())
    bars = draw_page.posterior_bars
    assert (draw_page.prediction_text, bars.classes[bars.top_class]) == ("3.14", "point")
