"""A form keeps what was typed, does what it shows, and does it once."""

import json
import os
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import pytest
from kernels.workshop import SPILLING, recipe
from playwright.sync_api import expect
from support.service import TOOLCHAIN, kernel

pytestmark = pytest.mark.system
FORM = f"/new?toolchain={TOOLCHAIN}"


def test_the_same_file_chosen_again_builds_its_new_content(visit, service, tmp_path):
    page, digests = visit(f"{FORM}&origin=upload&arch=sm_80"), [""]
    for source in ("broken", kernel()):
        with zipfile.ZipFile(tmp_path / "k.zip", "w") as zipped:
            zipped.writestr("k.cu", source)
        page.locator("#upload").set_input_files(tmp_path / "k.zip")
        stored = "seen => !seen.includes(document.forms['new-build'].digest.value)"
        page.wait_for_function(stored, arg=digests)
        digests.append(page.locator("[name=digest]").input_value())
    page.locator("#start").click()
    expect(page.locator("#status")).to_have_text("Succeeded")


def test_back_and_a_reload_bring_back_every_field(visit):
    page, source = visit(FORM), kernel("*out = TILE + lost;")
    page.get_by_label("Paste").check()
    page.locator("[name=code]").fill(source)
    page.get_by_label("A100").check()
    page.get_by_label("Defines").fill("TILE=1,2")
    page.get_by_text("More options").click()
    page.get_by_label("Only these sources").fill("kernel.*")
    page.locator("#start").click()
    expect(page.locator("#status")).to_have_text("Failed")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("#matrix")).to_contain_text("2 compiles")
        expect(page.locator("[name=code]")).to_have_value(source)
        expect(page.get_by_label("Defines")).to_have_value("TILE=1,2")
        expect(page.get_by_label("Only these sources")).to_be_visible()
    page.locator("[name=code]").fill(source.replace(" + lost", ""))
    page.locator("#start").click()
    expect(page.locator("a.square")).to_contain_text(["Succeeded", "Succeeded"])


def test_the_link_to_the_form_gives_an_empty_one(visit):
    page = visit("/new")
    page.get_by_label("A100").check()
    expect(page.locator("#matrix")).to_contain_text("1 arch ")
    with page.expect_navigation():
        page.get_by_role("link", name="New build").click()
    page.get_by_label("T4").check()
    expect(page.locator("aside pre").first).to_have_text(
        "cukiln build --recipe attention --arch 75"
    )


def test_a_paste_beyond_the_limit_leaves_the_form_in_place(visit):
    page = visit(f"{FORM}&origin=paste&arch=sm_80", refusals=True)
    page.locator("[name=baseline]").evaluate("field => field.value = '\\u20ac'.repeat(1e6)")
    page.locator("[name=code]").fill(source := kernel())
    expect(page.locator("#matrix")).to_contain_text("8 MiB")
    expect(page.locator("[name=code]")).to_have_value(source)


def test_starting_during_an_upload_waits_for_it(visit, tmp_path):
    page, uploads = visit(f"{FORM}&origin=upload&arch=sm_80"), []
    page.route("**/new/upload?*", lambda route: uploads.append(route))
    (tmp_path / "k.cu").write_text(kernel())
    page.locator("#upload").set_input_files(tmp_path / "k.cu")
    page.locator("#start").click()
    expect(page.locator("#upload-state")).to_contain_text("Uploading")
    uploads[0].continue_()
    expect(page.locator("#status")).to_have_text("Succeeded")


def test_a_mistake_in_one_field_loses_no_flag(visit):
    page = visit(f"{FORM}&sample=attention&arch=sm_80&flag.STORE_P=on,off")
    page.get_by_text("A Python wheel").click()
    page.get_by_label("Publish to the index").fill("no/such name")
    expect(page.locator("#matrix .notice")).to_be_visible()
    page.get_by_label("Publish to the index").fill("")
    expect(page.locator("#flag-STORE_P").get_by_label("Both")).to_be_checked()


def test_quotes_keep_a_space_in_a_define(visit):
    page = visit(f"{FORM}&origin=paste&arch=sm_80")
    page.locator("[name=code]").fill(kernel("*out = (TYPE)1;"))
    page.get_by_label("Defines").fill('TYPE="unsigned int')
    expect(page.locator("#matrix")).to_contain_text("open quote")
    page.get_by_label("Defines").fill('TYPE="unsigned int"')
    page.locator("#start").click()
    expect(page.locator("#status")).to_have_text("Succeeded")


