"""The one exception that means "the input is wrong", as opposed to "Myna has a bug"."""


class InputError(ValueError):
    """Bad data, a bad option or a bad run folder. The message names the file and the cause."""
