# Defines tenon::static. Cargo's archive exports all of Rust's runtime, which clashes with any other
# Rust library's, and its own fmod, cbrt and the like, which would replace the host's. So it is
# linked into one object, in which only tenon_* stays global.

set(tenon_archive ${PROJECT_BINARY_DIR}/libtenon.a)
# As `rustc --print native-static-libs` lists them, less those that every link has.
if(APPLE)
  set(tenon_static_needs -liconv)
else()
  set(tenon_static_needs -lpthread -ldl -lrt -lutil -lm)
endif()

find_program(TENON_GNU_LD ld.bfd)
mark_as_advanced(TENON_GNU_LD)
if(TENON_GNU_LD AND CMAKE_OBJCOPY AND NOT APPLE)
  set(commands
    COMMAND ${TENON_GNU_LD} -r --force-group-allocation -o whole.o
            --whole-archive ${tenon_dir}/libtenon.a
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=tenon_* --strip-debug
            --remove-section=.llvmbc --remove-section=.llvmcmd whole.o
    COMMAND ${TENON_GNU_LD} -r --gc-sections --gc-keep-exported -o tenon.o whole.o
    COMMAND ${CMAKE_COMMAND} -E rm -f libtenon.a
    COMMAND ${CMAKE_AR} rcs libtenon.a tenon.o
    COMMAND ${CMAKE_COMMAND} -E rm whole.o tenon.o)
else()
  set(commands COMMAND ${CMAKE_COMMAND} -E copy ${tenon_dir}/libtenon.a libtenon.a)
endif()
add_custom_command(OUTPUT ${tenon_archive} ${commands}
  DEPENDS ${tenon_dir}/libtenon.a ${CMAKE_CURRENT_LIST_FILE} VERBATIM)

if(TENON_INSTALL AND (NOT TENON_PREBUILT_DIR OR EXISTS ${tenon_dir}/libtenon.a))
  add_custom_target(tenon-archive ALL DEPENDS ${tenon_archive})
else()
  add_custom_target(tenon-archive DEPENDS ${tenon_archive})
endif()
add_dependencies(tenon-archive tenon)

add_library(tenon-static STATIC IMPORTED GLOBAL)
add_library(tenon::static ALIAS tenon-static)
add_dependencies(tenon-static tenon-archive)
set_target_properties(tenon-static PROPERTIES
  IMPORTED_LOCATION ${tenon_archive}
  INTERFACE_COMPILE_FEATURES ${tenon_features}
  INTERFACE_INCLUDE_DIRECTORIES "${tenon_includes}"
  INTERFACE_LINK_LIBRARIES "${tenon_static_needs}")
