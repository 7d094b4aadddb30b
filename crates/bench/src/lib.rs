//! nearwire's benchmark harness: the msg_comm suite, the workloads that are compared with other libraries, the
//! tables of one-sided operations, and the traffic that checks a fabric.
//!
//! - [`msg_comm`] measures any interconnect that supplies three functions, nearwire's or not.
//! - A [`Session`] runs that suite, a [`Cell`], [`vis`], [`rma`] or a [check](check::Plan) between any two endpoints.
//! - [`ranks`] has the benchmarks of a job's ranks, and pairs those off for sessions.
//! - [`partner`] starts the second process.
//!
//! ```
//! use std::net::{TcpListener, TcpStream};
//!
//! use nearwire_bench::msg_comm::{self, Options};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let stream = TcpStream::connect(listener.local_addr()?)?;
//! let options = Options { samples: 2, ..Options::default() };
//!
//! let other = std::thread::spawn(move || msg_comm::net::run(listener.accept()?.0, 1, options));
//! let report = msg_comm::net::run(stream, 0, options)?;
//! other.join().expect("rank 1 panicked")?;
//! println!("{}", msg_comm::table(&[("std::net".into(), report)]));
//! # Ok::<(), nearwire_core::Error>(())
//! ```

#![forbid(unsafe_code)]

pub mod check;
pub mod msg_comm;
pub mod partner;
pub mod pattern;
pub mod ranks;
pub mod rma;
mod session;
pub mod shapes;
mod size;
mod sweep;
mod table;
mod trial;
pub mod vis;
mod workload;

pub use session::Session;
pub use size::parse_size;
pub use sweep::Sweep;
pub use table::Table;
pub use trial::{Length, Memory};
pub use workload::{Cell, Figure, Workload};
