import hashlib
import json
import re
import subprocess
from pathlib import Path

from support.service import kernel


def test_artifacts_are_paged_and_served_with_etag_and_ranges(service):
    build = service.build({"a.cu": kernel(), "b.cu": kernel(), "c.cu": kernel()})
    listing = f"/builds/{build['id']}/artifacts"
    assert len(service.http.get(listing, params={"limit": 2}).json()["items"]) == 2
    first, *rest = service.items(listing, limit=2)
    assert len(rest) == 2

    url = f"{listing}/{first['path']}"
    whole = service.http.get(url)
    assert hashlib.sha256(whole.content).hexdigest() == first["sha256"]
    assert (
        service.http.get(url, headers={"If-None-Match": whole.headers["ETag"]}).status_code == 304
    )
    part = service.http.get(url, headers={"Range": "bytes=4-99", "If-Range": whole.headers["ETag"]})
    assert (part.status_code, part.content) == (206, whole.content[4:100])
    assert service.http.get(f"{listing}/nothing").json()["code"] == "unknown-artifact"


def test_events_tell_of_each_step_and_end_with_the_final_build(service):
    build = service.submit({"a.cu": kernel(), "b.cu": kernel()})
    text = service.http.get(f"/builds/{build['id']}/events").text
    events = [
        (kind, json.loads(data)) for kind, data in re.findall(r"event: (\w+)\s+data: (.*)", text)
    ]
    assert sorted(data["source"] for kind, data in events if kind == "step") == ["a.cu", "b.cu"]
    assert events[0][1]["status"] in ("queued", "running")
    assert events[-1][1]["status"] == "succeeded"


def test_the_curl_example_of_the_docs_builds_and_downloads(service, tmp_path):
    page = (Path(__file__).parents[2] / "docs/api.md").read_text()
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/scale.cu").write_text(kernel("#ifdef STORE_P\n*out = 2;\n#endif"))
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=service.env, check=True)
    assert (tmp_path / "scale.cubin").read_bytes().startswith(b"\x7fELF")
