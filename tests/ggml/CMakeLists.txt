set(TENON_TEST_GGML_SOURCE "" CACHE PATH "The source of the llama.cpp that the tests run")
set(TENON_TEST_GGML_LIBRARIES "" CACHE PATH "The folder with that llama.cpp's libggml-base and kin")
if(NOT TENON_TEST_GGML_SOURCE)
  return()
endif()

tenon_add_ggml_plugin(ggml-tenon-tested ${TENON_TEST_GGML_SOURCE} ${CMAKE_CURRENT_BINARY_DIR})
# The linter sees these files in the plugin proper, and as one they compile in a third of the time.
set_target_properties(ggml-tenon-tested PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

tenon_find_ggml(ggml ${TENON_TEST_GGML_SOURCE})
add_executable(ggml-graphs cases.cpp main.cpp protocol.cpp support.cpp)
add_dependencies(ggml-graphs ggml-tenon-tested)
target_include_directories(ggml-graphs SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
target_compile_options(ggml-graphs PRIVATE -O1)
foreach(name base cpu)
  target_link_libraries(ggml-graphs PRIVATE
    ${TENON_TEST_GGML_LIBRARIES}/libggml-${name}${CMAKE_SHARED_LIBRARY_SUFFIX})
endforeach()
target_link_libraries(ggml-graphs PRIVATE tenon::tenon ${CMAKE_DL_LIBS})
# They may come with a newer C++ library than the compiler's.
target_link_options(ggml-graphs PRIVATE LINKER:--allow-shlib-undefined)
add_test(NAME ggml/graphs COMMAND ggml-graphs $<TARGET_FILE:ggml-tenon-tested> TENON_CPU 200)

set(environment
  TENON_TEST_PLUGIN=$<TARGET_FILE:ggml-tenon-tested>
  TENON_TEST_OTHER_PLUGIN=$<$<TARGET_EXISTS:ggml-tenon>:${PROJECT_BINARY_DIR}/libggml-tenon.so>
  TENON_TEST_LLAMA_TOOLS=${TENON_TEST_LLAMA_TOOLS}
  TENON_TEST_MODEL=${TENON_TEST_MODEL}
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/generate)
add_test(NAME ggml/llama COMMAND ${TENON_TEST_PYTHON} -B -m unittest -v test_llama
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(ggml/llama PROPERTIES
  ENVIRONMENT "${environment}" SKIP_REGULAR_EXPRESSION "OK \\(skipped=" TIMEOUT 900)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME ggml/llama-on-stand-in
    COMMAND ${PROJECT_SOURCE_DIR}/tests/gpu/with-stand-in.sh 32
            ${TENON_TEST_PYTHON} -B -m unittest -v test_llama.SmallModel
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(ggml/llama-on-stand-in PROPERTIES
    ENVIRONMENT "${environment};TENON_TEST_GGML_DEVICE=TENON_HIP0"
    SKIP_REGULAR_EXPRESSION "OK \\(skipped=" TIMEOUT 900)
endif()
