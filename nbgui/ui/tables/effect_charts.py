"""Charts of a column's effect on one class: on its log-odds, and on its observed rate."""

from collections.abc import Callable

import numpy as np

from nbgui.bayes.arrays import FloatArray, divide_safely
from nbgui.formatting import format_fixed
from nbgui.tables.contributions import ColumnEffect
from nbgui.ui.plots.charts import Axis, Bars, Chart, Curve, Series, create_percent_axis, create_ranked_bars
from nbgui.ui.plots.colormaps import get_evidence_color

RANGE_MARGIN = 0.08  # fraction of the values' range, at each end
DISTRIBUTION_HEIGHT = 0.3  # fraction of the chart that the data's distribution takes


def plot_log_odds(chart: Chart, effect: ColumnEffect, x_axis: Axis, class_index: int) -> None:
    """Plot the column's mean contribution to the log-odds of `class_index`, against `x_axis` for a number."""
    log_odds = effect.log_odds
    texts = [f"log-odds {format_fixed(value, 2, '+')}" for value in log_odds.tolist()]
    describe_bin = _create_describer(effect, x_axis, texts)
    if effect.levels is None:
        _plot_curve(chart, effect, log_odds, x_axis, "log-odds", class_index, 0, describe_bin)
        return
    series = []
    for is_positive in (True, False):
        indices = np.flatnonzero((log_odds >= 0) == is_positive)
        describe_point = _select_describer(describe_bin, indices.tolist())
        series.append(create_ranked_bars(log_odds[indices], get_evidence_color(is_positive), describe_point, indices))
    chart.set_data(series, Axis("log-odds"), _create_level_axis(effect))


def plot_class_rates(chart: Chart, effect: ColumnEffect, x_axis: Axis, class_index: int, overall_rate: float) -> None:
    """Plot the observed frequency of `class_index` by value, with a dashed line at its `overall_rate`."""
    rates = effect.class_rates
    assert rates is not None
    describe_bin = _create_describer(effect, x_axis, [f"observed rate {rate:.1%}" for rate in rates.tolist()])
    if effect.levels is None:
        _plot_curve(chart, effect, rates, x_axis, "", class_index, overall_rate, describe_bin)
        return
    line = Curve("", [overall_rate] * 2, [-0.5, len(rates) - 0.5], "muted", is_dashed=True, is_decoration=True)
    bars = create_ranked_bars(rates, class_index, describe_bin)
    chart.set_data([bars, line], create_percent_axis("observed rate", None), _create_level_axis(effect))


def _plot_curve(
    chart: Chart,
    effect: ColumnEffect,
    values: FloatArray,
    x_axis: Axis,
    y_title: str,
    class_index: int,
    reference: float,
    describe_bin: Callable[[int], str],
) -> None:
    """Plot `values` over the data's distribution, with a dashed line at `reference`. No `y_title` means a rate."""
    assert effect.edges is not None
    low = min(float(values.min()), reference)
    high = max(float(values.max()), reference)
    margin = RANGE_MARGIN * (high - low) or 0.05
    low -= margin
    high += margin
    # The outer bins reach to the extremes, where a few outliers would leave the curve no room.
    edges = effect.edges.copy()
    if len(values) > 1:
        edges[0] = 2 * effect.positions[0] - edges[1]
        edges[-1] = 2 * effect.positions[-1] - edges[-2]
    densities = np.sqrt(divide_safely(effect.row_fractions, np.abs(np.diff(edges))))  # or one spike would hide the rest
    tops = low + DISTRIBUTION_HEIGHT * (high - low) * divide_safely(densities, densities.max())
    series: list[Series] = [
        Bars(
            "rows" if y_title else "", edges[:-1], edges[1:], tops, "muted", base=low, opacity=0.22, is_decoration=True
        ),
        Curve("", edges[[0, -1]], [reference] * 2, "muted", is_dashed=True, is_decoration=True),
        Curve("", effect.positions, values, class_index, has_markers=True, marker_sizes=5, describe_point=describe_bin),
    ]
    y_axis = Axis(y_title, limits=(low, high)) if y_title else create_percent_axis("observed rate", (low, high))
    chart.set_data(series, x_axis, y_axis)


def _create_level_axis(effect: ColumnEffect) -> Axis:
    fractions = zip(effect.levels or (), effect.row_fractions.tolist(), strict=True)
    return Axis("", categories=[f"{level} ({fraction:.0%})" for level, fraction in fractions])


def _create_describer(effect: ColumnEffect, x_axis: Axis, texts: list[str]) -> Callable[[int], str]:
    def describe_bin(index: int) -> str:
        if effect.levels is not None:
            values = effect.levels[index]
        else:
            assert effect.edges is not None
            values = f"{x_axis.format_value(effect.edges[index])} to {x_axis.format_value(effect.edges[index + 1])}"
        return f"{values}: {texts[index]}; {effect.row_fractions[index]:.1%} of the rows"

    return describe_bin


def _select_describer(describe_bin: Callable[[int], str], bin_indices: list[int]) -> Callable[[int], str]:
    return lambda index: describe_bin(bin_indices[index])
