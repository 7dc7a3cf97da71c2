import os

import pytest
from hypothesis import settings
from support.service import running_service

pytest_plugins = ["support.backends", "support.cuda_image", "support.dockerd"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Or the tests would reach a developer's own farm.
for name in ("URL", "TOKEN", "DATABASE_URL", "STORE_URL", "BROKER_URL"):
    os.environ.pop(f"CUKILN_{name}", None)


def pytest_sessionstart():
    # Imported late, since it uses a module that pytest must first load as a plugin.
    from support.programs import provide_programs

    provide_programs()


@pytest.fixture(scope="session")
def service(tmp_path_factory, backends):
    """One service for the tests that do not mind sharing its cache."""
    with running_service(tmp_path_factory.mktemp("home"), **backends) as started:
        yield started


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"In CI only GPU tests may be skipped: {report.longrepr}"
    return report
