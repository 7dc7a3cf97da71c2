"""The table of nvcc's options. A test compares it with `nvcc --help` of every bundled toolchain."""

from enum import Enum, auto
from typing import NamedTuple


class Handling(Enum):
    """The most that cukiln can do with a command that has the option."""

    REPLAY = auto()
    """Run nvcc's phases one by one, each with a cache of its own."""
    TRACE = auto()
    """Run nvcc whole, and cache the result by the paths that it looked at."""
    TIMED = auto()
    """Run nvcc whole each time, because it records how long it took."""
    IN_PLACE = auto()
    """Leave it in its build's sandbox: it answers on stdout, or acts on the place where it runs."""


class Option(NamedTuple):
    short: str
    long: str
    takes_value: bool
    needs_value: bool
    handling: Handling


# Each word is `short/long`, or one name for both. A final `=` says that it takes a value,
# and `=?` that it may.
# `nvcc --help` does not list -Xcudafe, -Xcicc and -Xfatbin.
_TABLE = {
    Handling.REPLAY: """
        c/compile dc/device-c dw/device-w cubin ptx fatbin
        o/output-file= x= std= m/machine= m64 t/threads= optf/options-file=
        I/include-path= isystem/system-include= include/pre-include=
        D/define-macro= U/undefine-macro=
        MD/generate-dependencies-with-compile MMD/generate-nonsystem-dependencies-with-compile
        MF/dependency-output= MT/dependency-target-name=
        keep keep-dir= ccbin/compiler-bindir= allow-unsupported-compiler
        arch/gpu-architecture= code/gpu-code= gencode/generate-code=
        rdc/relocatable-device-code=
        g/debug G/device-debug lineinfo/generate-line-info O/optimize= dopt= Ofc/Ofast-compile=?
        use_fast_math ftz= prec-div= prec-sqrt= fmad= maxrregcount= restrict
        extra-device-vectorization split-compile= jtd/jump-table-density= frandom-seed=
        expt-relaxed-constexpr extended-lambda expt-extended-lambda noeh/no-exceptions
        nohdinitlist/no-host-device-initializer-list nohdmoveforward/no-host-device-move-forward
        default-stream= static-global-template-stub= device-entity-has-hidden-visibility=
        ftemplate-depth= ftemplate-backtrace-limit= no-compress compress-mode=
        w/disable-warnings Werror= Wreorder Wdefault-stream-launch Wmissing-launch-bounds
        Wext-lambda-captures-this Wno-deprecated-declarations Wno-deprecated-gpu-targets
        diag-error= diag-suppress= diag-warn= err-no/display-error-number
        no-err-no/no-display-error-number res-usage/resource-usage
        Xcompiler/compiler-options= Xptxas/ptxas-options= Xcudafe/cudafe-options=
        Xfatbin/fatbin-options=
        forward-unknown-to-host-compiler forward-unknown-to-host-linker forward-unknown-opts
        l/library= L/library-path= Xlinker/linker-options= Xnvlink/nvlink-options=
        cudart= cudadevrt=
    """,
    Handling.TRACE: """
        cuda optix-ir ltoir dlink/device-link link lib shared nodlink/no-device-link
        r/relocatable-link r/host-relocatable-link hls/host-linker-script=?
        aug-hls/augment-host-linker-script arbin/archiver-binary= Xarchive/archive-options=
        dlto/dlink-time-opt lto gen-opt-lto split-compile-extended= Xcicc/cicc-options=
        MP/generate-dependency-targets odir/output-directory= objtemp/objdir-as-tempdir
        ldir/libdevice-directory= target-dir/target-directory= noprof/dont-use-profile
        use-local-env force-cl-env-setup qpp-config= jobserver v/verbose v2/verbose2
        idp/input-drive-prefix= ddp/dependency-drive-prefix= dp/drive-prefix=
        pg/profile opt-info/optimization-info= src-in-ptx/source-in-ptx e/entries=
        keep-device-functions ewp/extensible-whole-program no-align-double
        astoolspatch/compile-as-tools-patch reloc-ptx/relocatable-ptx
        brief-diag/brief-diagnostics= device-stack-protector= sanitize= fdevice-sanitize=
        fdevice-syntax-only skip-ptx-semantics-check
    """,
    Handling.TIMED: "time= fdevice-time-trace=",
    Handling.IN_PLACE: """
        V/version h/help dryrun arch-ls/list-gpu-arch code-ls/list-gpu-code
        E/preprocess M/generate-dependencies MM/generate-nonsystem-dependencies
        run run-args= clean/clean-targets
    """,
}
_SYNONYMS = {"use-fast-math": "use_fast_math", "save-temps": "keep"}


def _by_name() -> dict[str, Option]:
    options: dict[str, Option] = {}
    for handling, words in _TABLE.items():
        for word in words.split():
            names = word.partition("=")[0].split("/")
            option = Option(names[0], names[-1], "=" in word, word.endswith("="), handling)
            options |= dict.fromkeys(names, option)
    return options | {name: options[usual] for name, usual in _SYNONYMS.items()}


OPTIONS = _by_name()
"""By the short and the long name, without dashes."""
