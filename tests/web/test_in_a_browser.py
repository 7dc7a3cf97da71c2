import hashlib
import io
import json
import shlex
import subprocess
import sys
import uuid
import zipfile

import pytest
from playwright.sync_api import expect
from support.service import TOOLCHAIN, kernel

pytestmark = pytest.mark.system
SCRIPT = "<img src=x onerror=window.hit=1>\"'<script>window.hit=1<script>"
RULES = """
archs = ["80"]
[flags.FAST]
[flags.FASTER]
needs = "FAST"
[flags.HOPPER]
archs = ["90"]
"""


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).first.click()


def build_of(page):
    return {"id": page.url.split("/")[4]}


def test_a_pasted_kernel_is_built_watched_downloaded_compared_and_verified(visit, service):
    page = visit("/new")
    page.get_by_label("Paste").check()
    page.locator("[name=code]").fill(kernel("#if WIDE\n out[1] = sinf(out[2]);\n#endif"))
    page.get_by_label("Toolchain", exact=True).select_option(TOOLCHAIN)
    expect(page.get_by_label("sm_70")).to_be_disabled()
    page.get_by_label("A100").check()
    page.get_by_label("Defines").fill("WIDE=on,off")
    expect(page.locator("#matrix")).to_contain_text("2 compiles")
    click(page, "button", "Start build")

    expect(page.locator("#status")).to_have_text("Succeeded")
    expect(page.locator("a.square")).to_contain_text(["Succeeded", "Succeeded"])
    build = build_of(page)
    click(page, "link", "Artifacts")
    with page.expect_download() as download:
        click(page, "link", "Download wide/kernels/sm_80/kernel.cubin")
    digest = hashlib.sha256(download.value.path().read_bytes()).hexdigest()
    assert digest == service.hashes(build)["wide/kernels/sm_80/kernel.cubin"]

    page.get_by_role("main").get_by_role("link", name="Compare").click()
    page.locator("[name=before]").select_option(f"{build['id']}:default")
    page.locator("[name=after]").select_option(f"{build['id']}:wide")
    expect(page.get_by_role("row", name="flags.WIDE")).to_contain_text("on")
    expect(page.locator("#changes tbody tr")).to_have_count(1)
    click(page, "link", "Diff")
    expect(page.locator(".diff .added").first).to_be_visible()
    page.locator(".diff th a").last.click()
    click(page, "link", "PTX")
    expect(page.locator(".assembly")).to_contain_text(".entry")
    click(page, "button", "Verify")
    expect(page.locator(".verdict")).to_contain_text("Reproduced")


def test_a_log_streams_and_a_build_ends_without_a_reload(visit, service):
    # It waits for as long as the test needs, and then is cancelled.
    script = f"n=0; while :; do n=$((n+1)); echo tick $n.; sleep 0.3; done # {uuid.uuid4()}"
    recipe = {"generate": {"tick": {"run": ["sh", "-c", script], "outputs": ["made"]}}}
    page = visit("/?q=ticking")
    expect(page.get_by_text("No build matches")).to_be_visible()
    build = service.submit({"ticking.cu": kernel()}, recipe=recipe)
    try:
        click(page, "link", "ticking.cu")
        click(page, "link", "Log")
        expect(page.locator(".log")).to_contain_text("tick")
        page.evaluate("window.isFirstLoad = true")
        expect(page.locator(".log")).not_to_have_text(page.locator(".log").inner_text())
        other = page.context.new_page()
        other.goto(f"/builds/{build['id']}")
        click(other, "button", "Cancel")
        expect(page.locator("#status")).to_have_text("Cancelled")
        assert page.evaluate("window.isFirstLoad")
        assert service.get(build)["status"] == "cancelled"
    finally:
        service.http.post(f"/builds/{build['id']}/cancel")


def test_a_build_is_watched_to_its_success_without_a_reload(visit, service):
    page = visit("/")
    recipe = {"generate": {"nap": {"run": ["sh", "-c", "sleep 600"], "outputs": ["made"]}}}
    # These two take both slots, so that the watched build is still queued when its page opens.
    naps = [service.submit({"k.cu": kernel()}, recipe=recipe, no_cache=True) for _ in range(2)]
    try:
        page.goto("/fleet")
        expect(page.get_by_role("link", name="nap")).to_have_count(2)
        page.goto(f"/builds/{service.submit({'k.cu': kernel()})['id']}")
        expect(page.locator("a.square")).to_contain_text("Queued")
        page.evaluate("window.isFirstLoad = true")
    finally:
        for nap in naps:
            service.http.post(f"/builds/{nap['id']}/cancel")
    expect(page.locator("#status")).to_have_text("Succeeded")
    expect(page.locator("a.square")).to_contain_text("1 of 1")
    expect(page.locator(".timeline .bar")).to_have_count(1)
    assert page.evaluate("window.isFirstLoad")


