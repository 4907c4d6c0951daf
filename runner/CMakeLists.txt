# Add this folder with add_subdirectory and link lab-runner, or build it alone for the example.
cmake_minimum_required(VERSION 3.19)
project(lab-runner C CXX)
find_package(Vulkan REQUIRED)

add_library(lab-runner src/bundle.cpp src/recording.cpp src/runner.cpp)
target_compile_features(lab-runner PRIVATE cxx_std_17)
target_include_directories(lab-runner PUBLIC . "${Vulkan_INCLUDE_DIRS}")
set_target_properties(lab-runner PROPERTIES POSITION_INDEPENDENT_CODE ON WINDOWS_EXPORT_ALL_SYMBOLS ON)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    add_executable(lab-example example.c)
    target_link_libraries(lab-example PRIVATE lab-runner Vulkan::Vulkan)
endif()
