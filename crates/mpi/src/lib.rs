//! A subset of MPI on the standard ABI of MPI 5, as the C library `libmpi_abi.so.1`.
//!
//! ```sh
//! scripts/install-c ~/.local
//! cc program.c $(PKG_CONFIG_PATH=~/.local/lib/pkgconfig pkg-config --cflags --libs nearwire-mpi)
//! nearwire run -n 4 -- ./a.out
//! ```
//!
//! It translates handles and arguments for [`nearwire::comm`], and has no protocol of its own. The functions are in `calls`,
//! written with Rust's types; `export` makes each a C function, and `header` writes `include/mpi.h` from the same source.

mod abi;
mod calls;
mod communicator;
mod datatype;
mod export;
mod failure;
#[cfg(test)]
mod header;
mod library;
mod memory;
mod numbers;
mod operation;
mod parts;
mod request;
mod system;
mod table;
