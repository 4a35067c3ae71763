"""Adds to each report what only the cluster can be asked, and logs what is wrong as it arises."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from msgspec.structs import replace

from scheduler_core.configuration import read_policy
from scheduler_core.doctor import warning
from scheduler_core.errors import ClusterError
from scheduler_core.objects.units import count
from scheduler_core.reporting.report import Alert, Finding, Report
from vcweb.cluster import Cluster, Survey

log = logging.getLogger(__name__)

SURVEY_EVERY_S = 60.0
MOST_FINDINGS = 200


class Surveyor:
    """Surveys the cluster on a thread of its own, so that no session waits for that."""

    def __init__(self, cluster: Cluster, *, scheduling: bool) -> None:
        self._cluster = cluster
        self._scheduling = scheduling
        self._survey = Survey()
        self._locking = Survey()
        self._volcano_alert = ""

    def complete(self, report: Report) -> Report:
        alert = report.alerts.get(Alert.VOLCANO_RUNNING, "")
        if alert and alert != self._volcano_alert:
            log.warning("%s", alert)
        self._volcano_alert, survey = alert, self._survey
        locking = self._lacking_to_lock(survey, report.configuration)
        return replace(
            report,
            warnings=[*report.warnings, *survey.warnings, *locking.warnings],
            missing_permissions=[*survey.missing_permissions, *locking.missing_permissions],
            findings=_first_of([*report.findings, *survey.findings]),
        )

    def look(self) -> None:
        try:
            survey = self._cluster.survey(scheduling=self._scheduling)
        except Exception as error:  # the last one stands
            unforeseen = not isinstance(error, ClusterError)
            log.warning("Could not survey the cluster: %s", error, exc_info=unforeseen)
            return
        for text in survey.warnings:
            if text not in self._survey.warnings:
                log.warning("%s", text)
        self._survey = survey

    @contextmanager
    def surveying(self) -> Iterator[None]:
        stopping = threading.Event()

        def run() -> None:
            self.look()
            while not stopping.wait(SURVEY_EVERY_S):
                self.look()

        threading.Thread(target=run, name="survey", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()

    def _lacking_to_lock(self, survey: Survey, configuration: str) -> Survey:
        """Nothing, unless the configuration in force takes the vGPU node lock."""
        locking = (survey.for_node_lock if _locks_nodes(configuration) else None) or Survey()
        for text in locking.warnings if locking != self._locking else ():
            log.warning("%s", text)
        self._locking = locking
        return locking


@lru_cache(maxsize=1)
def _locks_nodes(configuration: str) -> bool:
    if "NodeLockEnable" not in configuration:  # reading it would make every plugin again
        return False
    sharing = read_policy(configuration.encode()).card_sharing
    return bool(sharing) and sharing[0].locks_nodes


def _first_of(findings: list[Finding]) -> list[Finding]:
    findings.sort(key=lambda finding: finding.order)
    if not (left_out := findings[MOST_FINDINGS:]):
        return findings
    rest = warning("More", count(len(left_out), "more finding"), "`vcweb doctor` lists them all.")
    return [
        *findings[:MOST_FINDINGS],
        replace(rest, move=left_out[0].move, blocks=left_out[0].blocks),
    ]
