// Marks a function that registers handlers of fork().
//
// To register them at first use would race with a fork(), whose child could then wait for ever at a
// static's guard, or for a lock. The priority puts them before the program's own initialisers,
// which may use hearth and register handlers that do.
#pragma once

#define HEARTH_AT_LOAD [[gnu::constructor(101)]]
