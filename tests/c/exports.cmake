# The library exports the functions that the header declares, and nothing else.
#
#   cmake -DNM=nm -DLIBRARY=libtenon.so -DHEADER=tenon.h -P exports.cmake

cmake_minimum_required(VERSION 3.21)

execute_process(COMMAND ${NM} --dynamic --defined-only --portability ${LIBRARY}
  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE " [^\n]*\n" ";" exported "${table}")
list(REMOVE_ITEM exported "")

file(STRINGS ${HEADER} declared REGEX "^[a-z][a-z_0-9 ]*[ *]tenon_[a-z_0-9]+\\(")
string(REGEX MATCHALL "tenon_[a-z_0-9]+\\(" declared "${declared}")
string(REPLACE "(" "" declared "${declared}")

set(undeclared ${exported})
list(REMOVE_ITEM undeclared ${declared})
set(missing ${declared})
list(REMOVE_ITEM missing ${exported})
if(undeclared OR missing OR NOT declared)
  message(FATAL_ERROR "exported but not declared: ${undeclared}\nnot exported: ${missing}")
endif()
