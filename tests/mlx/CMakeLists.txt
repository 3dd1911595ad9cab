# The MLX backend on real MLX. `make test-all PARTS=mlx` runs these, and the table of cases.

if(NOT TARGET tenon-mlx)
  add_test(NAME mlx/all COMMAND sh -c
    "echo 'CMake found no MLX, which make plugins installs' && test -z \"$CI\" && exit 77")
  set_tests_properties(mlx/all PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

find_package(doctest REQUIRED)
include_directories(${PROJECT_SOURCE_DIR}/kernels/mlx ${PROJECT_SOURCE_DIR}/include)

add_executable(mlx-backend backend.cpp)
target_link_libraries(mlx-backend PRIVATE tenon::tenon doctest::doctest Threads::Threads)
target_include_directories(mlx-backend PRIVATE ../cpp)
target_compile_definitions(mlx-backend PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(mlx-backend PRIVATE -O0)

add_library(mlx-metal-double MODULE metal_double.c)
target_compile_definitions(mlx-metal-double PRIVATE REAL_PLUGIN="$<TARGET_FILE:tenon-mlx>")
target_link_libraries(mlx-metal-double PRIVATE ${CMAKE_DL_LIBS})

add_custom_target(mlx-tests)
add_dependencies(mlx-tests tenon-mlx mlx-backend mlx-metal-double tenon-generate tenon-info)

# mlx_test(NAME PLUGIN COMMAND...)
function(mlx_test name plugin)
  add_test(NAME mlx/${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(mlx/${name} PROPERTIES TIMEOUT 600
    FAIL_REGULAR_EXPRESSION "test cases: +0 " ENVIRONMENT
    "TENON_MLX_PLUGIN=${plugin};TENON_LIBRARY=$<TARGET_FILE:tenon>")
endfunction()
set(real $<TARGET_FILE:tenon-mlx>)
set(double $<TARGET_FILE:mlx-metal-double>)

# Each has a process of its own, since several measure its peak memory.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS backend.cpp)
file(STRINGS backend.cpp cases REGEX "^TEST_CASE")
list(TRANSFORM cases REPLACE ".*\"(.*)\".*" "\\1")
foreach(name IN LISTS cases)
  mlx_test(${name} ${real} mlx-backend --test-case=${name})
endforeach()
mlx_test(metal-double/backend ${double} mlx-backend --test-case=f64,threads,fork)
mlx_test(metal-double/small-device ${double} mlx-backend --no-skip --test-case=small-device)
mlx_test(metal-double/compiled ${double} mlx-backend --test-case=compiled)

# logged(NAME PATTERN): that test passes, and the backend's log matches.
function(logged name pattern)
  set_tests_properties(mlx/${name} PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}.*Status: SUCCESS")
endfunction()
# Elsewhere MLX has a GPU, and compiles other groups by other means.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  logged(compiled "of 10 steps to 1\n.*of 29 steps to 17\n")
  logged(compiler-missing "of 10 steps to 10\n")
  logged(compiler-failing "a group was not compiled")
  # The chain has a step on the CPU stream, so the sum's group is the first.
  logged(metal-double/compiled "tier[^\n]*\ntenon: mlx: compiled a group of 29 ")
endif()

set(lisp ${PROJECT_SOURCE_DIR}/bindings/lisp/scripts/lisp.sh sbcl conformance.lisp)
mlx_test(lisp ${real} ${lisp})
mlx_test(metal-double/lisp ${double} ${lisp})
mlx_test(lisp-bad-setting ${real} ${CMAKE_COMMAND} -E env TENON_LOG=loud ${lisp})
set_tests_properties(mlx/lisp-bad-setting PROPERTIES
  PASS_REGULAR_EXPRESSION "MLX can't be used: [^\n]*TENON_LOG is")
# They may compile the same files.
set_tests_properties(mlx/lisp mlx/metal-double/lisp mlx/lisp-bad-setting PROPERTIES
  RESOURCE_LOCK lisp)

mlx_test(generate ${real} ${TENON_TEST_PYTHON} -B -m unittest -v test_generate)
set_property(TEST mlx/generate APPEND PROPERTY ENVIRONMENT
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/generate TENON_TEST_MODEL=${TENON_TEST_MODEL}
  TENON_TEST_GENERATE=$<TARGET_FILE:tenon-generate>)
set_tests_properties(mlx/generate PROPERTIES COST 50 SKIP_REGULAR_EXPRESSION "OK \\(skipped=")

# refusal(NAME PLUGIN PATTERN): tenon-info gives this as the reason that mlx can't be used.
function(refusal name plugin pattern)
  pattern_test(mlx/refuses/${name} "${pattern}" $<TARGET_FILE:tenon-info>)
  set_tests_properties(mlx/refuses/${name} PROPERTIES ENVIRONMENT "TENON_MLX_PLUGIN=${plugin}")
endfunction()
set(rebuild ".*rebuild it with `make plugins`")
refusal(no-file ${CMAKE_CURRENT_BINARY_DIR} "TENON_MLX_PLUGIN is .*, which is not a file")
refusal(no-library ${CMAKE_CURRENT_LIST_FILE} "can't be loaded${rebuild}")
refusal(no-plugin $<TARGET_FILE:tenon> "has no tenon_mlx_plugin${rebuild}")

# These rely on how ELF binds symbols.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  foreach(name OTHER_TABLE OTHER_ABI OTHER_MLX)
    add_library(mlx-${name} MODULE unfit_doubles.cpp)
    target_compile_definitions(mlx-${name} PRIVATE ${name})
    add_dependencies(mlx-tests mlx-${name})
  endforeach()
  refusal(unnamed "" "only when TENON_MLX_PLUGIN names libtenon-mlx.so")
  refusal(other-table $<TARGET_FILE:mlx-OTHER_TABLE> "has table version [0-9]+, and${rebuild}")
  refusal(other-abi $<TARGET_FILE:mlx-OTHER_ABI> "undefined symbol.*gone_in_this_release${rebuild}")
  refusal(other-mlx ${real} "was built for MLX [0-9.]+ and found MLX 0.1.2.${rebuild}")
  set_property(TEST mlx/refuses/other-mlx APPEND PROPERTY ENVIRONMENT
    LD_PRELOAD=$<TARGET_FILE:mlx-OTHER_MLX>)
endif()
