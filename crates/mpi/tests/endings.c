/* Ends in the way that its argument names, on two ranks. The caller checks the status and the message. */

#include "check.h"

static void finalize_at_exit(void) { MPI_Finalize(); }

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    if (!strcmp(how, "version")) return MPI_Get_library_version(version, &size) || puts(version) < 0;
    if (!strcmp(how, "early")) MPI_Barrier(WORLD);
    begin();
    if (!strcmp(how, "late")) return MPI_Finalize() || MPI_Barrier(WORLD);

    atexit(finalize_at_exit);
    if (rank == 1 && !strcmp(how, "fatal")) MPI_Send(&rank, 1, MPI_INT, 5, 0, WORLD);
    if (rank == 1 && !strcmp(how, "abort")) MPI_Abort(WORLD, 42);
    if (rank == 1 && !strcmp(how, "vanish")) _Exit(0);
    if (rank == 1 && !strcmp(how, "unreceived")) MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
    return MPI_Barrier(WORLD);
}
