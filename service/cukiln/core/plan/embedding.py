"""The parts of a cubin-archive: cubins as C arrays in a .a, and the header that declares them."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from cukiln.core.plan.steps import Step
from cukiln.core.problems import RefusedError

# One member for each cubin, so that a program links only those that it names. The assembler's
# .incbin is far quicker than compiling a list of numbers.
SCRIPT = r"""set -e
for cubin in *.cubin; do
    name=${cubin%.cubin}
    as -o "$name.o" <<END
    .section .rodata
    .globl $name, ${name}_len
    .type $name, @object
    .type ${name}_len, @object
    .balign 64
$name:
    .incbin "$cubin"
.Lend:
    .size $name, .Lend - $name
    .balign 4
${name}_len:
    .long .Lend - $name
    .size ${name}_len, 4
    .section .note.GNU-stack, "", @progbits
END
done
printf '%s\n' *.o >members
ar qcsD "/out/$1" @members
cp "$2" /out
"""


def symbols_for(table: str, style: str, cubins: Sequence[Step]) -> dict[str, Step]:
    symbols: dict[str, Step] = {}
    for step in cubins:
        source = step.source or ""
        if style == "xxd":
            words = f"cubin/{posixpath.basename(source)}.cubin"
        else:
            words = f"{table}/{source.removesuffix('.cu')}/{step.archs[0]}"
        symbol = re.sub(r"[^A-Za-z0-9]|^(?=[0-9])", "_", words)
        if symbol in symbols:
            raise RefusedError(
                "symbol-clash",
                f"{symbols[symbol].name} and {step.name} would both be embedded as {symbol}.",
                'Rename one source; with `symbols = "xxd"`, build each source for one arch.',
            )
        symbols[symbol] = step
    return symbols


def header(symbols: Iterable[str]) -> str:
    declarations = "".join(
        f"extern const unsigned char {symbol}[];\nextern const unsigned int {symbol}_len;\n"
        for symbol in symbols
    )
    return (
        '#pragma once\n\n#ifdef __cplusplus\nextern "C" {\n#endif\n\n'
        f"{declarations}\n#ifdef __cplusplus\n}}\n#endif\n"
    )
