"""Reports on their way to the mirror. It needs no Django, so scheduling can start before that."""

import threading

from scheduler_core.reporting.report import Report


class ReportBuffer:
    """Holds one report. Those that pile up are merged."""

    def __init__(self) -> None:
        self._waiting: Report | None = None
        self._closed = False
        self._condition = threading.Condition()

    def offer(self, report: Report) -> None:
        with self._condition:
            self._waiting = report.after(self._waiting) if self._waiting else report
            self._condition.notify_all()

    def put_back(self, report: Report) -> None:
        with self._condition:
            self._waiting = self._waiting.after(report) if self._waiting else report

    def take(self) -> Report | None:
        with self._condition:
            report, self._waiting = self._waiting, None
        return report

    def wait(self, seconds: float | None = None) -> bool:
        """For a report. False if none came, or the buffer has been closed."""
        with self._condition:
            self._condition.wait_for(lambda: self._waiting or self._closed, seconds)
            return bool(self._waiting) and not self._closed

    def close(self) -> None:
        with self._condition:
            self._closed = True
            self._condition.notify_all()
