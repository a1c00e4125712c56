#include "faults.h"

#include "job.h"
#include "restart.h"

#include <utility>

namespace {

using Handler = void (*)(int, siginfo_t *, void *);

// An application may install a handler of its own during a build. It then saves ours as the
// previous one, and may call or restore it at any later time, when ours must still pass signals to
// the handler that it replaced then. So there are several copies of our handler, each with its own
// saved action, and later builds move on to the next copy.
constexpr size_t copies = 16;

// What is known about one signal's handlers.
struct Chain {
  struct sigaction replaced[copies];
  size_t copy;
  bool isInstalled;
};
SURVIVES_RESTART Chain chains[faultSignals.size()] = {};

void restoreDefault(int signal) {
  struct sigaction action{};
  action.sa_handler = SIG_DFL;
  sigaction(signal, &action, nullptr);
}

// Does what the kernel would have done without us.
void passOn(const struct sigaction &action, int signal, siginfo_t *info, void *context) {
  if (action.sa_handler == SIG_IGN && info->si_code <= 0)
    return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    restoreDefault(signal);
    // A fault happens again when its instruction is retried. A trap, or a signal that was sent,
    // does not, so it has to be raised again.
    if (info->si_code <= 0 || signal == SIGTRAP)
      raise(signal);
    return;
  }
  if (action.sa_flags & SA_RESETHAND)
    restoreDefault(signal);
  if (action.sa_flags & SA_SIGINFO)
    action.sa_sigaction(signal, info, context);
  else
    action.sa_handler(signal);
}

template <size_t copy> void handle(int signal, siginfo_t *info, void *context) {
  if (Job::takeSignal(signal, *info, *static_cast<ucontext_t *>(context)))
    return;
  size_t index = std::find(faultSignals.begin(), faultSignals.end(), signal) - faultSignals.begin();
  passOn(chains[index].replaced[copy], signal, info, context);
}

template <size_t... copy>
constexpr std::array<Handler, copies> makeHandlers(std::index_sequence<copy...>) {
  return {handle<copy>...};
}
constexpr std::array<Handler, copies> handlers = makeHandlers(std::make_index_sequence<copies>());

// Notes whether the application has replaced our handler, and returns the one in place.
struct sigaction inspect(int signal, Chain &chain) {
  struct sigaction current{};
  sigaction(signal, nullptr, &current);
  if (chain.isInstalled && current.sa_sigaction != handlers[chain.copy]) {
    chain.isInstalled = false;
    chain.copy = (chain.copy + 1) % copies;
  }
  return current;
}

} // namespace

void catchFaults() {
  for (size_t index = 0; index < faultSignals.size(); ++index) {
    Chain &chain = chains[index];
    struct sigaction action = inspect(faultSignals[index], chain);
    if (std::exchange(chain.isInstalled, true) || action.sa_sigaction == handlers[chain.copy])
      continue;
    chain.replaced[chain.copy] = action;
    // The application's mask and flags stay, since its handler runs inside ours.
    action.sa_sigaction = handlers[chain.copy];
    action.sa_flags = int((action.sa_flags & ~SA_RESETHAND) | SA_SIGINFO | SA_ONSTACK);
    sigaction(faultSignals[index], &action, &chain.replaced[chain.copy]);
  }
}

void releaseFaults() {
  for (size_t index = 0; index < faultSignals.size(); ++index) {
    Chain &chain = chains[index];
    inspect(faultSignals[index], chain);
    if (std::exchange(chain.isInstalled, false))
      sigaction(faultSignals[index], &chain.replaced[chain.copy], nullptr);
  }
}
