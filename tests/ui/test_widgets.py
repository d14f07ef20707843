from typing import override

import numpy as np
import pytest
from PySide6.QtWidgets import QCheckBox, QLabel

from nbgui.ui.theme import apply_stylesheet, apply_theme, get_colors
from nbgui.ui.widgets import (
    ElidedLabel,
    LayoutBoundary,
    create_card,
    create_column,
    create_horizontal_splitter,
    create_tab_widget,
    wrap_layout,
)
from tests.support.driving import drag_mouse, run_event_loop


class PaintCountingLabel(QLabel):
    paint_count = 0

    @override
    def paintEvent(self, event):
        self.paint_count += 1


def test_layout_boundary_passes_only_minimum_size_changes(app):
    label = ElidedLabel("one")
    sibling = PaintCountingLabel()
    boundary = LayoutBoundary(wrap_layout(create_column(label)))
    tab_widget = create_tab_widget("Pages", {"Page": wrap_layout(create_column(boundary, sibling))})
    tab_widget.show()
    run_event_loop(20)
    paint_count = sibling.paint_count
    label.setText("two and more")
    run_event_loop(20)
    assert sibling.paint_count == paint_count > 0
    label.setMinimumHeight(300)
    run_event_loop(20)
    assert tab_widget.minimumSizeHint().height() > 300
    tab_widget.close()


def test_splitter_starts_at_its_weights_and_drags(app):
    cards = (create_card(), create_card())
    splitter = create_horizontal_splitter((cards[0], 1), (cards[1], 3))
    splitter.resize(808, 200)
    splitter.show()
    assert [card.width() for card in cards] == [200, 600]
    drag_mouse(splitter.handle(1), [(0.5, 0.5), (13, 0.5)])
    assert [card.width() for card in cards] == [300, 500]
    splitter.close()


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_checked_box_has_border_and_check_mark(app, theme):
    apply_theme(theme, 1)
    check_box = QCheckBox(checked=True)
    apply_stylesheet(check_box)
    check_box.resize(14, 14)
    image = check_box.grab().toImage()
    lightness = np.array([[image.pixelColor(x, y).lightness() for x in range(3, 11)] for y in range(3, 11)])
    assert image.pixelColor(0, 7).name() == get_colors().accent
    assert lightness.min() < 130 < 230 < lightness.max()
