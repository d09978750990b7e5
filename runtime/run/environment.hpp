// What hearth-run puts in the environment. Each of these throws if it cannot.
#pragma once

namespace hearth::detail {

// Names the library in LD_PRELOAD, once, and after any others, some of which must come first.
void add_preload();

// For a program that cannot take it. An outer hearth-run may have put it there.
void remove_preload();

void ask_for_statistics();

}  // namespace hearth::detail
