// Awkward uses of fastlsprof.h, for test_c_api.py, which calls them through ctypes.
#include <fastlsprof.h>

#include <csetjmp>
#include <pthread.h>
#include <unistd.h>

static std::jmp_buf landing;

// clang-format off
namespace shapes {
static void fail() { fastlsprof::scope guard("failing"); throw 1; }
}

extern "C" {
void in_other_file(void);

static void leaf() {}
static void jump() { std::longjmp(landing, 1); }
static void before_jump() { jump(); }
static void *work(void *) { fastlsprof::scope guard("worker"); leaf(); return nullptr; }
static void left(int depth);
static void right(int depth) { if (depth > 0) { left(depth - 1); right(depth - 1); } }
static void left(int depth) { if (depth > 0) { left(depth - 1); right(depth - 1); } }

int start() { return fastlsprof_import(); }
void branches(int depth) { left(depth); }
int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
void jumps() { if (setjmp(landing) == 0) { before_jump(); } }
void throws() { try { shapes::fail(); } catch (int) { leaf(); } }
void raises() { PyErr_SetString(PyExc_KeyError, "mine"); fastlsprof::scope guard("late"); leaf(); }
int keeps_errno() { errno = EDOM; fastlsprof::scope guard("errno"); leaf(); return errno == EDOM; }
static void relay(void (*callback)()) { leaf(); callback(); leaf(); }
void calls_back(void (*callback)()) { relay(callback); leaf(); relay(callback); }
static void nap() { usleep(100); }
void naps() { nap(); nap(); }
// clang-format on

void
phases()
{
    fastlsprof::scope guard("guarded", "layer", "one", FASTLSPROF_SUBTRACT);
    guard.switch_phase("two");
    in_other_file();
}

void
on_own_thread()
{
    pthread_t thread;
    if (pthread_create(&thread, nullptr, work, nullptr) == 0) {
        pthread_join(thread, nullptr);
    }
}
}
