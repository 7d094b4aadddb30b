/* Every operation on every type, against C's own arithmetic; and the program's own operations. */

#include <complex.h>
#include <float.h>
#include <stdbool.h>
#include <stdint.h>

#include "../check.h"

/* Rank r's element i is `operand`, and `combined` joins a and b. */
#define TRY(type, datatype, op, operand, combined)                                                                    \
    do {                                                                                                              \
        type own[4], all[4], wanted[4] = {0};                                                                         \
        int wrong = 0, bytes;                                                                                         \
        for (int i = 0; i < 4; i++)                                                                                   \
            for (int r = 0; r < size; r++) {                                                                          \
                type a = wanted[i], b = (operand);                                                                    \
                wanted[i] = r == 0 ? b : (type)(combined);                                                            \
                if (r == rank) own[i] = b;                                                                            \
            }                                                                                                         \
        MPI_Allreduce(own, all, 4, datatype, op, WORLD);                                                              \
        for (int i = 0; i < 4; i++) wrong += all[i] != wanted[i];                                                     \
        MPI_Type_size(datatype, &bytes);                                                                              \
        require(wrong + (bytes != sizeof(type)), 0, #op " on " #type, __FILE__, __LINE__);                            \
        NOTE(#op " on " #type ": %.21Lg", (long double)all[3]);                                                       \
    } while (0)

/* The least is an unsigned type's greatest. */
#define SMALL ((r + i) % 4 - 1)
#define ARITHMETIC(type, datatype, operand)                                                                           \
    TRY(type, datatype, MPI_SUM, operand, a + b);                                                                     \
    TRY(type, datatype, MPI_PROD, (operand) + 2, a * b)
#define REAL(type, datatype)                                                                                          \
    ARITHMETIC(type, datatype, SMALL);                                                                                \
    TRY(type, datatype, MPI_MIN, SMALL, a < b ? a : b);                                                               \
    TRY(type, datatype, MPI_MAX, SMALL, a > b ? a : b)
#define LOGICAL(type, datatype)                                                                                       \
    TRY(type, datatype, MPI_LAND, SMALL, a && b);                                                                     \
    TRY(type, datatype, MPI_LOR, SMALL, a || b);                                                                      \
    TRY(type, datatype, MPI_LXOR, SMALL, !a != !b)
#define BITWISE(type, datatype)                                                                                       \
    TRY(type, datatype, MPI_BAND, 127 - r - i, a & b);                                                                \
    TRY(type, datatype, MPI_BOR, 9 * r + i, a | b);                                                                   \
    TRY(type, datatype, MPI_BXOR, 9 * r + i, a ^ b)
#define INTEGER(type, datatype)                                                                                       \
    REAL(type, datatype);                                                                                             \
    LOGICAL(type, datatype);                                                                                          \
    BITWISE(type, datatype)

/* Values tie, and the last ranks have the least indices. */
#define LOCATED(type, datatype)                                                                                       \
    do {                                                                                                              \
        struct { type value; int index; } own[2] = {{rank / 2, 1 - rank}, {-rank, rank}}, least[2], most[2];          \
        int bytes;                                                                                                    \
        MPI_Allreduce(own, least, 2, datatype, MPI_MINLOC, WORLD);                                                    \
        MPI_Allreduce(own, most, 2, datatype, MPI_MAXLOC, WORLD);                                                     \
        MPI_Type_size(datatype, &bytes);                                                                              \
        EXPECT(bytes, sizeof(type) + sizeof(int));                                                                    \
        EXPECT(least[0].index, size == 1);                                                                            \
        EXPECT(least[1].value, 1 - size);                                                                             \
        EXPECT(most[0].index, 2 - size);                                                                              \
        EXPECT(most[1].index, 0);                                                                                     \
    } while (0)

static void predefined(void) {
    INTEGER(signed char, MPI_SIGNED_CHAR);
    INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT);
    INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    INTEGER(int, MPI_INT);
    INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long, MPI_LONG);
    INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    INTEGER(long long, MPI_LONG_LONG_INT);
    INTEGER(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    REAL(int8_t, MPI_INT8_T);
    REAL(uint8_t, MPI_UINT8_T);
    REAL(int16_t, MPI_INT16_T);
    REAL(uint16_t, MPI_UINT16_T);
    REAL(int32_t, MPI_INT32_T);
    REAL(uint32_t, MPI_UINT32_T);
    REAL(int64_t, MPI_INT64_T);
    REAL(uint64_t, MPI_UINT64_T);
    REAL(MPI_Aint, MPI_AINT);
    REAL(MPI_Count, MPI_COUNT);
    REAL(MPI_Offset, MPI_OFFSET);
    REAL(float, MPI_FLOAT);
    REAL(double, MPI_DOUBLE);
    REAL(long double, MPI_LONG_DOUBLE);
    TRY(long double, MPI_LONG_DOUBLE, MPI_SUM, r == 0 ? 1 : LDBL_EPSILON, a + b);
    ARITHMETIC(float complex, MPI_C_FLOAT_COMPLEX, SMALL + r * I);
    ARITHMETIC(double complex, MPI_C_DOUBLE_COMPLEX, SMALL + r * I);
    ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, SMALL + r * I);
    LOGICAL(bool, MPI_C_BOOL);
    BITWISE(unsigned char, MPI_BYTE);
    LOCATED(short, MPI_SHORT_INT);
    LOCATED(int, MPI_2INT);
    LOCATED(long, MPI_LONG_INT);
    LOCATED(float, MPI_FLOAT_INT);
    LOCATED(double, MPI_DOUBLE_INT);
    LOCATED(long double, MPI_LONG_DOUBLE_INT);
}

