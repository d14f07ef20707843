import zipfile
from datetime import date, datetime

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

from nbgui.errors import UserError
from nbgui.tables import workbook_output
from nbgui.tables.model import TableModel
from nbgui.tables.prediction import export_predictions, predict_file, score_file
from tests.support.samples import IRIS_PATH
from tests.support.tables import fit_test_model

NAMES = "sepal length,sepal width,petal length,petal width"


@pytest.fixture(scope="module")
def model():
    return fit_test_model(IRIS_PATH, model="gaussian")


def read_sheet(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_workbook_has_typed_cells_and_no_formula(model, write, tmp_path):
    lines = [
        f"=note,zip,card,day,seen,rate,{NAMES}",
        "=1+1,02134,1234567890123456789,2024-02-29,2024-02-29T08:30,12.5%,5.1,3.5,1.4,0.2",
        "http://example.org,90210,5,,2024-03-01,NA,6.3,NA,6.0,2.5",
    ]
    predict_file(model, write("\n".join(lines)), tmp_path / "out.xlsx")
    header, first, second = read_sheet(tmp_path / "out.xlsx")
    assert header == [*lines[0].split(","), "prediction", "p(setosa)", "p(versicolor)", "p(virginica)", "unusual"]
    assert first[:6] == ["=1+1", "02134", "1234567890123456789", date(2024, 2, 29), datetime(2024, 2, 29, 8, 30), 0.125]
    assert first[6:12] == [5.1, 3.5, 1.4, 0.2, "setosa", pytest.approx(1)]
    assert [second[index] for index in (1, 3, 5, 7, 10)] == ["90210", "", "NA", "NA", "virginica"]
    sheet_xml = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert 'ySplit="1"' in sheet_xml
    assert "<f>" not in sheet_xml


def test_decimal_commas_become_numbers(model, write, tmp_path):
    predict_file(model, write(f"{NAMES.replace(',', ';')}\n5,1;3,5;1,4;0,2"), tmp_path / "out.xlsx")
    assert read_sheet(tmp_path / "out.xlsx")[1][:5] == [5.1, 3.5, 1.4, 0.2, "setosa"]


def test_too_many_rows_are_refused_before_classifying(model, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook_output, "MAX_DATA_ROWS", 149)
    monkeypatch.delattr(TableModel, "classify_rows")
    with pytest.raises(UserError, match="at most 149 rows"):
        predict_file(model, IRIS_PATH, tmp_path / "out.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_overlong_cell_is_refused_and_not_truncated(model, write, tmp_path):
    with pytest.raises(UserError, match="“note” has a longer one"):
        predict_file(model, write(f"note,{NAMES}\n{'x' * 40_000},5.1,3.5,1.4,0.2"), tmp_path / "out.xlsx")


def test_export_writes_selected_rows_in_order(model, tmp_path):
    export_predictions(score_file(model, IRIS_PATH), tmp_path / "out.xlsx", row_indices=np.array([149, 0]))
    assert [row[:6] for row in read_sheet(tmp_path / "out.xlsx")[1:]] == [
        [5.9, 3.0, 5.1, 1.8, "virginica", "virginica"],
        [5.1, 3.5, 1.4, 0.2, "setosa", "setosa"],
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01/02/2024", "25/12/2023"], [date(2024, 2, 1), date(2023, 12, 25)]),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
        (["1899-05-01", "2024-01-01T08:00:00+02:00"], ["1899-05-01", "2024-01-01T08:00:00+02:00"]),
    ],
)
def test_dates_are_converted_only_if_exact(model, write, tmp_path, cells, expected):
    predict_file(
        model, write("\n".join([f"day,{NAMES}", *(f"{cell},5,3,1,0.2" for cell in cells)])), tmp_path / "out.xlsx"
    )
    assert [row[0] for row in read_sheet(tmp_path / "out.xlsx")[1:]] == expected
