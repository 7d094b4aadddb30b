/* An asynchronous msg_comm back end, with no MPI: two processes on a pair of sockets.
   With an argument, rank 1 flips a bit of what it receives, which the driver must notice. */

#include <assert.h>
#include <msg_comm.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OPEN = 1024 };

/* Each message is one byte, so that an empty one is still something to wait for, and then its data. */
struct queue {
    struct { char *data; int len; } messages[MOST_OPEN];
    unsigned first, end;
    int moved; /* Of the first. */
};

struct backend {
    msg_comm comm;
    struct queue sends, receives;
    int socket, flips, is_over;
};

static void push(struct queue *queue, void *data, int len) {
    assert(queue->end - queue->first < MOST_OPEN);
    queue->messages[queue->end % MOST_OPEN].data = data;
    queue->messages[queue->end++ % MOST_OPEN].len = len;
}

static void start_send(void *data, int len, int dest, msg_comm *comm) {
    (void)dest;
    push(&((struct backend *)comm)->sends, data, len);
}

/* The hint is not used, as on a network that has buffers of its own. */
static void start_recv(void *data, int len, int src, msg_comm *comm) {
    (void)data, (void)src;
    push(&((struct backend *)comm)->receives, malloc(len), len);
}

static void finish(msg_comm *comm) { ((struct backend *)comm)->is_over = 1; }

static void move(struct backend *backend, int is_send) {
    struct queue *queue = is_send ? &backend->sends : &backend->receives;
    char mark = 0, *data = queue->messages[queue->first % MOST_OPEN].data;
    int len = queue->messages[queue->first % MOST_OPEN].len;
    char *at = queue->moved ? data + queue->moved - 1 : &mark;
    size_t left = queue->moved ? len + 1 - queue->moved : 1;
    ssize_t moved = is_send ? send(backend->socket, at, left, MSG_NOSIGNAL) : recv(backend->socket, at, left, 0);
    if (moved <= 0) exit(2);
    if ((queue->moved += moved) <= len) return;

    queue->moved = 0, queue->first++;
    if (is_send) {
        msg_send_complete(&backend->comm, data, len);
        return;
    }
    if (backend->flips && len > 1000) data[len / 2] ^= 1;
    msg_recv_complete(&backend->comm, data, len);
    free(data);
}

int main(int argc, char **argv) {
    (void)argv;
    int sockets[2], status;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets)) return 2;
    int rank = fork() == 0;
    close(sockets[!rank]);

    static struct backend backend = {.comm = {NULL, start_send, start_recv, finish}};
    backend.socket = sockets[rank], backend.flips = rank == 1 && argc > 1;
    double start = msg_timer();
    msg_comm_test(&backend.comm, "sockets", rank, 1);
    while (!backend.is_over) {
        int sends = backend.sends.first != backend.sends.end, receives = backend.receives.first != backend.receives.end;
        assert(sends || receives);
        struct pollfd watch = {backend.socket, (sends ? POLLOUT : 0) | (receives ? POLLIN : 0), 0};
        if (poll(&watch, 1, -1) > 0) move(&backend, !receives || watch.revents & POLLOUT);
    }
    assert(msg_timer() > start);
    return rank == 0 && (wait(&status) < 0 || status != 0);
}
