"""Puts objects into a cluster as Volcano's webhook and controllers leave them."""

import time

from scheduler_core.objects.kinds import Kind, kind_of
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import key_of
from tests.support.builders import cron_job, job_flow, job_template, node, on, with_metadata
from tests.support.storage import bound, claim, volume

GO_TEMPLATE = {
    "metadata": {"creationTimestamp": None},
    "spec": {
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}],
    },
}
# Each Job's phase, its version, and the phase and version of each of its two pods that exists.
JOBS = {
    "pending": ("Pending", 0, [("Pending", 0), ("Pending", 0)]),
    "running": ("Running", 0, [("Running", 0), ("Running", 0)]),
    "restarted": ("Running", 2, [("Running", 2), ("Running", 2)]),
    "resumed": ("Running", 3, [("Succeeded", 0), ("Running", 3)]),
    "restarting-a-pod": ("Restarting", 0, [("Running", 0)]),
    "restarting": ("Restarting", 1, []),
    "aborting": ("Aborting", 1, [("Succeeded", 0)]),
    "aborted": ("Aborted", 2, [("Succeeded", 0)]),
    "completing": ("Completing", 1, [("Succeeded", 0)]),
    "completed": ("Completed", 1, [("Succeeded", 0), ("Succeeded", 0)]),
    "terminating": ("Terminating", 1, []),
    "terminated": ("Terminated", 2, []),
    "failed": ("Failed", 1, [("Succeeded", 0), ("Failed", 0)]),
}
# Where each of them comes to rest.
SETTLED = {name: name.capitalize() for name in ("aborted", "completed", "terminated", "failed")} | {
    **dict.fromkeys(("pending", "running", "restarted", "resumed"), "Running"),
    **dict.fromkeys(("restarting-a-pod", "restarting"), "Running"),
    "aborting": "Aborted",
    "completing": "Completed",
    "terminating": "Terminated",
}


