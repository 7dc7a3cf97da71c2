cmake_minimum_required(VERSION 3.24)
project(saxpy LANGUAGES C CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(_saxpy MODULE WITH_SOABI csrc/module.c csrc/saxpy.cu)
install(TARGETS _saxpy DESTINATION saxpy)
