"""Two API processes and a worker, on PostgreSQL and a Redis of their own."""

import json
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.backends import Redis, serving
from support.service import TOKEN, eventually, kernel, running_service

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def broker():
    with serving(Redis) as server:
        yield server


@pytest.fixture(scope="module")
def apis(tmp_path_factory, postgres, broker):
    folder = tmp_path_factory.mktemp("farm")
    shared = {
        "database_url": postgres.new_database(),
        "broker_url": broker.url,
        "store_url": f"file://{folder}/blobs",
        "keep_packages": False,
    }
    with (
        running_service(folder / "one", "--no-worker", **shared) as one,
        running_service(folder / "two", "--no-worker", **shared) as two,
    ):
        yield one, two


def scrape(api):
    text = api.http.get(f"{api.url}/metrics").raise_for_status().text
    return {
        (sample.name, *(sample.labels[name] for name in sorted(sample.labels))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def health(api):
    command = [sys.executable, "-m", "cukiln_worker.health"]
    return subprocess.run(command, env=api.settings, capture_output=True).returncode


def test_each_api_reports_the_whole_farm(apis):
    one, two = apis
    files = {"k.cu": kernel()}
    build = one.submit(files)
    waiting = scrape(two)
    assert waiting["cukiln_builds", "queued"] == waiting["cukiln_steps", "compile", "queued"] == 1
    assert waiting["cukiln_workers",] == 0 < waiting["cukiln_oldest_queued_seconds",]
    with one.worker():
        assert two.finish(build)["status"] == "succeeded"
        two.build(files)
        scrape(one)
        for seen in (scrape(two), scrape(one)):
            assert (seen["cukiln_workers",], seen["cukiln_slots",]) == (1, 2)
            assert seen["cukiln_builds_ended_total", "succeeded"] == 2
            assert seen["cukiln_build_seconds_count",] == 2
            assert seen["cukiln_compiles_total", "compiled"] == 1
            assert seen["cukiln_compiles_total", "reused"] == 1
            assert seen["cukiln_http_requests_total", "POST", "create_build", "202"] == 2


def test_a_worker_finishes_its_step_on_sigterm_and_takes_no_other(apis, capfd):
    api, _ = apis
    recipe = {
        "generate": {"slow": {"run": ["sh", "-c", "sleep 3; echo >made"], "outputs": ["made"]}},
        "kernels": {"k": {"sources": ["k.cu"]}},
    }
    with api.worker() as worker:
        build = api.submit({"k.cu": kernel()}, recipe=recipe)
        eventually(lambda: api.get(build)["status"] == "running")
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(120) == 0
    assert sorted(step["state"] for step in api.steps(build).values()) == ["queued", "succeeded"]
    assert list(api.items("/workers")) == []
    assert health(api) == 1
    with api.worker():
        assert api.finish(build)["status"] == "succeeded"
        assert health(api) == 0

    written = capfd.readouterr().err
    records = [json.loads(line) for line in written.splitlines()]
    ours = [record["message"] for record in records if record.get("build") == build["id"]]
    assert ours.count("The step ended") == 2
    urls = (api.settings[f"CUKILN_{part}_URL"] for part in ("DATABASE", "BROKER"))
    for secret in (TOKEN, *(urlsplit(url).password for url in urls)):
        assert secret not in written


def test_an_api_without_its_broker_is_alive_but_not_ready(apis, broker):
    api, _ = apis

    def ask(path):
        return httpx.get(api.url + path, timeout=60)

    assert ask("/readyz").status_code == 200
    broker.stop()
    try:
        eventually(lambda: ask("/readyz").status_code == 503)
        assert ask("/readyz").json()["cause"] == "The service cannot use its broker."
        assert ask("/healthz").status_code == 200
    finally:
        broker.start()
    eventually(lambda: ask("/readyz").status_code == 200)
