"""The arguments of the table commands. Each field of a `TableSpec` has an option, named after its stored key."""

import argparse
from pathlib import Path
from typing import Any

import msgspec

from nbgui.bayes.classifier import ModelKind
from nbgui.cli.arguments import Subparsers, make_integer_parser, parse_fraction
from nbgui.cli.overwrite import add_force_option
from nbgui.errors import UserError
from nbgui.serialization import Record
from nbgui.tables.read_options import SEPARATORS, ColumnType
from nbgui.tables.spec import TableSpec

TABLE_HELP = "CSV or other text, a workbook or another table format; - for standard input"


def add_table_commands(commands: Subparsers) -> None:
    """Add `evaluate`, `train`, `predict` and `report`."""
    evaluate = _add_training_command(commands, "evaluate", "score a model on unseen rows", "[--test TABLE] [--json]")
    evaluate.epilog = "To score a saved model: nbgui evaluate MODEL.json --test TABLE"
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    evaluate.add_argument(
        "--references", action="store_true", help="also score logistic regression and boosted trees on the same splits"
    )
    _add_split_options(evaluate)

    train = _add_training_command(commands, "train", "train a model on a table and save it", "-o MODEL.json")
    train.add_argument("-o", "--output", metavar="MODEL.json", type=Path, required=True)

    usage = "%(prog)s MODEL.json TABLE [-o OUT.csv] [options]"
    predict = commands.add_parser("predict", help="classify a table's rows with a saved model", usage=usage)
    predict.add_argument("model_path", metavar="MODEL.json", type=Path)
    predict.add_argument("table", metavar="TABLE", type=Path, help=TABLE_HELP)
    predict.add_argument("-o", "--output", metavar="OUT.csv", type=Path, help="or .xlsx; default: standard output")
    predict.add_argument(
        "--reasons", metavar="N", type=make_integer_parser(0), default=0, help="add each row's N strongest columns"
    )
    predict.add_argument("--raw-cells", action="store_true", help="do not put ' before cells that look like formulas")
    _add_cost_option(predict)

    report = _add_training_command(commands, "report", "write an HTML report on a table", "-o REPORT.html")
    report.add_argument("-o", "--output", metavar="REPORT.html", type=Path, required=True)
    report.add_argument(
        "--explain-row", metavar="N", type=make_integer_parser(1), help="include and explain this row, counted from 1"
    )
    _add_split_options(report)

    for command in (train, report, predict):
        add_force_option(command)
    for command in (evaluate, train, report):
        _add_column_options(command)
        _add_model_options(command)
    for command in (evaluate, train, report, predict):
        _add_reading_options(command)


def _add_training_command(commands: Subparsers, name: str, purpose: str, usage: str) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=purpose, usage=f"%(prog)s TABLE {usage} [options]")
    command.add_argument("table", metavar="TABLE", type=Path, help=f"{TABLE_HELP}; or a project, NAME.nbgui")
    return command


def _add_column_options(command: argparse.ArgumentParser) -> None:
    add_option = command.add_argument_group("columns", "A COLUMN is a name, or a number from 1.").add_argument
    add_option("--label", metavar="COLUMN", help="the class column")
    add_option("--ignore", metavar="COLUMN", action="append", help="exclude it from the features")
    add_option("--use", metavar="COLUMN", action="append", help="learn from it, even if it looks like an id or a date")
    add_option(
        "--type",
        metavar="COLUMN=TYPE",
        dest="types",
        action="append",
        type=_parse_column_type,
        help=", ".join(ColumnType),
    )
    add_option("--group", metavar="COLUMN", help="keep the rows of each of its values in one fold")
    add_option("--no-group", dest="group", action="store_const", const=False, help="do not look for such a column")
    add_option(
        "--group-copies", action=argparse.BooleanOptionalAction, help="keep identical rows in one fold (the default)"
    )
    add_option("--time", metavar="COLUMN", help="train on earlier rows and test on later ones")
    add_option("--weight", metavar="COLUMN", help="count each row as many times as its value there")
    add_option("--no-weight", dest="weight", action="store_const", const=False, help="count each row once")


def _add_model_options(command: argparse.ArgumentParser) -> None:
    add_option = command.add_argument_group("model").add_argument
    add_option("--model", type=str.lower, choices=[kind.value for kind in ModelKind], help="default: auto")
    add_option("--kernel", metavar="COLUMN", action="append", help="give this numeric column a kernel density")
    add_option(
        "--parent",
        metavar="CHILD=PARENT",
        dest="parents",
        action="append",
        type=_parse_parent,
        help="condition one categorical column on another",
    )
    add_option("--priors", type=str.lower, choices=["observed", "equal"], help="default: observed")
    add_option("--prior", metavar="CLASS=N", action="append", type=_parse_class_value, help="give one for each class")
    add_option("--alpha", metavar="N", type=float, help="the pseudo-count added to each category (default 1)")
    add_option(
        "--var-smoothing", metavar="N", type=float, help="the fraction of the pooled variance to add (default 0)"
    )
    _add_cost_option(command)


def _add_cost_option(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--cost",
        metavar="CLASS=N",
        dest="costs",
        action="append",
        type=_parse_class_value,
        help="the false-negative cost of that class (default 1); changes predictions, not probabilities",
    )