def test_the_form_runs_a_projects_own_build_with_its_options(visit, service, tmp_path):
    makefile = "all:\n\tfalse\nk.ptx:\n\tnvcc -arch=sm_75 -ptx '-DVALUE=$(VALUE)' k.cu\n"
    with zipfile.ZipFile(tmp_path / "project.zip", "w") as zipped:
        zipped.writestr("README", "")
        zipped.writestr("gpu/Makefile", makefile)
        zipped.writestr("gpu/k.cu", kernel("*(int*)out = VALUE;"))
    page = visit(f"/new?origin=upload&toolchain={TOOLCHAIN}")
    page.locator("#upload").set_input_files(tmp_path / "project.zip")
    page.get_by_label("A100").check()
    expect(page.locator("#matrix")).to_contain_text("one of the builds in gpu")
    page.get_by_text("The project's own build").click()
    page.locator("[name=folder]").fill("gpu")
    page.locator("[name=targets]").fill("k.ptx")
    page.locator("[name=variables]").fill("VALUE=4000 + 242\n")
    page.locator("[name=force_archs]").check()
    expect(page.locator(".summary pre").first).to_contain_text("--force-archs")
    page.get_by_text("More options").click()
    page.locator("[name=with_libraries]").check()
    expect(page.locator(".summary pre").first).to_contain_text("--with-libraries")
    click(page, "button", "Start build")
    expect(page.locator("#status")).to_have_text("Succeeded")
    ptx = service.read(build_of(page), "default/gpu/k.ptx").decode()
    assert ".target sm_80" in ptx
    assert "4242" in ptx


