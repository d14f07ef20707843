"""Kinds of input that have caused faults in other naive Bayes programs. Rows are separated by blanks."""

import csv

import pytest

KINDS = ("auto", "gaussian", "kernel", "correlated")

WIDE = "-2,a -1,a 0,a 0.5,a 1,a 2,a 9,b 10,b 10.5,b 11,b 12,b 700,c 1500,c 2100,c 2900,c 3800,c"
CASES = {
    "no spread inside a class": ("v,class 3.5,a 3.5,a 3.5,a 4.4,b 5.8,b 5.1,b", "v 3.5", "a", 0.9, 1),
    "a column that alone tells the class": ("v,class 2.5,a 2.5,a 7.5,b 7.5,b", "v 7.3", "b", 0.99, 1),
    "a large column beside a small one": (
        "s,l,class 0.01,1.5,a 0.02,9000000.5,a 0.11,1.5,b 0.12,9000000.5,b",
        "s,l 0.014,4000000",
        *("a", 0.99, 1),
    ),
    "a class with one row": ("v,class 2.1,a 3.4,a 2.6,a 12.5,b", "v 12.2", "b", 0.9, 1),
    "a large offset": (
        "v,class 7000000000.1,a 7000000000.2,a 7000000000.3,a 7000000001.1,b 7000000001.2,b 7000000001.4,b",
        *("v 7000000000.22", "a", 0.99, 1),
    ),
    "an absurd value": ("v,class 0.5,a 1.5,a 6.5,b 9.5,b", "v 3e19", "b", 0.5, 1),
    "an unseen category": ("soil,v,class clay,8.5,a clay,9.5,a sand,1.5,b sand,2.5,b", "soil,v peat,2", "b", 0.99, 1),
    "only blank cells": ("u,v,class 1.1,2.1,a 1.3,2.8,a 1.8,2.4,a 1.2,2.3,a 6.5,8.5,b", "u,v ?,NA", "a", 0.799, 0.801),
    "labels out of order": ("v,class 8.2,30 8.6,30 0.2,4 0.6,4 4.2,11 4.6,11", "v 8.3", "30", 0.99, 1),
    "decimal commas in one file": ("u;v;class 2,1;6,5;a 1,8;6;a 4,2;3,5;b 4,8;3,1;b", "u,v 2.0,6.2", "a", 0.99, 1),
    "columns in another order": ("u,v,class 2.2,7.1,a 2.6,7.7,a 7.1,2.2,b 7.7,2.6,b", "v,u 7.4,2.3", "a", 0.99, 1),
    "one wide class beside two tight ones": (f"v,class {WIDE}", "v 10.4", "b", 0.95, 1),
}


@pytest.fixture
def train_and_predict(cli, write, tmp_path):
    def run_commands(training, query, kind="gaussian"):
        table = write(training.replace(" ", "\n"))
        model = tmp_path / "model.json"
        assert cli("train", table, "-o", model, "--model", kind)[0] == 0
        return cli("predict", model, write(query.replace(" ", "\n"), "ask.csv"))

    return run_commands


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_prediction_and_probability(train_and_predict, case, kind):
    training, query, expected, min_probability, max_probability = CASES[case]
    (row,) = csv.DictReader(train_and_predict(training, query, kind)[1].splitlines())
    assert row["prediction"] == expected
    assert (min_probability if kind in ("auto", "gaussian") else 0.5) <= float(row[f"p({expected})"]) <= max_probability
    assert sum(float(row[name]) for name in row if name.startswith("p(")) == pytest.approx(1)


def test_rows_from_another_table_are_refused(train_and_predict):
    status, out, error = train_and_predict(
        "height,span,class 2.2,7.1,a 2.6,7.7,a 7.1,2.2,b 7.7,2.6,b", "cost,year 7.4,2.3"
    )
    assert (status, out) == (2, "")
    assert "height" in error
