import os

import pytest
from hypothesis import HealthCheck, settings

_SEEDED = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=12, **_SEEDED)
settings.register_profile("ci", max_examples=40, **_SEEDED)
settings.register_profile("full", max_examples=300, **_SEEDED)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr[2]}"
    return report
