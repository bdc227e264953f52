cmake_minimum_required(VERSION 3.22)
project(slicefit VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

option(SLICEFIT_TESTS "Build the tests" ON)
set(SLICEFIT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# Fused multiply-add would let a replay's result depend on the processor.
add_compile_options(-Wall -Wextra -Werror -ffp-contract=off)
if(SLICEFIT_SANITIZE)
  add_compile_options(-fsanitize=${SLICEFIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SLICEFIT_SANITIZE})
endif()

find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(CLP REQUIRED IMPORTED_TARGET clp)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
# Its flags change the layout of its classes, so every file that includes it needs them.
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)

# A module is src/<name>/*.cpp. USES lists the modules that its headers may include.
function(slicefit_module name)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(TRANSFORM ARG_USES PREPEND slicefit_)
  add_library(slicefit_${name} STATIC ${sources})
  target_include_directories(slicefit_${name} PUBLIC include)
  target_compile_options(slicefit_${name} PRIVATE -Wconversion)
  target_link_libraries(slicefit_${name} PUBLIC ${ARG_USES} PRIVATE fmt::fmt ${ARG_LIBRARIES})
endfunction()

slicefit_module(base)
slicefit_module(hardware USES base LIBRARIES Boost::headers)
slicefit_module(cluster USES hardware)
slicefit_module(placement USES cluster LIBRARIES PkgConfig::CLP)
slicefit_module(tenancy USES placement)
slicefit_module(engine USES tenancy)
slicefit_module(replay USES engine LIBRARIES ${CSV_LIBRARY})
slicefit_module(kube USES engine LIBRARIES nlohmann_json::nlohmann_json)
slicefit_module(net USES base LIBRARIES CURL::libcurl nlohmann_json::nlohmann_json yaml-cpp)
slicefit_module(settings USES engine LIBRARIES yaml-cpp)
slicefit_module(server USES kube net replay settings
  LIBRARIES nlohmann_json::nlohmann_json PkgConfig::HTTPLIB PkgConfig::PROMETHEUS spdlog::spdlog
            Threads::Threads)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(slicefit ${cli_sources})
target_compile_options(slicefit PRIVATE -Wconversion)
target_compile_definitions(slicefit PRIVATE SLICEFIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(slicefit PRIVATE
  slicefit_server CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog)

if(SLICEFIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
