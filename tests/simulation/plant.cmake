# `simulate-planted` is the simulation on a copy of the engine into which old faults have been put
# back. Each is switched on by its name, and the simulation has to find it.
if(SLICEFIT_SANITIZE)
  return() # It tests the simulation, and runs no code of the product that `simulate` does not.
endif()
file(GLOB_RECURSE planted_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/engine/*.cpp)

# In src/engine/<file>, the expression <right> gives way to <wrong> while <bug> is planted.
function(plant bug file right wrong)
  set(source ${PROJECT_SOURCE_DIR}/src/engine/${file})
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/planted/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "${right}" "(is_planted(\"${bug}\") ? ${wrong} : ${right})" changed "${text}")
  if(changed STREQUAL text)
    message(FATAL_ERROR "${bug} cannot be planted: src/engine/${file} no longer has ${right}")
  endif()
  file(WRITE ${copy}.new "#include <string_view>\nbool is_planted(std::string_view bug);\n${changed}")
  file(COPY_FILE ${copy}.new ${copy} ONLY_IF_DIFFERENT)
  list(REMOVE_ITEM planted_sources ${source})
  set(planted_sources ${planted_sources} ${copy} PARENT_SCOPE)
endfunction()

plant(entitles-by-member quotas/quotas.cpp
  "charges_on(members, form)" "charges_on({members.data(), 1}, form)")
plant(entitles-by-member plans/eviction_rules.cpp
  "within_guarantee(*team, (this->*use)(*team, victims), more)" "true")
plant(bars-repairs reservations/reservation.cpp "!requester.rank.repairs_nothing" "false")
plant(keeps-reservation queue/planning.cpp "job && job->may_be_planned()" "job != nullptr")

add_executable(simulate-planted ${planted_sources})
target_include_directories(simulate-planted PRIVATE ${PROJECT_SOURCE_DIR}/src/engine)
target_compile_options(simulate-planted PRIVATE -O0)
target_link_libraries(simulate-planted PRIVATE simulation Boost::headers)
set_target_properties(simulate-planted PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD_BATCH_SIZE 0)
foreach(bug entitles-by-member bars-repairs keeps-reservation)
  add_test(NAME simulation.${bug} COMMAND simulate-planted 1 4000 ${bug})
  set_tests_properties(simulation.${bug} PROPERTIES LABELS unit TIMEOUT 900)
endforeach()
