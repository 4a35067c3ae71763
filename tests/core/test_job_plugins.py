import json
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_pem_private_key,
)

from scheduler_core.objects.kinds import Kind
from tests.support.builders import command, job, node, task
from tests.support.jobs import JobWorld

WITH_INIT = {"initContainers": [{"name": "init", "image": "none"}]}


def run(plugins, *tasks):
    return JobWorld(node("n1"), job("j", *tasks, plugins=plugins))


def container(world, pod, field="containers"):
    return world.pod(pod)["spec"][field][0]


def env(world, pod, field="containers"):
    return {each["name"]: each.get("value") for each in container(world, pod, field).get("env", ())}


def secret(world):
    data = world.cluster.get(Kind.SECRET, "default/j-ssh")["data"]
    return {name: b64decode(value).decode() for name, value in data.items()}


def test_env_gives_every_container_its_index():
    world = run({"env": []}, task("w", 2, spec=WITH_INIT))
    assert (
        env(world, "j-w-1")
        == env(world, "j-w-1", "initContainers")
        == {"VC_TASK_INDEX": "1", "VK_TASK_INDEX": "1"}
    )


def test_svc_names_every_pod_and_admits_only_the_jobs_own():
    world = run(
        {"svc": []}, task("my-w", 2), task("fixed", 2, spec={"hostname": "h", "subdomain": "s"})
    )
    assert world.cluster.get(Kind.CONFIG_MAP, "default/j-svc")["data"] == {
        "my_w.host": "j-my-w-0.j\nj-my-w-1.j",
        "VC_MY_W_HOSTS": "j-my-w-0.j,j-my-w-1.j",
        "VC_MY_W_NUM": "2",
        "fixed.host": "h.s",
        "VC_FIXED_HOSTS": "h.s",
        "VC_FIXED_NUM": "1",
    }
    pod, service = world.pod("j-my-w-1"), world.cluster.get(Kind.SERVICE, "default/j")["spec"]
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"], service["clusterIP"]) == (
        "j-my-w-1",
        "j",
        "None",
    )
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    assert container(world, "j-my-w-1")["volumeMounts"][0]["mountPath"] == "/etc/volcano"
    assert "VC_FIXED_NUM" in env(world, "j-my-w-1")
    policy = world.cluster.get(Kind.NETWORK_POLICY, "default/j")["spec"]
    assert policy["ingress"] == [{"from": [{"podSelector": {"matchLabels": service["selector"]}}]}]


def test_svcs_flags():
    flags = [
        "--disable-network-policy",
        "-inject-hosts-env=false",
        "--publish-not-ready-addresses=True",
    ]
    world = run({"svc": flags}, task("w"))
    assert (world.names(Kind.NETWORK_POLICY), env(world, "j-w-0")) == ([], {})
    assert world.cluster.get(Kind.SERVICE, "default/j")["spec"]["publishNotReadyAddresses"]


def test_someone_elses_service_of_the_same_name_is_never_touched():
    theirs = Kind.SERVICE.document("default/j", spec={"clusterIP": "None"})
    world = JobWorld(node("n1"), theirs, job("j", task("w"), plugins={"svc": []}))
    assert any("is not this Job's" in event for event in world.events())
    assert world.add(command("TerminateJob", "j")).wait(30).names(Kind.SERVICE) == ["j"]


def test_ssh_gives_every_pod_one_matching_key_pair():
    world = run({"ssh": ["--ssh-port", "2222"]}, task("w", 2))
    files = secret(world)
    key = load_pem_private_key(files["id_rsa"].encode(), None)
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    assert (key.key_size, files["id_rsa.pub"].strip(), files["authorized_keys"].strip()) == (
        2048,
        public,
        public,
    )
    assert files["id_rsa"].startswith("-----BEGIN RSA")
    assert files["config"].endswith("Host j-w-1\n  HostName j-w-1.j\n  Port 2222\n")
    assert secret(world.restart()) == files


@pytest.mark.parametrize(("path", "mode"), [("/root/.ssh", 0o600), ("/home/me/.ssh", 0o644)])
def test_ssh_takes_a_path_and_keys_of_ones_own(path, mode):
    world = run(
        {"ssh": [f"--ssh-key-file-path={path}", "--ssh-private-key=a=", "--ssh-public-key=b"]},
        task("w"),
    )
    assert container(world, "j-w-0")["volumeMounts"] == [
        {"name": "j-ssh", "mountPath": path, "subPath": ".ssh"}
    ]
    assert (
        world.pod("j-w-0")["spec"]["volumes"][0]["secret"]["defaultMode"],
        secret(world)["id_rsa"],
    ) == (mode, "a=")


def test_mpi_tells_the_master_its_workers_and_brings_svc_and_ssh():
    world = run({"mpi": ["--master=boss"]}, task("boss"), task("worker", 2))
    assert env(world, "j-boss-0")["MPI_HOST"] == "j-worker-0.j,j-worker-1.j"
    assert "MPI_HOST" not in env(world, "j-worker-0")
    assert container(world, "j-worker-0")["ports"] == [{"name": "mpijob-port", "containerPort": 22}]
    assert (world.names(Kind.SERVICE), world.names(Kind.SECRET)) == (["j"], ["j-ssh"])


def test_pytorch_gives_each_pod_its_rank():
    world = run({"pytorch": ["--wait-master-enabled=true"]}, task("master"), task("worker", 2))
    expected = {
        "MASTER_ADDR": "j-master-0.j",
        "MASTER_PORT": "23456",
        "WORLD_SIZE": "3",
        "RANK": "2",
    }
    assert expected.items() <= env(world, "j-worker-1").items()
    assert env(world, "j-master-0")["RANK"] == "0"
    assert container(world, "j-worker-1", "initContainers")["command"][-3:] == [
        "j-master-0.j",
        "23456",
        "300",
    ]
    assert "RANK" not in env(run({"pytorch": []}, task("worker")), "j-worker-0")


def test_tensorflow_describes_the_cluster_unless_it_is_one_pod():
    world = run({"tensorflow": ["--ps=server", "--port=5"]}, task("server"), task("worker", 2))
    assert json.loads(env(world, "j-server-0")["TF_CONFIG"]) == {
        "cluster": {"ps": ["j-server-0.j:5"], "worker": ["j-worker-0.j:5", "j-worker-1.j:5"]},
        "task": {"type": "ps", "index": 0},
    }
    assert "TF_CONFIG" not in env(run({"tensorflow": []}, task("worker")), "j-worker-0")


def test_ray_starts_a_head_and_points_the_workers_at_it():
    world = run(
        {"ray": ["--headContainer=main", "--workerContainer=main"]}, task("head"), task("worker")
    )
    assert container(world, "j-head-0")["command"][2].startswith("ray start --head --block")
    assert (
        container(world, "j-worker-0")["command"][2]
        == "ray start --block --address=j-head-0.j:6379"
    )
    ports = world.cluster.get(Kind.SERVICE, "default/j-head-svc")["spec"]["ports"]
    assert {p["name"]: p["port"] for p in ports} == {
        "gcs": 6379,
        "dashboard": 8265,
        "client-server": 10001,
    }
