"""The ways of stopping that end in a message rather than a traceback."""


class UserError(ValueError):
    """A mistake in what the user gave. The message names the cause and the mend."""


class RunError(RuntimeError):
    """A run that started and cannot go on. Its last good checkpoint is kept."""


class Interrupted(KeyboardInterrupt):
    """The user asked to stop, and the run has reached a point where its state is whole."""
