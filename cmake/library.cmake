# Defines tenon::tenon: the shared library, which cargo builds, with the C and C++ headers.

set(TENON_PREBUILT_DIR "" CACHE PATH "A folder with a built libtenon, to use instead of cargo's")
# Not CMake's build type: a program's debug build should still have fast tensors.
set(TENON_CARGO_PROFILE release CACHE STRING "Cargo's profile for the library: release or dev")
set(TENON_CARGO_FLAGS "" CACHE STRING "More arguments for cargo, such as --no-default-features")

set(tenon_file ${CMAKE_SHARED_LIBRARY_PREFIX}tenon${CMAKE_SHARED_LIBRARY_SUFFIX})
# As build.rs sets them.
if(APPLE)
  set(tenon_soname @rpath/${tenon_file})
else()
  set(tenon_soname ${tenon_file}.${PROJECT_VERSION_MAJOR})
endif()

# tenon.hpp needs C++17. A project of C alone would refuse a feature of C++.
set(tenon_features $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_17>)
set(tenon_includes ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/bindings/cpp/include)

add_library(tenon SHARED IMPORTED GLOBAL)
add_library(tenon::tenon ALIAS tenon)

if(TENON_PREBUILT_DIR)
  set(tenon_dir ${TENON_PREBUILT_DIR})
else()
  # As a part of another project, Tenon writes nothing among its sources.
  if(PROJECT_IS_TOP_LEVEL)
    set(target_dir ${PROJECT_SOURCE_DIR}/target)
  else()
    set(target_dir ${PROJECT_BINARY_DIR}/target)
  endif()
  string(REGEX REPLACE "^dev$" debug profile_dir ${TENON_CARGO_PROFILE})
  set(tenon_dir ${target_dir}/${profile_dir})
  separate_arguments(flags UNIX_COMMAND "${TENON_CARGO_FLAGS}")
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
            ${CARGO} build --locked --lib --profile ${TENON_CARGO_PROFILE} --target-dir ${target_dir}
            ${flags}
    ${tenon_link_soname}
    BYPRODUCTS ${tenon_dir}/${tenon_file} ${tenon_dir}/libtenon.a
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    USES_TERMINAL VERBATIM)
  add_dependencies(tenon tenon-cargo)
endif()

# NO_SYSTEM_FROM_IMPORTED keeps warnings in our own headers visible to our own programs.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
set_target_properties(tenon PROPERTIES
  IMPORTED_LOCATION ${tenon_dir}/${tenon_file}
  IMPORTED_SONAME ${tenon_soname}
  INTERFACE_COMPILE_FEATURES ${tenon_features}
  INTERFACE_INCLUDE_DIRECTORIES "${tenon_includes}")
