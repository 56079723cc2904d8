"""The errors that the client raises."""


class WeirError(Exception):
    """Branch on `code`, such as `invalid-argument` or `unknown-rule`. The message is for people."""

    def __init__(self, code: str, message: str, retry_after_ms: int | None = None) -> None:
        super().__init__(code, message, retry_after_ms)
        self.code = code
        self.message = message
        self.retry_after_ms = retry_after_ms

    def __str__(self) -> str:
        return self.message


class RefusedError(WeirError):
    """A protected call was refused or timed out, or a `with` block got no permit. `code` is the reason."""
