"""What a follower makes of an API server whose lists come from a cache that is out of date."""

import msgspec
import pytest

from scheduler_core.objects.kinds import Kind, read
from tests.support.builders import pod, with_metadata
from vcweb.cluster.kubernetes.connection import path_of
from vcweb.cluster.kubernetes.versions import Versions, WentBackError


class Cached:
    stored = "500"

    def call(self, method, path, query):
        version = self.stored if path.endswith("/p") else "500"
        return msgspec.json.encode({"metadata": {"resourceVersion": version}})


def test_an_object_that_stays_unlike_its_last_event_shows_that_the_versions_went_back():
    versions = Versions(server := Cached(), Kind.POD)
    listed = [read(Kind.POD, with_metadata(pod("p"), resourceVersion="500"))]
    versions.note_list(listed)
    versions.check("500")
    server.stored = "200"
    versions.check("500")  # its event may be on the way
    for _ in range(2):
        with pytest.raises(WentBackError):
            versions.check("500")
        versions.note_list(listed)


def test_a_slash_in_a_name_stays_in_the_name():
    assert path_of(Kind.POD, "a/../b") == "/api/v1/namespaces/a/pods/..%2Fb"
