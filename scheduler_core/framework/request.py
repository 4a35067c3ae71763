"""What a group asks to have placed."""

from typing import NamedTuple


class Minimum(NamedTuple):
    """What must be placed together, beyond what is placed already."""

    pods: int
    roles: tuple[tuple[str, int], ...] = ()  # each role with the pods that it lacks
    roles_bind: bool = False  # if not, the roles' minimums only set the order


ONE_POD = Minimum(1)
