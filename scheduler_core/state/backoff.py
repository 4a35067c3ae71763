"""The pause that a gang takes when the cluster keeps refusing its binds."""

from dataclasses import dataclass

# Time for a refused bind to be tried again, and for a controller to replace a deleted pod.
GRACE_S = 30.0
FIRST_PAUSE_S = 60.0
LONGEST_PAUSE_S = 3600.0


@dataclass
class Backoff:
    """A gang's refused starts. It is forgotten once the gang has started whole."""

    message: str = ""  # the cluster's latest refusal
    refused_since: float | None = None  # in this try
    pause: float = 0.0  # the latest; each is twice the one before
    until: float | None = None  # the end of the pause that is under way

    def note_refusal(self, message: str, now: float) -> bool:
        """True if the refusals of this try have lasted past the grace."""
        self.message = message
        if self.refused_since is None:
            self.refused_since = now
        return now >= self.refused_since + GRACE_S

    def begin(self, now: float) -> float:
        """Start the next pause, and return its end."""
        self.pause = min(2 * self.pause or FIRST_PAUSE_S, LONGEST_PAUSE_S)
        self.refused_since, self.until = None, now + self.pause
        return self.until
