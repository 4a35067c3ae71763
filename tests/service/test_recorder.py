from msgspec.structs import replace

from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, node
from tests.support.world import World
from vcweb.mirror.models import Node, PodGroup, Queue
from vcweb.mirror.recorder import Recorder
from vcweb.queues import service


def record(world, report):
    Recorder(world.cluster, "demo").record(report)


def test_a_late_report_never_undoes_an_edit(site, admin_user):
    late = site.report
    service.update_queue(admin_user, "ml", {"weight": 9})
    service.close_queue(admin_user, "ml")
    service.create_queue(admin_user, "new", {})
    service.delete_queue(admin_user, "spare")
    record(site, late)
    rows = {
        row.name: (row.weight, row.state)
        for row in Queue.objects.filter(name__in=["ml", "new", "spare"])
    }
    assert rows == {"ml": (9, "Closing"), "new": (1, "Open")}


def test_nor_does_a_list_that_was_taken_just_before_the_edit(site, admin_user, monkeypatch):
    site.cluster.patch(Kind.QUEUE, "ml", {"spec": {"weight": 5}})
    items = site.cluster.items

    def overtaken(kind):
        monkeypatch.undo()
        listed = items(kind)
        service.update_queue(admin_user, "ml", {"weight": 9})
        return listed

    report = site.simulation.settle()
    monkeypatch.setattr(site.cluster, "items", overtaken)
    record(site, report)
    assert Queue.objects.get(name="ml").weight == 9


def test_changes_made_with_kubectl_reach_the_mirror(site):
    site.patch(Kind.QUEUE, "ml", spec={"weight": 7}).delete(Kind.QUEUE, "spare")
    assert dict(Queue.objects.values_list("name", "weight")) == {"default": 1, "ml": 7, "root": 1}


def test_a_report_lists_only_what_changed_and_that_is_enough(site):
    site.cluster.delete(Kind.NODE, "n2", site.cluster.get(Kind.NODE, "n2")["metadata"]["uid"])
    site.simulation.session()
    report = site.simulation.scheduler.publish(site.cluster.now)
    assert report.nodes == {"n2": None}
    record(site, report)
    assert [row.name for row in Node.objects.all()] == ["n1"]


def test_the_first_report_of_a_run_clears_away_what_went_meanwhile(site):
    world = World(node("other"), gang("new", cpu=1))
    record(world, world.report)
    assert [str(row) for row in (*Node.objects.all(), *PodGroup.objects.all())] == [
        "other",
        "default/new",
    ]


def test_reports_that_pile_up_are_merged(site):
    later = replace(site.report, first=False, groups={"default/big": None}, nodes={})
    merged = later.after(site.report)
    assert merged.first
    assert [key for key, group in merged.groups.items() if group] == ["default/train"]
