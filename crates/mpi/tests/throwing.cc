// An error handler may throw, and the library goes on afterwards.

#include <cstdio>

#include <mpi.h>

static void raise(MPI_Comm *, int *code, ...) { throw *code; }

int main() {
    MPI_Errhandler handler;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(raise, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(nullptr, 0, MPI_INT, 5, 0, MPI_COMM_WORLD);
    } catch (int code) {
        std::puts(code == MPI_ERR_RANK ? "caught" : "wrong code");
    }
    return MPI_Finalize();
}
