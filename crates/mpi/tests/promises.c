/* What nearwire promises beyond the standard: prompt sends, refused handles, clear causes, and counters.
   It takes a folder for its files, and needs two ranks or more. */

#include <stdint.h>
#include <unistd.h>

#include "check.h"

#define REFUSED(call, class, cause) (EXPECT(call, class), EXPECT(strstr(string_of(class), cause) != NULL, 1))

static const char *string_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &code);
    return text;
}

static void touch(const char *path) { fclose(fopen(path, "w")); }

/* As if computing, it makes no call meanwhile. */
static void await(const char *path) {
    while (unlink(path)) usleep(1000);
}

static void sends_leave_with_no_further_call(void) {
    MPI_Request requests[6];
    int value = 0;
    if (rank == 0) {
        /* Two at once, and then some to a connection that has been idle. */
        for (int nth = 0; nth < 6; nth++) {
            if (nth >= 2) usleep(100);
            MPI_Isend(&size, 1, MPI_INT, 1, 0, WORLD, &requests[nth]);
        }
        await("arrived");
        MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 1) {
        for (int nth = 0; nth < 6; nth++) MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT(value, size);
        touch("arrived");
    }
    MPI_Barrier(WORLD);
}

static void bad_handles_are_refused(void) {
    MPI_Comm comm, stale;
    MPI_Comm_dup(WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    REFUSED(MPI_Barrier(stale), MPI_ERR_COMM, "MPI_Barrier: the communicator has been freed");
    REFUSED(MPI_Bcast(&rank, 1, (MPI_Datatype)comm, 0, comm), MPI_ERR_TYPE, "is no datatype");

    MPI_Request request, copy;
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    copy = request;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REFUSED(MPI_Wait(&copy, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "the request has been freed");

    void *memory;
    char small[8];
    REFUSED(MPI_Alloc_mem(INTPTR_MAX, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM, "cannot allocate");
    REFUSED(MPI_Free_mem(small), MPI_ERR_BASE, "is not from MPI_Alloc_mem");
    REFUSED(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "only once");
    MPI_Buffer_attach(small, sizeof small);
    REFUSED(MPI_Bsend("far too long", 12, MPI_CHAR, 0, 0, WORLD), MPI_ERR_BUFFER, "8 of the 8 attached are free");
}

static void free_it(MPI_Comm *comm, int *code, ...) { *code = MPI_Comm_free(comm); }

static void a_request_fails_to_its_own_handler(void) {
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(free_it, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Irecv(NULL, 0, MPI_INT, previous, 0, comm, &request);
    MPI_Send(&rank, 1, MPI_INT, next, 0, comm);
    REFUSED(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "exceeds the receive buffer");
    REFUSED(MPI_Barrier(comm), MPI_ERR_COMM, "has been freed");
}

static void a_disagreement_spoils_one_communicator(void) {
    MPI_Comm comm;
    int data[2] = {0};
    MPI_Comm_dup(WORLD, &comm);
    int code = MPI_Allreduce(MPI_IN_PLACE, data, rank == 0 ? 2 : 1, MPI_INT, MPI_SUM, comm);
    EXPECT(code != MPI_SUCCESS && strstr(string_of(code), "disagree") != NULL, 1);
    EXPECT(MPI_Barrier(WORLD), MPI_SUCCESS);
}

/* The second request can end only once the first has been reported. */
static void a_failure_ends_waitall(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[1]);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    REFUSED(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS, "request 0: a length of 4 bytes");
    EXPECT(statuses[1].MPI_ERROR, MPI_ERR_PENDING);
    MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF);
    EXPECT(MPI_Wait(&requests[1], statuses), MPI_SUCCESS);
}

static void a_root_broadcasts_from_constant_memory(void) {
    static const char table[1 << 20] = {[sizeof table - 1] = 7};
    static char copy[sizeof table];
    MPI_Bcast(rank == 0 ? (char *)table : copy, sizeof table, MPI_CHAR, 0, WORLD);
    EXPECT(copy[sizeof copy - 1], rank == 0 ? 0 : 7);
}

static void mistakes_are_put_in_the_programs_terms(void) {
    MPI_Comm comm;
    MPI_Status status;
    int all[64];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Send(&rank, 1, MPI_INT, next, 7, comm);
    REFUSED(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status), MPI_ERR_TRUNCATE, "with tag 7");
    EXPECT(status.MPI_SOURCE == previous && status.MPI_TAG == 7, 1);
    MPI_Barrier(WORLD);
    REFUSED(MPI_Allgather(&rank, 1, MPI_INT, all, 2, MPI_INT, comm), MPI_ERR_COUNT, "4 bytes and recvcount 8");
}

static int support(const char *transport, const char *traffic, const char *counter) {
    int answer;
    MPIX_Stat_support(transport, traffic, counter, &answer);
    return answer;
}

static void counters(void) {
    const char *transport = getenv("NEARWIRE_TRANSPORT");
    uint64_t value, before, after;
    char data[1000] = {0}, path[32], text[4096] = {0};
    MPIX_Stat_reset_all();
    MPI_Sendrecv_replace(data, sizeof data, MPI_CHAR, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, data, 100, MPI_BYTE, MPI_BOR, WORLD);
    MPIX_Stat_get(transport, "point-to-point", "sent-bytes", &value, &before);
    EXPECT(value, sizeof data);
    MPIX_Stat_reset(NULL, "point-to-point", "sent-bytes");
    MPIX_Stat_get(transport, "point-to-point", "sent-bytes", &value, &after);
    EXPECT(value == 0 && after == before + 1, 1);
    MPIX_Stat_get(NULL, NULL, "sent-bytes", &value, NULL);
    EXPECT(value >= 100 && value % 100 == 0, 1);

    sprintf(path, "counters-%d", rank);
    MPIX_Stat_print("mine: ", path, 1);
    EXPECT(fread(text, 1, sizeof text - 1, fopen(path, "r")) > 0 && !unlink(path), 1);
    EXPECT(strncmp(text, "mine: ", 6) == 0 && strstr(text, "sent-bytes") != NULL, 1);
    MPIX_Stat_get(NULL, NULL, "sent-bytes", &value, NULL);
    EXPECT(value, 0);

    EXPECT(support(transport, "collective", "sent-messages"), MPIX_STAT_SUPPORTED);
    EXPECT(support("tcp", NULL, "xpmem-bytes"), MPIX_STAT_UNSUPPORTED);
    EXPECT(support(NULL, "collective", "headers"), MPIX_STAT_UNDEFINED);
    EXPECT(support(NULL, NULL, "pigeons"), MPIX_STAT_UNDEFINED);
    REFUSED(MPIX_Stat_get("pigeon", NULL, "sent-bytes", &value, NULL), MPI_ERR_ARG, "is none of shm");
    REFUSED(MPIX_Stat_print(NULL, "no/such/folder", 0), MPI_ERR_IO, "No such file");
}

int main(int argc, char **argv) {
    begin();
    REQUIRE(argc == 2 && chdir(argv[1]) == 0, 1);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    sends_leave_with_no_further_call();
    counters();
    bad_handles_are_refused();
    a_request_fails_to_its_own_handler();
    a_failure_ends_waitall();
    mistakes_are_put_in_the_programs_terms();
    a_disagreement_spoils_one_communicator();
    a_root_broadcasts_from_constant_memory();

    char *lasting;
    MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &lasting);
    int status = end();
    return ((volatile char *)lasting)[0] = status;
}
