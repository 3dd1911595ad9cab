# docs/robustness.md says what each of these shows, and run.sh has their long forms.

# Optimising the driver fully takes longer than it saves.
add_compile_options(-O1)
add_compile_definitions(_GNU_SOURCE)

function(survive_test name)
  add_test(NAME survive/${name} COMMAND ${ARGN})
  set_tests_properties(survive/${name} PROPERTIES LABELS long TIMEOUT 900)
endfunction()

add_library(survive-driver STATIC driver/call.cpp driver/objects.cpp driver/operands.cpp
  driver/op_steps.cpp driver/tensor_steps.cpp driver/file_steps.cpp driver/library_steps.cpp
  driver/graph_steps.cpp driver/sequence.cpp)
target_link_libraries(survive-driver PUBLIC tenon::tenon Threads::Threads)

add_executable(survive-calls calls.cpp)
target_link_libraries(survive-calls PRIVATE survive-driver)
survive_test(calls survive-calls 0 3000 ${PROJECT_SOURCE_DIR}/include/tenon.h)
set_tests_properties(survive/calls PROPERTIES ENVIRONMENT TENON_TEST_STACK_KIB=128)

# run.sh builds this, with a sanitizer and libFuzzer.
add_executable(survive-fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(survive-fuzzer PRIVATE survive-driver ${TENON_TEST_LIBFUZZER})

add_library(survive-heap OBJECT heap.cpp)
add_executable(survive-guard-pages guard_pages.cpp)
add_executable(survive-allocations allocations.cpp)
foreach(name guard-pages allocations)
  target_link_libraries(survive-${name} PRIVATE survive-driver survive-heap)
endforeach()
survive_test(guard-pages ${CMAKE_CURRENT_SOURCE_DIR}/each-tier.sh
  $<TARGET_FILE:survive-guard-pages> 6000)
survive_test(allocations survive-allocations 1500)

foreach(name threads limits steady)
  add_executable(survive-${name} ${name}.c)
  target_include_directories(survive-${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(survive-${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(survive-limits PROPERTIES ENABLE_EXPORTS ON)
survive_test(threads survive-threads $<TARGET_FILE:tenon> 3)
survive_test(limits survive-limits $<TARGET_FILE:tenon>)
survive_test(steady survive-steady $<TARGET_FILE:tenon>)

# valgrind_test(NAME PROGRAM ARGUMENTS...). Workers never end, so their memory is only "possibly" lost.
function(valgrind_test name program)
  survive_test(valgrind/${name} valgrind --quiet --error-exitcode=1 --fair-sched=yes
    --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite
    $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(survive/valgrind/${name} PROPERTIES
    ENVIRONMENT "TENON_CPU_POOL=0;TENON_THREADS=4")
endfunction()
valgrind_test(c c-rules)
valgrind_test(c++ cpp-tests)
valgrind_test(calls survive-calls 0 20)
