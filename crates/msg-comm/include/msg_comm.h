/* Times any interconnect on two ranks, 0 and 1. Link with -lmsg_comm.

   The interconnect fills in a msg_comm, calls msg_comm_test, and then polls until finish_fn is called. It may complete an
   operation inside its callback, or later. Wrong data, or a breach of these rules, ends the process with a message.

   Both ranks send up to 1 MiB at the same time, so a send must not block until the other rank receives. Up to 1,000 sends, or
   receives, are open at once. */

#ifndef NEARWIRE_MSG_COMM_H
#define NEARWIRE_MSG_COMM_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct msg_comm msg_comm;
typedef struct msg_driver msg_driver;

/* Sends len bytes, which may be none. Call msg_send_complete once data is no longer needed. */
typedef void (*msg_send_fn)(void *data, int len, int dest, msg_comm *comm);
/* A message of len bytes is due, and may be put in data. One that comes before it is asked for must be held until it is. */
typedef void (*msg_recv_fn)(void *data, int len, int src, msg_comm *comm);
/* The suite is over on this rank. The library does not touch comm again. */
typedef void (*msg_finish_fn)(msg_comm *comm);

/* Make it the first member of a struct of your own. */
struct msg_comm {
    msg_driver *driver; /* Set by msg_comm_test. */
    msg_send_fn send_fn;
    msg_recv_fn recv_fn;
    msg_finish_fn finish_fn;
};

/* Starts the suite, and returns as soon as an operation is left open. At its end rank 0 prints a line that starts with desc,
   or if verbose is not zero the whole table. */
void msg_comm_test(msg_comm *comm, const char *desc, int my_rank, int verbose);

/* These two may call the next callbacks before they return, unless they are called from one. */
void msg_send_complete(msg_comm *comm, void *data, int len);
/* Completes the oldest receive. The message may be anywhere, and is lent for this call only. */
void msg_recv_complete(msg_comm *comm, void *data, int len);

/* Wall-clock seconds since some moment in the past. */
double msg_timer(void);

#ifdef __cplusplus
}
#endif

#endif
