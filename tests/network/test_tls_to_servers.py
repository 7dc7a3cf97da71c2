"""Redis and PostgreSQL, with a certificate from a private authority."""

import shutil
from pathlib import Path

import pytest
from support.backends import HOST, Postgres, serving
from support.cable import Cable
from support.company import Authority
from support.service import kernel, running_service

from cukiln.app.service import Service
from cukiln.core.problems import CukilnError
from cukiln.network.trust import authorities_file
from cukiln.settings import Settings


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def broker_url(redis_server, authority):
    with Cable(redis_server.port, tls=authority.server_context) as cable:
        yield redis_server.url.replace("redis:", "rediss:").replace(
            f":{redis_server.port}/", f":{cable.port}/"
        )


def test_the_certificate_of_redis_is_checked(broker_url, authority, tmp_path, monkeypatch):
    def outcome(url):
        try:
            Service.open(Settings(home=tmp_path, broker_url=url)).broker.probe()
        except CukilnError as error:
            return error.code

    trusting = f"{broker_url}?ssl_ca_certs={authority.file}"
    assert outcome(broker_url) == "untrusted-broker"
    assert outcome(trusting.replace(HOST, "localhost")) == "untrusted-broker"
    assert outcome(f"{broker_url}?ssl_cert_reqs=requierd") == "bad-setting"
    assert outcome(f"{trusting}.lost") == "bad-setting"
    assert outcome(trusting) is None
    assert outcome(f"{broker_url}?ssl_cert_reqs=none") is None
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    assert outcome(broker_url) is None


@pytest.mark.system
def test_a_farm_builds_over_tls_to_both_servers(broker_url, authority, tmp_path):
    class Secure(Postgres):
        def start(self):
            data = self.folder / "data"
            key = Path(shutil.copy(authority.server_file, data))
            key.chmod(0o600)
            shutil.chown(key, data.stat().st_uid)
            with (data / "postgresql.conf").open("a") as file:
                file.write("ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n")
            super().start()

    with serving(Secure) as postgres:
        database_url = postgres.new_database().replace("sslmode=disable", "sslmode=verify-full")
        farm = {"database_url": database_url, "broker_url": broker_url, "keep_packages": False}
        with pytest.raises(CukilnError, match="certificate verify failed"):
            Service.open(Settings(home=tmp_path, **farm))
        (both := tmp_path / "both.pem").write_bytes(
            authority.file.read_bytes() + Path(authorities_file()).read_bytes()
        )
        with running_service(tmp_path / "home", env={"SSL_CERT_FILE": str(both)}, **farm) as api:
            api.build({"k.cu": kernel()})
