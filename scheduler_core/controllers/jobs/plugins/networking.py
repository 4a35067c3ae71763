"""`env` tells a pod its index. `svc` gives every pod a DNS name, and tells it the others'."""

from scheduler_core.admission.job_spec import Task
from scheduler_core.admission.templates import containers_of
from scheduler_core.controllers.jobs.plugins.base import Plugin, add_env, mount
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Ensure


class Env(Plugin):
    def equip(self, spec: Json, task: Task, index: int) -> None:
        add_env(containers_of(spec), {"VC_TASK_INDEX": index, "VK_TASK_INDEX": index})


class Svc(Plugin):
    @property
    def _config_map(self) -> str:
        return f"{self.blueprint.name}-svc"

    def objects(self) -> list[Ensure]:
        blueprint, data = self.blueprint, {}
        for task in blueprint.spec.tasks.values():
            hosts, (listed, number) = self.hosts(task), _variables(task)
            data[f"{task.name.replace('-', '_')}.host"] = "\n".join(hosts)
            data |= {listed: ",".join(hosts), number: str(len(hosts))}
        service = {
            "clusterIP": "None",
            "selector": blueprint.labels,
            "publishNotReadyAddresses": self.flags["publish-not-ready-addresses"],
        }
        documents = {
            Kind.CONFIG_MAP: blueprint.owned(Kind.CONFIG_MAP, self._config_map, data=data),
            Kind.SERVICE: blueprint.owned(Kind.SERVICE, blueprint.name, spec=service),
        }
        if not self.flags["disable-network-policy"]:
            own = {"podSelector": {"matchLabels": blueprint.labels}}
            policy = own | {"ingress": [{"from": [own]}], "policyTypes": ["Ingress"]}
            documents[Kind.NETWORK_POLICY] = blueprint.owned(
                Kind.NETWORK_POLICY, blueprint.name, spec=policy
            )
        return [Ensure(kind, document) for kind, document in documents.items()]

    def equip(self, spec: Json, task: Task, index: int) -> None:
        spec["hostname"] = spec.get("hostname") or self.blueprint.pod_name(task, index)
        spec["subdomain"] = spec.get("subdomain") or self.blueprint.name
        volume = {"name": self._config_map, "configMap": {"name": self._config_map}}
        mount(spec, containers_of(spec), volume, mountPath="/etc/volcano")
        if self.flags["inject-hosts-env"]:
            references = {
                name: {"valueFrom": {"configMapKeyRef": {"name": self._config_map, "key": name}}}
                for each in self.blueprint.spec.tasks.values()
                for name in _variables(each)
            }
            add_env(containers_of(spec), references)


def _variables(task: Task) -> tuple[str, str]:
    stem = f"VC_{task.name.replace('-', '_').upper()}"
    return f"{stem}_HOSTS", f"{stem}_NUM"
