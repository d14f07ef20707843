"""Colors, the style sheet and the text size. Plots read their colors from here as they paint."""

from dataclasses import dataclass
from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QPalette, qGray
from PySide6.QtWidgets import QApplication, QWidget

from nbgui.formatting import CLASS_COLORS
from nbgui.paths import get_resource_path

ColorRole = QPalette.ColorRole

THEMES = ("system", "light", "dark")
MIN_GRAY_ON_DARK = 100  # of 255; a darker class color is lightened in the dark theme
CYCLE_LIGHTNESS_PERCENTS = (100, 112, 75)


@dataclass(frozen=True)
class ThemeColors:
    """The color of each role, as a hex string."""

    window: str
    card: str
    inset: str  # behind bars, and alternate rows
    border: str
    text: str
    muted: str
    accent: str
    tint: str  # the accent as a background for text
    warning: str
    warning_tint: str


LIGHT_COLORS = ThemeColors(
    window="#eef0f4",
    card="#ffffff",
    inset="#f3f5f8",
    border="#d5d9e0",
    text="#1c2330",
    muted="#5c6675",
    accent="#2563c9",
    tint="#dce8fb",
    warning="#a8380b",
    warning_tint="#fdeadf",
)
DARK_COLORS = ThemeColors(
    window="#15181e",
    card="#1f232b",
    inset="#282d37",
    border="#3a414e",
    text="#e6e9ef",
    muted="#9da7b6",
    accent="#6aa5ff",
    tint="#283c5c",
    warning="#ffab7a",
    warning_tint="#4a2c1c",
)

STYLESHEET = """
QFrame#card {{ background: {card}; border: 1px solid {border}; border-radius: 8px; }}
QFrame#notice {{ background: {tint}; border: 1px solid {accent}; border-radius: 8px; }}
QFrame#notice[error="true"] {{ background: {warning_tint}; border-color: {warning}; }}
QLabel[tone="muted"] {{ color: {muted}; }}
QLabel[tone="warning"], QLineEdit[invalid="true"] {{ color: {warning}; }}
QLabel#formula-term {{ color: {accent}; border-radius: 3px; }}
QLabel#formula-term:hover, QLabel#formula-term:focus {{ background: {card}; }}
QFrame#fraction-rule {{ background: {text}; }}
QLineEdit {{ background: {card}; border: 1px solid {border}; border-radius: 4px; padding: 2px; }}
QLineEdit:focus {{ border-color: {accent}; }}
QAbstractSpinBox QLineEdit {{ border: 0; padding: 0; }}
QCheckBox::indicator, QAbstractItemView::indicator {{
    border: 1px solid {muted}; border-radius: 3px; width: 12px; height: 12px;
}}
QCheckBox::indicator:checked, QAbstractItemView::indicator:checked {{
    background: {check_background}; border-color: {accent}; image: url("{check_mark_path}");
}}
QCheckBox::indicator:checked:disabled {{ background: {muted}; border-color: {muted}; }}
QTabWidget::pane {{ border: 0; }}
QTabBar {{ qproperty-drawBase: 0; font-size: {point_size}pt; }}
QTabBar::tab {{ padding: 5px 7px; border-bottom: 2px solid transparent; color: {muted}; }}
QTabWidget#tabs > QTabBar::tab {{ padding: 7px 14px; margin-left: 8px; }}
QTabBar::tab:hover {{ color: {text}; }}
QTabBar::tab:selected {{ color: {text}; border-bottom-color: {accent}; }}
QTabBar::tab:selected:focus {{ background: {tint}; }}
QPushButton, QToolButton {{ background: {inset}; border: 1px solid {border}; border-radius: 5px; padding: 4px 9px; }}
QToolButton {{ padding: 3px 2px; }}
QPushButton[primary="true"] {{ background: {accent}; border-color: {accent}; color: {card}; }}
QPushButton:hover, QToolButton:hover, QPushButton:focus, QToolButton:focus {{ border-color: {accent}; }}
QPushButton[primary="true"]:hover, QPushButton[primary="true"]:focus {{ border-color: {text}; }}
QPushButton[primary="true"]:disabled {{ background: {inset}; border-color: {border}; color: {muted}; }}
QPushButton:pressed, QToolButton:pressed, QToolButton:checked {{ background: {tint}; }}
QToolButton#section-heading {{ background: transparent; font-weight: 600; font-size: {point_size}pt; }}
QToolButton#section-heading:!focus:!hover {{ border-color: transparent; }}
QPushButton::menu-indicator {{ width: 0; }}
QScrollArea, QScrollArea > QWidget > QWidget[scrolls="true"] {{ background: transparent; border: 0; }}
QTableView {{ border: 0; }}
QTableView, QListView {{ selection-background-color: {tint}; selection-color: {text}; }}
QHeaderView {{ background: {card}; }}
QHeaderView::section, QTableCornerButton::section {{ background: {card}; color: {muted}; border: 0; padding: 3px 4px; }}
QHeaderView::section:horizontal {{ border-bottom: 1px solid {border}; }}
QProgressBar {{ background: {border}; border: 0; border-radius: 3px; max-height: 6px; }}
QProgressBar::chunk {{ background: {accent}; border-radius: 3px; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QSplitter::handle {{ background: transparent; border-radius: 3px; }}
QSplitter::handle:hover, QSplitter::handle:pressed {{ background: {border}; }}
QToolTip {{ background: {card}; color: {text}; border: 1px solid {border}; padding: 4px; }}
"""


