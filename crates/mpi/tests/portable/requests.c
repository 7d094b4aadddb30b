/* Non-blocking calls, and every way to complete them. */

#include "../check.h"

enum { OPEN = 200 };
enum way { WAIT, TEST, WAITALL, TESTALL, WAITANY, TESTANY, WAITSOME, TESTSOME, WAYS };

static int count_for(int tag) { return tag % 50 == 7 ? 20000 : tag; }

/* Completes some, writes their indices, and returns how many. The first that is still open is `first`. */
static int complete(enum way way, MPI_Request *requests, int first, int *indices, MPI_Status *statuses) {
    int count = 1;
    for (int at = 0; at < OPEN; at++) indices[at] = first + at;
    switch (way) {
    case WAIT: MPI_Wait(requests + first, statuses); return 1;
    case TEST: MPI_Test(requests + first, &count, statuses); return count;
    case WAITALL: MPI_Waitall(OPEN, requests, statuses); return OPEN;
    case TESTALL: MPI_Testall(OPEN, requests, &count, statuses); return count ? OPEN : 0;
    case WAITANY: MPI_Waitany(OPEN, requests, indices, statuses); return 1;
    case TESTANY: MPI_Testany(OPEN, requests, indices, &count, statuses); return count;
    case WAITSOME: MPI_Waitsome(OPEN, requests, &count, indices, statuses); return count;
    default: MPI_Testsome(OPEN, requests, &count, indices, statuses); return count;
    }
}

static void many_at_once(enum way way) {
    MPI_Request sends[OPEN], receives[OPEN];
    MPI_Status statuses[OPEN];
    int *out[OPEN], *in[OPEN], indices[OPEN], tags = 0;
    for (int tag = OPEN - 1; tag >= 0; tag--) {
        out[tag] = made(rank + tag, count_for(tag));
        MPI_Isend(out[tag], count_for(tag), MPI_INT, next, tag, WORLD, &sends[tag]);
    }
    for (int tag = 0; tag < OPEN; tag++) {
        in[tag] = made(-1, count_for(tag));
        MPI_Irecv(in[tag], count_for(tag), MPI_INT, previous, tag, WORLD, &receives[tag]);
    }
    for (int done = 0; done < OPEN;) {
        for (int count = complete(way, receives, done, indices, statuses), nth = 0; nth < count; nth++, done++) {
            int tag = indices[nth];
            REQUIRE(receives[tag] == MPI_REQUEST_NULL, 1);
            REQUIRE(statuses[nth].MPI_TAG, tag);
            REQUIRE(count_in(&statuses[nth], MPI_INT), count_for(tag));
            REQUIRE(wrong_in(in[tag], previous + tag, count_for(tag)), 0);
            tags += tag;
        }
    }
    EXPECT(tags, OPEN * (OPEN - 1) / 2);
    MPI_Waitall(OPEN, sends, MPI_STATUSES_IGNORE);
    for (int tag = 0; tag < OPEN; tag++) free(out[tag]), free(in[tag]);
}

/* A halo exchange waits for a whole array, of which the faces with no neighbour are null. */
static void null_and_unfinished(void) {
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    int value = -1, index, flag, count, indices[3];
    MPI_Waitall(3, requests, statuses);
    EXPECT(statuses[2].MPI_SOURCE, MPI_ANY_SOURCE);
    EXPECT(count_in(&statuses[2], MPI_INT), 0);
    MPI_Waitany(3, requests, &index, MPI_STATUS_IGNORE);
    EXPECT(index, MPI_UNDEFINED);
    MPI_Testany(0, NULL, &index, &flag, MPI_STATUS_IGNORE);
    EXPECT(flag, 1);
    MPI_Waitsome(3, requests, &count, indices, statuses);
    EXPECT(count, MPI_UNDEFINED);

    MPI_Irecv(&value, 1, MPI_INT, previous, 0, WORLD, &requests[1]);
    MPI_Testany(3, requests, &index, &flag, MPI_STATUS_IGNORE);
    EXPECT(flag, 0);
    MPI_Testsome(3, requests, &count, indices, statuses);
    EXPECT(count, 0);
    MPI_Irecv(&count, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[2]);
    MPI_Testall(3, requests, &flag, statuses);
    EXPECT(flag || requests[2] == MPI_REQUEST_NULL, 0);
    MPI_Waitany(3, requests, &index, statuses);
    EXPECT(index, 2);

    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    EXPECT(value, previous);
}

static void outlasting_their_handles(void) {
    MPI_Comm copy;
    MPI_Datatype block;
    MPI_Request requests[2];
    int count = 40000, *out = made(rank, count), *in = made(-1, count);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Type_contiguous(count, MPI_INT, &block);
    MPI_Type_commit(&block);
    MPI_Irecv(in, 1, block, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &requests[0]);
    MPI_Isend(out, 1, block, next, 0, copy, &requests[1]);
    MPI_Type_free(&block);
    MPI_Comm_free(&copy);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT(wrong_in(in, previous, count), 0);
}

int main(void) {
    begin();
    for (enum way way = 0; way < WAYS; way++) many_at_once(way);
    null_and_unfinished();
    outlasting_their_handles();
    return end();
}
