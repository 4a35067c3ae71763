"""Failures whose text is written for the person who has to fix them."""


class InputError(ValueError):
    """Something that a person supplied cannot be used. Each line names one cause and its fix."""


class ClusterError(Exception):
    """The cluster did not do what was asked."""


class NotFoundError(ClusterError):
    """The object, or its whole kind, does not exist."""


class ConflictError(ClusterError):
    """The object exists already, or has changed since it was read."""


class RefusedError(ClusterError):
    """The cluster rejected the request, and would reject it again."""


class UnavailableError(ClusterError):
    """No answer, so a write may or may not have happened. Worth trying again."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
