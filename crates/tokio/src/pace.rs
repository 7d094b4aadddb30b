//! What the driver does after a turn in which nothing happened.

use std::time::Instant;

use nearwire_core::provider::Patience;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// Let the runtime's other tasks run, and look again.
    Yield,
    /// Let other threads run too. Whoever is to answer may be waiting for this very core.
    YieldCore,
    Sleep,
}

/// Tries each way to spin for as long as it pays. Giving up the core comes second, since a stranger may keep it for long.
#[derive(Default)]
pub(crate) struct Pace {
    silence: Silence,
    keeping_core: Patience,
    sharing_core: Patience,
}

/// Where the driver is in a stretch of time in which nothing happens.
#[derive(Clone, Copy, Default)]
enum Silence {
    #[default]
    Broken,
    KeepingCore(Instant),
    SharingCore(Instant),
    Sleeping,
}

impl Pace {
    /// The program has used the endpoint, and an answer may follow.
    pub(crate) fn on_use(&mut self) {
        self.silence = Silence::Broken;
    }

    pub(crate) fn on_news(&mut self) {
        match self.silence {
            Silence::KeepingCore(_) => self.keeping_core.paid(),
            Silence::SharingCore(since) if since.elapsed() < Patience::SPIN => self.sharing_core.paid(),
            // A sleeper would have been woken sooner.
            Silence::SharingCore(_) => self.sharing_core.wasted(),
            Silence::Broken | Silence::Sleeping => {}
        }
        self.silence = Silence::Broken;
    }

    pub(crate) fn on_silence(&mut self) -> Next {
        match self.silence {
            Silence::Broken if self.keeping_core.should_spin() => self.silence = Silence::KeepingCore(Instant::now()),
            Silence::Broken if self.sharing_core.should_spin() => self.silence = Silence::SharingCore(Instant::now()),
            Silence::KeepingCore(since) | Silence::SharingCore(since) if since.elapsed() < Patience::SPIN => {}
            spin => {
                match spin {
                    Silence::KeepingCore(_) => self.keeping_core.wasted(),
                    Silence::SharingCore(_) => self.sharing_core.wasted(),
                    Silence::Broken | Silence::Sleeping => {}
                }
                self.silence = Silence::Sleeping;
            }
        }
        match self.silence {
            Silence::KeepingCore(_) => Next::Yield,
            Silence::SharingCore(_) => Next::YieldCore,
            Silence::Broken | Silence::Sleeping => Next::Sleep,
        }
    }
}
