/* Communicators, groups and Cartesian topologies. */

#include "../check.h"

/* What a call with one result gives. */
static int answer;
#define ASK(call, ...) (call(__VA_ARGS__, &answer), answer)

static int sum_over(MPI_Comm comm) {
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

static void duplicates_and_splits(void) {
    MPI_Comm copy, reversed, odd;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_split(WORLD, 7, -rank, &reversed);
    MPI_Comm_split(WORLD, rank % 2 ? 0 : MPI_UNDEFINED, 0, &odd);
    EXPECT(ASK(MPI_Comm_compare, WORLD, WORLD), MPI_IDENT);
    EXPECT(ASK(MPI_Comm_compare, WORLD, copy), MPI_CONGRUENT);
    EXPECT(ASK(MPI_Comm_compare, WORLD, reversed), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    EXPECT(ASK(MPI_Comm_compare, WORLD, MPI_COMM_SELF), size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    EXPECT(ASK(MPI_Comm_rank, reversed), size - 1 - rank);
    EXPECT(sum_over(MPI_COMM_SELF), rank);
    EXPECT(odd == MPI_COMM_NULL ? -1 : sum_over(odd), rank % 2 ? size / 2 * (size / 2) : -1);

    /* The older message is on another communicator. */
    int older = 1, newer = 2, got;
    MPI_Request request;
    MPI_Status status;
    MPI_Isend(&older, 1, MPI_INT, next, 0, copy, &request);
    MPI_Sendrecv(&newer, 1, MPI_INT, size - 1 - next, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE, 0, reversed, &status);
    EXPECT(got, newer);
    EXPECT(status.MPI_SOURCE, size - 1 - previous);
    MPI_Recv(&got, 1, MPI_INT, previous, 0, copy, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
    EXPECT(copy == MPI_COMM_NULL, 1);
}

static void groups(void) {
    MPI_Group all, ends, none;
    MPI_Comm comm;
    int members[] = {size - 1, 0}, count = size > 1 ? 2 : 1;
    int place = rank == size - 1 ? 0 : rank == 0 ? 1 : MPI_UNDEFINED;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, count, members, &ends);
    MPI_Group_incl(all, 0, members, &none);
    EXPECT(none == MPI_GROUP_EMPTY, 1);
    EXPECT(ASK(MPI_Group_size, none), 0);
    EXPECT(ASK(MPI_Group_size, ends), count);
    EXPECT(ASK(MPI_Group_rank, ends), place);
    MPI_Comm_create(WORLD, ends, &comm);
    MPI_Group_free(&all), MPI_Group_free(&ends), MPI_Group_free(&none);
    EXPECT(ends == MPI_GROUP_NULL, 1);
    EXPECT(comm == MPI_COMM_NULL ? MPI_UNDEFINED : ASK(MPI_Comm_rank, comm), place);
    MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &comm);
    EXPECT(comm == MPI_COMM_NULL, 1);
}

static void grids(void) {
    int cube[3] = {0, 3, 0}, dims[2] = {0, 0}, periods[2] = {1, 0}, keep[2] = {0, 1}, one = 1;
    MPI_Dims_create(72, 3, cube);
    EXPECT(cube[0] * 100 + cube[1] * 10 + cube[2], 634);
    MPI_Dims_create(size, 2, dims);
    EXPECT(ASK(MPI_Cart_map, WORLD, 1, &one, periods), rank == 0 ? 0 : MPI_UNDEFINED);

    MPI_Comm original, grid, row, lone;
    MPI_Cart_create(WORLD, 1, &one, periods, 0, &lone);
    EXPECT(lone == MPI_COMM_NULL, rank > 0);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &original);
    MPI_Comm_dup(original, &grid);
    MPI_Comm_free(&original);
    EXPECT(ASK(MPI_Topo_test, grid), MPI_CART);
    EXPECT(ASK(MPI_Topo_test, WORLD), MPI_UNDEFINED);
    EXPECT(ASK(MPI_Cartdim_get, grid), 2);

    int width = dims[1], got_dims[2], got_periods[2], coords[2], from, to;
    MPI_Cart_get(grid, 2, got_dims, got_periods, coords);
    EXPECT(memcmp(got_dims, dims, sizeof dims) || memcmp(got_periods, periods, sizeof periods), 0);
    EXPECT(coords[0] * width + coords[1], rank);
    MPI_Cart_coords(grid, next, 2, coords);
    coords[0] -= dims[0];
    EXPECT(ASK(MPI_Cart_rank, grid, coords), next);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    EXPECT(from, (rank + size - width) % size);
    MPI_Cart_shift(grid, 1, -1, &from, &to);
    EXPECT(to, rank % width ? rank - 1 : MPI_PROC_NULL);

    MPI_Cart_sub(grid, keep, &row);
    EXPECT(ASK(MPI_Cartdim_get, row), 1);
    EXPECT(sum_over(row), rank / width * width * width + width * (width - 1) / 2);
}

int main(void) {
    begin();
    duplicates_and_splits();
    groups();
    grids();
    return end();
}
