"""With recorded times, a long compile starts early although make calls it last."""

import pytest
from support.service import eventually, running_service

pytestmark = pytest.mark.system

SHORT = [f"s{n}.o" for n in range(8)]
MAKEFILE = f"""\
all: {" ".join(SHORT)} long.o
%.o: %.c
\tgcc -wrapper sh,brief.sh -c $< && echo $@ >> order
long.o: long.cpp
\tg++ -wrapper sh,slow.sh -c $< && echo $@ >> order
"""
SLOW = 'case $1 in *cc1*) sleep 3.1 ;; esac; exec "$@"'
# A slot does not idle while a step is on its way to the queue. The test of the order therefore
# slows the short compiles, or a fast machine would finish them all in that time.
BRIEF = 'case $1 in *cc1*) if grep -q second shared.h; then sleep 0.5; fi ;; esac; exec "$@"'
FILES = {
    "Makefile": MAKEFILE,
    "brief.sh": BRIEF,
    "slow.sh": SLOW,
    "long.cpp": '#include "shared.h"\n',
    "shared.h": "int first;\n",
}
FILES |= {name.replace(".o", ".c"): '#include "shared.h"\n' for name in SHORT}
REQUEST = {"recipe": {"make": {"artifacts": ["order", "*.o"]}}, "archs": []}
STARTS_AGAIN = "the build starts again"


@pytest.fixture(scope="module")
def one_slot(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("home"), jobs=1) as service:
        first = service.build(FILES, **REQUEST)
        assert order(service, first).index("long.o") >= len(SHORT) - 2
        yield service


def order(service, build):
    return service.read(build, "default/order").decode().split()


def long_step(service, build):
    return service.steps(build).get("default/make@long.cpp")


def test_the_longest_goes_first_as_a_step_and_is_reused_in_place(one_slot):
    files = FILES | {"shared.h": "int second;\n"}
    build = one_slot.build(files, **REQUEST)
    step = long_step(one_slot, build)
    assert (step["why"], bool(step["worker"])) == ("shared.h changed", True)
    assert order(one_slot, build).index("long.o") < len(SHORT) - 2
    edited = one_slot.build(files | {"s0.c": "int other;\n"}, **REQUEST)
    assert edited["host_compiles"] == {"total": 9, "done": 9, "reused": 8}
    assert long_step(one_slot, edited) is None
    assert one_slot.hashes(edited)["default/long.o"] == one_slot.hashes(build)["default/long.o"]


def test_an_error_does_not_wait_for_all_that_was_called_ahead(one_slot):
    files = FILES | {"shared.h": "#error at once\n"}
    build = one_slot.submit(files, wait=800, **REQUEST)
    assert (build["status"], STARTS_AGAIN in one_slot.log(build)) == ("failed", True)
    assert "at once" in build["problems"][0]["message"]
    assert build["host_compiles"]["total"] <= 3


def test_a_makefile_that_counts_on_its_order_gives_the_same_bytes(one_slot):
    # Three commands at a time, late.o cannot start before v.h is written. No rule says so.
    makefile = MAKEFILE.replace("long.o\n", "long.o first second third late.o\n", 1) + (
        "first:\n\tuntil [ $$MAX_JOBS = 3 ] || [ -e late.o ]; do sleep 0.05; done\n"
        "\techo 'int is_new;' > v.h\n"
        "second third:\n\tuntil grep -q new v.h; do sleep 0.05; done\n"
        "late.o:\n\tgcc -c late.c\n"
    )
    files = FILES | {"Makefile": makefile, "v.h": "int old;\n"}
    for number, starts_again in ((1, True), (2, False)):
        files["late.c"] = f'#include "v.h"\nint n = {number};\n'
        build = one_slot.build(files, **REQUEST)
        assert b"is_new" in one_slot.read(build, "default/late.o")
        assert ("a compile read v.h before its last" in one_slot.log(build)) == starts_again


def test_a_long_compile_goes_to_another_worker_when_this_one_is_busy(one_slot):
    files = {"a.cpp": "", "b.cpp": "", "dated": "char when[] = __TIMESTAMP__;\n"}
    # a.cpp holds this worker's only slot until b.cpp has been compiled.
    files["hold.sh"] = 'touch held; until [ -e b.o ]; do sleep 0.05; done; exec "$@"'
    script = (
        "cp dated c.cpp; touch -d '2027-01-15 08:00:01 UTC' c.cpp\n"
        "g++ -wrapper sh,hold.sh -c a.cpp & until [ -e held ]; do sleep 0.05; done\n"
        "g++ -c b.cpp & g++ -c c.cpp; wait"
    )
    with one_slot.worker(jobs=1):
        eventually(lambda: len(one_slot.http.get("/workers").json()["items"]) == 2)
        run = ["timeout", "120", "sh", "-c", script]
        recipe = {"command": {"run": run, "artifacts": ["*.o"]}}
        build = one_slot.build(files, recipe=recipe, archs=[])
    steps = one_slot.steps(build)
    places = [steps[f"default/command{name}"]["worker"] for name in ("", "@a.cpp", "@b.cpp")]
    assert places[1] is None
    assert places[2] not in (None, places[0])
    # On the other worker it would have had the date of the sources.
    assert b"Jan 15 08:00:01 2027" in one_slot.read(build, "default/c.o")
