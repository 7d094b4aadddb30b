/* What the test programs share. Each rank keeps a log of what it sees, and rank 0 prints them all at the end, so that the
   output is the same in every run and on every correct MPI. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define NOTE(...) (fprintf(log_file, __VA_ARGS__), fputc('\n', log_file))
/* REQUIRE fails the job unless two numbers are equal, and EXPECT also logs the first. */
#define REQUIRE(actual, expected) require(actual, expected, #actual, __FILE__, __LINE__)
#define EXPECT(actual, expected) NOTE("%s = %lld", #actual, require(actual, expected, #actual, __FILE__, __LINE__))

static int rank, size, next, previous;
static FILE *log_file;
static char *log_text;
static size_t log_len;

static inline long long require(long long actual, long long expected, const char *what, const char *file, int line) {
    if (actual == expected) return actual;
    fprintf(stderr, "%s:%d: on rank %d, %s is %lld and not %lld\n", file, line, rank, what, actual, expected);
    exit(1);
}

static inline int count_in(const MPI_Status *status, MPI_Datatype datatype) {
    int count;
    MPI_Get_count(status, datatype, &count);
    return count;
}

static inline int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static inline void begin(void) {
    int is_initialized;
    MPI_Initialized(&is_initialized);
    if (!is_initialized) MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    log_file = open_memstream(&log_text, &log_len);
    NOTE("== rank %d of %d", rank, size);
}

static inline int end(void) {
    fclose(log_file);
    int len = log_len, lens[size], starts[size], total = 0;
    MPI_Allgather(&len, 1, MPI_INT, lens, 1, MPI_INT, WORLD);
    for (int other = 0; other < size; other++) starts[other] = total, total += lens[other];
    char *all = malloc(total);
    MPI_Gatherv(log_text, len, MPI_CHAR, all, lens, starts, MPI_CHAR, 0, WORLD);
    if (rank == 0) fwrite(all, 1, total, stdout);
    return MPI_Finalize();
}

/* Ints that differ for each seed and place. */
static inline int nth_of(int seed, int at) { return seed * 1000003 + at; }

static inline int *made(int seed, int count) {
    int *data = malloc((count + 1) * sizeof *data);
    for (int at = 0; at < count; at++) data[at] = nth_of(seed, at);
    return data;
}

static inline int wrong_in(const int *data, int seed, int count) {
    int wrong = 0;
    for (int at = 0; at < count; at++) wrong += data[at] != nth_of(seed, at);
    return wrong;
}
