"""A Job with its spec, from which its pods and other objects are made."""

from dataclasses import dataclass

from scheduler_core.admission.job_spec import JobSpec, Task
from scheduler_core.objects.job import Job
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import ROLE_KEY
from scheduler_core.objects.wire import Json

JOB_NAME_KEY = "volcano.sh/job-name"
JOB_NAMESPACE_KEY = "volcano.sh/job-namespace"
QUEUE_NAME_KEY = "volcano.sh/queue-name"


@dataclass(frozen=True)
class JobView:
    """What a Job's pods and other objects are made from."""

    job: Job
    spec: JobSpec

    @property
    def name(self) -> str:
        return self.job.metadata.name

    @property
    def labels(self) -> dict[str, str]:
        return {JOB_NAME_KEY: self.name, JOB_NAMESPACE_KEY: self.job.metadata.namespace}

    def labels_of(self, task: Task) -> dict[str, str]:
        return self.labels | {ROLE_KEY: task.name, QUEUE_NAME_KEY: self.spec.queue}

    def key(self, name: str) -> str:
        return f"{self.job.metadata.namespace}/{name}"

    def pod_name(self, task: Task, index: int) -> str:
        return f"{self.name}-{task.name}-{index}"

    def owned(self, kind: Kind, name: str, **fields: object) -> Json:
        document = kind.document(self.key(name), **fields)
        document["metadata"]["ownerReferences"] = [Kind.JOB.owner(self.name, self.job.metadata.uid)]
        return document
