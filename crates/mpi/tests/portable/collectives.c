/* The collectives that move data: plain and varying, packed and scattered, apart and in place. */

#include "../check.h"

enum shape { EVEN, PACKED, BACKWARDS };

/* A buffer with a part for each rank. */
struct parts {
    int *data, total, counts[64], displs[64];
};

static enum shape shape;
static int unit, is_in_place;

static int seed(int from, int to) { return from * 64 + to; }

/* The parts that `owner` trades with each rank. Backwards, each has a gap before it. */
static struct parts lay_out(int owner) {
    struct parts parts = {0};
    for (int nth = 0; nth < size; nth++) {
        int other = shape == BACKWARDS ? size - 1 - nth : nth;
        parts.counts[other] = shape == EVEN ? unit : (owner + other) % 3 * unit;
        parts.displs[other] = parts.total + (shape == BACKWARDS);
        parts.total = parts.displs[other] + parts.counts[other];
    }
    parts.data = calloc(parts.total + 1, sizeof(int));
    return parts;
}

static void fill(struct parts *parts, int part, int seed) {
    for (int at = 0; at < parts->counts[part]; at++) parts->data[parts->displs[part] + at] = nth_of(seed, at);
}

/* How many elements or gaps are wrong, if each part is to be from its rank to `to`. It frees them. */
static int wrong_parts(struct parts *parts, int to) {
    int wrong = 0;
    for (int from = 0; from < size; from++) {
        wrong += wrong_in(parts->data + parts->displs[from], seed(from, to), parts->counts[from]);
        wrong += shape == BACKWARDS && parts->data[parts->displs[from] - 1] != 0;
    }
    free(parts->data);
    return wrong;
}

static void gather(int root, int is_for_all) {
    struct parts all = lay_out(root);
    int count = all.counts[rank], *own = made(seed(rank, root), count), gets = is_for_all || rank == root;
    void *from = own, *into = gets ? all.data : NULL;
    /* What the standard ignores is left invalid. */
    MPI_Datatype sent = MPI_INT, received = gets ? MPI_INT : MPI_DATATYPE_NULL;
    if (is_in_place && gets) fill(&all, rank, seed(rank, root)), from = MPI_IN_PLACE, sent = MPI_DATATYPE_NULL;

    if (is_for_all && shape == EVEN) MPI_Allgather(from, count, sent, into, unit, received, WORLD);
    else if (is_for_all) MPI_Allgatherv(from, count, sent, into, all.counts, all.displs, received, WORLD);
    else if (shape == EVEN) MPI_Gather(from, count, sent, into, gets ? unit : -1, received, root, WORLD);
    else MPI_Gatherv(from, count, sent, into, gets ? all.counts : NULL, all.displs, received, root, WORLD);
    if (gets) EXPECT(wrong_parts(&all, root), 0);
    free(own);
}

static void scatter(int root) {
    struct parts all = lay_out(root);
    int count = all.counts[rank], *own = made(-1, count), stays = is_in_place && rank == root;
    for (int to = 0; to < size; to++) fill(&all, to, seed(to, root));
    void *from = rank == root ? all.data : NULL, *into = stays ? MPI_IN_PLACE : own;
    MPI_Datatype sent = rank == root ? MPI_INT : MPI_DATATYPE_NULL;

    if (shape == EVEN) MPI_Scatter(from, unit, sent, into, count, MPI_INT, root, WORLD);
    else MPI_Scatterv(from, all.counts, all.displs, sent, into, count, MPI_INT, root, WORLD);
    EXPECT(wrong_in(own, stays ? -1 : seed(rank, root), count) + wrong_parts(&all, root), 0);
    free(own);
}

static void all_to_all(void) {
    struct parts out = lay_out(rank), in = lay_out(rank);
    for (int to = 0; to < size; to++) fill(is_in_place ? &in : &out, to, seed(rank, to));
    void *from = is_in_place ? MPI_IN_PLACE : out.data;

    if (shape == EVEN) MPI_Alltoall(from, unit, MPI_INT, in.data, unit, MPI_INT, WORLD);
    else MPI_Alltoallv(from, out.counts, out.displs, MPI_INT, in.data, in.counts, in.displs, MPI_INT, WORLD);
    EXPECT(wrong_parts(&in, rank), 0);
    free(out.data);
}

int main(void) {
    static const int UNITS[] = {0, 3, 10000};
    begin();
    for (int nth = 0, turn = 0; nth < COUNT_OF(UNITS); nth++) {
        unit = UNITS[nth];
        for (shape = EVEN; shape <= BACKWARDS; shape++) {
            for (is_in_place = 0; is_in_place < 2; is_in_place++) {
                int root = turn++ % size, *data = made(rank, unit);
                MPI_Bcast(data, unit, MPI_INT, root, WORLD);
                EXPECT(wrong_in(data, root, unit), 0);
                free(data);
                gather(root, 0), gather(root, 1), scatter(root), all_to_all();
            }
        }
    }
    return end();
}
