//! Starts the local ranks of a job, and lets a rank find its job whatever started it.
//!
//! A program calls [`join`] to learn its rank and meet the others, under `mpiexec`, `mpirun`, `srun`, `torchrun` or a
//! [`Run`], which is what `nearwire run` does.
//!
//! A [`Job`] is for a program that starts helpers of its own. It has a fresh key, which they find in their
//! environment. Each [`Rank`] has a [`Channel`] to the process that started it, on which the two can exchange
//! addresses.
//!
//! ```
//! use std::process::Command;
//!
//! use nearwire_launch::Job;
//!
//! // A real rank would be a program that calls `nearwire_launch::parent()`.
//! let mut command = Command::new("sh");
//! command.args(["-c", r#"read word && echo "$word from rank $NEARWIRE_RANK" >&0"#]);
//!
//! let mut rank = Job::new()?.spawn(1, command, None)?;
//! rank.channel().send("hello")?;
//! assert_eq!(rank.channel().receive()?, "hello from rank 1");
//! rank.join()?;
//! # Ok::<(), nearwire_core::Error>(())
//! ```

mod channel;
mod cores;
mod deadline;
mod job;
mod join;
mod pmi;
mod rendezvous;
mod run;
mod seat;
mod sys;
mod text;
mod wire;

pub use channel::Channel;
pub use cores::Core;
pub use job::{Job, Parent, Rank, parent};
pub use join::{Launcher, Membership, join};
pub use run::{Ending, Run};