def get_colors() -> ThemeColors:
    """Return the colors of the current theme."""
    return DARK_COLORS if QApplication.palette().window().color().lightness() < 128 else LIGHT_COLORS


def get_class_color(class_index: int) -> QColor:
    """Return the color of a class. Past the end of `CLASS_COLORS` they repeat, lighter or darker."""
    return _compute_class_color(class_index, get_colors() is DARK_COLORS)


def with_opacity(color: QColor | str, opacity: float) -> QColor:
    """Return a copy of `color` with an `opacity` between 0 and 1."""
    translucent_color = QColor(color)
    translucent_color.setAlphaF(opacity)
    return translucent_color


def apply_theme(name: str, text_scale: float) -> None:
    """Set the application's palette and font. Styled widgets then need `apply_stylesheet` again."""
    is_system_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    is_dark = is_system_dark if name == "system" else name == "dark"
    font = QFont(_get_system_font())
    font.setPointSizeF(font.pointSizeF() * text_scale)
    QApplication.setPalette(_create_palette(DARK_COLORS if is_dark else LIGHT_COLORS))
    if font != QApplication.font():
        QApplication.setFont(font)


def apply_stylesheet(widget: QWidget) -> None:
    """Give `widget` and its descendants the current style sheet.

    An application-wide style sheet would make each change of theme restyle the hidden tabs too.
    """
    stylesheet = STYLESHEET.format(
        **vars(get_colors()),
        point_size=QApplication.font().pointSizeF(),
        check_background=LIGHT_COLORS.accent,  # the check mark is white in both themes
        check_mark_path=get_resource_path("check.svg").as_posix(),
    )
    if widget.styleSheet() != stylesheet:
        widget.setStyleSheet("")  # a style sheet pins the palette and the font that its widgets had
        widget.setFont(QApplication.font())
        widget.setStyleSheet(stylesheet)


@cache
def _compute_class_color(class_index: int, is_dark: bool) -> QColor:
    cycle_index, color_index = divmod(class_index, len(CLASS_COLORS))
    color = QColor(CLASS_COLORS[color_index])
    if is_dark and qGray(color.rgb()) < MIN_GRAY_ON_DARK:
        color = color.lighter(135)
    return color.lighter(CYCLE_LIGHTNESS_PERCENTS[cycle_index % len(CYCLE_LIGHTNESS_PERCENTS)])


@cache
def _get_system_font() -> QFont:
    return QApplication.font()


def _create_palette(colors: ThemeColors) -> QPalette:
    palette = QPalette(QColor(colors.inset), QColor(colors.window))
    text_roles = (ColorRole.Text, ColorRole.WindowText, ColorRole.ButtonText)
    for roles, color in (
        ((ColorRole.Base, ColorRole.ToolTipBase, ColorRole.HighlightedText), colors.card),
        ((ColorRole.AlternateBase,), colors.inset),
        ((*text_roles, ColorRole.ToolTipText), colors.text),
        ((ColorRole.Highlight, ColorRole.Accent, ColorRole.Link), colors.accent),
        ((ColorRole.PlaceholderText,), colors.muted),
    ):
        for role in roles:
            palette.setColor(role, QColor(color))
    for role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, role, with_opacity(colors.muted, 0.6))
    return palette
