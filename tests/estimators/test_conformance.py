import pytest
from sklearn.utils.estimator_checks import check_estimator

import nbgui


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["BernoulliNB", "GaussianNB", "NaiveBayes"])
def test_estimator_checks_pass(name):
    results = check_estimator(getattr(nbgui, name)(), on_fail=None)
    assert len(results) > 50
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
