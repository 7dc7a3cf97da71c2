#!/usr/bin/env bash
# Lays Debian's CUDA packages out in /usr/local/cuda-11.8.
set -eu
cd "$(dirname "$0")"
cuda=/usr/local/cuda-11.8
lib=./usr/lib/x86_64-linux-gnu
toolkit=usr/lib/nvidia-cuda-toolkit

apt-get download -qq -o APT::Sandbox::User=root \
    nvidia-cuda-toolkit nvidia-cuda-dev libcudart11.0 libcu++-dev libcub-dev libthrust-dev
for package in nvidia-cuda-toolkit_*.deb lib*.deb; do dpkg-deb --extract "$package" .; done
# --occurrence ends tar at the last of these, which spares it most of 2.8 GB.
dpkg-deb --fsys-tarfile nvidia-cuda-dev_*.deb 2>/dev/null |
    tar -x --occurrence ./usr/include $lib/libcudadevrt.a $lib/libcudart_static.a

mkdir -p $cuda/{bin,lib64/stubs,nvvm/bin}
mv usr/bin/{bin2c,cu++filt,cudafe++,cuobjdump,fatbinary,nvdisasm,nvlink,nvprune,ptxas} $cuda/bin
mv $toolkit/bin/{crt,nvcc} nvcc.profile $cuda/bin
mv $toolkit/bin/cicc $cuda/nvvm/bin
mv $toolkit/libdevice $cuda/nvvm
mv usr/include $cuda
mv usr/share/doc/nvidia-cuda-toolkit/copyright $cuda
mv $lib/libcuda* $cuda/lib64
ln -s libcudart.so.11.0 $cuda/lib64/libcudart.so
ln -s cuda-11.8 /usr/local/cuda

for name in gcc:gcc cc:gcc g++:g++ c++:g++; do
    ln -sf "${name#*:}-11" "/usr/bin/${name%:*}"
done

# A stub to link -lcuda against. Each call answers CUDA_ERROR_STUB_LIBRARY.
gcc -E $cuda/include/cuda.h | grep -oP 'CUresult\s+\Kcu\w+(?=\s*\()' | sort -u |
    sed 's/.*/int &(void) { return 34; }/' |
    gcc -shared -fPIC -Wl,-soname,libcuda.so.1 -x c - -o $cuda/lib64/stubs/libcuda.so
