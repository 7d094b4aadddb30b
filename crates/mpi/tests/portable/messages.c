/* Blocking sends, receives and probes. */

#include "../check.h"

static const int COUNTS[] = {0, 1, 9, 8192, 8193, 300000};

static void ring(int count) {
    int *out = made(rank, count), *in = made(-1, count + 1);
    MPI_Status status = {.MPI_ERROR = 77};
    MPI_Sendrecv(out, count, MPI_INT, next, 3, in, count + 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &status);
    EXPECT(wrong_in(in, previous, count), 0);
    EXPECT(in[count], nth_of(-1, count));
    EXPECT(status.MPI_SOURCE, previous);
    EXPECT(status.MPI_ERROR, 77);
    EXPECT(count_in(&status, MPI_INT), count);
    EXPECT(count_in(&status, MPI_DOUBLE), count % 2 ? MPI_UNDEFINED : count / 2);

    MPI_Sendrecv_replace(out, count, MPI_INT, previous, 4, next, 4, WORLD, MPI_STATUS_IGNORE);
    EXPECT(wrong_in(out, next, count), 0);
    free(out), free(in);
    MPI_Barrier(WORLD);
}

static void probe_then_receive(void) {
    for (int nth = 0; nth < COUNT_OF(COUNTS) && size > 1 && rank < 2; nth++) {
        int count = COUNTS[nth], *data = made(rank == 0 ? nth : -1, count), has_come = 0;
        MPI_Status status;
        if (rank == 0) {
            (nth % 2 ? MPI_Ssend : MPI_Send)(data, count, MPI_INT, 1, 32767 - nth, WORLD);
        } else {
            while (nth % 3 && !has_come) MPI_Iprobe(0, MPI_ANY_TAG, WORLD, &has_come, &status);
            if (!has_come) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            EXPECT(status.MPI_TAG, 32767 - nth);
            MPI_Recv(data, count_in(&status, MPI_INT), MPI_INT, status.MPI_SOURCE, status.MPI_TAG, WORLD, &status);
            EXPECT(wrong_in(data, nth, count), 0);
        }
        free(data);
    }
    MPI_Barrier(WORLD);
}

/* Every rank sends before any receives, and the room is used again and again. */
static void buffered(void) {
    int count = 50000, room = 3 * (count * sizeof(int) + MPI_BSEND_OVERHEAD), detached_size;
    void *buffer = malloc(room), *detached;
    MPI_Buffer_attach(buffer, room);
    for (int round = 0; round < 8; round++) {
        int *data = made(rank + round, count);
        MPI_Bsend(data, count, MPI_INT, next, 0, WORLD);
        memset(data, 0, count * sizeof *data);
        MPI_Barrier(WORLD);
        MPI_Recv(data, count, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT(wrong_in(data, previous + round, count), 0);
        free(data);
    }
    MPI_Buffer_detach(&detached, &detached_size);
    EXPECT(detached == buffer, 1);
    EXPECT(detached_size, room);
}

static void nobody(void) {
    int value = 5, has_come;
    MPI_Status status;
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    EXPECT(status.MPI_SOURCE, MPI_PROC_NULL);
    EXPECT(status.MPI_TAG, MPI_ANY_TAG);
    EXPECT(count_in(&status, MPI_INT), 0);
    MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &has_come, &status);
    EXPECT(has_come, 1);
    MPI_Iprobe(MPI_ANY_SOURCE, 99, WORLD, &has_come, &status);
    EXPECT(has_come, 0);

    value = rank;
    int to = rank + 1 < size ? rank + 1 : MPI_PROC_NULL, from = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, to, 0, from, 0, WORLD, &status);
    EXPECT(value, rank > 0 ? rank - 1 : 0);
}

static void user_types(void) {
    MPI_Datatype triple, six;
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_contiguous(2, triple, &six);
    MPI_Type_free(&triple);
    MPI_Type_commit(&six);
    EXPECT(triple == MPI_DATATYPE_NULL, 1);

    int *out = made(rank, 12), in[18], bytes;
    MPI_Status status;
    MPI_Sendrecv(out, 12, MPI_INT, next, 1, in, 3, six, previous, 1, WORLD, &status);
    EXPECT(wrong_in(in, previous, 12), 0);
    EXPECT(count_in(&status, six), 2);
    MPI_Type_size(six, &bytes);
    EXPECT(bytes, 6 * sizeof(int));
    MPI_Type_free(&six);
}

int main(void) {
    begin();
    for (int nth = 0; nth < COUNT_OF(COUNTS); nth++) ring(COUNTS[nth]);
    probe_then_receive();
    buffered();
    nobody();
    user_types();
    return end();
}
