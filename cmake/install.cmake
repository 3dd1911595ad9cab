# What `cmake --install` installs. Each part finds the others by a relative path, so the tree can be
# moved. Plugins have rules of their own, in the component "plugins".

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tenon)
set(lib ${CMAKE_INSTALL_LIBDIR})
set(generated ${PROJECT_BINARY_DIR}/to-install)

# way(VARIABLE FROM TO): the relative path between two destinations.
function(way variable from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH path ${from} ${to})
  string(REGEX REPLACE "/$" "" path "${path}")
  set(${variable} ${path} PARENT_SCOPE)
endfunction()

function(tenon_install_programs)
  way(to_lib ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR})
  set_target_properties(${ARGN} PROPERTIES
    INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${to_lib})
  install(TARGETS ${ARGN})
endfunction()

if(APPLE)
  set(tenon_installed_file ${tenon_file})
else()
  set(tenon_installed_file ${tenon_file}.${PROJECT_VERSION})
  file(MAKE_DIRECTORY ${generated})
  file(CREATE_LINK ${tenon_installed_file} ${generated}/${tenon_soname} SYMBOLIC)
  file(CREATE_LINK ${tenon_soname} ${generated}/${tenon_file} SYMBOLIC)
  install(FILES ${generated}/${tenon_soname} ${generated}/${tenon_file} DESTINATION ${lib})
endif()
install(FILES ${tenon_dir}/${tenon_file} DESTINATION ${lib} RENAME ${tenon_installed_file})
install(FILES ${tenon_archive} DESTINATION ${lib})
# `cmake --install --strip` strips only what CMake built itself.
install(CODE "
  if(CMAKE_INSTALL_DO_STRIP)
    set(file \"${lib}/${tenon_installed_file}\")
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
    execute_process(COMMAND \"${CMAKE_STRIP}\" $<$<PLATFORM_ID:Darwin>:-x> \"\$ENV{DESTDIR}\${file}\"
      COMMAND_ERROR_IS_FATAL ANY)
  endif()")

install(DIRECTORY include/ bindings/cpp/include/ TYPE INCLUDE)
install(FILES README.md LICENSE-APACHE LICENSE-MIT TYPE DOC)
install(DIRECTORY docs TYPE DOC)

way(to_prefix ${lib}/pkgconfig .)
way(prefix_to_lib . ${lib})
way(prefix_to_include . ${CMAKE_INSTALL_INCLUDEDIR})
list(JOIN tenon_static_needs " " private_libs)
configure_file(cmake/tenon.pc.in ${generated}/tenon.pc @ONLY)
install(FILES ${generated}/tenon.pc DESTINATION ${lib}/pkgconfig)

configure_package_config_file(cmake/tenon-config.cmake.in ${generated}/tenon-config.cmake
  INSTALL_DESTINATION ${lib}/cmake/tenon NO_CHECK_REQUIRED_COMPONENTS_MACRO NO_SET_AND_CHECK_MACRO
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(${generated}/tenon-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/tenon-config.cmake ${generated}/tenon-config-version.cmake
  DESTINATION ${lib}/cmake/tenon)

# ASDF looks under common-lisp/source in each folder of XDG_DATA_DIRS.
set(lisp ${CMAKE_INSTALL_DATADIR}/common-lisp/source/tenon)
install(DIRECTORY bindings/lisp/ DESTINATION ${lisp}
  FILES_MATCHING PATTERN *.asd PATTERN *.lisp PATTERN scripts EXCLUDE)
install(PROGRAMS bindings/lisp/scripts/lisp.sh DESTINATION ${lisp}/scripts)
way(to_lib ${lisp} ${lib})
file(CONFIGURE OUTPUT ${generated}/library-folder.txt CONTENT "${to_lib}\n")
install(FILES ${generated}/library-folder.txt DESTINATION ${lisp})

# One folder for every version of Python, to name in PYTHONPATH.
set(python ${CMAKE_INSTALL_DATADIR}/tenon/python/tenon)
install(DIRECTORY bindings/python/tenon/ DESTINATION ${python} PATTERN __pycache__ EXCLUDE)
way(to_lib ${python} ${lib})
file(CONFIGURE OUTPUT ${generated}/python/library-folder.txt CONTENT "${to_lib}\n")
install(FILES ${generated}/python/library-folder.txt DESTINATION ${python})
