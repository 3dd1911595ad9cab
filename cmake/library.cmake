# Defines tenon::tenon: the shared library, which cargo builds, with the C and C++ headers.

set(TENON_PREBUILT_DIR "" CACHE PATH "A folder with a built libtenon, to use instead of cargo's")

set(tenon_file ${CMAKE_SHARED_LIBRARY_PREFIX}tenon${CMAKE_SHARED_LIBRARY_SUFFIX})
# As build.rs sets them.
if(APPLE)
  set(tenon_soname @rpath/${tenon_file})
else()
  set(tenon_soname ${tenon_file}.1)
endif()

add_library(tenon SHARED IMPORTED GLOBAL)
add_library(tenon::tenon ALIAS tenon)

if(TENON_PREBUILT_DIR)
  set(tenon_dir ${TENON_PREBUILT_DIR})
else()
  set(tenon_dir ${PROJECT_SOURCE_DIR}/target/release)
  find_program(CARGO cargo HINTS $ENV{CARGO_HOME}/bin $ENV{HOME}/.cargo/bin REQUIRED)
  if(NOT APPLE)
    # Programs ask the loader for the soname, and cargo writes only the plain name.
    set(tenon_link_soname
        COMMAND ${CMAKE_COMMAND} -E create_symlink ${tenon_file} ${tenon_dir}/${tenon_soname})
  endif()
  # This runs in every build, since only cargo knows what is stale. MAKEFLAGS would point it at a
  # job server that make has closed.
  add_custom_target(tenon-cargo ALL
    COMMAND ${CMAKE_COMMAND} -E env --unset=MAKEFLAGS --unset=MFLAGS
            ${CARGO} build --release --lib --target-dir ${PROJECT_SOURCE_DIR}/target
    ${tenon_link_soname}
    BYPRODUCTS ${tenon_dir}/${tenon_file}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    USES_TERMINAL VERBATIM)
  add_dependencies(tenon tenon-cargo)
endif()

# NO_SYSTEM_FROM_IMPORTED keeps warnings in our own headers visible to our own programs.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
set_target_properties(tenon PROPERTIES
  IMPORTED_LOCATION ${tenon_dir}/${tenon_file}
  IMPORTED_SONAME ${tenon_soname})
target_include_directories(tenon INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/bindings/cpp/include)
