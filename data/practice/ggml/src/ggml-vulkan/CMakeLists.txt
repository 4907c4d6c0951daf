find_package(Vulkan REQUIRED)
add_library(ggml-vulkan ggml-vulkan.c ggml-vulkan.cpp)
target_link_libraries(ggml-vulkan PRIVATE ggml-base Vulkan::Vulkan)
set_target_properties(ggml-vulkan PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden CXX_STANDARD 17)

set(shaders "${CMAKE_CURRENT_SOURCE_DIR}/vulkan-shaders")
function(add_variant name source)
    set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}")
    add_custom_command(
        OUTPUT "${stem}.comp.c"
        COMMAND "${Vulkan_GLSLC_EXECUTABLE}" --target-env=vulkan1.2 -O "${shaders}/${source}" -o "${stem}.spv" ${ARGN}
        COMMAND "${CMAKE_COMMAND}" -DNAME=${name} -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
        DEPENDS "${shaders}/${source}" "${shaders}/operands.glsl" "${shaders}/decoders.glsl"
        VERBATIM)
    target_sources(ggml-vulkan PRIVATE "${stem}.comp.c")
endfunction()

add_variant(add add.comp)
foreach(type f16 q4_0 q8_0 q2_toy)
    string(TOUPPER ${type} upper)
    add_variant(matmul_${type} mul_mm.comp -DDATA_A_${upper})
endforeach()
