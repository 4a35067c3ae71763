"""Leader election on a Kubernetes Lease.

A Lease does not fence, so `epoch` is checked against our own clock before every write. Another
holder's Lease expires when it has stayed unchanged for its duration; its timestamps are not read.
"""

import os
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from django.conf import settings

from scheduler_core.errors import ClusterError, ConflictError, NotFoundError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Store

IDENTITY = f"{socket.gethostname()}_{os.getpid()}_{uuid.uuid4().hex[:8]}"
SCHEDULERS_LEASE = "vcweb-scheduler"
OBSERVERS_LEASE = "vcweb-observer"
LOOK_S = 0.5  # how often a standby looks at it


class Lease:
    def __init__(
        self,
        store: Store,
        namespace: str,
        identity: str,
        clock: Callable[[], float] = time.monotonic,
        name: str = SCHEDULERS_LEASE,
    ) -> None:
        self.holder = ""
        self._duration_s: int = settings.LEASE_SECONDS
        # In the proportions of Kubernetes' own components: 15, 10 and 2 seconds.
        self._renew_deadline_s = self._duration_s * 10 / 15
        self.renew_s = self._duration_s * 2 / 15
        self._store = store
        self._key = f"{namespace}/{name}"
        self._identity = identity
        self._clock = clock
        self._epochs = 0
        self._deadline = float("-inf")
        self._version = ""
        self._unchanged_since = 0.0

    @property
    def epoch(self) -> int | None:
        """A number for this unbroken spell of holding it, or None."""
        return self._epochs if self._clock() < self._deadline else None

    def hold(self) -> None:
        """Take or renew it, unless another holds it. May raise a `ClusterError`."""
        began = self._clock()
        try:
            written = self._claim(began)
        except ConflictError:
            return
        if written is None:
            self._deadline = float("-inf")
            return
        if self.epoch is None:
            self._epochs += 1
        self.holder, self._version = self._identity, written["metadata"]["resourceVersion"]
        self._deadline = began + self._renew_deadline_s

    def release(self) -> None:
        if self.epoch is not None:
            self._deadline = float("-inf")
            with suppress(ClusterError):  # then it expires by itself
                self._write({"holderIdentity": None})

    def _claim(self, now: float) -> Json | None:
        # The API server accepts exactly six decimals.
        moment = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = {"holderIdentity": self._identity, "leaseDurationSeconds": self._duration_s}
        try:
            lease = self._store.get(Kind.LEASE, self._key)
        except NotFoundError:
            spec = ours | {"acquireTime": moment, "renewTime": moment}
            return self._store.create(Kind.LEASE, Kind.LEASE.document(self._key, spec=spec))
        if (version := lease["metadata"]["resourceVersion"]) != self._version:
            self._version, self._unchanged_since = version, self._clock()
        spec = lease.get("spec", {})
        self.holder = spec.get("holderIdentity", "")
        if self.holder == self._identity:
            return self._write({"renewTime": moment})
        expires = self._unchanged_since + spec.get("leaseDurationSeconds", self._duration_s)
        if self.holder and now < expires:
            return None
        transitions = spec.get("leaseTransitions", 0) + 1
        return self._write(
            ours | {"acquireTime": moment, "renewTime": moment, "leaseTransitions": transitions}
        )

    def _write(self, spec: Json) -> Json:
        patch = {"metadata": {"resourceVersion": self._version}, "spec": spec}
        return self._store.patch(Kind.LEASE, self._key, patch)
