# build.py puts this beside llama.cpp/ and src/, and sets EXO_GPU and GGML_NATIVE.
cmake_minimum_required(VERSION 3.28)
project(exo_llama C CXX)

set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

function(choose name value)
  set(${name} ${value} CACHE BOOL "" FORCE)
endfunction()

choose(BUILD_SHARED_LIBS OFF)
choose(LLAMA_ALL_WARNINGS OFF)
choose(GGML_RPC OFF)
choose(GGML_CUDA_NCCL OFF)
foreach(gpu metal cuda vulkan)
  string(TOUPPER GGML_${gpu} option)
  string(COMPARE EQUAL ${gpu} "${EXO_GPU}" chosen)
  choose(${option} ${chosen})
endforeach()

# As a subproject it leaves out its tools, its server and their libraries.
add_subdirectory(llama.cpp EXCLUDE_FROM_ALL)

# All arithmetic is in ggml, which keeps upstream's flags, and so its speed and its rounding. The
# rest describes graphs and keeps books, and only the part that runs at each step is worth the wait
# for full optimization.
target_compile_options(llama PRIVATE -O1)
function(set_for_files patterns)
  list(TRANSFORM patterns PREPEND llama.cpp/src/)
  file(GLOB files ${patterns})
  set_source_files_properties(${files} TARGET_DIRECTORY llama PROPERTIES ${ARGN})
endfunction()
set(each_step llama-batch.cpp llama-context.cpp llama-graph.cpp llama-kv-cache.cpp llama-sampler.cpp)
set_for_files("${each_step}" COMPILE_OPTIONS -O3)
set_for_files(unicode-data.cpp COMPILE_OPTIONS -O0)

# Small files spend most of their time on the same headers, so they are compiled in groups. Some
# models define the same helpers, and must stay apart.
set_target_properties(llama PROPERTIES UNITY_BUILD_MODE GROUP)
set(memory llama-kv-cache-*.cpp llama-memory*.cpp)
set(others llama.cpp llama-a*.cpp llama-chat.cpp llama-*params.cpp llama-grammar.cpp llama-i*.cpp
  llama-moe-cache.cpp llama-model-saver.cpp llama-quant.cpp)
set(models_1 models/[a-d]*.cpp)
set(models_2 models/[e-h]*.cpp)
set(models_3 models/[i-l]*.cpp)
set(models_4 models/[m-z]*.cpp)
foreach(group memory others models_1 models_2 models_3 models_4)
  set_for_files("${${group}}" UNITY_GROUP ${group} SKIP_UNITY_BUILD_INCLUSION OFF)
endforeach()

file(GLOB sources src/*.cpp)
add_library(exo_llama SHARED ${sources})
target_compile_features(exo_llama PRIVATE cxx_std_17)
target_include_directories(exo_llama PRIVATE llama.cpp/src llama.cpp/ggml/src)
target_link_libraries(exo_llama PRIVATE llama ggml)
# Python calls functions that nothing in the library does.
set_target_properties(exo_llama PROPERTIES
  LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,llama,ggml,ggml-base,ggml-cpu")
if(NOT APPLE)
  target_link_options(exo_llama PRIVATE LINKER:-z,defs LINKER:-Bsymbolic-functions)
endif()