def test_the_ptx_is_that_of_the_newest_arch_and_runs_on_later_gpus(visit):
    page = visit(f"{FORM}&sample=attention&ptx=1")
    chips = page.locator("#matrix .chips").first.locator(".chip")
    expect(chips).to_contain_text(["sm_80", "compute_90"])
    page.goto(f"{FORM}&sample=attention&ptx=1&arch=sm_90a&arch=sm_87")
    expect(chips).to_have_text(["sm_87", "compute_90", "sm_90a"])


def test_a_ticked_arch_that_the_toolchain_lacks_is_refused_until_it_is_unticked(visit):
    page = visit("/new?sample=attention&arch=sm_70")
    page.get_by_label("Toolchain", exact=True).select_option(TOOLCHAIN)
    expect(page.locator("#matrix .notice.bad")).to_contain_text("sm_70")
    page.get_by_label("sm_70").uncheck()
    expect(page.get_by_label("sm_70")).to_be_disabled()
    expect(page.locator("#matrix")).to_contain_text("compiles")


def test_the_commands_for_a_long_paste_work_in_an_empty_folder(visit, service, tmp_path):
    page = visit(f"{FORM}&origin=paste&arch=sm_80&file_name=my+gpu/k.cu")
    page.locator("[name=code]").fill(f"/* $HOME `'\" \\n\nEND\n{'x' * 200_000} */\n{kernel()}")
    expect(page.locator("#matrix")).to_contain_text("1 compile")
    env = service.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    cli, curl = (each.get_attribute("data-copy") for each in page.locator("aside .copy").all())
    subprocess.run(["sh"], input=cli, cwd=tmp_path, env=env, text=True, check=True)
    by_cli = next(service.items("/builds"))
    by_curl = json.loads(subprocess.check_output(["sh"], input=curl, env=env, text=True))
    hashes = [list(service.hashes(service.finish(each)).values()) for each in (by_cli, by_curl)]
    assert hashes[0] == hashes[1] != [] and list(tmp_path.iterdir()) == [tmp_path / "cukiln-out"]


def slowly(page, path):
    """Delays the answers, so that a second click comes before the page has gone."""
    session = page.context.new_cdp_session(page)
    limits = {"offline": False, "latency": 500, "downloadThroughput": -1, "uploadThroughput": -1}
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", limits)
    page.goto(path)


def double_click(page, name):
    box = page.get_by_role("button", name=name).bounding_box()
    page.mouse.dblclick(box["x"] + 5, box["y"] + 5, delay=80)


def test_a_double_click_and_a_reload_make_one_token_whose_secret_is_shown(visit, service):
    slowly(page := visit("/"), "/tokens")
    page.get_by_label("Name").fill(name := uuid.uuid4().hex)
    double_click(page, "Create token")
    expect(page.locator("#secret")).to_be_visible()
    page.reload()
    expect(page.get_by_role("row", name=name)).to_have_count(1)


def test_back_to_the_answer_to_a_form_shows_its_page(visit):
    page = visit("/tokens")
    page.get_by_label("Name").fill(name := uuid.uuid4().hex)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.goto("/fleet")
    page.go_back()
    expect(page.get_by_role("row", name=name)).to_have_count(1)


def test_a_double_click_rebuilds_once_and_back_allows_another(visit, service):
    name = f"{uuid.uuid4().hex}.cu"
    url = f"/builds/{service.build({name: kernel()})['id']}"
    slowly(page := visit("/"), url)
    for builds in (2, 3):
        double_click(page, "Rebuild")
        page.wait_for_url(lambda now: not now.endswith(url))
        assert sum(each["source"]["name"] == name for each in service.items("/builds")) == builds
        page.go_back()


def test_compare_is_searched_measures_spills_and_fits_a_phone(visit, service):
    name, flags = f"{uuid.uuid4().hex}.cu", {"HEAVY": [True, False]}
    build = service.build({name: SPILLING}, recipe=recipe(nvcc=[]), archs=["90"], flags=flags)
    page = visit("/compare")
    page.set_viewport_size({"width": 320, "height": 700})
    page.locator("[name=before]").select_option(f"{build['id']}:default")
    page.get_by_role("searchbox").fill(name)
    expect(page.locator("[name=after] optgroup")).to_have_count(1)
    page.locator("[name=after]").select_option(f"{build['id']}:heavy")
    spills = page.locator(".stat", has_text="Spill stores")
    expect(spills).to_contain_text("Unknown")
    page.get_by_role("button", name="Measure them").click()
    expect(spills).to_contain_text("+")
    page.get_by_role("link", name="Diff").click()
    expect(page.locator(".diff th")).to_have_count(2)
    for head in page.locator(".diff th").all():
        assert head.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
