"""schemathesis sends what the OpenAPI description allows, and what it does not."""

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.service.people import two_teams
from vcweb.accounts.credentials import issue_token

CHECKS = (
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
)
REAL = {"queues/": "ours", "jobs/": "next", "pod-groups/": "mine", "nodes/": "n1"}
REAL |= {"workflows/": "yearly"}


@pytest.fixture
def described(db, admin_user):
    for signal in (request_started, request_finished):  # as Django's own test client does
        signal.disconnect(close_old_connections)
    with two_teams().serving():
        headers = {"Authorization": f"Bearer {issue_token(admin_user)}"}
        yield (
            schemathesis.openapi.from_wsgi(
                "/api/schema/?format=json", WSGIHandler(), headers=headers
            ),
            headers,
        )
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def test_no_request_gets_a_server_error_or_a_reply_outside_the_schema(described):
    schema, headers = described
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) > 30
    for operation in operations:
        modes = (
            operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
        )

        @settings(max_examples=settings.default.max_examples // 6, phases=[Phase.generate])
        @given(st.one_of(*modes), st.booleans())
        def holds(case, of_real_things):
            if of_real_things and "name" in (case.path_parameters or ()):
                name = next(name for part, name in REAL.items() if part in case.path)
                case.path_parameters |= {"name": name, "namespace": "default"}
                case.path_parameters |= {"kind": "CronJob"} if "{kind}" in case.path else {}
            case.call_and_validate(headers=headers, checks=CHECKS)

        holds()
