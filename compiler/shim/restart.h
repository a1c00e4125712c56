// Takes the library back to the moment before its constructors ran, as if it had been unloaded and
// loaded again.
//
// `dlclose` and `dlopen` cannot be used for this. They need the dynamic loader's lock, which an
// application holds if it builds from a constructor. They also need the file, which an upgrade may
// have replaced.
//
// No code of the library may be running during a restart.
#pragma once

#include <cstdint>

// Marks a variable that a restart leaves alone. It must not need a constructor.
#define SURVIVES_RESTART [[gnu::section("ochre_survivors"), clang::require_constant_initialization]]

// False if the host had no memory to remember the library's first state.
bool canRestart();

// Frees the heap, and gives every static variable its first value.
void discardLibraryState();

// Makes the library usable again after `discardLibraryState`.
void runConstructors();

bool isLibraryCode(uintptr_t address);
