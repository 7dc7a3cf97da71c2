from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="softcap",
    version="1.0",
    packages=["softcap"],
    install_requires=["torch==2.10.*"],
    ext_modules=[CUDAExtension("softcap._ops", ["csrc/ops.cpp", "csrc/softcap.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
