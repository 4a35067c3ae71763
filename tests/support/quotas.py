"""A queue's quotas as annotations, from short forms."""

import json

from scheduler_core.objects.quotas import (
    BUDGET_KEY,
    NAMESPACES_KEY,
    OWNER_CAPABILITY_KEY,
    OWNER_LABEL,
)
from tests.support.builders import quantities


def only(namespaces):
    return {NAMESPACES_KEY: namespaces}


def each_owner(**most):
    return {OWNER_CAPABILITY_KEY: json.dumps(quantities(most))}


def budget(period="month", then="borrow", **hours):
    hours = {name: float(text) for name, text in quantities(hours).items()}
    return {BUDGET_KEY: json.dumps({"hours": hours, "period": period, "then": then})}


def owned_by(owner):
    return {"labels": {OWNER_LABEL: owner}}
