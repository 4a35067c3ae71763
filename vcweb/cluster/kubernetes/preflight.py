"""What must be true of a cluster before vcweb starts on it. Each failure names its fix."""

import msgspec

from scheduler_core.errors import InputError, NotFoundError, RefusedError, UnavailableError
from scheduler_core.objects.kinds import OPTIONAL, WATCHED, Kind
from scheduler_core.objects.pod import VOLCANO_APPS
from scheduler_core.objects.wire import Json, decode, dig, key_of
from vcweb.cluster.kubernetes.connection import Connection, Query, path_of

_VOLCANO: Query = {
    "labelSelector": f"app in ({', '.join(VOLCANO_APPS)})",
    "resourceVersion": "0",
}


def check_cluster(connection: Connection, *, scheduling: bool) -> None:
    role = "scheduler" if scheduling else "observer"
    for kind in WATCHED:
        if kind not in OPTIONAL:
            _list(connection, kind, {"limit": 1}, role)
    # Volcano takes no Lease by default, so nothing else would keep the two of us apart.
    for pod in _list(connection, Kind.POD, _VOLCANO, role) if scheduling else ():
        conditions = dig(pod, "status", "conditions") or ()
        if any((c.get("type"), c.get("status")) == ("Ready", "True") for c in conditions):
            raise InputError(
                f"Volcano is running (pod {key_of(pod)}), and two of us would overfill nodes and "
                "restart Jobs twice; scale its Deployment to 0 first"
            )


def unreachable(error: UnavailableError) -> InputError:
    advice = "check the address in the kubeconfig, and that the cluster is up"
    if str(error).startswith("the credential plugin"):
        advice = "run it by hand to see why"
    elif "Missing Authority Key Identifier" in str(error):
        advice = "Python 3.13 and later reject its old CA; renew that, or use Python 3.12"
    elif "CERTIFICATE_VERIFY_FAILED" in str(error):
        advice = "check the certificate authority in the kubeconfig"
    return InputError(f"{error}; {advice}")


def _list(connection: Connection, kind: Kind, query: Query, role: str) -> list[Json]:
    try:
        reply = decode(connection.call("GET", path_of(kind), query=query), dict)
    except UnavailableError as error:
        raise unreachable(error) from None
    except (NotFoundError, msgspec.DecodeError):
        if "volcano.sh" in kind.api_version:
            raise InputError(
                f"the cluster has no {kind.title} CRD; install the CRDs with "
                "`kubectl apply -f deploy/crds/` from vcweb's source"
            ) from None
        raise InputError(
            f"{connection.host} is not a Kubernetes API server; check the kubeconfig's address"
        ) from None
    except RefusedError as error:
        raise InputError(
            f"the cluster will not list {kind.plural} ({error}); "
            f"use valid credentials that are bound to the role in deploy/{role}-role.yaml"
        ) from None
    return reply.get("items") or []
