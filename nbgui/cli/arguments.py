"""Argument types that several commands use."""

import argparse
from collections.abc import Callable

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]


def make_integer_parser(minimum: int) -> Callable[[str], int]:
    """Return an argument type for integers from `minimum` up."""

    def parse_integer(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"expected an integer from {minimum} up, got {text!r}")
        return int(text)

    return parse_integer


def parse_fraction(text: str) -> float:
    """Parse a number strictly between 0 and 1."""
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a fraction between 0 and 1, such as 0.3, got {text!r}")
