//! The settings of an endpoint.

use std::time::Duration;

use crate::address::{Lookup, split_url};
use crate::{Error, Key, Place, Result, Transport};

/// How to open an endpoint. The defaults suit most programs.
///
/// ```
/// let mut config = nearwire_core::Config::listen("shm://ticks")?;
/// config.max_message = 1 << 30;
/// # Ok::<(), nearwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The transport's name, in any letter case. The `nearwire` crate chooses by it; a transport crate only checks it.
    pub transport: Option<String>,
    /// Where to listen. By default, at a fresh address that only this host can reach.
    pub place: Option<Place>,
    /// For network transports: the one interface, such as `ib0`, to listen on and to dial from.
    pub interface: Option<String>,
    /// The secret that peers must share. By default, [`Key::from_environment`].
    pub key: Option<Key>,
    /// How many bytes of small messages may be on their way to one peer. The smaller of the two sides' windows holds.
    pub window: usize,
    /// The longest message for which [`deliver`](crate::Operations::deliver) finds memory. 256 MiB by default.
    pub max_message: usize,
    /// How many bytes of one peer's messages may be [kept](crate::Message::keep) in its memory, before they are copied
    /// instead. 64 MiB by default.
    pub max_kept: usize,
    /// How long dropping the endpoint waits for its peers to take what was sent. 2 s by default.
    pub linger: Duration,
    /// How long a peer's host or link may be silent before the connection fails: 10 s by default, and in effect no
    /// less than 2 s. A caller that says nothing for this long is dropped; one that was only busy dials again.
    pub failure_timeout: Duration,
}

impl Config {
    /// The default [`window`](Self::window).
    pub const DEFAULT_WINDOW: usize = 256 << 10;
    /// The smallest [`window`](Self::window).
    pub const MIN_WINDOW: usize = 64;
    /// The largest [`window`](Self::window).
    pub const MAX_WINDOW: usize = 1 << 30;

    /// Listens at a URL, such as `shm://ticks` or `verbs://0.0.0.0:7000`, or at a place alone, such as `ticks`. Port 0
    /// is any free port. A host name is looked up, which may block.
    pub fn listen(url: &str) -> Result<Self> {
        let (transport, place) = split_url(url, Lookup::Allowed)?;
        Ok(Self { transport, place: Some(place), ..Self::default() })
    }

    /// Uses the named transport, at an address of its choice.
    pub fn transport(name: &str) -> Self {
        Self { transport: Some(name.to_owned()), ..Self::default() }
    }

    /// The same settings, with this [`key`](Self::key).
    pub fn with_key(self, key: Key) -> Self {
        Self { key: Some(key), ..self }
    }

    /// The [`failure_timeout`](Self::failure_timeout) that holds between hosts. The kernel counts keepalive in whole
    /// seconds, and allows no more than a few hours.
    #[doc(hidden)]
    pub fn network_timeout(&self) -> Duration {
        self.failure_timeout.clamp(Duration::from_secs(2), Duration::from_secs(30_000))
    }

    /// Whether these settings name `transport`, or none at all.
    #[doc(hidden)]
    pub fn allows(&self, transport: Transport) -> bool {
        self.transport.as_ref().is_none_or(|name| name.trim().eq_ignore_ascii_case(transport.name()))
    }

    /// Checks that `transport` can open an endpoint with these settings.
    #[doc(hidden)]
    pub fn validate(&self, transport: Transport) -> Result<()> {
        if let Some(name) = self.transport.as_ref().filter(|_| !self.allows(transport)) {
            return Err(Error::invalid(format_args!("the settings name transport {name:?}, but this is {transport}")));
        }
        self.place.iter().try_for_each(|place| transport.accepts(place))?;
        if !(Self::MIN_WINDOW..=Self::MAX_WINDOW).contains(&self.window) {
            let (window, min, max) = (self.window, Self::MIN_WINDOW, Self::MAX_WINDOW);
            return Err(Error::invalid(format_args!("Config::window is {window}; it must be from {min} to {max}")));
        }
        if self.failure_timeout.is_zero() {
            return Err(Error::invalid("Config::failure_timeout is zero, which leaves no time for a handshake"));
        }
        Ok(())
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            transport: None,
            place: None,
            interface: None,
            key: None,
            window: Self::DEFAULT_WINDOW,
            max_message: 256 << 20,
            max_kept: 64 << 20,
            linger: Duration::from_secs(2),
            failure_timeout: Duration::from_secs(10),
        }
    }
}

/// A setting in the environment, without the white space around it. One that is empty or `auto` counts as absent.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty() && !value.eq_ignore_ascii_case("auto")).then_some(value)
}
