// Saying which fiber has overflowed its stack.
#pragma once

namespace hearth::detail {

// Installs the handler, unless that has been done.
void report_stack_overflows();

}  // namespace hearth::detail
