// Signal handlers that are installed while any job runs. They catch the faults of a job's thread,
// and pass every other signal on to the application unchanged.
//
// Only one thread at a time may call these.
#pragma once

#include <array>
#include <csignal>

constexpr std::array<int, 6> faultSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};

// Puts our handler in front of the application's, unless it is there already.
void catchFaults();

// Puts the application's handlers back.
void releaseFaults();
