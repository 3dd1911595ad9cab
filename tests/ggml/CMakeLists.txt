set(TENON_TEST_GGML_LIBRARIES "" CACHE PATH "The folder with libggml-base and kin, of TENON_GGML_SOURCE")
set(TENON_TEST_LLAMA_SOURCE "" CACHE PATH "The source of the programs in TENON_TEST_LLAMA_TOOLS")
if(NOT TENON_GGML_SOURCE)
  return()
endif()

# graphs_test(NAME PLUGIN TREE LIBRARIES): random graphs through the plugin, beside that ggml's own.
function(graphs_test name plugin tree libraries)
  tenon_find_ggml(ggml ${tree})
  set(program ggml-${name})
  add_executable(${program} cases.cpp main.cpp protocol.cpp support.cpp)
  add_dependencies(${program} ${plugin})
  target_include_directories(${program} SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
  target_compile_options(${program} PRIVATE -O1)
  foreach(part base cpu)
    target_link_libraries(${program} PRIVATE ${libraries}/libggml-${part}${CMAKE_SHARED_LIBRARY_SUFFIX})
  endforeach()
  target_link_libraries(${program} PRIVATE tenon::tenon ${CMAKE_DL_LIBS})
  add_test(NAME ggml/${name} COMMAND ${program} $<TARGET_FILE:${plugin}> TENON_CPU 200)
endfunction()

graphs_test(graphs ggml-tenon ${TENON_GGML_SOURCE} "${TENON_TEST_GGML_LIBRARIES}")
add_dependencies(quick-tests ggml-graphs)

if(NOT TENON_TEST_LLAMA_SOURCE)
  return()
endif()

# That llama.cpp has the older version of ggml's interface.
tenon_add_ggml_plugin(ggml-tenon-tested ${TENON_TEST_LLAMA_SOURCE} ${CMAKE_CURRENT_BINARY_DIR})
# The linter sees these files in the plugin proper, and as one they compile in a third of the time.
set_target_properties(ggml-tenon-tested PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
graphs_test(graphs-older ggml-tenon-tested ${TENON_TEST_LLAMA_SOURCE} ${TENON_TEST_LLAMA_TOOLS}/../lib)
# Its libraries may come with a newer C++ library than the compiler's.
target_link_options(ggml-graphs-older PRIVATE LINKER:--allow-shlib-undefined)
set_tests_properties(ggml/graphs-older PROPERTIES LABELS long)

set(environment
  TENON_TEST_PLUGIN=$<TARGET_FILE:ggml-tenon-tested>
  TENON_TEST_OTHER_PLUGIN=$<TARGET_FILE:ggml-tenon>
  TENON_TEST_LLAMA_TOOLS=${TENON_TEST_LLAMA_TOOLS}
  TENON_TEST_MODEL=${TENON_TEST_MODEL}
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/generate)
add_test(NAME ggml/llama COMMAND ${TENON_TEST_PYTHON} -B -m unittest -v test_llama
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(ggml/llama PROPERTIES LABELS long
  ENVIRONMENT "${environment}" SKIP_REGULAR_EXPRESSION "OK \\(skipped=" TIMEOUT 900)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME ggml/llama-on-stand-in
    COMMAND ${PROJECT_SOURCE_DIR}/tests/gpu/with-stand-in.sh 32
            ${TENON_TEST_PYTHON} -B -m unittest -v test_llama.SmallModel
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(ggml/llama-on-stand-in PROPERTIES LABELS long
    ENVIRONMENT "${environment};TENON_TEST_GGML_DEVICE=TENON_HIP0"
    SKIP_REGULAR_EXPRESSION "OK \\(skipped=" TIMEOUT 900)
endif()
