"""Who vcweb is to a real API server, with a credential plugin or a kubeconfig that says `as`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler_core.errors import RefusedError, UnavailableError
from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, node, queue
from tests.support.control_plane import succeeds
from tests.support.credentials import Plugin, printing, user_of, with_user
from tests.support.processes import eventually, server
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.connection import Connection, path_of


@pytest.fixture
def plugin(plane, tmp_path):
    plugin, ours = Plugin(tmp_path), plane.kubeconfig("scheduler")
    plugin.token = user_of(ours)["token"]
    plugin.kubeconfig = with_user(ours, plugin.user, tmp_path / "kubeconfig")
    return plugin


def acting(plane, folder, fields):
    admin = plane.kubeconfig("admin")
    return Connection(with_user(admin, user_of(admin) | fields, folder / "kubeconfig"))


def who_is(connection):
    reply = connection.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return json.loads(reply)["status"]["userInfo"]


def test_after_a_plugin_fails_to_replace_a_revoked_token_it_is_asked_again(plugin):
    plugin.does(f"rm plugin; {printing({'token': 'revoked'})}")
    connection = Connection(plugin.kubeconfig)
    assert not succeeds(lambda: who_is(connection))
    plugin.issues(token=plugin.token)
    eventually(lambda: succeeds(lambda: who_is(connection)), 20)
    assert who_is(connection)["username"] == "scheduler"


def test_a_plugin_that_hangs_does_not_hold_a_hurried_request_for_ever(plugin):
    plugin.does(f"while [ ! -e go ]; do sleep 0.1; done; {printing({'token': plugin.token})}")
    with ThreadPoolExecutor() as threads:
        try:
            asked = threads.submit(lambda: Kubernetes(Connection(plugin.kubeconfig)).ping())
            with pytest.raises(UnavailableError, match="has not answered yet"):
                asked.result(15)
        finally:
            (plugin.folder / "go").touch()


def test_scheduling_goes_on_after_a_plugin_has_been_down(plane, plugin, tmp_path):
    plugin.issues(token=plugin.token, seconds=0)
    plane.add(node("n1"))
    flags = "--schedule", "--kubeconfig", plugin.kubeconfig, "--data-dir", tmp_path / "data"
    with server(tmp_path, "serve", *flags) as running:
        plugin.does("exit 1")
        eventually(lambda: "renew the Lease: the credential plugin" in running.output)
        plane.add(gang("g", 2, cpu=1))
        plugin.issues(token=plugin.token)
        eventually(lambda: len(plane.bound()) == 2)


def test_every_field_of_an_impersonation_reaches_the_server(plane, tmp_path):
    extra = {"example.org/why": ["a", "b"]}
    fields = {"as": "zoë", "as-uid": "7", "as-groups": ["x,y", "z"], "as-user-extra": extra}
    assert who_is(acting(plane, tmp_path, fields)) == {
        "username": "zoë",
        "uid": "7",
        "groups": ["x,y", "z", "system:authenticated"],
        "extra": extra,
    }


@pytest.mark.parametrize("request_", ["read", "watch", "write"])
def test_an_admin_who_acts_as_another_has_only_their_rights(plane, tmp_path, request_):
    def ask(connection):
        if request_ == "watch":
            with connection.stream(path_of(Kind.QUEUE), {"watch": "true"}, 5):
                return
        body = queue("ml") if request_ == "write" else None
        connection.call("POST" if body else "GET", path_of(Kind.QUEUE), body)

    with pytest.raises(RefusedError, match='User "nobody" cannot'):
        ask(acting(plane, tmp_path, {"as": "nobody"}))
    ask(acting(plane, tmp_path, {"as": "nobody", "as-groups": ["a", "system:masters"]}))
