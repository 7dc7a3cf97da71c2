"""Each folder here holds what one release stored. None of them is ever changed."""

import json
import subprocess

import pytest
from alembic import command
from alembic.config import Config
from cli.commandline import Shell
from releases.stored_home import FOLDER, answer, ping, serving
from sqlalchemy import MetaData, create_engine, func, insert, select, text

from cukiln import __version__
from cukiln.app.builds import views
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.request import Request
from cukiln.settings import Settings
from cukiln.store.database import MIGRATIONS
from cukiln.store.tables.builds import steps

RELEASES = sorted(path.parent for path in FOLDER.glob("*/home.tar.xz"))


def as_far_as_known(now, then):
    """A later release may add fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_far_as_known(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as_known, now, then))
    return now


def move_to_postgresql(file, url):
    """Makes the database that the release would have had there, with the release's own schema."""
    stored, target = (
        create_engine(f"sqlite:///{file}"),
        create_engine(url.replace(":", "+psycopg:", 1)),
    )
    with stored.connect() as source, target.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, source.scalar(text("SELECT version_num FROM alembic_version")))
        tables = MetaData()
        tables.reflect(connection, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            if rows := source.execute(text(f"SELECT * FROM {table.name}")).mappings().all():
                connection.execute(insert(table), rows)
            if rows and (key := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, key.name)
                connection.execute(select(func.setval(sequence, func.max(key))))
    file.unlink()


def every_build_is_a_hit(service, inside):
    """Its stored request, as the dashboard sends it again, and a new request for its sources."""
    for build in list(service.items("/builds", status="succeeded")):
        request = Request.model_validate_json(views.find_build(inside, build["id"]).request)
        # Benchmarks are always timed again, and a wheel's requirements are resolved again.
        if request.recipe.benchmarks or request.recipe.wheel or request.matrix:
            continue
        request = request.model_copy(update={"no_cache": False})
        again = [service.finish({"id": submit.submit_resolved(inside, request, None)})]
        if "STORE_P" in request.recipe.flags:
            flags = {"STORE_P": [each["STORE_P"] for each in request.variants.values()]}
            recipe = request.recipe.model_dump(mode="json", exclude_defaults=True)
            asked = {"recipe": recipe | {"sandbox": request.sandbox}, "flags": flags}
            again.append(service.build(source={"digest": request.source}, **asked))
        for each in again:
            assert each["sandbox"] == build["sandbox"]
            assert each["compiles"]["reused"] == each["compiles"]["total"] > 0
            made = {k: v for k, v in service.hashes(build).items() if "test-reports" not in k}
            assert made.items() <= service.hashes(each).items()
        assert not [step["name"] for step in service.steps(again[0]).values() if step["worker"]]


def test_the_roles_and_parents_of_stored_steps_come_from_their_names(tmp_path):
    subprocess.run(["tar", "-xf", FOLDER / "0.1.0/home.tar.xz", "-C", tmp_path], check=True)
    with Service.open(Settings(home=tmp_path)).database.read() as connection:
        rows = connection.execute(select(steps.c.name, steps.c.role, steps.c.parent)).all()
    assert {tuple(row) for row in rows if row.parent or row.role != "build"} == {
        ("default/make", "driver", None),
        ("default/make@scale.ptx", "build", "default/make"),
        ("default/test:has_cubin", "test", None),
        ("store_p/test:has_cubin", "test", None),
    }


def test_this_release_has_a_stored_home():
    assert FOLDER / __version__ in RELEASES, "Run `make stored-home`."


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_what_a_release_stored_opens_whole(release, tmp_path, new_database):
    home, database = tmp_path / "home", new_database()
    home.mkdir()
    subprocess.run(["tar", "-xf", release / "home.tar.xz", "-C", home], check=True)
    if database:
        move_to_postgresql(home / "cukiln.db", database["database_url"])
    with serving(home, **database) as service:
        for path, then in json.loads((release / "answers.json").read_text()).items():
            assert as_far_as_known(answer(service, path), then) == then, path
        checked = service.http.post("/store/check").json()
        assert (checked["damaged"], checked["harmed"]) == ([], [])
        assert "dashboard" in [token["name"] for token in service.items("/tokens")]
        assert ping(service).json()["outcome"] == "ignored"

        every_build_is_a_hit(service, Service.open(Settings(home=home, **database)))

        (pin,) = service.items("/pins")
        again = service.http.post(f"/builds/{pin['build']}/verifications", params={"wait": 800})
        assert again.json()["outcome"] == "reproduced"
        for wheel in service.items("/indexes/released/wheels") if release.name != "0.1.0" else ():
            again = service.http.post(f"/builds/{wheel['build']}/verifications?wait=800")
            assert again.json()["outcome"] == "reproduced"
        shell = Shell(tmp_path, service.env | {"CUKILN_HOME": str(home)})
        report = shell.json("verify", str(release / "bundle.tar"), "--rebuild")
        assert (report["build"], report["outcome"]) == (pin["build"], "reproduced")
