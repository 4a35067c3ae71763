import json
import socket

import pytest
import yaml

from tests.support.builders import factor, flatten, gang, node, queue
from tests.support.control_plane import write_kubeconfig
from tests.support.processes import REPOSITORY, eventually, free_port, server, vcweb

EXAMPLE = REPOSITORY / "examples/two-teams.yaml"


def as_yaml(*objects):
    return yaml.safe_dump_all(flatten(objects))


def one_line(done, status=1):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    return done.stderr


def test_simulate_prints_json_from_files_folders_and_standard_input(tmp_path):
    (tmp_path / "nodes.yml").write_text(as_yaml(node("n1", cpu=10)))
    (tmp_path / "notes.txt").write_text("not a manifest")
    (tmp_path / "conf").write_bytes(factor(0.5))
    groups = as_yaml(
        gang("a", cpu=6), gang("b", 2, cpu="1500m", queue="q"), queue("q", capability={"cpu": 2})
    )
    done = vcweb(
        "simulate",
        "-f",
        tmp_path,
        "-f",
        "-",
        "--scheduler-conf",
        tmp_path / "conf",
        "-o",
        "json",
        stdin=groups,
    )
    result = json.loads(done.stdout)
    assert result["pods"] == {"default/a-w-0": "n1", "default/b-w-0": None, "default/b-w-1": None}
    assert result["pod_groups"]["default/b"]["cause"]["code"] == "QueueCapability"
    two, three = {"cpu": 2}, {"cpu": 3}
    figures = {"deserved": two, "allocated": {}, "inqueue": {}, "pending": three, "capability": two}
    assert result["queues"]["q"] == figures | {"budget": None}
    assert (result["overcommit"]["factor"], result["overcommit"]["budget"]["cpu"]) == (1.2, 12)
    assert (result["evicted"], set(result["timing"])) == ([], {"load_s", "first_session_s"})
    assert "overcommit-factor is 0.5" in done.stderr


def test_simulate_prints_tables_by_default():
    printed = vcweb("simulate", "-f", EXAMPLE).stdout
    assert "Queue product may hold 4 GPUs" in printed
    assert printed.endswith("4 of 5 pods placed; 1 of 3 pod groups waiting.\n")


@pytest.mark.parametrize(
    ("stdin", "said"),
    [
        (as_yaml(node("n1", memory="8 GB")), "write 8Gi"),
        ("a: [", "not valid YAML"),
        ("", "no objects"),
    ],
)
def test_bad_manifests_get_one_line(stdin, said):
    assert said in one_line(vcweb("simulate", "-f", "-", stdin=stdin))


@pytest.mark.parametrize(
    "command", [["simulate", "-f", EXAMPLE], ["demo"], ["serve", "--schedule"]]
)
def test_a_misspelt_plugin_gets_one_line(tmp_path, command):
    (tmp_path / "conf").write_text("actions: allocate\ntiers: [{plugins: [{name: gnag}]}]")
    assert "did you mean gang?" in one_line(vcweb(*command, "--scheduler-conf", tmp_path / "conf"))


def test_a_port_in_use_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use; give another --port" in one_line(
            vcweb("demo", "--port", taken.getsockname()[1])
        )


def test_an_unreachable_cluster_and_a_broken_kubeconfig_get_one_line_each(tmp_path):
    def serve(kubeconfig):
        flags = ["--kubeconfig", kubeconfig, "--data-dir", tmp_path / "data", "--port", free_port()]
        return one_line(vcweb("serve", "--schedule", *flags))

    closed = write_kubeconfig(tmp_path / "closed", {"server": f"https://127.0.0.1:{free_port()}"})
    assert "(Connection refused); check the address" in serve(closed)
    (tmp_path / "broken").write_text("token: [hunter2")
    assert "hunter2" not in serve(tmp_path / "broken")
    assert "--kubeconfig" in serve(tmp_path / "missing")


@pytest.mark.parametrize("arguments", [[], ["simulate"], ["demo", "--port", "http"], ["shedule"]])
def test_wrong_usage_exits_with_2(arguments):
    assert vcweb(*arguments).returncode == 2


def test_a_demo_with_a_data_folder_keeps_its_cluster_and_shows_the_password_once(tmp_path):
    data = tmp_path / "data"
    assert "start `vcweb serve`" in one_line(vcweb("token", "admin", "--data-dir", data))
    with server(tmp_path, "demo", "--data-dir", data, "-f", EXAMPLE) as first:
        assert first.password
        (token,) = vcweb("token", "admin", "--data-dir", data).stdout.splitlines()
        assert "no active user" in one_line(vcweb("token", "ghost", "--data-dir", data))
        assert "another vcweb" in one_line(vcweb("demo", "--data-dir", data, "--port", free_port()))
        assert (
            first.request("PATCH", "/api/v1/queues/product/", token, json={"weight": 7}).status
            == 200
        )
    with server(tmp_path, "demo", "--data-dir", data) as second:
        assert "password" not in second.output
        product = second.request("GET", "/api/v1/queues/product/", token).json()
        assert (product["weight"], product["status"]["allocated"]["nvidia.com/gpu"]) == (7, 4)
    kubeconfig = write_kubeconfig(tmp_path / "kube", {"server": f"https://127.0.0.1:{free_port()}"})
    serve = [
        "serve",
        "--schedule",
        "--kubeconfig",
        kubeconfig,
        "--data-dir",
        data,
        "--port",
        free_port(),
    ]
    assert "belongs to `vcweb demo`" in one_line(vcweb(*serve))
    assert {file.stat().st_mode & 0o077 for file in (data, data / "secret-key")} == {0}


@pytest.mark.slow
def test_in_the_demo_jobs_finish_and_others_arrive(tmp_path):
    with server(tmp_path, "demo", "--data-dir", tmp_path / "data") as demo:
        token = vcweb("token", "admin", "--data-dir", tmp_path / "data").stdout.strip()

        def count(query):
            return demo.request("GET", f"/api/v1/jobs/?{query}", token).json()["count"]

        at_first = count("")
        assert eventually(lambda: count("phase=Completed") and count("") > at_first, 120)


def test_simulate_lists_the_pods_that_the_example_loan_costs():
    files = (
        "-f",
        EXAMPLE.with_name("loan.yaml"),
        "--scheduler-conf",
        EXAMPLE.with_name("reclaim.conf"),
    )
    result = json.loads(vcweb("simulate", *files, "-o", "json").stdout)
    assert result["evicted"] == ["default/sweep-0"]
    assert result["pods"] == {"default/pretrain-worker-0": "gpu-1", "default/sweep-1": "gpu-2"}
