import heapq
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.configuration import read_policy
from scheduler_core.objects.kinds import Kind, read, read_any_queue
from scheduler_core.objects.quantity import GPU
from scheduler_core.replay.replayer import replay
from scheduler_core.replay.scenario import scenario_of_trace
from scheduler_core.replay.trace import Row, read_trace
from scheduler_core.simulation.cluster import RUN_SECONDS_KEY
from tests.support.builders import HOUR, NOW, conf, flatten, gang, node, nodes, queue, taint
from tests.support.gpu_models import by_model, two_models
from tests.support.quotas import budget, each_owner, only
from tests.support.world import World


def scenario(jobs, machines, queues=(), estimates=None):
    rows = [Row(*each, *("", 0)[len(each) - 3 :]) for each in jobs]
    records = [read(Kind.NODE, each) for each in machines], [read(Kind.QUEUE, q) for q in queues]
    return scenario_of_trace(rows, *records, estimates)


def play(*about, configuration=conf(), **options):  # noqa: B008
    return replay(scenario(*about, **options), read_policy(configuration))


@given(st.integers(0, 2**32))
def test_one_pool_in_order_gives_what_plain_arithmetic_gives(seed):
    dice = random.Random(seed)
    jobs = [
        (dice.randrange(20) * 10, dice.randrange(9) * 10, dice.randint(1, 8)) for _ in range(40)
    ]
    free, now, ends, waits = 8, 0, [], []
    for submit, duration, gpus in sorted(jobs, key=lambda job: job[0]):
        now = max(now, submit)
        while free < gpus:
            end, freed = heapq.heappop(ends)
            now, free = max(now, end), free + freed
        free -= gpus
        heapq.heappush(ends, (now + duration, gpus))
        waits.append(now - submit)
    got = play(jobs, nodes(1, gpu=8), [queue("default", dequeueStrategy="fifo")]).overall
    assert (got.finished, got.wait_s.max) == (40, max(waits))
    assert got.wait_s.mean == pytest.approx(sum(waits) / 40)
    assert got.hours == pytest.approx(sum(d * g for _, d, g in jobs) / 3600, abs=1e-6)


