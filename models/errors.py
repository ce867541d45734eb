"""The one error that bad input raises."""


class InputError(ValueError):
    """The data, model or options cannot be used. The message names the cause and the fix."""
