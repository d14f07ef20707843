"""The model as a Bayesian network, and the control that lets one categorical feature depend on another."""

from collections.abc import Mapping, Sequence
from typing import override

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainterPath, QPen

from nbgui.tables.model import TableModel
from nbgui.ui.plots.painting import CENTER, PaintedPlot, PlotPainter
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import TableState
from nbgui.ui.theme import get_colors
from nbgui.ui.widgets import ComboBox, Label, create_column, create_row

MAX_NODE_COUNT = 6
MAX_LISTED_FEATURES = 500
DIAGRAM_LINES = 7
ARROW_HEAD_LENGTH = 8  # pixels
ARROW_HEAD_ANGLE = 24  # degrees
NO_PARENT = "the class only"
PARENT_TOOLTIP = "Count this feature separately for each value of its parent, instead of assuming them independent."


def list_categorical_features(model: TableModel) -> list[str]:
    """Return the names of the features that can have or be a parent."""
    return [feature.name for feature in model.schema.features if feature.categories]


class NetworkDiagram(PaintedPlot):
    """The class with an arrow to each feature, and an arrow from each parent to its child."""

    def __init__(self) -> None:
        super().__init__("Bayesian network", "Each feature's probabilities depend on what points at it.")
        self.class_name = ""
        self.node_names: list[str] = []
        self.edges: list[tuple[int, int]] = []  # (parent, child) indices into `node_names`

    def set_data(self, class_name: str, feature_names: Sequence[str], parents: Mapping[str, str]) -> None:
        """Show the features in `parents`, and as many others as fit. One last node stands for the rest."""
        linked_names = [name for child, parent in parents.items() for name in (parent, child)]
        names = list(dict.fromkeys([*linked_names, *feature_names]))
        shown_count = max(len(set(linked_names)), MAX_NODE_COUNT - 1)
        if len(names) > shown_count + 1:
            names = [*names[:shown_count], f"{len(names) - shown_count:,} more"]
        self.class_name = class_name
        self.node_names = names
        self.edges = [(names.index(parent), names.index(child)) for child, parent in parents.items()]
        self.setFixedHeight(DIAGRAM_LINES * self.line_height)
        self.update()

    @override
    def paint_plot(self, painter: PlotPainter, dirty: QRectF) -> None:
        colors = get_colors()
        line_height = self.line_height
        slot_width = min(self.width() / max(len(self.node_names), 1), 9 * line_height)
        left = (self.width() - slot_width * len(self.node_names)) / 2
        class_rect = self._get_node_rect(self.class_name, self.width() / 2, 1, self.width() / 2)
        rects = [
            self._get_node_rect(name, left + (index + 0.5) * slot_width, 3.7 * line_height, slot_width - 8)
            for index, name in enumerate(self.node_names)
        ]
        for rect in rects:
            start = QPointF(class_rect.center().x(), class_rect.bottom())
            _draw_arrow(painter, start, start, QPointF(rect.center().x(), rect.top()), colors.muted, 1.2)
        for parent_index, child_index in self.edges:
            start, end = (
                QPointF(rects[index].center().x(), rects[index].bottom()) for index in (parent_index, child_index)
            )
            depth = min(1.6 + 0.6 * abs(parent_index - child_index), 3.4) * line_height
            _draw_arrow(painter, start, (start + end) / 2 + QPointF(0, depth), end, colors.accent, 2)
        for rect, name in zip([class_rect, *rects], [self.class_name, *self.node_names], strict=True):
            painter.setPen(QPen(QColor(colors.muted)))
            painter.setBrush(QColor(colors.tint if rect is class_rect else colors.inset))
            painter.drawRoundedRect(rect, rect.height() / 2, rect.height() / 2)
            painter.draw_text(rect.adjusted(5, 0, -5, 0), name, CENTER)

    def _get_node_rect(self, name: str, center_x: float, top: float, max_width: float) -> QRectF:
        width = min(self.measure_text(name) + 1.2 * self.line_height, max_width)
        return QRectF(center_x - width / 2, top, width, 1.45 * self.line_height)


def _draw_arrow(painter: PlotPainter, start: QPointF, control: QPointF, end: QPointF, color: str, width: float) -> None:
    """Draw a quadratic curve from `start` to `end`, with an arrow head at `end`."""
    path = QPainterPath(start)
    path.quadTo(control, end)
    painter.setPen(QPen(QColor(color), width))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawPath(path)
    angle = QLineF(end, control).angle()
    corners = [end + QLineF.fromPolar(ARROW_HEAD_LENGTH, angle + side * ARROW_HEAD_ANGLE).p2() for side in (-1, 1)]
    painter.setBrush(QColor(color))
    painter.drawPolygon([end, *corners])


class NetworkSection(TablePanel):
    """The diagram, below a list of the categorical features and a list of the chosen one's possible parents."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self.setObjectName("table-parents")
        self._names: list[str] = []
        self._parent_names: list[str] = []
        self._child_box = ComboBox("Child feature", PARENT_TOOLTIP, lambda _: self.refresh_view())
        self._parent_box = ComboBox("Parent feature", PARENT_TOOLTIP, self._apply_parent)
        self._diagram = NetworkDiagram()
        controls = create_row((self._child_box, 1), Label("depends on"), (self._parent_box, 1))
        self.setLayout(create_column(controls, self._diagram))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        if previous_state and previous_state.fit is state.fit and previous_state.request is state.request:
            return
        model = state.model
        parents = state.spec.parents
        names = list_categorical_features(model)[:MAX_LISTED_FEATURES]
        if len(names) < 2:
            return
        if names != self._names:
            self._names = names
            self._child_box.set_items(names, next((names.index(child) for child in parents if child in names), 1))
        child = self._child_box.currentText()
        self._parent_names = [name for name in names if name != child]
        parent_index = 1 + self._parent_names.index(parents[child]) if parents.get(child) in self._parent_names else 0
        self._parent_box.set_items([NO_PARENT, *(f"{name} and the class" for name in self._parent_names)], parent_index)
        self._parent_box.setEnabled(state.fit.table is not None)
        self._diagram.set_data(model.schema.label, model.feature_names, model.spec.parents)

    def _apply_parent(self, index: int) -> None:
        child = self._child_box.currentText()
        parents = {name: parent for name, parent in self.state.spec.parents.items() if name != child}
        if index:
            parents[child] = self._parent_names[index - 1]
        self.table_controller.update_spec(parents=parents)
