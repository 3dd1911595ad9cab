add_compile_definitions(_GNU_SOURCE)

# c_test(NAME COMMAND...). Four threads cut each op up on any machine. Any output fails the
# test, since the library never prints unasked.
function(c_test name)
  add_test(NAME c/${name} COMMAND ${ARGN})
  set_tests_properties(c/${name} PROPERTIES
    ENVIRONMENT "TENON_THREADS=4;TENON_LOG=" FAIL_REGULAR_EXPRESSION "." TIMEOUT 300)
endfunction()

foreach(name rules fork)
  add_executable(c-${name} ${name}.c)
  target_link_libraries(c-${name} PRIVATE tenon::tenon Threads::Threads m)
  c_test(${name} c-${name})
endforeach()

# These use /proc, glibc's feenableexcept and ELF symbol tables.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_executable(c-float-state float_state.c)
  target_link_libraries(c-float-state PRIVATE tenon::tenon m)
  target_compile_options(c-float-state PRIVATE -frounding-math)
  foreach(state default traps flags upward downward toward-zero flush-to-zero)
    c_test(float-state/${state} c-float-state ${state})
  endforeach()

  add_executable(c-loading loading.c)
  target_include_directories(c-loading PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(c-loading PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  c_test(loading c-loading $<TARGET_FILE:tenon>)

  add_library(c-constructor MODULE constructor.c)
  target_link_libraries(c-constructor PRIVATE tenon::tenon)
  add_executable(c-constructor-host constructor.c)
  target_compile_definitions(c-constructor-host PRIVATE HOST)
  target_link_libraries(c-constructor-host PRIVATE ${CMAKE_DL_LIBS})
  c_test(constructor c-constructor-host $<TARGET_FILE:c-constructor>)

  c_test(exports ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:tenon>
    -DHEADER=${PROJECT_SOURCE_DIR}/include/tenon.h -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)

  c_test(quota ${CMAKE_CURRENT_SOURCE_DIR}/quota.sh $<TARGET_FILE:c-rules>)
  set_tests_properties(c/quota PROPERTIES SKIP_RETURN_CODE 77)
endif()

c_test(inlining ${PROJECT_SOURCE_DIR}/scripts/check-inlining.sh $<TARGET_FILE:tenon>)
