/* A program that embeds Python, and accounts for its own stages and its script's together. */
#include <fastlsprof.h>

static int
run_frame(void)
{
    fastlsprof_scope frame = fastlsprof_begin("frame", "host", "update", 0);
    int status = PyRun_SimpleString("with fastlsprof.scope('rules', layer='script'):\n"
                                    "    sum(range(100_000))");
    fastlsprof_switch(&frame, "draw");
    puts("drawn");
    fastlsprof_end(&frame);
    return status;
}

int
main(void)
{
    Py_Initialize();
    fastlsprof_import();
    int status = PyRun_SimpleString("import fastlsprof\n"
                                    "scopes = fastlsprof.Scopes()\n"
                                    "scopes.enable()");
    for (int frame = 0; status == 0 && frame < 3; frame++) {
        status = run_frame();
    }
    if (status == 0) {
        status = PyRun_SimpleString("scopes.dump_stats('host.prof')");
    }
    return Py_FinalizeEx() < 0 || status < 0;
}
