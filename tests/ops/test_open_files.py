import resource

from support.service import eventually, running_service


def test_the_api_and_a_worker_raise_a_low_limit_on_open_files(tmp_path):
    before = _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, hard))
    try:
        with running_service(tmp_path, "--no-worker") as api, api.worker() as worker:
            eventually(lambda: list(api.items("/workers")))
            for process in (api.process, worker):
                assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE)[0] > 512
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