class Volcano:
    def __init__(self, store, now=None):
        self.store, self.now = store, now or time.time()
        self.earlier = to_timestamp(self.now - 3600)

    def put(self, document, status=None):
        stored = self.store.create(kind := kind_of(document), document)
        if status:
            self.store.patch(kind, key_of(stored), {"status": status}, status=True)
        return Kind.owner(kind, stored["metadata"]["name"], stored["metadata"]["uid"])

    def job(self, name, phase, version=0, pods=(), *, with_volume=False, **metadata):
        worker = {"name": "w", "replicas": 2, "minAvailable": 2, "maxRetry": 3}
        spec = {
            "queue": "default",
            "schedulerName": "volcano",
            "minAvailable": 2,
            "maxRetry": 9,
            "policies": on("PodEvicted", "RestartJob"),
            "tasks": [worker | {"template": GO_TEMPLATE}],
        }
        phases = [each for each, _ in pods]
        counts = {each: phases.count(each) for each in phases}
        status = {
            "state": {"phase": phase, "lastTransitionTime": self.earlier},
            "conditions": [{"status": phase, "lastTransitionTime": self.earlier}],
            "minAvailable": 2,
            "version": version,
            "retryCount": int(phase == "Restarting" or (phase == "Running" and version > 0)),
            "taskStatusCount": {"w": {"phase": counts}},
            **{each.lower(): number for each, number in counts.items()},
            **({"runningDuration": "59m59.123456789s"} if version else {}),
        }
        claim_name = f"{name}-pvc-8k2m4x7q1z9w"
        if with_volume:
            wanted = claim("", mode="ReadWriteMany")["spec"]
            spec["volumes"] = [
                {"mountPath": "/data", "volumeClaim": wanted, "volumeClaimName": claim_name}
            ]
            status["controlledResources"] = {f"volume-pvc-{claim_name}": claim_name}
        document = Kind.JOB.document(f"default/{name}", metadata=metadata, spec=spec)
        owner = self.put(document, status)
        if with_volume:
            self.put(volume(claim_name))
            made = bound(claim(claim_name, mode="ReadWriteMany", volumeName=claim_name))
            self.put(with_metadata(made, ownerReferences=[owner]))
        if {"Pending", "Running"} & set(phases):
            self._group(name, owner, "Inqueue" if phase == "Pending" else "Running")
        for index, (pod_phase, pod_version) in enumerate(pods):
            self._pod(name, owner, index, pod_phase, pod_version, with_volume and claim_name)
        return owner

    def _group(self, name, owner, phase):
        spec = {
            "minMember": 2,
            "minTaskMember": {"w": 2},
            "queue": "default",
            "minResources": {"count/pods": "2", "cpu": "2", "pods": "2", "requests.cpu": "2"},
        }
        key, metadata = f"default/{name}-{owner['uid']}", {"ownerReferences": [owner]}
        self.put(Kind.POD_GROUP.document(key, metadata=metadata, spec=spec), {"phase": phase})

    def _pod(self, name, owner, index, phase, version, claim_name):
        labels = {"volcano.sh/job-name": name, "volcano.sh/task-spec": "w"}
        notes = labels | {
            "scheduling.k8s.io/group-name": f"{name}-{owner['uid']}",
            "volcano.sh/job-version": str(version),
        }
        spec = GO_TEMPLATE["spec"] | {"schedulerName": "volcano"}
        if phase != "Pending":
            spec["nodeName"] = "n1"
        if claim_name:
            spec["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": claim_name}}]
        metadata = {"labels": labels, "annotations": notes, "ownerReferences": [owner]}
        document = Kind.POD.document(f"default/{name}-w-{index}", metadata=metadata, spec=spec)
        self.put(document, {"phase": phase})

    def everything(self):
        """Jobs in each phase, a CronJob in the middle of a run, and JobFlows in each phase."""
        self.put(node("n1"))
        for name, (phase, version, pods) in JOBS.items():
            self.job(name, phase, version, pods, with_volume=True)
        self._cron_job()
        for step in "ab":
            self.put(job_template(step))
        self._flow("midway", "Running", a="Gone", b="Running")
        self._flow("done", "Succeed", a="Gone", b="Gone")
        self._flow("broken", "Failed", a="Failed")
        self._flow("new", "Pending", a="Pending")

    def _cron_job(self):
        owner = self.put(cron_job("nightly", "@every 24h", concurrencyPolicy="Replace"))
        due = self.now // 60 * 60
        self.run, notes = (
            f"nightly-{int(due // 60)}",
            {"volcano.sh/cronjob-scheduled-timestamp": to_timestamp(due)},
        )
        run = self.job(self.run, *JOBS["running"], ownerReferences=[owner], annotations=notes)
        active = {field: run[field] for field in ("apiVersion", "kind", "name", "uid")}
        self.cron_status = {
            "active": [active | {"namespace": "default", "resourceVersion": "7"}],
            "lastScheduleTime": to_timestamp(due),
            "lastSuccessfulTime": self.earlier,
        }
        patch = {"status": self.cron_status}
        self.store.patch(Kind.CRON_JOB, "default/nightly", patch, status=True)

    def _flow(self, name, phase, **steps):
        """A step that is "Gone" has completed, and its Job has been deleted."""
        entries = [
            {
                "name": f"{name}-{step}",
                "state": state.replace("Gone", "Completed"),
                "startTimestamp": self.earlier,
            }
            for step, state in steps.items()
        ]
        status = {"state": {"phase": phase}, "jobStatusList": entries}
        owner = self.put(job_flow(name, a=[], b=["a"]), status)
        for step, state in steps.items():
            if state != "Gone":
                labels = {"volcano.sh/createdByJobTemplate": f"default.{step}"}
                self.job(
                    f"{name}-{step}", *JOBS[state.lower()], ownerReferences=[owner], labels=labels
                )

    def identities(self):
        """The UID of each Job, pod and claim, by kind and name."""
        return {
            (kind.title, each["metadata"]["name"]): each["metadata"]["uid"]
            for kind in (Kind.JOB, Kind.POD, Kind.CLAIM)
            for each in self.store.items(kind)
        }

    def phases(self, kind):
        found = self.store.items(kind)
        return {each["metadata"]["name"]: each["status"]["state"]["phase"] for each in found}

    def has_settled(self):
        return self.phases(Kind.JOB).items() >= SETTLED.items()

    def check_unharmed(self, before):
        """Nothing has gone, and nothing is new but the pods that two restarts were waiting for."""
        after = self.identities()
        assert after.items() >= before.items()
        new = {name for _, name in after.keys() - before.keys()}
        assert new == {"restarting-w-0", "restarting-w-1", "restarting-a-pod-w-1"}
        for name in new:
            (mounted,) = self.store.get(Kind.POD, f"default/{name}")["spec"]["volumes"]
            assert mounted["persistentVolumeClaim"]["claimName"] == f"{name[:-4]}-pvc-8k2m4x7q1z9w"
        assert self.store.get(Kind.CRON_JOB, "default/nightly")["status"] == self.cron_status
        flows = {"midway": "Running", "done": "Succeed", "broken": "Failed", "new": "Running"}
        assert self.phases(Kind.JOB_FLOW) == flows
