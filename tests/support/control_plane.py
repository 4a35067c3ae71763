"""A real etcd and kube-apiserver on loopback. No kubelet runs, nor any controller unasked."""

import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import yaml

from scheduler_core.admission.review import WORKLOADS
from scheduler_core.errors import ClusterError
from scheduler_core.objects.kinds import WORKFLOWS, Kind, kind_of
from scheduler_core.objects.wire import dig, key_of
from tests.support.builders import flatten
from tests.support.processes import REPOSITORY, eventually, free_port, process, require
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.connection import Connection, path_of

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
USERS = {"admin": "system:masters"} | dict.fromkeys(
    ("scheduler", "locker", "observer", "nobody", "released"), ""
)
_ROLES = {
    "scheduler": "deploy/scheduler-role.yaml",
    "observer": "deploy/observer-role.yaml",
    "released": "tests/releases/0.1.0/scheduler-role.yaml",
}
_MADE_BY_TESTS = (
    *(
        *WORKFLOWS,
        Kind.JOB,
        Kind.COMMAND,
        Kind.HYPER_NODE,
        Kind.POD,
        Kind.POD_GROUP,
        Kind.QUEUE,
        Kind.NODE,
        Kind.LEASE,
        Kind.EVENT,
    ),
    *(Kind.SERVICE, Kind.CONFIG_MAP, Kind.SECRET, Kind.NETWORK_POLICY, Kind.CLAIM),
    *(Kind.VOLUME, Kind.STORAGE_CLASS, Kind.DISRUPTION_BUDGET),
    *(Kind.CSI_DRIVER, Kind.CSI_NODE, Kind.STORAGE_CAPACITY),
    *(Kind.RESOURCE_CLAIM, Kind.CLAIM_TEMPLATE, Kind.RESOURCE_SLICE, Kind.DEVICE_CLASS),
)


def succeeds(call):
    with suppress(ClusterError):
        call()
        return True
    return False


