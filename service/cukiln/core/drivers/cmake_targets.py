"""The device code that CMake leaves among its working files.

An object library with CUDA_PTX_COMPILATION, CUDA_OPTIX_COMPILATION, CUDA_CUBIN_COMPILATION or
CUDA_FATBIN_COMPILATION has no file but those in CMakeFiles/TARGET.dir/.
"""

import re
from collections.abc import Collection

# The targets of try_compile are named cmTC_ and five hexadecimal digits.
_DEVICE_CODE = re.compile(
    r"(^|/)CMakeFiles/(?!cmTC_[0-9a-f]+\.dir/)[^/]+\.dir/.+\.(ptx|optixir|cubin|fatbin)$"
)


def is_target_code(path: str) -> bool:
    return bool(_DEVICE_CODE.search(path))


def newly_published(original: Collection[str], rebuilt: Collection[str]) -> set[str]:
    """The paths that a rebuild has only because release 0.1.0 did not publish such code.

    An original with none of it may be of that release, or may have reused its cached result.
    """
    if any(map(is_target_code, original)):
        return set()
    return set(filter(is_target_code, rebuilt))
