"""Mistakes that a user can mend. The command line shows these without a traceback."""


class UserError(Exception):
    """The message names the cause and the cure."""


class InputError(UserError):
    """An input is missing, or is not what it should be."""


class SettingError(UserError):
    """An option or a recipe's value cannot be used."""


class FolderError(UserError):
    """An output folder holds other work, or is in use."""
