# Lets a library that is loaded earlier stand in for any of ggml's shaders. Only the generated files of SPIR-V change.
include_guard(GLOBAL)
function(lab_make_shaders_replaceable)
    if(TARGET ggml-vulkan)
        get_target_property(generated ggml-vulkan SOURCES)
        list(FILTER generated INCLUDE REGEX "[.]comp[.]c(pp)?$")
        foreach(file IN LISTS generated)
            set_property(SOURCE "${file}" TARGET_DIRECTORY ggml-vulkan
                         APPEND PROPERTY COMPILE_OPTIONS -include "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/replaceable-shaders.h")
        endforeach()
    endif()
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL lab_make_shaders_replaceable)
