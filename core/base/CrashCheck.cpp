#include "core/base/CrashCheck.h"

#include "core/base/Error.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace halfwise {

bool crashesInChildProcess(const std::function<void()>& work)
{
    constexpr int kCrashed = 1;
    const pid_t copy = ::fork();
    if (copy == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        ::close(STDERR_FILENO);
        constexpr rlimit kCpuSeconds{300, RLIM_INFINITY}; // no valid file needs this long
        ::setrlimit(RLIMIT_CPU, &kCpuSeconds);
        for (const int signal : {SIGSEGV, SIGABRT, SIGFPE, SIGILL, SIGXCPU}) // no core dump, and no crash reporter
            std::signal(signal, [](int) { ::_exit(kCrashed); });
        try {
            work();
        } catch (...) { // the parent repeats the work, and reports the exception itself
        }
        ::_exit(0);
    }
    int status = 0;
    while (copy > 0 && ::waitpid(copy, &status, 0) < 0 && errno == EINTR) {
    }
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        throw systemFailure("Reading the file was killed, most likely for want of memory. Free some, and try again.");
    return WIFEXITED(status) ? WEXITSTATUS(status) == kCrashed : WTERMSIG(status) != SIGINT;
}

} // namespace halfwise
