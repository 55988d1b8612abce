"""The errors that users see, without a traceback."""


class CongrueError(Exception):
    """A failure whose message is meant for the user."""

    exit_code = 2

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        return [str(self), *getattr(self, "__notes__", ())]


class InputError(CongrueError):
    """Bad input, with the place where it went wrong."""

    def __init__(self, cause: str, file: str = "<input>", line: int = 1, column: int = 1) -> None:
        super().__init__(cause, file, line, column)
        self.cause, self.file, self.line, self.column = cause, file, line, column

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: error: {self.cause}"

    @classmethod
    def at(cls, cause: str, file: str, text: str, offset: int) -> InputError:
        return cls(cause, file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def needs_extra(extra: str) -> str:
    return f"needs the '{extra}' extra: in Congrue's checkout, run pip install \".[{extra}]\""


def missing_extra(feature: str, extra: str) -> CongrueError:
    return CongrueError(f"error: {feature} {needs_extra(extra)}")


def did_you_mean(word: str, known: list[str] | tuple[str, ...]) -> str:
    """A suffix for an error message, empty when nothing is close."""
    from difflib import get_close_matches

    close = get_close_matches(word, known, n=1)
    return f"; did you mean '{close[0]}'?" if close else ""
