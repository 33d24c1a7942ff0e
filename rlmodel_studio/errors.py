"""The errors that users see."""

from os import PathLike


class StudioError(Exception):
    """Input that cannot be used. The message names the subject, the cause and the next step."""

    def __init__(self, subject: str | PathLike[str], cause: str, next_step: str) -> None:
        # All three go to the base class, so that the error survives pickling between processes.
        super().__init__(str(subject), cause, next_step)
        self.subject, self.cause, self.next_step = str(subject), cause, next_step

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause.rstrip('.')}. {self.next_step}"


class VerificationError(StudioError):
    """An export does not give the numbers that it should."""


def not_installed(module: str) -> StudioError:
    """For the headless install, which leaves the heavy packages out."""
    next_step = "Install the whole app, best in an environment of its own: run `pip install .` in its source folder."
    return StudioError(module.partition(".")[0], "this needs a package that is not installed", next_step)
