# nvcc 11.8, the last that builds sm_35 and sm_37, from Debian 12's non-free packages:
#
#     docker build -t cukiln-cuda:11.8 docker/cuda-11.8
#
# Installing them would bring 5 GB of math libraries and a driver, so the compiler, the headers
# and the runtime are unpacked instead, into the layout of NVIDIA's own installer.
ARG BASE=debian:12-slim
FROM ${BASE}

# More of Debian's packages, such as cmake, ninja-build or libcublas11.
ARG PACKAGES="make python3"

COPY unpack.sh nvcc.profile /tmp/cuda/
RUN find /etc/apt -type f -name '*sources*' -exec sed -i 's/ main$/ main non-free/' {} + \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        g++-11 ${PACKAGES} >/dev/null \
    && bash /tmp/cuda/unpack.sh \
    && rm -rf /tmp/cuda /var/lib/apt/lists/* /var/cache/apt

ENV PATH=/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
