"""Stand-ins for the rule sets that Bazel would download for any build.

In the Bazel that cukiln uses, the rules are built in, and these repositories only pass calls on.
"""

_CC_RULES = (
    *("cc_binary", "cc_import", "cc_library", "cc_proto_library", "cc_test", "cc_toolchain"),
    "cc_toolchain_suite",
)
_JAVA_RULES = ("java_binary", "java_import", "java_library", "java_runtime", "java_toolchain")
# The runfiles library needs to know which repository its caller is in.
_CC_HELPER = """\
def _defines(ctx, deps):
    runfiles = [dep for dep in deps if dep.label == Label("@bazel_tools//tools/cpp/runfiles")]
    return ['BAZEL_CURRENT_REPOSITORY="%s"' % ctx.label.workspace_name] if runfiles else []

cc_helper = struct(get_local_defines_for_runfiles_lookup = _defines)
"""


def _forwarding_macro(rule: str) -> str:
    return f"def {rule}(**given):\n    native.{rule}(**given)\n\n"


def _rule_set_files(package: str, rules: tuple[str, ...]) -> dict[str, str]:
    return {
        "WORKSPACE": "",
        f"{package}/BUILD": "",
        f"{package}/defs.bzl": "".join(map(_forwarding_macro, rules)),
        **{f"{package}/{rule}.bzl": _forwarding_macro(rule) for rule in rules},
    }


def _reexport_files(module: str, name: str) -> dict[str, str]:
    """A file cannot export a built-in under its own name, so it goes through a second file."""
    return {
        f"cc/common/native_{module}.bzl": f"it = {name}\n",
        f"cc/common/{module}.bzl": f'load(":native_{module}.bzl", "it")\n{name} = it\n',
    }


STAND_INS = {
    "rules_cc": {
        **_rule_set_files("cc", _CC_RULES),
        "cc/common/BUILD": "",
        "cc/common/cc_helper.bzl": _CC_HELPER,
        **_reexport_files("cc_common", "cc_common"),
        **_reexport_files("cc_info", "CcInfo"),
    },
    "rules_java": _rule_set_files("java", _JAVA_RULES),
}
"""For each repository, the text of its files by path."""
