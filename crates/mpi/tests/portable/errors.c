/* Bad arguments go to the error handler with their class, and the job goes on. */

#include "../check.h"

#define REFUSED(call, class) EXPECT(class_of(call), class)

static int calls, last_class;
static MPI_Comm last_comm;

static void remember(MPI_Comm *comm, int *code, ...) { calls++, last_comm = *comm, last_class = class_of(*code); }

static void arguments(void) {
    int value = 0, other, dims[2] = {5, 0};
    double real = 0;
    MPI_Comm comm = WORLD;
    MPI_Group all, some;
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_CHAR, &pair);
    MPI_Comm_group(WORLD, &all);
    REFUSED(MPI_Send(&value, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    REFUSED(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    REFUSED(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    REFUSED(MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    REFUSED(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    REFUSED(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    REFUSED(MPI_Send(&value, 1, pair, 0, 0, WORLD), MPI_ERR_TYPE);
    REFUSED(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    REFUSED(MPI_Bsend(&value, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    REFUSED(MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    REFUSED(MPI_Bcast(&value, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    REFUSED(MPI_Allreduce(&value, &other, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    REFUSED(MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_DOUBLE, MPI_BAND, WORLD), MPI_ERR_OP);
    REFUSED(MPI_Comm_free(&comm), MPI_ERR_COMM);
    REFUSED(MPI_Group_incl(all, 1, &size, &some), MPI_ERR_RANK);
    REFUSED(MPI_Group_size(MPI_GROUP_NULL, &value), MPI_ERR_GROUP);
    REFUSED(MPI_Cartdim_get(WORLD, &value), MPI_ERR_TOPOLOGY);
    REFUSED(MPI_Dims_create(12, 2, dims), MPI_ERR_DIMS);
    MPI_Type_free(&pair);
}

/* Only the receiver hears of it, and nothing is written past its buffer. */
static void truncation(int count) {
    int *out = made(rank, count), *in = made(-1, count);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Isend(out, count, MPI_INT, next, 0, WORLD, &requests[0]);
    REFUSED(MPI_Recv(in, count - 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_SUCCESS);

    requests[0] = MPI_REQUEST_NULL;
    MPI_Irecv(in, count - 1, MPI_INT, previous, 1, WORLD, &requests[1]);
    EXPECT(MPI_Send(out, count, MPI_INT, next, 1, WORLD), MPI_SUCCESS);
    REFUSED(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    EXPECT(statuses[0].MPI_ERROR, MPI_SUCCESS);
    REFUSED(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);

    /* The error comes with the wait even if the message was there first. */
    MPI_Isend(out, count, MPI_INT, next, 2, WORLD, &requests[0]);
    MPI_Probe(previous, 2, WORLD, MPI_STATUS_IGNORE);
    EXPECT(MPI_Irecv(in, count - 1, MPI_INT, previous, 2, WORLD, &requests[1]), MPI_SUCCESS);
    REFUSED(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT(in[count - 1], nth_of(-1, count - 1));
}

static void own_handler(void) {
    MPI_Errhandler handler, found;
    MPI_Comm parent, child;
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_dup(parent, &child);
    MPI_Comm_get_errhandler(child, &found);
    EXPECT(found == handler, 1);
    MPI_Errhandler_free(&found), MPI_Errhandler_free(&handler);
    EXPECT(handler == MPI_ERRHANDLER_NULL, 1);

    MPI_Probe(size, 0, child, MPI_STATUS_IGNORE);
    EXPECT(calls == 1 && last_comm == child && last_class == MPI_ERR_RANK, 1);
    EXPECT(MPI_Comm_call_errhandler(parent, MPI_ERR_OTHER), MPI_SUCCESS);
    EXPECT(calls == 2 && last_comm == parent && last_class == MPI_ERR_OTHER, 1);
}

int main(void) {
    begin();
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(WORLD, &handler);
    EXPECT(handler == MPI_ERRORS_ARE_FATAL, 1);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    arguments();
    truncation(2), truncation(100000);
    own_handler();

    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(MPI_ERR_TAG, text, &len);
    EXPECT(len > 0 && len == (int)strlen(text), 1);
    return end();
}
