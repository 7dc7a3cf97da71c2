"""The table of nvcc's options agrees with the nvcc of every bundled toolchain."""

import re

import pytest
from support.service import TOOLCHAIN

from cukiln.catalog import toolchains
from cukiln.core.compilers.nvcc_options import OPTIONS

# The help does not show every option's value, so nvcc is also given each option with none.
ASK = """
nvcc --help | grep '^--' > help
for option in $(cut -d ' ' -f 1 help); do
    if nvcc --version $option 2>&1 | grep -q 'argument expected'; then echo $option; fi
done > valued
"""
EVERY = [
    pytest.param(name, marks=[] if name == TOOLCHAIN else [pytest.mark.system])
    for name in toolchains()
]


@pytest.mark.parametrize("toolchain", EVERY)
def test_each_option_has_its_names_and_takes_a_value_as_nvcc_says(service, toolchain):
    ask = {"run": ["sh", "-ec", ASK], "artifacts": ["help", "valued"]}
    build = service.build({"none": ""}, recipe={"command": ask}, archs=[], toolchain=toolchain)
    lines, valued = (service.read(build, f"default/{name}").decode() for name in ask["artifacts"])
    listed = re.findall(r"^--(\S+).*?(?:\(-(\S+)\))? *$", lines, re.MULTILINE)
    assert len(listed) > 100
    assert [long for long, _ in listed if long not in OPTIONS] == []
    for long, short in listed:
        assert OPTIONS[long].short == OPTIONS[short or long].short, long
        assert OPTIONS[long].needs_value == (f"--{long}" in valued.split()), long
