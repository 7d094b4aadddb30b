//! The [msg_comm driver](nearwire_bench::msg_comm) as the C library `libmsg_comm.so`, which times any interconnect.
//!
//! `include/msg_comm.h` states the contract, and `tests/socket.c` is a whole back end.
//!
//! ```c
//! struct { msg_comm comm; int is_over; } mine = {{NULL, my_send, my_recv, my_finish}, 0};
//! msg_comm_test(&mine.comm, "my network", rank, 1);
//! while (!mine.is_over) poll_my_network();
//! ```

mod ffi;
mod run;
