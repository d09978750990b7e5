# Warnings and sanitizers for hearth's own targets.

if(HEARTH_SANITIZE)
  add_compile_options(-fsanitize=${HEARTH_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HEARTH_SANITIZE})
endif()

function(hearth_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast
    -Wnon-virtual-dtor -Woverloaded-virtual -Wimplicit-fallthrough -Wformat=2
    $<$<BOOL:${HEARTH_WERROR}>:-Werror>)
endfunction()

# A program that links hearth.
function(hearth_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE hearth::hearth)
  hearth_warnings(${target})
endfunction()