def test_the_form_follows_an_uploads_rules_and_its_commands_work(visit, service, tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("cukiln.toml", RULES)
        zipped.writestr("k.cu", kernel("#if FAST || FASTER || HOPPER\n#endif"))
    (tmp_path / "my kernels.zip").write_bytes(archive.getvalue())
    page = visit(f"/new?origin=upload&toolchain={TOOLCHAIN}")
    page.locator("#upload").set_input_files(tmp_path / "my kernels.zip")
    expect(page.locator("#flag-HOPPER .reason")).to_contain_text("90")
    expect(page.locator("#flag-FASTER .reason")).to_contain_text("FAST")
    page.locator("#flag-FAST").get_by_label("On", exact=True).check()
    page.locator("#flag-FASTER").get_by_label("Both").check()
    expect(page.locator("#matrix")).to_contain_text("2 compiles")

    cli, curl = page.locator(".summary pre").all_inner_texts()
    commands = ([sys.executable, "-m", *shlex.split(cli), "--json"], ["sh", "-c", curl])
    for command in commands:
        built = json.loads(subprocess.check_output(command, cwd=tmp_path, env=service.env))
        assert set(built["variants"]) == {"fast", "fast+faster"}
    click(page, "button", "Start build")
    expect(page.locator(".grid tbody th")).to_have_text(["fast+faster", "fast"])


def test_a_viewer_is_offered_nothing_that_starts_a_build(visit, built, new_token):
    page = visit(f"/builds/{built['id']}", new_token("viewer")["secret"])
    expect(page.locator("#status")).to_have_text("Succeeded")
    expect(page.get_by_role("link", name="New build")).to_have_count(0)
    expect(page.locator("main form")).to_have_count(0)
    form = {"csrf": page.locator("[name=csrf]").input_value(), "sample": "attention"}
    assert "needs the role builder" in page.request.post("/new", form=form).text()


def test_script_in_names_logs_and_test_output_stays_text_on_a_phone_too(visit, service):
    report = '<testsuite><testcase name="&lt;script&gt;window.hit=1&lt;/script&gt;"/></testsuite>'
    recipe = {"tests": {"t": {"run": ["sh", "t.sh"], "report": "r.xml"}}}
    script = f"echo {shlex.quote('error: ' + SCRIPT)}; echo {shlex.quote(report)} > r.xml"
    name = "<img src=x onerror=window.hit=1>"
    source = {"files": {f"{name}.cu": kernel(), "t.sh": script}, "name": SCRIPT}
    url = f"/builds/{service.build(source=source, recipe=recipe)['id']}"
    page = visit(url)
    page.set_viewport_size({"width": 360, "height": 700})
    for path, text in (
        ("/", SCRIPT),
        (f"{url}/log", f"error: {SCRIPT}"),
        (f"{url}/log?q=onerror", f"error: {SCRIPT}"),
        (f"{url}/steps", f"{name}.cubin"),
        (f"{url}/artifacts", f"{name}.cubin"),
        (f"{url}/profile", f"{name}.cu"),
        (f"{url}/profile/units", f"{name}.cu"),
        (f"{url}/kernels/1", f"{name}.cu"),
        (f"{url}/tests", "<script>window.hit=1</script>"),
        *((f"{url}{tab}", SCRIPT) for tab in ("", "/kernels", "/gates", "/proof")),
    ):
        page.goto(path)
        assert text in page.get_by_role("main").inner_text(), path
        assert page.locator("main :is(img, script)").count() == 0, path
        assert page.evaluate("!window.hit && document.body.scrollWidth <= innerWidth"), path


def test_a_profile_leads_to_a_units_time_trace_and_to_perfettos_file(visit, service):
    build = service.build({"k.cu": '#include "shared.h"\n' + kernel(), "shared.h": ""})
    page = visit(f"/builds/{build['id']}")
    click(page, "link", "Profile")
    expect(page.locator("#critical-path")).to_contain_text("k.cu")
    expect(page.locator("#costs")).to_contain_text("sm_80")
    expect(page.locator("#headers")).to_contain_text("shared.h")
    with page.expect_download() as download:
        click(page, "link", "Trace for Perfetto")
    assert json.loads(download.value.path().read_text())["traceEvents"]
    click(page, "link", "time trace")
    expect(page.get_by_role("main")).to_contain_text("cuda_runtime.h")


def test_an_admin_manages_tokens_and_projects(visit, service):
    page = visit("/tokens")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Name").fill("nightly job")
    click(page, "button", "Create token")
    bearer = {"Authorization": f"Bearer {page.locator('#secret pre').inner_text()}"}
    assert service.http.get("/builds", headers=bearer).is_success
    row = page.get_by_role("row", name="nightly job")
    row.get_by_role("button", name="Revoke").click()
    expect(row).to_contain_text("Revoked")
    assert service.http.get("/builds", headers=bearer).status_code == 401

    click(page, "link", "Projects")
    page.get_by_label("Name").fill("paged")
    page.get_by_label("Repository URL").fill("https://forge.invalid/team/paged.git")
    page.get_by_label("Webhook secret").fill("a secret of the test")
    click(page, "button", "Add project")
    expect(page.get_by_text("/hooks/paged")).to_be_visible()
    page.get_by_label("Branches").fill("main release/*")
    with page.expect_navigation():
        click(page, "button", "Save")
    assert service.http.get("/projects/paged").json()["branches"] == ["main", "release/*"]
    with page.expect_navigation():
        click(page, "button", "Remove")
    assert service.http.get("/projects/paged").status_code == 404


def test_spills_are_measured_and_stand_out_and_history_is_charted(visit, service):
    loop = '_Pragma("unroll") for (int i = 0; i < N; ++i)'
    body = f"""int n = *out; float a[N]; {loop} a[i] = out[i * n];
        for (int j = 0; j < n; ++j) {{ {loop} a[i] = a[i] * a[(i + 1) % N] + out[j]; }}
        {loop} out[i * n] = a[i];"""
    files = {f"{uuid.uuid4().hex}.cu": kernel(body)}
    for size in (4, 64):
        options = {"sources": ["*.cu"], "nvcc": [f"-DN={size}", "-maxrregcount=32"]}
        build = service.build(files, recipe={"kernels": {"k": options}})
    page = visit(f"/builds/{build['id']}/kernels")
    click(page, "button", "Measure them")
    page.locator("tr.spilling a").click()
    expect(page.locator(".chart").first.locator("circle")).to_have_count(2)
    assert page.locator(".chart").first.locator("text").all_text_contents()[-1] == "32"
    sizes = page.locator(".chart").last.locator("circle").all()
    before, after = (float(point.get_attribute("cy").rstrip("%")) for point in sizes)
    assert after < before, "more code is drawn higher"


def test_the_form_publishes_a_matrix_of_wheels_whose_index_gives_a_command(visit, service):
    page = visit(f"/new?sample=wheel&arch=sm_80&toolchain={TOOLCHAIN}")
    page.get_by_text("A Python wheel").click()
    page.get_by_label("Pythons").fill("3.11,3.12")
    page.get_by_label("Publish to the index").fill("from-the-form")
    expect(page.locator("aside")).to_contain_text("--python 3.11,3.12 --publish from-the-form")
    expect(page.locator("#matrix")).to_contain_text("2 builds")
    page.locator("#start").click()
    expect(page.locator("#status")).to_have_text("Succeeded")
    page.get_by_role("link", name="py3.12").click()
    expect(page.locator("main")).to_contain_text("Python 3.12")
    page.get_by_role("link", name="Indexes").click()
    command = "/indexes/from-the-form/simple/ cukiln-sample-saxpy==1.0+cu130"
    expect(page.locator(".command")).to_contain_text(command)
