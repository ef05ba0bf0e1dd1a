"""The error that every part raises for a user's mistake."""


class InputError(Exception):
    """Wrong usage or input. The message is one line that names the cause; commands exit with 2."""