/* A run of ranks. Joining two does not commute, and works only if they are whole and in order. */
struct run {
    int first, last, place;
};

static MPI_Datatype run_type;

static void join_runs(void *lower, void *higher, int *len, MPI_Datatype *datatype) {
    REQUIRE(*datatype == run_type, 1);
    for (struct run *a = lower, *b = higher; b < (struct run *)higher + *len; a++, b++)
        b->first = a->last + 1 == b->first && a->place == b->place ? a->first : -1;
}

static void add_ints(void *in, void *inout, int *len, MPI_Datatype *datatype) {
    REQUIRE(*datatype == MPI_INT, 1);
    for (int at = 0; at < *len; at++) ((int *)inout)[at] += ((int *)in)[at];
}

static void runs(MPI_Op op, int count, int is_in_place) {
    enum { REDUCE, ALLREDUCE, SCAN };
    struct run *own = calloc(count + 1, sizeof *own), *all = calloc(count + 1, sizeof *all);
    for (int call = REDUCE, root = size / 2; call <= SCAN; call++) {
        int gets = call != REDUCE || rank == root, wrong = 0;
        struct run *data = is_in_place && gets ? all : own;
        for (int at = 0; at < count; at++) data[at] = (struct run){rank, rank, at};
        void *from = data == all ? MPI_IN_PLACE : data;
        if (call == REDUCE) MPI_Reduce(from, gets ? all : NULL, count, run_type, op, root, WORLD);
        else (call == SCAN ? MPI_Scan : MPI_Allreduce)(from, all, count, run_type, op, WORLD);
        for (int at = 0; gets && at < count; at++)
            wrong += all[at].first != 0 || all[at].last != (call == SCAN ? rank : size - 1) || all[at].place != at;
        EXPECT(wrong, 0);
    }
    free(own), free(all);
}

int main(void) {
    begin();
    predefined();

    MPI_Op op;
    MPI_Type_contiguous(3, MPI_INT, &run_type);
    MPI_Type_commit(&run_type);
    MPI_Op_create(join_runs, 0, &op);
    for (int is_in_place = 0; is_in_place < 2; is_in_place++)
        runs(op, 0, is_in_place), runs(op, 1, is_in_place), runs(op, 9001, is_in_place);
    MPI_Op_free(&op);
    EXPECT(op == MPI_OP_NULL, 1);

    int total = rank;
    MPI_Op_create(add_ints, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, op, WORLD);
    EXPECT(total, size * (size - 1) / 2);
    MPI_Op_free(&op);
    MPI_Type_free(&run_type);
    return end();
}
