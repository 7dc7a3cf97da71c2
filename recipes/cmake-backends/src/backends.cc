#include "backends.h"

#include <cstdio>
#include <map>
#include <string>

static std::multimap<std::string, long>& known() {
    static std::multimap<std::string, long> backends;
    return backends;
}

Backend::Backend(const char* name, long figure) { known().emplace(name, figure); }

void print_backends() {
    for (const auto& [name, figure] : known()) std::printf("%s %ld\n", name.c_str(), figure);
}

static const Backend cpu("cpu", __cplusplus);

#ifdef USE_CUBLAS
#include <cublas_v2.h>
static const Backend cublas("cublas", CUBLAS_VER_MAJOR);
#endif

#ifdef USE_CUTLASS
#include <cutlass/version.h>
static const Backend cutlass_backend("cutlass", CUTLASS_MAJOR);
#endif

#ifdef USE_OPENCL
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#ifdef USE_OPENCL_ENABLE_HOST_PTR
static const Backend opencl("opencl-buffer-flags", CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
#else
static const Backend opencl("opencl-buffer-flags", CL_MEM_READ_WRITE);
#endif
#endif

#ifdef USE_VULKAN
#include <vulkan/vulkan_core.h>
static const Backend vulkan("vulkan", VK_HEADER_VERSION);
#endif
