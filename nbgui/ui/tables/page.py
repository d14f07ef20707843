"""The pages of the Table tab. The menus and lessons name them at launch, so this module imports nothing heavy."""

from enum import StrEnum


class Page(StrEnum):
    """A page, whose value is its title."""

    EXPLANATION = "Explanation"
    CALCULATION = "Calculation"
    FEATURES = "Features"
    REGIONS = "Regions"
    EVALUATION = "Evaluation"
    ROWS = "Rows"
