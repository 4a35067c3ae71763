"""A site with two teams, and one person of each role. The other team's names all hold "secret"."""

from tests.service.conftest import Site
from tests.support.builders import cron_job, gang, job, node, queue, task
from tests.support.eviction import RECLAIM
from vcweb.accounts.models import Role
from vcweb.mirror.upkeep import roll_up

ROLES = {
    "viewer": None,
    "member": ("member", "ours"),
    "manager": ("manager", "org"),
    "operator": ("operator", ""),
}


def two_teams():
    """Ours has reclaimed from theirs and theirs waits, while ours waits behind its capability."""
    tree = queue("org", guarantee={"cpu": 4}), queue("ours", parent="org", capability={"gpu": 4})
    owned = {"labels": {"vcweb/owner": "secret-owner"}}
    loan = gang("secret-loan", 8, minimum=1, queue="theirs", on="n1", gpu=1, **owned)
    site = Site(
        node("n1", gpu=8), *tree, queue("idle", parent="org"), queue("theirs"), loan, conf=RECLAIM
    )
    site.wait(3600).add(
        gang("mine", 4, queue="ours", gpu=1), job("next", task("w", gpu=2), queue="ours")
    )
    site.add(job("secret-job", task("w", gpu=1), queue="theirs"), gang("secret-orphan", cpu=1)[1:])
    for name, team in (("yearly", "ours"), ("secret-yearly", "theirs")):
        site.add(cron_job(name, "@yearly", {"queue": team, "tasks": [task("w")]}))
    site.add(gang("secret-podless", 0, minimum=1, queue="theirs", cpu=1)).wait(60)
    roll_up()
    return site


def person(users, role):
    user = users.objects.create_user(role, is_staff=True)
    if ROLES[role]:
        Role.objects.create(user=user, kind=ROLES[role][0], queue=ROLES[role][1])
    return user