class ControlPlane:
    def __init__(self, folder, store_url, flags):
        self._flags = flags
        self._folder, self._store_url, self._port = folder, store_url, free_port()
        self._tokens = {user: secrets.token_hex(16) for user in USERS}
        self.url, self.authority = f"https://127.0.0.1:{self._port}", folder / "certs/apiserver.crt"
        self._running, self.etcd = ExitStack(), ExitStack()
        lines = (f"{self._tokens[user]},{user},{user},{group}\n" for user, group in USERS.items())
        (folder / "tokens").write_text("".join(lines))
        subprocess.run(
            ["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True
        )

    def start(self):
        folder = self._folder
        flags = {
            "etcd-servers": self._store_url,
            "cert-dir": folder / "certs",
            "secure-port": self._port,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "token-auth-file": folder / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": "tests",
            "service-account-key-file": folder / "key",
            "service-account-signing-key-file": folder / "key",
            "service-cluster-ip-range": "10.96.0.0/16",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",  # as on OpenShift
        }
        argv = [
            "kube-apiserver",
            *(f"--{flag}={value}" for flag, value in (flags | self._flags).items()),
        ]
        self._running.enter_context(process(argv, folder / "apiserver.log"))
        eventually((folder / "certs/apiserver.key").exists)
        self.connection = Connection(self.kubeconfig("admin"))
        self.store = Kubernetes(self.connection)
        for path in ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"):
            eventually(lambda path=path: succeeds(lambda: self.connection.call("GET", path)), 120)

    def stop(self):
        self._running.close()

    @contextmanager
    def restored_afterwards(self):
        """etcd goes back to how it is now, under the running API server."""
        data, backup = self._folder / "etcd", self._folder / "backup"
        shutil.copytree(data, backup)
        yield
        self.etcd.close()
        shutil.rmtree(data)
        backup.rename(data)
        self.start_etcd()

    @contextmanager
    def controllers(self, *names):
        """Some of kube-controller-manager's."""
        require("kube-controller-manager", hint="`make tools` installs it from conda-forge")
        argv = ["kube-controller-manager", f"--kubeconfig={self.kubeconfig('admin')}"]
        argv += [f"--controllers={','.join(names)}", "--leader-elect=false", "--secure-port=0"]
        argv += ["--kube-api-qps=500"]
        with process(argv, self._folder / "controller-manager.log"):
            yield

    def kubeconfig(self, user):
        cluster = {"server": self.url, "certificate-authority": str(self.authority)}
        return write_kubeconfig(self._folder / f"{user}.kubeconfig", cluster, self._tokens[user])

    def kubeconfig_through(self, proxy, user):
        file = self._folder / f"{user}-{proxy.server_port}.kubeconfig"
        return write_kubeconfig(file, {"server": proxy.url}, self._tokens[user])

    def kubectl(self, *arguments, check=True):
        require("kubectl", hint="`make tools` installs it from conda-forge")
        argv = ["kubectl", "--kubeconfig", self.kubeconfig("admin"), *arguments]
        argv += ["--cache-dir", self._folder / "cache"]
        done = subprocess.run(argv, cwd=REPOSITORY, capture_output=True, text=True)
        assert not check or (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    def deploy(self, variant):
        """As the manual says. A warning fails it, such as one about pod security."""
        self.kubectl("apply", "-f", "deploy/crds/")
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self.kubectl("apply", "-k", f"deploy/{variant}")

    def token_of(self, account):
        if account not in self._tokens:
            asked = "create", "token", account, "--namespace=vcweb", "--duration=6h"
            self._tokens[account] = self.kubectl(*asked).strip()
        return self._tokens[account]

    def service_account(self, account):
        self.token_of(account)
        return self.kubeconfig(account)

    def define(self, crd):
        """Returns the path of the new kind's objects."""
        self.connection.call("POST", CRDS, crd)
        names, version = crd["spec"]["names"], crd["spec"]["versions"][0]["name"]
        path = f"/apis/{crd['spec']['group']}/{version}/{names['plural']}"
        eventually(lambda: succeeds(lambda: self.connection.call("GET", path)))
        return path

    def install(self, crds="*"):
        """The CRDs that we ship, and a role for each of the users that has one."""
        for file in sorted((REPOSITORY / "deploy/crds").iterdir()):
            if crds == "*" or file.stem in crds:
                self.define(yaml.safe_load(file.read_text()))
        for user, file in _ROLES.items():
            self._grant(user, file, name=user)
        for part in ("schedule", "node-lock"):
            self._grant("locker", f"deploy/{part}/role.yaml", name=f"locker-{part}")

    def _grant(self, user, file, name):
        role = next(yaml.safe_load_all((REPOSITORY / file).read_text()))
        self.connection.call("POST", f"{RBAC}/clusterroles", role | {"metadata": {"name": name}})
        binding = {
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        }
        self.connection.call("POST", f"{RBAC}/clusterrolebindings", binding)

    def add(self, *objects):
        for document in flatten(objects):
            self.store.create(kind_of(document), document)

    def clear(self, *kinds):
        for kind in kinds or (*WORKLOADS, *_MADE_BY_TESTS):
            for document in self.store.items(kind):
                if kind is Kind.LEASE or dig(document, "metadata", "namespace") in (
                    None,
                    "default",
                ):
                    self._remove(kind, document)

    def tend_pods(self):
        """Do what kubelets would: run bound pods, and end deleted ones."""
        for pod in self.store.items(Kind.POD):
            if "deletionTimestamp" in pod["metadata"]:
                self._remove(Kind.POD, pod)
            elif dig(pod, "spec", "nodeName") and pod["status"]["phase"] == "Pending":
                patch = {
                    "status": {
                        "phase": "Running",
                        "conditions": [{"type": "Ready", "status": "True"}],
                    }
                }
                with suppress(ClusterError):
                    self.store.patch(Kind.POD, key_of(pod), patch, status=True)

    def _remove(self, kind, document):
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        with suppress(ClusterError):
            if document["metadata"].get("finalizers"):
                self.store.patch(kind, key_of(document), {"metadata": {"finalizers": None}})
            self.connection.call("DELETE", path_of(kind, key_of(document)), options)

    def is_cached(self, kind):
        query = {"resourceVersion": "0", "labelSelector": "none=none"}
        return succeeds(lambda: self.connection.call("GET", path_of(kind), query=query))

    def bound(self):
        pods = self.store.items(Kind.POD)
        return sorted(pod["metadata"]["name"] for pod in pods if dig(pod, "spec", "nodeName"))

    def pod_conditions(self):
        """Of the pods that have been told why they wait, by name."""
        pods = (pod for pod in self.store.items(Kind.POD) if not dig(pod, "spec", "nodeName"))
        said = {pod["metadata"]["name"]: dig(pod, "status", "conditions") for pod in pods}
        return {name: conditions[0] for name, conditions in said.items() if conditions}

    def events(self, reason):
        return [each for each in self.store.items(Kind.EVENT) if each.get("reason") == reason]

    def remove(self, kind, key):
        self._remove(kind, self.store.get(kind, key))

    def status(self, kind, key):
        return self.store.get(kind, key).get("status", {})


def write_kubeconfig(file, cluster, token="none"):
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    file.write_text(yaml.safe_dump(config))
    return file


@contextmanager
def control_plane(folder, flags=None):
    """`flags` are more for the API server, by name."""
    require("etcd", "kube-apiserver", "openssl", hint="`make tools` installs them from conda-forge")
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = ["etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync"]
    etcd += ["--quota-backend-bytes=8000000000"]
    etcd += [f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]
    etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
    etcd += [f"--initial-cluster=default={peer}"]
    plane = ControlPlane(folder, client, flags or {})
    plane.start_etcd = lambda: plane.etcd.enter_context(process(etcd, folder / "etcd.log"))
    with plane.etcd:
        plane.start_etcd()
        try:
            plane.start()
            yield plane
        finally:
            plane.stop()
