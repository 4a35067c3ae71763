from collections import Counter

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION, read_policy
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.reporting.idle import PARTS_OF_CARDS
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.demo import DemoWorkload
from scheduler_core.simulation.simulation import Simulation
from tests.support.builders import NOW


def test_the_demo_keeps_a_borrower_a_capped_queue_and_a_waiting_gang_as_jobs_come_and_go():
    workload = DemoWorkload(cluster := SimulatedCluster(NOW))
    workload.build_cluster()
    simulation, seen = Simulation(cluster, read_policy(RECOMMENDED_CONFIGURATION)), Counter()
    for _ in range(120):
        report = simulation.advance(7)
        workload.step()
        vision, causes = report.queues["vision"].figures, filter(None, report.groups.values())
        waits = {(group.queue, group.cause.code) for group in causes if group.cause}
        seen["borrowing"] += vision.allocated[GPU] > vision.deserved[GPU]
        seen["capped"] += ("speech", "QueueCapability") in waits
        seen["gang waiting"] += any(queue == "llm" for queue, _ in waits)
        seen["a gang without a rack"] += ("robotics", "NoDomainFits") in waits
        seen["an owner at its limit"] += ("inference", "OwnerCapability") in waits
        cards = (card for node in report.nodes.values() for card in node.devices)
        seen["a shared card"] += any(len(card.holders) > 1 for card in cards)
        seen["parts of cards free"] += bool(report.idle[GPU].get(PARTS_OF_CARDS))
    assert seen.pop("parts of cards free") > 60
    assert seen.pop("an owner at its limit") > 30
    assert min(seen.values()) > 108
    assert vision.budget.resources[GPU].spent > 0
    assert len(report.jobs) > 150 > len(cluster.items(Kind.JOB))
