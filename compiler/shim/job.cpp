#include "job.h"

#include "faults.h"
#include "restart.h"

#include <cfenv>
#include <ctime>
#include <linux/close_range.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

constexpr size_t gapSize = 1 << 20, signalStackSize = 256 << 10;
// The log has this much spare room, so that even a full one can say why the job was abandoned.
constexpr size_t roomForReason = 16 << 10;
constexpr long nanosecondsPerWait = 20'000'000, nanosecondsPerSecond = 1'000'000'000;
// Nothing in the library raises this signal, so a fault and a request to stop are easy to tell
// apart.
constexpr int stopSignal = SIGBUS;
// A job normally stops only inside the library's own code. If this many requests find it elsewhere,
// it is probably waiting for a lock that an abandoned job holds, and it is stopped anyway.
constexpr unsigned maxStopRequests = 50;

// The job on each thread. This cannot be a thread_local, because in a loaded library a thread's
// first read of one allocates, which a signal handler must not do.
SURVIVES_RESTART pthread_key_t jobKey;
SURVIVES_RESTART std::atomic<bool> hasJobKey = false;
SURVIVES_RESTART pthread_once_t jobKeyOnce = PTHREAD_ONCE_INIT;

const char *describeCrash(int signal) {
  switch (signal) {
  case SIGSEGV:
  case SIGBUS:
    return "the compiler crashed on this program: it used an invalid address";
  case SIGFPE:
    return "the compiler crashed on this program: it divided by zero";
  default:
    return "the compiler crashed on this program: one of its own checks failed";
  }
}

} // namespace

Job::~Job() {
  if (mapping)
    munmap(mapping, mappingSize());
}

size_t Job::mappingSize() const {
  return gapSize + limits.stack + signalStackSize + limits.log + roomForReason;
}

bool Job::start(Heap &memory) {
  heap = &memory;
  pthread_once(&jobKeyOnce, [] { hasJobKey = pthread_key_create(&jobKey, nullptr) == 0; });
  void *start = mmap(nullptr, mappingSize(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (start == MAP_FAILED)
    return false;
  mapping = static_cast<char *>(start);
  logStart = mapping + gapSize + limits.stack + signalStackSize;
  if (!hasJobKey || mprotect(mapping, gapSize, PROT_NONE) != 0)
    return false;

  // The thread inherits this mask, and so takes none of the signals that are meant for the
  // application.
  sigset_t everything, usual;
  sigfillset(&everything);
  pthread_sigmask(SIG_SETMASK, &everything, &usual);
  auto run = [](void *job) -> void * {
    static_cast<Job *>(job)->runThread();
    return nullptr;
  };
  int error = pthread_create(&thread, nullptr, run, this);
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  return error == 0;
}

void Job::runThread() {
  pthread_setname_np(pthread_self(), "ochre-build");
  // A thread inherits the rounding mode and the traps of its creator, and LLVM folds constants with
  // the host's libm.
  std::fesetenv(FE_DFL_ENV);
  // Give the thread its own table of file descriptors. Files that an abandoned job had open are
  // then closed when the thread ends.
  syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE);
  stack_t signalStack{logStart - signalStackSize, 0, signalStackSize};
  sigaltstack(&signalStack, nullptr);
  pthread_setspecific(jobKey, this);
  heap->serveThisThread(limits.memory, limits.largestBlock);

  ucontext_t inside;
  getcontext(&inside);
  inside.uc_stack = {mapping + gapSize, 0, limits.stack};
  inside.uc_link = &outside;
  for (int signal : faultSignals)
    sigdelset(&inside.uc_sigmask, signal);
  void (*run)() = [] {
    Job *job = onThisThread();
    job->running = true;
    auto keep = [](void *job, Bytes answer) {
      static_cast<Job *>(job)->result = static_cast<Job *>(job)->heap->keepAnswer(answer.text());
    };
    job->work(job->request, {job, keep});
    job->running = false;
  };
  makecontext(&inside, run, 0);
  swapcontext(&outside, &inside);
}

bool Job::hasEnded() const {
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_nsec += nanosecondsPerWait;
  deadline.tv_sec += deadline.tv_nsec / nanosecondsPerSecond;
  deadline.tv_nsec %= nanosecondsPerSecond;
  return pthread_clockjoin_np(thread, nullptr, CLOCK_MONOTONIC, &deadline) == 0;
}

bool Job::isOverTime() const {
  clockid_t clock = 0;
  timespec used{};
  return pthread_getcpuclockid(thread, &clock) == 0 && clock_gettime(clock, &used) == 0 &&
         uint64_t(used.tv_sec) >= limits.seconds;
}

void Job::askToStop(const char *reason) {
  stopReason = reason;
  pthread_kill(thread, stopSignal);
}

Job *Job::onThisThread() {
  return hasJobKey ? static_cast<Job *>(pthread_getspecific(jobKey)) : nullptr;
}

bool Job::takeSignal(int number, const siginfo_t &info, const ucontext_t &context) {
  Job *job = onThisThread();
  bool isFault = info.si_code > 0,
       isRaisedHere = info.si_code == SI_TKILL && info.si_pid == getpid();
  if (!job || !(isFault || isRaisedHere))
    return false;
  if (isRaisedHere && number == stopSignal && job->stopReason) {
    bool isSafe = isLibraryCode(context.uc_mcontext.gregs[REG_RIP]) && !job->heap->isMapping();
    if (job->running && (isSafe || ++job->stopRequests >= maxStopRequests))
      abandonJob(job->stopReason.load());
    return true;
  }
  if (!job->running)
    return false;
  bool isInGap = isFault && uintptr_t(info.si_addr) - uintptr_t(job->mapping) < gapSize;
  job->crashed = !isInGap;
  abandonJob(isInGap ? "the program is nested too deeply" : describeCrash(number));
}

void Job::append(llvm::StringRef text, size_t capacity) {
  text = text.take_front(capacity - std::min(logSize, capacity));
  std::copy(text.begin(), text.end(), logStart + logSize);
  logSize += text.size();
}

bool isInJob() { return Job::onThisThread() != nullptr; }

void writeLog(llvm::StringRef text) {
  Job *job = Job::onThisThread();
  size_t capacity = job->limits.log;
  if (job->logSize >= capacity)
    return;
  job->append(text, capacity);
  if (job->logSize >= capacity)
    job->append("\nnote: the rest of the log is left out\n", capacity + roomForReason);
}

void abandonJob(llvm::StringRef reason) {
  Job *job = Job::onThisThread();
  job->running = false;
  job->abandoned = true;
  for (llvm::StringRef part : {llvm::StringRef("error: "), reason.rtrim(), llvm::StringRef("\n")})
    job->append(part, job->limits.log + roomForReason);
  setcontext(&job->outside);
  __builtin_unreachable();
}

extern "C" void ochre_log(Bytes text) { writeLog(text.text()); }

extern "C" void ochre_abandon(Bytes reason) { abandonJob(reason.text()); }
