# The ggml plugin. It takes only headers from ggml's source, and links to none of ggml.

set(TENON_GGML_SOURCE "" CACHE PATH "The llama.cpp or ggml source tree to build the plugin against")

# Sets VARIABLE to ggml's own folder in a source tree.
function(tenon_find_ggml variable tree)
  foreach(folder ${tree}/ggml ${tree})
    if(EXISTS ${folder}/src/ggml-backend-impl.h)
      set(${variable} ${folder} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "${tree} is not the source of llama.cpp or of ggml: it has neither "
    "ggml/src/ggml-backend-impl.h nor src/ggml-backend-impl.h")
endfunction()

# tenon_add_ggml_plugin(TARGET TREE FOLDER): builds FOLDER/libggml-tenon.so against that tree.
function(tenon_add_ggml_plugin target tree folder)
  tenon_find_ggml(ggml ${tree})
  find_package(Threads REQUIRED)
  set(sources attention buffer elementwise graph intermediates moves network pages plugin program
    stream threads view)
  list(TRANSFORM sources REPLACE ".+" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/\\0.cpp")
  add_library(${target} MODULE ${sources})
  target_include_directories(${target} SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
  target_link_libraries(${target} PRIVATE tenon::tenon Threads::Threads ${CMAKE_DL_LIBS})
  if(NOT APPLE)
    # Unoptimised, ggml's headers leave functions that we never call, and that call ggml.
    target_compile_options(${target} PRIVATE -ffunction-sections)
    target_link_options(${target} PRIVATE LINKER:--no-undefined,--gc-sections)
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ggml-tenon
    LIBRARY_OUTPUT_DIRECTORY ${folder}
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
endfunction()

if(TENON_GGML_SOURCE)
  tenon_add_ggml_plugin(ggml-tenon ${TENON_GGML_SOURCE} ${PROJECT_BINARY_DIR})
  if(TENON_INSTALL)
    install(TARGETS ggml-tenon
      LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT plugins OPTIONAL)
  endif()
endif()
