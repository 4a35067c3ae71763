"""What no watch shows: the kinds that cannot be listed, and Volcano's kinds that vcweb ignores."""

from collections.abc import Iterator

import msgspec

from scheduler_core.doctor import blocker, warning
from scheduler_core.errors import NotFoundError, RefusedError
from scheduler_core.objects.kinds import OPTIONAL, WATCHED, WORKFLOWS, Kind
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Wire, decode
from scheduler_core.reporting.report import Finding
from vcweb.cluster.kubernetes.connection import Connection, Query, path_of
from vcweb.cluster.kubernetes.lists import served_version, version_to_read, watched
from vcweb.cluster.kubernetes.permissions import Permission


class _Version(Wire, frozen=True):
    group_version: str = ""


class _Group(Wire, frozen=True):
    name: str = ""
    preferred_version: _Version = _Version()


class _Resource(Wire, frozen=True):
    name: str = ""
    kind: str = ""


class _ListMetadata(Wire, frozen=True):
    remaining_item_count: int = 0


class _Reply(Wire, frozen=True):
    """Any of the three replies that are read here."""

    groups: tuple[_Group, ...] = ()
    resources: tuple[_Resource, ...] = ()
    items: list[msgspec.Raw] | None = None
    metadata: _ListMetadata = _ListMetadata()


def survey_kinds(connection: Connection) -> list[Finding]:
    """It only reads."""
    served = dict(_volcanos_kinds(connection))
    findings = [
        finding
        for kind in WATCHED
        if (finding := _of_watched(connection, kind, is_served=path_of(kind) in served))
    ]
    if any(each.subject == _subject(Kind.JOB) for each in findings):
        message = "No Job was examined, so it is not known whether Volcano could run them."
        findings.append(Finding("back", True, "NotExamined", _subject(Kind.JOB), message))
    ours = {path_of(kind) for kind in Kind}
    for path, title in served.items():
        if path not in ours and (finding := _of_other(connection, path, title)):
            findings.append(finding)
    return findings


def _volcanos_kinds(connection: Connection) -> Iterator[tuple[str, str]]:
    """The path and name of each kind that the cluster serves in one of Volcano's groups."""
    ours = {kind.api_version.partition("/")[0]: kind.api_version for kind in Kind}
    for group in _get(connection, "/apis").groups:
        if group.name.endswith(".volcano.sh"):
            root = f"/apis/{ours.get(group.name, group.preferred_version.group_version)}"
            try:
                resources = _get(connection, root).resources
            except NotFoundError:  # it has only another version
                continue
            yield from ((f"{root}/{r.name}", r.kind) for r in resources if "/" not in r.name)


def _of_watched(connection: Connection, kind: Kind, *, is_served: bool) -> Finding | None:
    subject = _subject(kind)
    if "volcano.sh/" in kind.api_version and not is_served:
        message = "Its CRD is missing; install the one in deploy/crds/."
        return None if kind in OPTIONAL else blocker("MissingKind", subject, message)
    try:
        _get(connection, *watched(kind, version_to_read(connection, kind)))
    except NotFoundError:
        return None if kind in OPTIONAL else blocker("MissingKind", subject, "It is not served.")
    except RefusedError:
        if kind in OPTIONAL and not served_version(connection, kind):
            return None
        report = warning if kind in OPTIONAL and kind not in WORKFLOWS else blocker
        message = (
            f"These credentials may not {Permission('list', kind)}, so none was examined; "
            "apply the role in deploy/ again."
        )
        return report("MissingPermission", subject, message)
    return None


def _subject(kind: Kind) -> str:
    return f"The kind {kind.title} ({kind.api_version})"


def _of_other(connection: Connection, path: str, title: str) -> Finding | None:
    try:
        page = _get(connection, path)
    except (NotFoundError, RefusedError):
        has = "These credentials may not list it, so the cluster may have some"
    else:
        if not page.items:
            return None
        has = (
            f"The cluster has {count(len(page.items) + page.metadata.remaining_item_count, title)}"
        )
    message = f"{has}. vcweb neither reads this kind nor keeps it up to date."
    return warning("OtherKind", f"The kind {title} ({'/'.join(path.split('/')[2:4])})", message)


def _get(connection: Connection, path: str, selector: Query | None = None) -> _Reply:
    return decode(connection.call("GET", path, query={"limit": 1, **(selector or {})}), _Reply)
