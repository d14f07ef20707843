"""The errors that are shown to users as a message, without a traceback."""


class UserError(ValueError):
    """A mistake in a file or a setting. The message names the cause and, where there is one, the remedy."""


EXPECTED_ERRORS = (UserError, OSError, MemoryError)


def describe_error(error: UserError | OSError | MemoryError) -> str:
    """Return a one-sentence message for one of the `EXPECTED_ERRORS`."""
    if isinstance(error, MemoryError):
        return "There is not enough memory for this."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
