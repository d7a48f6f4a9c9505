"""The error that a user can fix."""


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
