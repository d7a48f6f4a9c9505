"""The error that a user can fix, and how it is shown."""

import sys
from types import TracebackType


class InputError(ValueError):
    """A file or setting that cannot be used. The text names it and gives the cause."""


class Implausible(InputError):
    """A scan was read, but its mask or alignment cannot be trusted."""


def one_line(error: BaseException) -> str:
    """The cause of ``error`` on one line, without the layers that MONAI wraps around it."""
    error = root_cause(error)
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {text}"


def root_cause(error: BaseException) -> BaseException:
    """The outermost ``InputError`` in a chain of errors, or else the innermost error."""
    while not isinstance(error, InputError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """A ``sys.excepthook`` that gives faults in the input or the disk as plain lines, and bugs as tracebacks."""
    cause = root_cause(error)
    if isinstance(cause, InputError | OSError):
        print(*(f"error: {line}" for line in str(cause).splitlines()), sep="\n", file=sys.stderr)
    elif not isinstance(error, KeyboardInterrupt):
        sys.__excepthook__(kind, error, trace)
