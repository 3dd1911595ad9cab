find_package(Threads REQUIRED)
add_compile_options(-Werror)

# Each public header compiles alone, and without a warning under more flags than most users set.
set(strict -Wall -Wextra -pedantic -Wconversion -Wshadow -Werror -fsyntax-only
  -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/bindings/cpp/include)
function(header_test name compiler language standard header)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/includes-${header}.txt)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <${header}>\n#include <${header}>\n")
  add_test(NAME header/${name}
    COMMAND ${compiler} ${strict} -x ${language} -std=${standard} ${source})
endfunction()
header_test(c99 ${CMAKE_C_COMPILER} c c99 tenon.h)
header_test(c-as-c++17 ${CMAKE_CXX_COMPILER} c++ c++17 tenon.h)
header_test(c++17 ${CMAKE_CXX_COMPILER} c++ c++17 tenon.hpp)
header_test(c++20 ${CMAKE_CXX_COMPILER} c++ c++20 tenon.hpp)

# What `make test` builds. It runs every test but those with the label "long", and MLX's.
add_custom_target(quick-tests)
add_dependencies(quick-tests tenon-programs)

# pattern_test(NAME PATTERN COMMAND...): the command succeeds, and what it prints matches. CTest
# ignores the exit status of a test with a pattern, so a failure is printed.
function(pattern_test name pattern)
  add_test(NAME ${name} COMMAND sh -c "\"$@\" || echo \"it exited with $?\"" sh ${ARGN})
  set_tests_properties(${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${pattern}" FAIL_REGULAR_EXPRESSION "it exited with")
endfunction()
pattern_test(checks/exit-status "right" sh -c "echo right && false")
set_tests_properties(checks/exit-status PROPERTIES WILL_FAIL ON)

# output_test(NAME PROGRAM TEXT): the program succeeds, and prints exactly that text.
function(output_test name program text)
  string(REGEX REPLACE "[][()*+?.^$|\\]" "\\\\\\0" pattern "${text}")
  pattern_test(${name} "^${pattern}$" $<TARGET_FILE:${program}>)
  add_dependencies(quick-tests ${program})
endfunction()

output_test(examples/hello hello "f32 [2, 2] on cpu\n[[14, 32],\n [32, 77]]\n")
output_test(examples/pagerank pagerank "B 38.4%\nC 34.3%\nE  8.1%\nD  3.9%\nF  3.9%\nA  3.3%\n")
output_test(examples/orbits orbits "energy at the start  -1.2871\nenergy after a lap   -1.2871
farthest from home   2.05\nafter a lap          0.00\n")
pattern_test(tools/info "tier +scalar\n.*threads +3\n.*f32 f64 q4_0 q8_0 [a-z0-9_ ]+no limit +cast"
  $<TARGET_FILE:tenon-info>)
set_tests_properties(tools/info PROPERTIES ENVIRONMENT "TENON_CPU=scalar;TENON_THREADS=3")

add_subdirectory(c)
add_subdirectory(cpp)
add_subdirectory(generate)
add_subdirectory(docs)
foreach(folder c cpp generate)
  get_directory_property(programs DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  add_dependencies(quick-tests ${programs})
endforeach()
add_subdirectory(ggml)
add_subdirectory(mlx)
add_subdirectory(install)
add_subdirectory(abi)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_subdirectory(survive)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # For the linter. The scripts there build it on its own.
  add_subdirectory(gpu EXCLUDE_FROM_ALL)
endif()
add_test(NAME examples/python
  COMMAND ${TENON_TEST_PYTHON} -B ${PROJECT_SOURCE_DIR}/examples/python/with_numpy.py)
pattern_test(examples/adam "weights 1.00 2.00 3.00 loss 0.0000"
  ${TENON_TEST_PYTHON} -B ${PROJECT_SOURCE_DIR}/examples/python/adam.py)
add_test(NAME python/binding COMMAND ${TENON_TEST_PYTHON} -B -m unittest -v test_binding test_jit
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
# Python only reports an error in a destructor, and goes on.
set_tests_properties(examples/python examples/adam python/binding PROPERTIES
  ENVIRONMENT "TENON_LIBRARY=$<TARGET_FILE:tenon>;PYTHONPATH=${PROJECT_SOURCE_DIR}/bindings/python"
  FAIL_REGULAR_EXPRESSION "Traceback|it exited with")
add_subdirectory(../bindings/lisp lisp)
