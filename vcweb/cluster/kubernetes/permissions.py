"""The permissions that scheduling needs, and asking the cluster which of them are missing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scheduler_core.objects.kinds import DRA, OPTIONAL, WATCHED, WORKLOADS, Kind
from scheduler_core.objects.wire import decode, dig
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.cluster.kubernetes.lists import served_version
from vcweb.config.environment import discovery_config_map

_REVIEWS = "/apis/authorization.k8s.io/v1"


class Permission(NamedTuple):
    """A verb on a kind or one of its subresources."""

    verb: str
    kind: Kind
    subresource: str = ""
    without: str = ""  # what is lost without it; empty if scheduling cannot do without

    @property
    def group(self) -> str:
        return self.kind.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """As `kubectl auth can-i` takes it, such as `jobs.batch.volcano.sh/status`."""
        resource = ".".join(filter(None, (self.kind.plural, self.group)))
        return "/".join(filter(None, (resource, self.subresource)))

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


def _all(
    verbs: str, *kinds: Kind, subresource: str = "", without: str = ""
) -> Iterator[Permission]:
    return (
        Permission(verb, kind, subresource, without) for kind in kinds for verb in verbs.split()
    )


_NO_WORKFLOWS = "CronJobs and JobFlows make no Jobs"
_NO_CLAIMS = "Pods with ResourceClaims wait"
_CLAIMING = tuple(kind for kind in DRA if kind is not Kind.DEVICE_TAINT_RULE)
_WORKFLOWS = (Kind.CRON_JOB, Kind.JOB_FLOW, Kind.JOB_TEMPLATE)
_CSI = (Kind.CSI_DRIVER, Kind.CSI_NODE, Kind.STORAGE_CAPACITY)
_OWNERS = (Kind.JOB, Kind.CRON_JOB, Kind.JOB_FLOW, Kind.POD, *WORKLOADS)

# A test holds this to deploy/schedule/role.yaml.
SCHEDULING = (
    *_all("list watch", *(kind for kind in WATCHED if kind not in OPTIONAL)),
    *_all("get create patch delete", Kind.POD, Kind.CONFIG_MAP),
    *_all("get create delete", Kind.SERVICE, Kind.NETWORK_POLICY),
    *_all("get create patch", Kind.LEASE),
    *_all("create patch delete", Kind.POD_GROUP, Kind.QUEUE),
    *_all("create", Kind.EVENT, Kind.SECRET, Kind.CLAIM),
    *_all("patch", Kind.CLAIM, Kind.VOLUME),
    *_all("delete", Kind.JOB),
    *_all("create", Kind.POD, subresource="binding"),
    *_all("create", Kind.POD, subresource="eviction"),
    *_all("patch", Kind.POD, Kind.QUEUE, Kind.JOB, subresource="status"),
    *_all("list watch delete", Kind.COMMAND, without="Commands do nothing"),
    *_all("list watch", *_WORKFLOWS, without=_NO_WORKFLOWS),
    *_all("patch", *_WORKFLOWS, subresource="status", without=_NO_WORKFLOWS),
    *_all("create", Kind.JOB, without=_NO_WORKFLOWS),
    *_all("patch", Kind.JOB, without="Volcano would give Jobs new, empty claims after a move back"),
    *_all("list watch", Kind.HYPER_NODE, without="HyperNodes give no network domains"),
    *_all("patch", Kind.HYPER_NODE, subresource="status", without="HyperNodes get no nodeCount"),
    *_all("list watch", Kind.CONFIG_MAP, without="Node labels give no network domains"),
    *_all("list watch", *_CSI, without="Attach limits and storage capacity are not checked"),
    *_all("list watch", *_CLAIMING, without=_NO_CLAIMS),
    *_all("patch", Kind.RESOURCE_CLAIM, without=_NO_CLAIMS),
    *_all("patch", Kind.RESOURCE_CLAIM, subresource="status", without=_NO_CLAIMS),
    *_all(
        "update patch",
        Kind.RESOURCE_CLAIM,
        subresource="binding",
        without="From Kubernetes 1.36, no ResourceClaim can be allocated",
    ),
    *_all("list watch", Kind.DEVICE_TAINT_RULE, without="DeviceTaintRules taint no device"),
    *_all(
        "update",
        *_OWNERS,
        subresource="finalizers",
        without="A foreground deletion may not wait for what vcweb made",
    ),
)
# Whoever can patch a node can relabel it, so only deploy/node-lock/role.yaml grants these.
NODE_LOCK = tuple(
    _all("get patch", Kind.NODE, without="With deviceshare.NodeLockEnable, vGPU pods wait")
)


def missing(
    connection: Connection,
    permissions: Iterable[Permission],
    lease: str = "",
    service_account: str | None = None,
) -> list[Permission]:
    """Those that we, or the service account, lack. `lease` and the account are NAMESPACE/NAME.

    Nothing is lacking of an optional kind that the cluster does not serve.
    """
    denied = [each for each in permissions if not _allows(connection, each, lease, service_account)]
    optional = {each.kind for each in denied}.intersection(OPTIONAL)
    unserved = {kind for kind in optional if not served_version(connection, kind)}
    return [each for each in denied if each.kind not in unserved]


def lock_warnings(lacking: Iterable[Permission]) -> list[str]:
    """What to say if any of these is needed for the vGPU node lock."""
    advice = "Apply deploy/node-lock, or set the chart's value nodeLock."
    return [f"{each} {advice}" for each in by_effect(p for p in lacking if p in NODE_LOCK).values()]


def _allows(
    connection: Connection, permission: Permission, lease: str, service_account: str | None
) -> bool:
    verb, kind, subresource, _ = permission
    asked = {
        "verb": verb,
        "group": permission.group,
        "resource": kind.plural,
        "subresource": subresource,
    }
    if kind is Kind.LEASE:
        namespace, _, name = lease.partition("/")
        asked |= {"namespace": namespace, "name": "" if verb == "create" else name}
    if kind is Kind.CONFIG_MAP and verb in ("list", "watch"):
        asked["namespace"], _, asked["name"] = discovery_config_map().partition("/")
    spec: dict[str, object] = {"resourceAttributes": asked}
    reviews = "selfsubjectaccessreviews"
    if service_account:
        namespace, _, name = service_account.partition("/")
        accounts = "system:serviceaccounts"
        spec["user"] = f"system:serviceaccount:{namespace}:{name}"
        spec["groups"] = ["system:authenticated", accounts, f"{accounts}:{namespace}"]
        reviews = "subjectaccessreviews"
    reply = connection.call("POST", f"{_REVIEWS}/{reviews}", {"spec": spec})
    return bool(dig(decode(reply, dict), "status", "allowed"))


def by_effect(permissions: Iterable[Permission]) -> dict[str, str]:
    """For each thing that is lost, a sentence that names the permissions behind it."""
    verbs: dict[str, dict[str, list[str]]] = {}
    for each in permissions:
        verbs.setdefault(each.without, {}).setdefault(each.resource, []).append(each.verb)
    return {
        effect: f"{effect or 'Nothing is scheduled'}: vcweb may not {_in_words(by_resource)}."
        for effect, by_resource in verbs.items()
    }


def _in_words(verbs_by_resource: dict[str, list[str]]) -> str:
    resources: dict[str, list[str]] = {}
    for resource, verbs in verbs_by_resource.items():
        resources.setdefault(" or ".join(verbs), []).append(resource)
    return "; or ".join(f"{verbs} {', '.join(names)}" for verbs, names in resources.items())
