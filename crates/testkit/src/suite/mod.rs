//! The conformance suite. Each function is one test, and [`conformance!`](crate::conformance) lists them.

pub mod access;
pub mod closing;
pub mod connecting;
pub mod flow;
pub mod hazards;
pub mod messages;
pub mod networking;
pub mod offers;
pub mod regions;
pub mod resources;
pub mod waiting;

pub use nearwire_core::Result;

/// What every test needs.
mod prelude {
    pub(super) use std::thread::sleep;
    pub(super) use std::time::Duration;

    pub(super) use nearwire_core::api::*;

    pub(super) use super::{BRIEFLY, LARGE, echo, echo_server, names};
    pub(super) use crate::actor::PATIENCE;
    pub(super) use crate::{Actor, Helper, Log, Stage, contents, meter, os, pattern};
}

use prelude::*;

/// A length that is offered, and is no round number.
const LARGE: usize = (1 << 20) + 13;
/// Time enough for something that must not happen to show itself.
const BRIEFLY: Duration = Duration::from_millis(100);

/// Asserts that `result` is an error whose text has `words` in it.
#[track_caller]
pub fn names<T>(result: Result<T>, words: &str) {
    let text = result.err().expect("it should have failed").to_string();
    assert!(text.contains(words), "{text:?} does not mention {words:?}");
}

/// Returns every message to its sender, until the connection ends.
fn echo<E: Endpoint>(actor: &mut Actor<E>, peer: Peer) -> Result<()> {
    for (from, tag, early) in std::mem::take(&mut actor.log.messages) {
        actor.send_owned(from, tag, early, Token(0))?;
    }
    let mut echo = from_fn(|ops, message| Ok(ops.send_owned(message.from, message.tag, message.keep(), Token(0))?));
    while actor.peer(peer).is_some() {
        actor.wait(&mut echo, None)?;
    }
    Ok(())
}

/// A helper's whole script: dials the test, and echoes.
fn echo_server<E: Endpoint>(stage: &Stage<E>, helper: &mut Helper) -> Result<()> {
    let mut actor = stage.actor()?;
    let peer = actor.connect(&helper.address()?)?;
    echo(&mut actor, peer)
}
