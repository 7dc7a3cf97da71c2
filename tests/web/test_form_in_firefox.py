"""Firefox restores forms, and keeps pages in memory, by other rules than Chromium."""

import shutil
import zipfile

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from support.backends import installed
from support.service import TOOLCHAIN, kernel

pytestmark = pytest.mark.system


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or ""
    assert options.binary_location, "This test needs Firefox: apt-get install firefox-esr"
    options.add_argument("-headless")
    geckodriver = webdriver.FirefoxService(str(installed("geckodriver") / "bin/geckodriver"))
    with webdriver.Firefox(options, geckodriver) as browser:
        yield browser


def test_a_mended_upload_is_built_after_back_with_all_that_was_chosen(firefox, service, tmp_path):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def until(holds):
        WebDriverWait(firefox, 240, 0.1, [StaleElementReferenceException]).until(lambda _: holds())

    def upload_and_build(body, status):
        before = find("[name=digest]").get_property("value")
        with zipfile.ZipFile(tmp_path / "k.zip", "w") as zipped:
            zipped.writestr("k.cu", kernel(body))
        find("#upload").send_keys(str(tmp_path / "k.zip"))
        until(lambda: find("[name=digest]").get_property("value") not in ("", before))
        until(lambda: "2 compiles" in find("#matrix").text)
        find("#start").click()
        until(lambda: find("#status").text == status)

    code = service.http.post("/sign-in-codes").json()["code"]
    firefox.get(f"{service.url}/new?toolchain={TOOLCHAIN}&code={code}")
    find("[name=origin][value=upload]").click()
    find("[name=arch][value=sm_80]").click()
    until(lambda: find("[name=defines]").is_displayed())
    find("[name=defines]").send_keys("TILE=1,2")
    upload_and_build("*out = TILE + lost;", "Failed")

    firefox.back()
    until(lambda: "2 compiles" in find("#matrix").text)
    assert find("[name=defines]").get_property("value") == "TILE=1,2"
    assert find("#upload-state").text == "k.zip is uploaded."
    upload_and_build("*out = TILE;", "Succeeded")
    build = service.get({"id": firefox.current_url.split("/")[-1]})
    assert (len(build["variants"]), build["archs"]) == (2, ["sm_80"])
