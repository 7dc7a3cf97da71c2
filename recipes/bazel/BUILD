load("//:cuda.bzl", "cuda_library")

config_setting(
    name = "with_softplus",
    define_values = {"with_softplus": "true"},
)

cc_library(
    name = "registry",
    srcs = ["ops/registry.cc"],
    hdrs = ["ops/registry.h"],
    alwayslink = True,
)

# Nothing refers to an op, which registers itself, so only alwayslink keeps it.
[
    cuda_library(
        name = op,
        srcs = ["ops/%s.cu" % op],
        hdrs = ["ops/registry.h"],
        deps = [":registry"],
        alwayslink = True,
    )
    for op in ("sigmoid", "softplus")
]

cc_binary(
    name = "libops.so",
    linkshared = True,
    deps = [":sigmoid"] + select({
        ":with_softplus": [":softplus"],
        "//conditions:default": [],
    }),
)
