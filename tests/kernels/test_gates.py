import pytest
from kernels.workshop import SPILLING, recipe


@pytest.fixture(scope="module")
def gated(service):
    def build(gates, heavy=True, table=None, **request):
        asked = {"recipe": recipe(gates, **table or {}), "archs": ["80", "90"]} | request
        return service.submit({"k.cu": SPILLING}, wait=800, flags={"HEAVY": heavy}, **asked)

    return build


@pytest.fixture(scope="module")
def base(gated):
    return gated(None, heavy=False)["id"]


def findings(service, build):
    found = service.items(f"/builds/{build['id']}/gates/findings")
    return [(each["outcome"], each["kernel"], each["arch"]) for each in found]


def codes(build):
    return [(problem["severity"], problem["code"]) for problem in build["problems"]]


def test_a_new_spill_fails_for_that_kernel_and_arch_only(service, shell, gated, base):
    head = gated({"new_spills": "fail"}, baseline=base)
    assert (head["status"], codes(head)) == ("failed", [("error", "gate-new-spills")])
    assert findings(service, head) == [("failed", "sometimes(float*)", "sm_90")]
    assert "sometimes (sm_90, heavy)" in shell.run("gates", head["id"], status=1).stdout
    assert len(service.hashes(head)) == 2
    assert gated({"new_spills": "fail"}, heavy=False, baseline=base)["status"] == "succeeded"


def test_spills_are_measured_for_the_gate_where_neither_build_asked_ptxas(service, gated):
    quiet = {"table": {"nvcc": []}, "archs": ["90"]}
    base, ungated = gated(None, heavy=False, **quiet), gated(None, **quiet)
    head = gated({"new_spills": "fail"}, baseline=base["id"], **quiet)
    assert findings(service, head) == [("failed", "sometimes(float*)", "sm_90")]
    assert service.hashes(head) == service.hashes(ungated)
    assert head["compiles"] == {"total": 1, "done": 1, "reused": 1}


def test_an_objects_kernels_are_not_credited_to_the_call_that_compiles_main_and_links(service):
    makefile = "app:\n\tnvcc -arch=sm_90 -DHEAVY -c k.cu\n\tnvcc -arch=sm_90 k.o app.cu -o app\n"
    files = {"Makefile": makefile, "k.cu": SPILLING, "app.cu": "int main() {}\n"}
    asked = {"make": {}, "gates": {"max_spill_bytes": 0}}
    build = service.submit(files, wait=800, recipe=asked, archs=["90"])
    assert ("failed", "sometimes(float*)", "sm_90") in findings(service, build)
    assert {each["source"] for each in service.items(f"/builds/{build['id']}/kernels")} == {"k.cu"}


def test_no_spills_are_measured_for_a_build_that_an_earlier_check_fails(service):
    asked = recipe({"max_spill_bytes": 0}, nvcc=[]) | {"must_equal": [{"artifact": "absent"}]}
    build = service.submit({"k.cu": SPILLING}, wait=800, recipe=asked)
    assert codes(build) == [("error", "no-such-artifact")]
    assert not [name for name in service.steps(build) if name.startswith("spills:")]


@pytest.mark.parametrize(
    ("waiver", "outcome"),
    [
        ({"kernels": "some*", "reason": "Known."}, "waived"),
        ({"kernels": "k.cu", "archs": "90", "gates": "new_spills"}, "waived"),
        ({"kernels": "always"}, "failed"),
        ({"kernels": "sometimes", "archs": "80"}, "failed"),
        ({"kernels": "sometimes", "gates": "register_growth"}, "failed"),
    ],
)
def test_a_waiver_covers_only_what_it_names(service, gated, base, waiver, outcome):
    head = gated({"new_spills": "fail", "waive": [waiver]}, baseline=base)
    assert findings(service, head) == [(outcome, "sometimes(float*)", "sm_90")]
    assert (head["status"] == "succeeded") == (outcome == "waived")


def test_a_gate_may_warn_and_may_tolerate_some_growth(service, gated, base):
    head = gated({"register_growth": "warn", "size_growth": 5000}, baseline=base)
    assert (head["status"], codes(head)) == ("succeeded", [("warning", "gate-register-growth")])
    assert ("failed", "sometimes(float*)", "sm_90") in findings(
        service, gated({"size_growth": 10}, baseline=base)
    )


def test_lost_occupancy_is_found(service):
    source = "__global__ void k(int* a) { __shared__ int s[SIZE]; s[*a] = 1; *a = s[a[1]]; }"
    base = service.build({"k.cu": source.replace("SIZE", "8")}, recipe=recipe())
    gates = recipe({"occupancy_loss": "fail", "min_occupancy": 50, "max_shared_bytes": 48000})
    files = {"k.cu": source.replace("SIZE", "12000")}
    head = service.submit(files, wait=800, recipe=gates, baseline=base["id"])
    assert codes(head) == [("error", "gate-occupancy-loss"), ("error", "gate-min-occupancy")]
    assert "has 37.5% occupancy, and the baseline has 100" in head["problems"][0]["message"]


def test_a_missing_baseline_is_said_and_may_fail(service, gated):
    head = gated({"new_spills": "fail"})
    assert (head["status"], codes(head)) == ("succeeded", [("warning", "no-baseline")])
    [gate] = service.http.get(f"/builds/{head['id']}/gates").json()["gates"]
    assert gate["status"] == "not-run"
    assert gated({"new_spills": "fail", "missing_baseline": "fail"})["status"] == "failed"


def test_an_arch_that_the_baseline_lacks_is_said_to_be_unchecked(service, gated):
    base = gated(None, heavy=False, archs=["80"])
    head = gated({"new_spills": "fail"}, baseline=base["id"])
    assert codes(head) == [("warning", "gate-incomplete")]
    [gate] = service.http.get(f"/builds/{head['id']}/gates").json()["gates"]
    assert (gate["status"], gate["checked"], gate["not_checked"]) == ("not-checked", 3, 3)


@pytest.mark.parametrize(("action", "status"), [("fail", "failed"), ("warn", "succeeded")])
def test_a_gate_that_could_check_nothing_does_not_pass(service, gated, action, status):
    gates = {"max_registers": {"limit": 255, "action": action}}
    head = gated(gates, table={"outputs": ["ptx"]})
    assert (head["status"], head["problems"][0]["code"]) == (status, "gate-incomplete")
    assert service.http.get(f"/builds/{head['id']}/gates").json()["status"] != "passed"


def test_a_size_budget_stops_an_artifact_that_more_archs_swell(gated, service):
    fatbin = {"outputs": ["fatbin"]}
    small = gated(None, table=fatbin, archs=["80"])
    budget = {"max_artifact_bytes": len(service.read(small, "heavy/k/fatbin/k.fatbin"))}
    assert gated(budget, table=fatbin, archs=["80"])["status"] == "succeeded"
    swollen = gated(budget, table=fatbin)
    assert codes(swollen) == [("error", "gate-max-artifact-bytes")]
    assert "heavy/k/fatbin/k.fatbin has" in swollen["problems"][0]["message"]


@pytest.mark.parametrize(
    "gates",
    [
        {"new_spill": "fail"},
        {"new_spills": "maybe"},
        {"max_registers": "fail"},
        {"max_registers": -1},
    ],
)
def test_a_gate_that_makes_no_sense_is_refused(service, gates):
    assert "gates" in service.refusal({"k.cu": SPILLING}, recipe=recipe(gates))["cause"]
