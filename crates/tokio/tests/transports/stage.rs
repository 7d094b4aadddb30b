//! What the scenarios share: runtimes, nodes, and ways to give up on a future.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use nearwire::{Config, Key};
use nearwire_testkit::pattern;
use nearwire_tokio::{Connection, Message, Node};
use tokio::runtime::Builder;
use tokio::time::timeout;

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A wake-up that is lost shows itself by this passing.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a scenario on both kinds of runtime.
pub(crate) fn run<F: Future<Output = Outcome>>(transport: &str, scenario: fn(Stage) -> F) -> Outcome {
    for builder in [&mut Builder::new_current_thread(), Builder::new_multi_thread().worker_threads(3)] {
        let stage = Stage::new(transport)?;
        let runtime = builder.enable_all().build()?;
        let outcome = runtime.block_on(async { timeout(PATIENCE, scenario(stage)).await });
        if !matches!(outcome, Ok(Ok(()))) {
            runtime.shutdown_background();
        }
        outcome??;
    }
    Ok(())
}

#[derive(Clone)]
pub(crate) struct Stage {
    pub(crate) config: Config,
}

impl Stage {
    pub(crate) fn new(transport: &str) -> Outcome<Self> {
        let mut config = Config::transport(transport).with_key(Key::random()?);
        (config.linger, config.failure_timeout) = (PATIENCE, PATIENCE);
        Ok(Self { config })
    }

    pub(crate) fn node(&self) -> Outcome<Node> {
        Ok(Node::new(nearwire::open(&self.config)?)?)
    }

    /// Both ends of a connection between two new nodes.
    pub(crate) async fn pair(&self) -> Outcome<(Connection, Connection)> {
        join(&self.node()?, &self.node()?).await
    }
}

pub(crate) async fn join(dialler: &Node, listener: &Node) -> Outcome<(Connection, Connection)> {
    Ok(tokio::try_join!(dialler.connect(listener.address()), listener.accept())?)
}

/// The bytes of the message with this tag: mostly a few, and now and then too many for a small message.
pub(crate) fn contents(tag: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(tag);
    let most = [1, 64, 64, 64, 2000, 2000, 40_000, 200_000][random.usize(..8)];
    pattern::make(random.usize(..most), tag)
}

#[track_caller]
pub(crate) fn expect(message: Option<Message>, tag: u64) {
    let message = message.expect("the connection ended early");
    assert_eq!(message.tag, tag);
    assert!(*message == *contents(tag), "message {tag} is corrupt");
}

/// Sends until the peer pushes back for good, and returns how many messages that took.
pub(crate) async fn fill(connection: &Connection, bytes: &[u8]) -> Outcome<u64> {
    let mut sent = 0;
    while let Ok(result) = timeout(Duration::from_millis(200), connection.send(sent, bytes)).await {
        result?;
        sent += 1;
        assert!(sent as usize * (bytes.len() + 8) < 32 << 20, "the peer does not push back");
    }
    Ok(sent)
}

/// Drops futures at random: before they are polled, while they wait, and once they have been woken.
pub(crate) struct Whim {
    random: fastrand::Rng,
    pub(crate) dropped: usize,
}

impl Whim {
    pub(crate) fn new() -> Self {
        let seed = fastrand::u64(..);
        println!("seed {seed}");
        Self { random: fastrand::Rng::with_seed(seed), dropped: 0 }
    }

    pub(crate) async fn maybe<T>(&mut self, future: impl Future<Output = T>) -> Option<T> {
        let (mut future, mut polls) = (pin!(future), self.random.usize(..4));
        let is_hasty = self.random.bool();
        let output = poll_fn(|cx| {
            let Some(left) = polls.checked_sub(1) else { return Poll::Ready(None) };
            polls = left;
            let polled = future.as_mut().poll(cx).map(Some);
            if is_hasty && polled.is_pending() {
                cx.waker().wake_by_ref();
            }
            polled
        });
        let output = output.await;
        self.dropped += usize::from(output.is_none());
        output
    }
}

/// Starts a future again and again, until the [`Whim`] lets one finish.
macro_rules! insist {
    ($whim:expr, $future:expr) => {
        loop {
            if let Some(output) = $whim.maybe($future).await {
                break output;
            }
        }
    };
}
pub(crate) use insist;
