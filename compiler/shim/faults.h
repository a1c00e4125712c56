// Catches the faults of a job's thread while jobs run, and passes every other to the application
// untouched.
//
// Only one thread at a time may call these.
#pragma once

#include <array>
#include <csignal>

constexpr std::array<int, 6> faultSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};

// Puts our handler in front of the application's, unless it is there already.
void catchFaults();

// Gives the application's handlers their place back.
void releaseFaults();
