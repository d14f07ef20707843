"""The Calculation page, against arithmetic done by hand."""

from nbgui.paths import get_resource_path
from nbgui.ui.tables.network_section import NetworkDiagram
from tests.support.table_page import TablePage


def test_categorical_table_shows_its_fractions(window):
    page = TablePage(window, get_resource_path("cycling.csv"))
    assert page.get_items("Model") == ["Auto: Categorical", "Categorical", "Weighted"]
    for name, value in {"weather": "rain", "wind": "calm", "luggage": "(missing)"}.items():
        page.select_item(name, value)
    page.show_page("Calculation")
    assert page.get_cells("Fractions")[1] == ["× weather = rain", "(4+1)/(6+3) = 0.556", "(2+1)/(9+3) = 0.25"]
    page.expand_section(None, "Priors and smoothing")
    page.move_slider("Category smoothing α", 0)
    assert page.get_cells("Fractions") == [
        ["prior", "6/15 = 0.4", "9/15 = 0.6"],
        ["× weather = rain", "4/6 = 0.667", "2/9 = 0.222"],
        ["× wind = calm", "1/6 = 0.167", "8/9 = 0.889"],
        ["× luggage = missing", "skipped", "skipped"],
        ["product", "0.04444", "0.1185"],
        ["P(y | x)", "27.3%", "72.7%"],
    ]
    assert page.prediction[1] == "72.7%"
    page.click_row("Fractions", 2)
    assert page.get_cells("Counts") == [["calm", "1", "8"], ["windy", "5", "1"], ["all", "6", "9"]]


def test_number_shows_its_density_and_parameters(table_page):
    table_page.load_row(0)
    table_page.show_page("Calculation")
    assert table_page.get_cells("Fractions")[1][:2] == ["× sepal length = 5.1", "1.103"]
    table_page.click_row("Fractions", 1)
    assert [row[:2] for row in table_page.get_cells("Counts")[:2]] == [["rows with a value", "50"], ["mean", "5.006"]]


def test_parent_solves_xor(window, window_page, write):
    page = TablePage(window, write("x1,x2,class\noff,off,same\noff,on,other\non,off,other\non,on,same\n"))
    page.update_spec(model="gaussian", alpha=0.0)
    page.controller.set_values({"x1": "off", "x2": "on"})
    page.show_page("Calculation")
    assert page.prediction[0] == "other or same"
    assert "tie" in page.prediction[1]
    diagram = page.find_widget("Bayesian network", NetworkDiagram)
    assert (diagram.node_names, diagram.edges) == (["x1", "x2"], [])
    page.select_item("Parent feature", "x1")
    assert (page.state.spec.parents, diagram.edges, page.prediction[0]) == ({"x2": "x1"}, [(0, 1)], "other")
    assert page.get_cells("Fractions")[1:3] == [
        ["× x1 = off", "1/2 = 0.5", "1/2 = 0.5"],
        ["× x2 = on | x1 = off", "1/1 = 1", "0/1 = 0"],
    ]
    assert page.get_cells("Counts") == [
        ["P(off | x1 = off)", "0/1 = 0", "1/1 = 1"],
        ["P(on | x1 = off)", "1/1 = 1", "0/1 = 0"],
        ["P(off | x1 = on)", "1/1 = 1", "0/1 = 0"],
        ["P(on | x1 = on)", "0/1 = 0", "1/1 = 1"],
    ]
    page.select_item("x1", "(missing)")
    assert page.get_cells("Fractions")[2] == ["× x2 = on | x1 = missing", *["parent summed out: 0.5"] * 2]
    page.select_item("Child feature", "x1")
    page.select_item("Parent feature", "x2")
    assert "cycle" in window_page.message_text
    assert (page.state.spec.parents, page.get_selected_item("Parent feature")) == ({"x2": "x1"}, "the class only")
    page.toggle_column("x1")
    assert (page.state.spec.parents, page.is_shown("table-parents")) == ({}, False)
