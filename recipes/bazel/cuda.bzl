"""A CUDA library that calls nvcc at its usual path."""

def _objects(ctx):
    options = ctx.var.get("cuda_archs", "-arch=sm_80").split(" ")
    options += [ctx.var["cuda_math"]] if "cuda_math" in ctx.var else []
    objects = []
    for source in ctx.files.srcs:
        output = ctx.actions.declare_file(source.basename + ".pic.o")
        ctx.actions.run(
            executable = "/usr/local/cuda/bin/nvcc",
            arguments = options + ["-I.", "-Xcompiler=-fPIC", "-c", source.path, "-o", output.path],
            inputs = [source] + ctx.files.hdrs,
            outputs = [output],
            mnemonic = "CudaCompile",
            use_default_shell_env = True,
        )
        objects.append(output)
    return DefaultInfo(files = depset(objects))

cuda_objects = rule(
    implementation = _objects,
    attrs = {
        "srcs": attr.label_list(allow_files = [".cu"]),
        "hdrs": attr.label_list(allow_files = True),
    },
)

def cuda_library(name, srcs, hdrs = [], deps = [], **given):
    cuda_objects(name = name + "_objects", srcs = srcs, hdrs = hdrs)
    native.cc_library(
        name = name,
        srcs = [name + "_objects"],
        deps = deps,
        linkopts = ["-L/usr/local/cuda/lib64", "-lcudart_static", "-ldl", "-lrt", "-lpthread"],
        linkstatic = True,
        **given
    )
