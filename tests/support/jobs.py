"""A `World` in which to watch one Job, named j unless another is asked for."""

from collections import Counter

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import ROLE_KEY
from scheduler_core.objects.wire import dig
from tests.support.world import World


class JobWorld(World):
    def job_status(self, name="j"):
        return self.cluster.get(Kind.JOB, f"default/{name}").get("status", {})

    @property
    def phase(self):
        return self.job_status()["state"]["phase"]

    def own_pods(self, name="j"):
        pods = self.cluster.items(Kind.POD)
        return [
            pod for pod in pods if dig(pod, "metadata", "labels", "volcano.sh/job-name") == name
        ]

    def tasks(self, name="j", phase="Running"):
        """Its pods in a phase, by task."""
        pods = (pod for pod in self.own_pods(name) if dig(pod, "status", "phase") == phase)
        return dict(Counter(pod["metadata"]["labels"][ROLE_KEY] for pod in pods))

    @property
    def uids(self):
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in self.own_pods()}

    def pod(self, name):
        return self.cluster.get(Kind.POD, f"default/{name}")

    def job_group(self, name="j"):
        return self.report.groups[self.report.jobs[f"default/{name}"].pod_group]

    def end(self, *pods, code=0):
        state = {"terminated": {"exitCode": code}}
        status = {"phase": "Failed" if code else "Succeeded"}
        for name in pods:
            patch = {"status": status | {"containerStatuses": [{"name": "main", "state": state}]}}
            self.cluster.patch(Kind.POD, f"default/{name}", patch, status=True)
        return self.settle()

    def edit(self, document):
        return self.patch(Kind.JOB, "default/j", spec=document["spec"])

    def names(self, kind):
        return [each["metadata"]["name"] for each in self.cluster.items(kind)]

    def events(self, kind="Warning"):
        listed = self.cluster.items(Kind.EVENT)
        about_jobs = (
            e for e in listed if e["involvedObject"]["kind"] == "Job" and e["type"] == kind
        )
        return [f"{each['reason']}: {each['message']}" for each in about_jobs]


class SlowKubelets(JobWorld):
    """Bound pods run, and are ready only when told."""

    def _create(self, objects):
        start = self.cluster._start

        def not_ready(key, pod):
            started = start(key, pod)
            return started | {"status": {"phase": started["status"]["phase"]}}

        self.cluster.__dict__.setdefault("_start", not_ready)
        super()._create(objects)

    def ready(self, *pods):
        for name in pods:
            status = {"conditions": [{"type": "Ready", "status": "True"}]}
            self.cluster.patch(Kind.POD, f"default/{name}", {"status": status}, status=True)
        return self.settle()
