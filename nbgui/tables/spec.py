"""Every choice about a table: the window's settings, the commands' options and a project's content."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from msgspec import field
from msgspec.structs import replace

from nbgui.bayes.classifier import ModelKind
from nbgui.bayes.splits import Splits
from nbgui.errors import UserError
from nbgui.serialization import Record
from nbgui.tables.read_options import ReadOptions

MAX_SETTING_VALUE = 1e12

Priors = Literal["observed", "equal"] | dict[str, float]


class TableSpec(Record, frozen=True, omit_defaults=True):
    """The choices that turn a table into a model and its evaluation.

    Columns and classes are identified by name, so that a choice survives a change to the file. The field names are
    also the keys in stored files and the names of the command-line options.

    Parameters
    ----------
    reading : ReadOptions
        Overrides of the guesses about the file.
    label : str, optional
        The class column. By default it is guessed.
    ignore : tuple of str
        Columns to exclude from the features.
    use : tuple of str
        Columns to learn from, even if they look like ids or dates.
    model : {"auto", "gaussian", "kernel", "correlated", "weighted"}
        The kind of model.
    kernel : tuple of str
        Numeric columns that get a kernel density in place of a normal one.
    priors : {"observed", "equal"} or dict
        The class priors, or a weight for each class.
    alpha : float
        The pseudo-count added to each category.
    var_smoothing : float
        The fraction of the pooled variance that is added to every variance.
    costs : dict
        The false-negative cost of each class. Classes that are not named cost 1.
    splits : Splits
        The folds or the holdout of an evaluation.
    group : str or False, optional
        The column that identifies a subject, whose rows stay in one fold. By default it is detected.
    group_copies : bool
        Whether identical rows stay in one fold, unless they are equal by chance.
    time : str, optional
        A date or number column. Evaluation then trains on earlier rows and tests on later ones.
    weight : str or False, optional
        The column that says how many times each row counts. By default it is detected.
    parents : dict
        For a categorical feature, the other one that its distribution is conditioned on.

    Examples
    --------
    >>> TableSpec(label="species", ignore=("year",)).replace_fields(alpha=0.5).alpha
    0.5
    """

    reading: ReadOptions = field(default_factory=ReadOptions)
    label: str | None = None
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    model: ModelKind = ModelKind.AUTO
    kernel: tuple[str, ...] = ()
    priors: Priors = "observed"
    alpha: float = 1.0
    var_smoothing: float = 0.0
    costs: dict[str, float] = field(default_factory=dict)
    splits: Splits = field(default_factory=Splits)
    group: str | bool | None = None
    group_copies: bool = True
    time: str | None = None
    weight: str | bool | None = None
    parents: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.model not in tuple(ModelKind):
            raise UserError(f"model must be one of {', '.join(ModelKind)}, got {self.model!r}.")
        for name, columns in {"ignore": self.ignore, "use": self.use, "kernel": self.kernel}.items():
            if isinstance(columns, str):
                raise UserError(f"{name} must be a list of column names, got {columns!r}.")
        for name, column in {"group": self.group, "weight": self.weight}.items():
            if column is True:
                raise UserError(f"{name} must be a column name, False or None, got True.")
        if not isinstance(self.parents, Mapping):
            raise UserError(f"parents must map each child column to its parent, got {self.parents!r}.")
        _check_non_negative("alpha", self.alpha)
        _check_non_negative("var_smoothing", self.var_smoothing)
        for name, cost in self.costs.items():
            _check_non_negative(f"The cost of “{name}”", cost)
            if cost == 0:
                raise UserError(f"The cost of “{name}” must be above 0, got 0.")
        self._check_priors()

    def replace_fields(self, **changes: Any) -> Self:
        """Return a copy with the fields in `changes` replaced."""
        return replace(self, **changes)

    def needs_refit_from(self, other: TableSpec) -> bool:
        """Return whether a model fitted with `other` must be refitted, rather than given new hyperparameters."""
        with_same_hyperparameters = self.replace_fields(
            priors=other.priors,
            alpha=other.alpha,
            var_smoothing=other.var_smoothing,
            costs=other.costs,
            splits=other.splits,
        )
        return with_same_hyperparameters != other

    def needs_preparation_from(self, other: TableSpec) -> bool:
        """Return whether a table prepared with `other` must be prepared again, since the columns' roles differ."""
        return self.replace_fields(model=other.model, kernel=other.kernel, parents=other.parents).needs_refit_from(
            other
        )

    def _check_priors(self) -> None:
        if isinstance(self.priors, Mapping):
            for name, weight in self.priors.items():
                _check_non_negative(f"The prior of “{name}”", weight)
            if not any(self.priors.values()):
                raise UserError(f"priors must have a weight above 0 for at least one class, got {self.priors}.")
        elif self.priors not in ("observed", "equal"):
            raise UserError(f"priors must be observed, equal or a weight for each class, got {self.priors!r}.")


def _check_non_negative(name: str, value: float) -> None:
    if not 0 <= value <= MAX_SETTING_VALUE:
        raise UserError(f"{name} must be a number from 0 to {MAX_SETTING_VALUE:g}, got {value}.")
