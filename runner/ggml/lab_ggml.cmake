# The CMake file of ggml's Vulkan backend includes this at its end.
if(TARGET ggml-vulkan)
    file(GLOB lab_sources "${CMAKE_CURRENT_LIST_DIR}/../src/*.cpp")
    target_sources(ggml-vulkan PRIVATE ${lab_sources} "${CMAKE_CURRENT_LIST_DIR}/embedded.cpp")
endif()
