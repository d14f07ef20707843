"""The arguments of `nbgui digits`."""

import argparse
from collections.abc import Callable
from pathlib import Path

from nbgui.cli.arguments import Subparsers, make_integer_parser
from nbgui.cli.overwrite import add_force_option
lazy from nbgui.cli import digit_commands

SHIPPED_MODEL_NAMES = ("textbook", "styles", "edges")
MAX_STYLE_COUNT = 500
MAX_EPOCH_COUNT = 100
MAX_ALPHA = 1e6
MAX_INTEGER = 2**31 - 1
MODEL_HELP = "textbook, styles, edges (the default) or a saved model"


def add_digit_commands(commands: Subparsers) -> None:
    """Add `digits` and its subcommands."""
    parser = commands.add_parser("digits", help="handwritten digits, and symbols of your own")
    actions = parser.add_subparsers(dest="action", required=True)
    _add_evaluate_arguments(actions.add_parser("evaluate", help="score a model on MNIST's test set, or on your images"))
    _add_read_arguments(actions.add_parser("read", help="read images of digits, numbers or your own symbols"))
    _add_train_arguments(actions.add_parser("train", help="train a model on your images, or rebuild the shipped ones"))


def run_digit_command(options: argparse.Namespace) -> int:
    """Run the subcommand that `options` names, and return its exit status."""
    if options.action == "read":
        return digit_commands.run_read_command(options)
    if options.action == "evaluate":
        digit_commands.run_evaluate_command(options)
    else:
        digit_commands.run_train_command(options)
    return 0


def _add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME", help=MODEL_HELP)
    _add_source_arguments(parser)
    methods = parser.add_mutually_exclusive_group()
    methods.add_argument(
        "--leave-one-out",
        action="store_true",
        help="classify each image with a model of the others (the default unless the classes are digits)",
    )
    methods.add_argument(
        "--leave-one-author-out",
        action="store_true",
        help="classify each author's images with a model of the other authors'",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    _add_setting_arguments(parser.add_argument_group("settings for cross-validation"))


def _add_read_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", metavar="IMAGE", type=Path, nargs="+", help="an image, or a directory of images")
    parser.add_argument("--model", metavar="NAME", help=MODEL_HELP)
    parser.add_argument("--no-taught", action="store_true", help="ignore the digits that you taught in the window")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_train_arguments(parser: argparse.ArgumentParser) -> None:
    _add_source_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="MODEL.npz, or a directory for shipped models")
    add_force_option(parser)
    parser.add_argument("--model", type=str.lower, choices=SHIPPED_MODEL_NAMES, help="whose settings to start from")

    settings = parser.add_argument_group("settings")
    _add_setting_arguments(settings)
    settings.add_argument(
        "--styles", metavar="N", type=_make_range_parser(1, MAX_STYLE_COUNT), help="the maximum templates per class"
    )
    settings.add_argument("--seed", metavar="S", type=_make_range_parser(0, MAX_INTEGER), help="default 0")

    dataset = parser.add_argument_group("without --from")
    dataset.add_argument("--mnist", metavar="DIRECTORY", type=Path, help="IDX files (default: the bundled MNIST)")
    dataset.add_argument("--pen", metavar="FILE", type=Path, nargs="+", action="extend", help="files of pen strokes")
    dataset.add_argument(
        "--parents",
        type=str.lower,
        choices=("none", "left", "above", "tree"),
        help="the pixel that each of Textbook's pixels depends on: a neighbor, or its parent in a Chow-Liu tree",
    )
    dataset.add_argument(
        "--passes", metavar="N", type=_make_range_parser(0, MAX_EPOCH_COUNT), help="epochs of tuning; 0 only counts"
    )
    dataset.add_argument(
        "--images", metavar="N", type=_make_range_parser(1, MAX_INTEGER), help="the number of training images"
    )
    dataset.add_argument(
        "--threshold", metavar="GRAY", type=_make_range_parser(1, 255), help="the gray level from which a pixel is on"
    )


def _add_source_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="sources",
        metavar="PATH",
        type=Path,
        nargs="+",
        action="extend",
        help="directories or zips with a subdirectory of images for each class",
    )
    parser.add_argument(
        "--class-level",
        metavar="N",
        type=int,
        nargs="+",
        default=(),
        help="the directory depth that names the class: 1 is directly below PATH, and -1 is the innermost",
    )


def _add_setting_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--alpha", "--smoothing", metavar="A", type=_parse_alpha, help="the smoothing, 0 or more")
    group.add_argument("--align", action=argparse.BooleanOptionalAction, help="normalize each image's size first")
    group.add_argument("--features", type=str.lower, choices=("pixels", "edges", "both"), help="what is counted")


def _make_range_parser(minimum: int, maximum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if (value := make_integer_parser(minimum)(text)) > maximum:
            raise argparse.ArgumentTypeError(f"expected at most {maximum}, got {text!r}")
        return value

    return parse_integer


def _parse_alpha(text: str) -> float:
    try:
        if 0 <= float(text) <= MAX_ALPHA:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0 to {MAX_ALPHA:,.0f}, got {text!r}")
