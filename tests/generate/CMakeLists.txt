set(TENON_TEST_PYTHON python3 CACHE STRING "A Python that has scripts/requirements.txt installed")
set(TENON_TEST_MODEL "" CACHE PATH "A folder with SmolLM2-135M-Instruct")
set(TENON_TEST_LLAMA_TOOLS "" CACHE PATH "A folder with llama-quantize and its kin")

foreach(name logits tokenize)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE generate)
endforeach()

set(environment
  TENON_TEST_GENERATE=$<TARGET_FILE:tenon-generate>
  TENON_TEST_INFO=$<TARGET_FILE:tenon-info>
  TENON_TEST_LLAMA_TOOLS=${TENON_TEST_LLAMA_TOOLS}
  TENON_TEST_LOGITS=$<TARGET_FILE:logits>
  TENON_TEST_TOKENIZE=$<TARGET_FILE:tokenize>
  TENON_TEST_MODEL=${TENON_TEST_MODEL}
  # NumPy's spinning threads would slow the programs under test.
  OPENBLAS_NUM_THREADS=1)

foreach(name command_line fetch_model gguf model smollm2 tokenizer)
  add_test(NAME generate/${name} COMMAND ${TENON_TEST_PYTHON} -B -m unittest -v test_${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(generate/${name} PROPERTIES
    ENVIRONMENT "${environment}" SKIP_REGULAR_EXPRESSION "OK \\(skipped=" TIMEOUT 900)
endforeach()
# It needs llama.cpp's programs.
set_tests_properties(generate/gguf PROPERTIES LABELS long)
# The model keeps every core busy, and is much slower when it must share them.
set_tests_properties(generate/gguf generate/smollm2 PROPERTIES RUN_SERIAL ON)
