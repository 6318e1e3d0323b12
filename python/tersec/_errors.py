"""Exceptions and warnings."""


class Error(Exception):
    """Anything that tersec refuses. `place` is the JSON path or line of the cause, where it has one."""

    def __init__(self, message: str, place: str | None = None) -> None:
        super().__init__(message)
        self.place = place


class InputError(Error, ValueError):
    """The request is malformed."""


class LimitError(InputError):
    """The input is past a stated limit of size or nesting."""


class UnsupportedError(Error):
    """The request is sound, but what was asked cannot be done with it."""


class BudgetError(Error):
    """No plan fits the token budget."""


class StateError(Error):
    """Stored state is damaged, or from a newer release."""


class SettingsError(Error, ValueError):
    """A setting, catalogue or rule is wrong or missing."""


class HelperError(Error):
    """A model file or an endpoint could not be used."""


class CompileWarning(UserWarning):
    """The request went on, but something about it deserves a look."""
