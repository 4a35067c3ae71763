"""`vcweb replay`."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, TaskID

from scheduler_core.admission.manifests import Manifest
from scheduler_core.errors import InputError
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.hyper_node import Discovery, HyperNode
from scheduler_core.objects.kinds import NETWORK, Kind, kind_of, read, read_any_queue
from scheduler_core.objects.node import Node
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json, dig
from scheduler_core.replay.replayer import replay
from scheduler_core.replay.results import Result, Summary
from scheduler_core.replay.scenario import USUAL_MODEL_LABEL, Scenario, scenario_of_trace
from scheduler_core.replay.table import LARGEST_TRACE
from scheduler_core.replay.trace import MOST_GPUS, Row, read_trace
from scheduler_core.reporting.network import network_warnings
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.loading import load
from scheduler_core.state.cluster import ClusterState
from vcweb.cli.inputs import load_configuration, load_manifests, note, read_file
from vcweb.cli.tables import print_waits
from vcweb.cli.terminal import print_json
from vcweb.config.collector import collect_rarely

_MOST_FAULTS = 20
_READ = (Kind.NODE, Kind.QUEUE, *NETWORK)


def run(options: Namespace) -> None:
    policies = _policies(options.scheduler_confs)
    if options.report and (options.report.is_dir() or not options.report.parent.is_dir()):
        raise InputError(f"cannot write {options.report}; name a file in a folder that exists")
    labels = (policy.gpu_model_label for policy in policies.values())
    scenario = _scenario(options, next(filter(None, labels), USUAL_MODEL_LABEL))
    for text in (*scenario.notes, *(each for p in policies.values() for each in p.warnings)):
        note(text)
    collect_rarely()
    console, results = Console(stderr=True), {}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        for name, policy in policies.items():
            task = bar.add_task(escape(name), total=1)
            results[name] = replay(scenario, policy, partial(_move, bar, task))
    for name, result in results.items():
        for cause, jobs in list(result.never_started.items())[:_MOST_FAULTS]:
            note(f"Under {name}, {count(jobs, 'job')} never started: {cause}")
    if options.output == "json":
        each = {name: _to_json(result) for name, result in results.items()}
        document = next(iter(each.values())) | {"configurations": each}
        print_json(document)
    else:
        print_waits(results)
    if options.report:
        _write_report(options.report, Path(options.trace).name, results, scenario.notes)


def _move(bar: Progress, task: TaskID, part: float) -> None:
    bar.update(task, completed=part)


def _policies(files: Sequence[Path]) -> dict[str, Policy]:
    """By their file's name, or its path where that is needed to tell them apart."""
    names = [file.name for file in files]
    named = {file.name if names.count(file.name) == 1 else str(file): file for file in files}
    policies = {name: load_configuration(file).policy for name, file in named.items()}
    return policies or {"default": load_configuration(None).policy}


def _scenario(options: Namespace, model_label: str) -> Scenario:
    manifests, cluster = load_manifests(options.files), SimulatedCluster()
    used = [each for each in manifests if kind_of(each.document) in _READ]
    notes = load(cluster, list(map(_with_slots, used)))
    if others := len(manifests) - len(used):
        notes.append(
            f"A replay reads only nodes, queues and domains, so it skips {count(others, 'object')}."
        )
    nodes = [read(Kind.NODE, each) for each in cluster.items(Kind.NODE)]
    scenario = scenario_of_trace(
        _rows(options, notes),
        [node for node in nodes if isinstance(node, Node)],
        list(map(read_any_queue, cluster.items(Kind.QUEUE))),
        options.estimates,
        model_label,
    )
    network = _network(cluster, notes)
    if options.topology and not network:
        raise InputError(
            "--topology needs network domains; give -f some HyperNodes, or the ConfigMap that "
            "names their node labels"
        )
    notes += scenario.notes
    return scenario._replace(notes=notes, network=network, topology=options.topology)


def _network(cluster: SimulatedCluster, notes: list[str]) -> list[HyperNode | Discovery]:
    """The objects that give domains, or none if they give none."""
    state = ClusterState()
    cluster.watch(lambda change: state.apply(change, 0))()
    notes += network_warnings(state)
    sources = state.nodes.network
    if not state.nodes.view()[0].network.exists:
        return []
    return [*sources.hyper_nodes.values(), *sources.discoveries.values()]


def _with_slots(manifest: Manifest) -> Manifest:
    """The kubelet's 110 would cap a node that stands for a whole pool."""
    status = manifest.document.get("status")
    if isinstance(has := dig(status, "allocatable") or dig(status, "capacity"), dict):
        has.setdefault("pods", str(MOST_GPUS))
    return manifest


def _rows(options: Namespace, notes: list[str]) -> list[Row]:
    name, data = read_file(options.trace, LARGEST_TRACE)
    try:
        rows, faults, remarks = read_trace(
            data, options.columns, as_seconds=options.submit_as_seconds
        )
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if faults and not (options.skip_bad_rows and rows):
        advice = f"{count(len(faults), 'row')} cannot be read; mend them, or give --skip-bad-rows"
        raise InputError("\n".join(f"{name}: {each}" for each in (*faults[:_MOST_FAULTS], advice)))
    for fault in faults:
        note(f"{name}: skipped {fault}")
    notes += remarks + [f"Skipped {count(len(faults), 'bad row')}."] * bool(faults)
    if not rows:
        raise InputError(" ".join([f"{name} has no jobs below its header.", *remarks]))
    return rows


def _to_json(result: Result) -> Json:
    def figures(each: Summary) -> Json:
        return {
            "jobs": each.jobs,
            "finished": each.finished,
            "gpu_hours": each.hours,
            "wait_s": each.wait_s,
            "not_running_s": each.waited,
            "lost_gpu_hours": each.lost_hours,
        }

    return figures(result.overall) | {
        "by_queue": {name: figures(each) for name, each in result.by_queue.items()},
        "by_size": {size: figures(each) for size, each in result.by_size.items()},
        "by_model": {model: figures(each) for model, each in result.by_model.items()},
        "utilisation": result.utilisation,
        "evictions": result.evictions,
        "topology": result.topology,
    }


def _write_report(file: Path, title: str, results: dict[str, Result], notes: Sequence[str]) -> None:
    import django

    django.setup()
    from vcweb.dashboard.comparison import self_contained_page

    try:
        file.write_text(
            self_contained_page(title, results, notes), encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