def _add_reading_options(command: argparse.ArgumentParser) -> None:
    add_option = command.add_argument_group("reading", "Each overrides one guess about the file.").add_argument
    boolean = argparse.BooleanOptionalAction
    add_option("--separator", metavar="CHARACTER", type=_parse_separator, help=f"or {', '.join(SEPARATORS.values())}")
    add_option("--header", action=boolean, help="whether the first row holds names")
    add_option("--encoding", metavar="NAME", help="such as cp1252 or shift_jis")
    add_option("--sheet", metavar="NAME", help="of a workbook: a name, or a number from 1")
    add_option("--decimal", metavar="MARK", choices=[".", ","], help="the decimal mark: . or ,")
    add_option("--date-order", type=str.lower, choices=["dmy", "mdy", "ymd"], help="how to read a date like 01/02/03")
    add_option("--skip-lines", metavar="N", type=make_integer_parser(0), help="lines above the header")
    add_option("--header-rows", metavar="N", type=make_integer_parser(1), help="the names, and any lines of units")
    add_option("--quote", metavar="CHARACTER", help="the quote character; --quote= if there is none")
    add_option("--keep-rows", action=boolean, help="read comments, totals and repeated headers as rows")
    add_option("--short-rows", action=boolean, help="whether a row may omit its last cells")
    add_option("--missing", metavar="WORD", action="append", help="a missing-value marker, in place of the usual ones")
    add_option("--no-missing", dest="missing", action="store_const", const=[], help="only an empty cell is missing")
    add_option("--column-missing", metavar="COLUMN=WORD", action="append", help="the same for one column")
    add_option("--keep-spellings", metavar="COLUMN", action="append", help="Aa and aa are two values there")
    add_option("--merge-spellings", metavar="COLUMN", action="append", help="Aa and aa are one value there")


def _add_split_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("evaluation")
    method = group.add_mutually_exclusive_group()
    method.add_argument("--folds", metavar="K", type=make_integer_parser(2), help="the number of folds (default 10)")
    method.add_argument("--holdout", metavar="FRACTION", type=parse_fraction, help="the fraction held out for testing")
    method.add_argument("--test", metavar="TABLE", type=Path, help="a separate file with the class column")
    group.add_argument("--repeats", metavar="N", type=make_integer_parser(1), help="how often to split (default 1)")
    group.add_argument("--seed", metavar="S", type=make_integer_parser(0), help="default: 0")


def apply_spec_options(options: argparse.Namespace, base: TableSpec) -> TableSpec:
    """Return `base` overridden by `options`. Options that can be repeated add to its entries."""
    values = {name: value for name, value in vars(options).items() if value is not None}
    if "prior" in values:
        if "priors" in values:
            raise UserError("Give either --priors or a --prior for each class, not both.")
        values["priors"] = dict(values["prior"])
    if "model" in values:
        values["model"] = ModelKind(values["model"])
    if "column_missing" in values:
        values["column_missing"] = _group_markers_by_column(values["column_missing"])
    if "folds" in values:
        values["holdout"] = None
    parents = values.get("parents", ())
    if conflicts := [child for child, parent in parents if parent != dict(parents)[child]]:
        raise UserError(f"A column can have only one parent, but --parent gives “{conflicts[0]}” several.")
    base = base.replace_fields(
        ignore=tuple(name for name in base.ignore if name not in [*values.get("use", ()), values.get("label")]),
        use=tuple(name for name in base.use if name not in values.get("ignore", ())),
        reading=_merge_values(base.reading, values),
        splits=_merge_values(base.splits, values),
    )
    return _merge_values(base, values)


def _merge_values[R: Record](record: R, values: dict[str, Any]) -> R:
    """Return `record` with the entries of `values` whose keys are among its stored keys."""
    changes = {}
    for field in msgspec.structs.fields(record):
        if field.encode_name not in values:
            continue
        current = getattr(record, field.name)
        value = values[field.encode_name]
        if field.encode_name == "missing":
            value = tuple(value)
        elif isinstance(current, tuple):
            value = (*current, *value)
        elif isinstance(current, dict) and field.encode_name != "priors":
            value = current | dict(value)
        changes[field.name] = value
    return msgspec.structs.replace(record, **changes)


def _group_markers_by_column(entries: list[str]) -> dict[str, tuple[str, ...]]:
    """Parse entries of the form COLUMN=WORD. A COLUMN alone has no missing-value marker."""
    markers: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        column, *marker = entry.rsplit("=", 1)
        markers[column] = (*markers.get(column, ()), *marker)
    return markers


def _parse_separator(text: str) -> str:
    characters = {name: character for character, name in SEPARATORS.items()} | {"\\t": "\t", "space": " "}
    character = characters.get(text.lower(), text)
    if len(character) != 1:
        raise argparse.ArgumentTypeError(f"expected one character, or {', '.join(SEPARATORS.values())}, got {text!r}")
    return character


def _parse_column_type(text: str) -> tuple[str, ColumnType]:
    column, _, type_name = text.rpartition("=")
    if not column or type_name.lower() not in tuple(ColumnType):
        raise argparse.ArgumentTypeError(f"expected COLUMN=TYPE with one of {', '.join(ColumnType)}, got {text!r}")
    return column, ColumnType(type_name.lower())


def _parse_parent(text: str) -> tuple[str, str]:
    child, _, parent = text.rpartition("=")
    if not child or not parent:
        raise argparse.ArgumentTypeError(f"expected CHILD=PARENT, such as x2=x1, got {text!r}")
    return child, parent


def _parse_class_value(text: str) -> tuple[str, float]:
    try:
        name, value = text.rsplit("=", 1)
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected CLASS=N, such as Yes=10, got {text!r}") from None
