/* A msg_comm back end on MPI, which completes every operation inside its callback. */

#include <assert.h>
#include <mpi.h>
#include <msg_comm.h>
#include <stddef.h>

static int depth, finishes;

/* Both ranks may send before either receives, so the send must not wait. */
static void start_send(void *data, int len, int dest, msg_comm *comm) {
    assert(depth++ == 0);
    MPI_Bsend(data, len, MPI_BYTE, dest, 0, MPI_COMM_WORLD);
    msg_send_complete(comm, data, len);
    depth--;
}

static void start_recv(void *data, int len, int src, msg_comm *comm) {
    assert(depth++ == 0);
    MPI_Recv(data, len, MPI_BYTE, src, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    msg_recv_complete(comm, data, len);
    depth--;
}

static void finish(msg_comm *comm) { finishes += comm->driver == NULL; }

int main(void) {
    int rank;
    msg_comm comm = {NULL, start_send, start_recv, finish};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    msg_comm_test(&comm, "MPI", rank, 0);
    assert(finishes == 1);
    return MPI_Finalize();
}
