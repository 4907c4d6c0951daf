cmake_minimum_required(VERSION 3.19)
project(practice C CXX)

add_library(ggml-base ggml/src/ggml.c)
target_include_directories(ggml-base PUBLIC ggml/include)
add_subdirectory(ggml/src/ggml-vulkan)

add_executable(llama-bench tools/llama-bench.c)
target_link_libraries(llama-bench ggml-base ggml-vulkan)