@given(st.integers(0, 2**32))
def test_it_starts_jobs_when_the_whole_simulated_cluster_does(seed):
    dice, configuration = random.Random(seed), conf(gather_after="330s")  # no two events coincide
    jobs = [
        (NOW + 60 * n, dice.randint(1, 20) * 61, dice.choice([1, 2, 4, 8]), dice.choice("ab"))
        for n in range(12)
    ]
    cluster = nodes(2, gpu=4), [queue("a"), queue("b", weight=2)]
    world = World(*cluster, conf=configuration)
    for n, (submit, duration, gpus, name) in enumerate(jobs):
        runs, pods = {RUN_SECONDS_KEY: str(duration)}, max(gpus // 4, 1)
        world.add(
            gang(f"j{n:02}", pods, queue=name, age=NOW - submit, annotations=runs, gpu=gpus // pods)
        )
        world.wait(60)
    waits = [group.started - group.created for group in world.wait(5 * HOUR).report.groups.values()]
    got = play(jobs, *cluster, configuration=configuration).overall.wait_s
    assert (got.mean, got.max) == (pytest.approx(sum(waits) / 12), max(waits))


@pytest.mark.parametrize(
    ("gpus", "sizes", "pods"),
    [
        (8, [8], {8: 1}),
        (20, [8, 8, 8], {8: 2, 4: 1}),
        (15, [8, 4, 3], {8: 1, 4: 1, 3: 1}),
        (0, [8], {0: 1}),
    ],
)
def test_a_job_of_more_gpus_than_a_node_has_becomes_a_gang(gpus, sizes, pods):
    machines = [
        node(f"n{i}", gpu=size, taints=[taint(GPU)] * bool(gpus)) for i, size in enumerate(sizes)
    ]
    (job,) = scenario([(0, 1, gpus)], machines).jobs
    assert {shape.requests.get(GPU, 0) / 1000: number for shape, number in job.parts} == pods
    assert play([(0, 1, gpus)], machines).overall.finished == 1


def test_a_job_that_can_never_start_is_counted_with_its_cause_and_holds_up_none():
    remembering = conf(proportion={"arguments": {"usage-half-life": "24h"}})
    result = play([(0, 60, 9), (1, 60, 8)], nodes(1, gpu=8), configuration=remembering)
    ((cause, jobs),) = result.never_started.items()
    assert (result.overall.jobs, result.overall.finished, jobs) == (2, 1, 1)
    assert "even if every node were empty" in cause


def test_queues_are_matched_as_people_spell_them_and_the_rest_are_added_with_a_note():
    jobs = [(0, 1, 1, name) for name in ("Team_A", "new", "NEW", "", "root")]
    made = scenario(jobs, nodes(1, gpu=8), [queue("team-a")])
    assert [job.queue for job in made.jobs] == ["team-a", "new", "new", "default", "default"]
    assert made.notes[-1] == "Added 1 queue with the weight 1: new."


def test_an_evicted_job_starts_over_and_its_wait_is_until_its_first_start():
    jobs = [(0, 2 * HOUR, 4, "a"), (0, 2 * HOUR, 4, "a"), (HOUR, HOUR, 4, "b")]
    result = play(jobs, nodes(1, gpu=8), configuration=conf("enqueue, allocate, reclaim"))
    assert (result.evictions, result.lost_hours, result.overall.wait_s.max) == (1, 4, 0)
    assert (result.overall.hours, result.utilisation) == (20, 24 / 32)
    assert (result.overall.waited.max, result.by_queue["a"].lost_hours) == (HOUR, 4)


def test_stated_run_times_let_a_short_job_use_held_room():
    jobs = [(0, 10 * HOUR, 4), (1, HOUR, 8), (HOUR, HOUR, 1)]
    options = {"configuration": conf(gather_after="10m")}
    waits = [
        play(jobs, nodes(1, gpu=8), estimates=f, **options).by_size["1"].wait_s.max
        for f in (None, 1)
    ]
    assert waits == [10 * HOUR, 0]


@pytest.mark.parametrize(("half_life", "fair"), [("168h", True), ("0s", False)])
def test_two_queues_whose_jobs_each_need_the_whole_cluster_get_equal_hours(half_life, fair):
    jobs = [(0, 10 * HOUR, 16, "long")] * 100 + [(0, HOUR, 16, "short")] * 1000
    configuration = conf(proportion={"arguments": {"usage-half-life": half_life}})
    result = play(jobs, nodes(2, gpu=8), configuration=configuration)
    both_wait = sum(moment < 1000 * HOUR for moment in result.moments)
    long, short = (sum(result.curves[name].allocated[:both_wait]) for name in ("long", "short"))
    assert (abs(long - short) <= 0.05 * max(long, short)) == fair


def replayed_by_model(text, *queues):
    machines = [read(Kind.NODE, each) for each in flatten(two_models())]
    rows = read_trace(text.encode(), {}).rows
    scenario = scenario_of_trace(rows, machines, list(map(read_any_queue, queues)), None, "model")
    return replay(scenario, read_policy(by_model())), scenario.notes


def test_a_trace_may_give_each_jobs_gpu_model_and_the_result_goes_by_model():
    result, _ = replayed_by_model(
        "submit,duration,gpus,gpu model\n0,60,8,H100\n0,60,8,h100\n0,60,4,\n99,60,12,l4|h100"
    )
    waits = {model: (each.jobs, each.wait_s.max) for model, each in result.by_model.items()}
    assert waits == {"h100": (2, 60), "l4": (1, 0), "mixed": (1, 21)}


def test_a_column_of_models_that_are_no_gpus_is_ignored_and_an_unknown_model_is_named():
    result, notes = replayed_by_model("submit,duration,gpus,model\n0,60,8,resnet")
    assert (result.overall.finished, "models are ignored" in notes[0]) == (1, True)
    result, notes = replayed_by_model("submit,duration,gpus,model\n0,60,8,a100\n0,60,8,l4")
    assert (result.overall.finished, notes[0]) == (
        1,
        "No node has these GPU models in model: a100.",
    )


def test_owner_capabilities_bind_in_a_trace_only_if_it_has_owners():
    limited = queue("default", notes=each_owner(gpu=4) | only("ml"))
    result, _ = replayed_by_model(
        "submit,duration,gpus,user\n0,60,4,x\n0,60,4,x\n0,60,4,y", limited
    )
    assert (result.overall.finished, result.overall.wait_s.mean) == (3, 20)
    result, notes = replayed_by_model("submit,duration,gpus\n0,60,4\n0,60,4", limited)
    assert (result.overall.wait_s.max, len(notes)) == (0, 2)


def test_jobs_that_a_budget_stops_start_once_it_is_renewed():
    spender = queue("default", notes=budget(then="stop", gpu=8))
    result, _ = replayed_by_model("submit,duration,gpus\n0,7200,8\n7200,60,1", spender)
    assert result.overall.wait_s.max == 31 * 86400 - 7200
