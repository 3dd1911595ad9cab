# The MLX plugin. It needs nothing else of Tenon's, so this folder also builds alone.
cmake_minimum_required(VERSION 3.21)
project(tenon-mlx LANGUAGES CXX)

# -DMLX_ROOT=FOLDER names an MLX that is not where CMake looks, such as a wheel's mlx folder.
find_package(MLX 0.32.5 CONFIG QUIET)
if(NOT MLX_FOUND)
  if(PROJECT_IS_TOP_LEVEL)
    message(FATAL_ERROR "MLX 0.32.5 or later was not found. Set MLX_ROOT to its folder.")
  endif()
  message(STATUS "MLX 0.32.5 or later was not found, so its plugin is not built")
  return()
endif()

add_library(tenon-mlx MODULE operations.cpp table.cpp tape.cpp)
target_link_libraries(tenon-mlx PRIVATE mlx)
# Without NDEBUG, MLX's headers describe other classes than its library has.
target_compile_definitions(tenon-mlx PRIVATE NDEBUG)
set_target_properties(tenon-mlx PROPERTIES
  CXX_STANDARD 20
  # The warnings in MLX's headers are not ours to mend.
  NO_SYSTEM_FROM_IMPORTED OFF
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  # CMake would call a module .so on a Mac too.
  SUFFIX ${CMAKE_SHARED_LIBRARY_SUFFIX}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}
  INSTALL_RPATH_USE_LINK_PATH ON)

if(APPLE AND tenon_dir)
  # libtenon looks for it there. On Linux only TENON_MLX_PLUGIN brings it in.
  add_custom_command(TARGET tenon-mlx POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E make_directory ${tenon_dir}
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:tenon-mlx>
            ${tenon_dir}/$<TARGET_FILE_NAME:tenon-mlx>
    VERBATIM)
endif()

if(TENON_INSTALL OR PROJECT_IS_TOP_LEVEL)
  include(GNUInstallDirs)
  install(TARGETS tenon-mlx LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT plugins OPTIONAL)
endif()
