import pytest

from scheduler_core.configuration import read_policy
from scheduler_core.errors import InputError, UnavailableError
from scheduler_core.simulation.cluster import SimulatedCluster
from tests.support.builders import conf, gang, node
from tests.support.eviction import HIGH, LOW, PREEMPT, PRIORITIES
from tests.support.world import World
from vcweb.cli.inputs import load_configuration
from vcweb.engine.last_good import LastGood
from vcweb.engine.reloading import Configuration


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "scheduler.conf").write_bytes(conf())
    return path


def polled(configuration, times=2):
    for _ in range(times):
        configuration.poll()
    return configuration.policy


def test_a_changed_file_is_read_and_an_unchanged_one_is_no_news(file):
    configuration = load_configuration(file)
    first = configuration.policy
    assert polled(configuration) is first
    file.write_bytes(PREEMPT)
    assert "preempt" in polled(configuration).actions


def test_a_file_that_is_caught_half_written_never_takes_effect(file):
    configuration = load_configuration(file)
    first = configuration.policy
    file.write_bytes(b"actions: enqueue")
    assert polled(configuration, 1) is first
    file.write_bytes(conf())
    assert polled(configuration) is first


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda file: file.write_text("actions: alocate"), "did you mean allocate"),
        (lambda file: file.unlink(), "No such file"),
    ],
)
def test_a_bad_one_keeps_the_old_with_a_warning_until_it_is_mended(file, spoil, said):
    configuration = load_configuration(file)
    spoil(file)
    policy = polled(configuration)
    assert policy.actions == read_policy().actions
    assert ["stays in force" in each and said in each for each in policy.warnings] == [True]
    with pytest.raises(InputError, match=said):
        load_configuration(file)
    file.write_bytes(conf())
    assert polled(configuration).warnings == ()


def test_a_new_policy_takes_effect_though_the_cluster_has_not_changed():
    running = gang("low", on="n1", gpu=1, **LOW)
    world = World(PRIORITIES, node("n1", gpu=1), running, gang("high", gpu=1, **HIGH))
    world.simulation.scheduler.configure(read_policy(PREEMPT))
    assert world.settle().running == {"high": 1}


def kept_in(cluster, source="ours"):
    return LastGood(lambda: cluster, "vcweb", source)


def test_a_restart_on_a_refused_one_goes_on_with_the_last_good_one_from_the_same_source(file):
    cluster = SimulatedCluster()
    configuration = load_configuration(file, kept_in(cluster))
    for text in (PREEMPT, b"actions: alocate"):
        file.write_bytes(text)
        polled(configuration)
        configuration.save()
    policy = load_configuration(file, kept_in(cluster)).policy
    assert ("preempt" in policy.actions, "did you mean allocate" in policy.refusal) == (True, True)
    with pytest.raises(InputError, match="did you mean allocate"):
        load_configuration(file, kept_in(cluster, "another"))


def test_a_cluster_that_does_not_answer_is_no_refusal():
    readings = iter([conf()])

    def fetch():
        for reading in readings:
            return reading
        raise UnavailableError("timed out")

    assert polled(Configuration("ConfigMap", fetch), 3).refusal == ""
