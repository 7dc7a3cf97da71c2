import base64
import json

import pytest
from support.service import kernel

from cukiln.core.sandbox_versions import VERSIONS, Traits

KERNELS = {"kernels": {"k": {"sources": ["k.cu"]}}}


def test_the_first_version_has_none_of_the_later_traits():
    assert VERSIONS[1] == Traits(*[False] * len(Traits._fields))


def test_a_build_records_its_version_and_shares_no_result_with_another(service):
    files = {"k.cu": kernel()}
    newest = service.build(files, recipe=KERNELS)
    first = service.build(files, recipe=KERNELS | {"sandbox": 1})
    assert first["compiles"]["reused"] == 0
    assert service.hashes(first) == service.hashes(newest)
    for build, version in ((newest, 2), (first, 1)):
        envelope = service.http.get(f"/builds/{build['id']}/provenance").json()
        stated = json.loads(base64.b64decode(envelope["payload"]))["predicate"]["buildDefinition"]
        assert build["sandbox"] == version
        assert stated["internalParameters"]["sandbox"] == version
        assert stated["externalParameters"]["sandbox"] == version


@pytest.mark.parametrize("version", [0, 3, "1", True])
def test_an_unknown_version_is_refused(service, version):
    refusal = service.refusal({"k.cu": kernel()}, recipe=KERNELS | {"sandbox": version})
    assert "sandbox" in refusal["detail"]
