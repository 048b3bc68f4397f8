"""The exceptions that users see."""


class DriftwireError(Exception):
    """A problem that the user can fix. Its message is one line that names the cause."""


class InvalidOptionError(DriftwireError, ValueError):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name} is wrong: {self.problem}"
