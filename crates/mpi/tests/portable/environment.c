/* Starting and ending, threads, the clock, names and memory. */

#include <pthread.h>
#include <unistd.h>

#include "../check.h"

static void *take_a_turn(void *data) {
    int is_main;
    MPI_Is_thread_main(&is_main);
    EXPECT(is_main, 0);
    MPI_Sendrecv_replace(data, 100000, MPI_INT, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

int main(int argc, char **argv) {
    int flag, level, major, minor, len, *data;
    MPI_Initialized(&flag);
    REQUIRE(flag, 0);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    begin();
    EXPECT(level, MPI_THREAD_SERIALIZED);
    PMPI_Query_thread(&level);
    EXPECT(level, MPI_THREAD_SERIALIZED);
    MPI_Is_thread_main(&flag);
    EXPECT(flag, 1);
    MPI_Get_version(&major, &minor);
    EXPECT(major * 10 + minor, MPI_VERSION * 10 + MPI_SUBVERSION);
    MPI_Abi_get_version(&major, &minor);
    EXPECT(major, MPI_ABI_VERSION);

    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(name, &len);
    gethostname(host, sizeof host);
    EXPECT(strcmp(name, host) == 0 && len == (int)strlen(host), 1);
    double start = MPI_Wtime();
    usleep(2000);
    EXPECT(MPI_Wtime() - start >= 0.002 && MPI_Wtick() > 0, 1);

    pthread_t thread;
    MPI_Alloc_mem(100000 * sizeof *data, MPI_INFO_NULL, &data);
    memcpy(data, made(rank, 100000), 100000 * sizeof *data);
    pthread_create(&thread, NULL, take_a_turn, data);
    pthread_join(thread, NULL);
    EXPECT(wrong_in(data, previous, 100000), 0);
    MPI_Free_mem(data);

    MPI_Finalized(&flag);
    EXPECT(flag, 0);
    end();
    MPI_Finalized(&flag);
    REQUIRE(flag, 1);
    MPI_Initialized(&flag);
    return !flag;
}
