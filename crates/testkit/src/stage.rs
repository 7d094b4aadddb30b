//! Tests with more than one process. A helper is the same test, started again, which takes the other branch.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::process::{self, Command, Stdio};
use std::{env, thread};

use nearwire_core::{Address, Config, Endpoint, Place, Result};
use nearwire_launch::{Channel, Job, Rank};

use crate::actor::{Actor, PATIENCE};

/// Under `ci/two-hosts`: the network namespace in which helpers run.
pub(crate) fn far_host() -> Option<String> {
    env::var("NEARWIRE_TEST_FAR_HOST").ok()
}

/// Opens a test's endpoints, and starts its helpers.
#[derive(Debug)]
pub struct Stage<E> {
    open: fn(&Config) -> Result<E>,
    /// As the test harness knows it.
    test: &'static str,
    /// Absent in a helper, which finds the key in its environment.
    job: Option<Job>,
}

/// A helper's view of its test.
#[derive(Debug)]
pub struct Helper {
    /// The number that it was started with.
    pub role: usize,
    /// The channel to the test.
    pub channel: Channel,
}

impl Helper {
    /// Waits for an address from the test.
    pub fn address(&mut self) -> Result<Address> {
        self.channel.receive()?.parse()
    }

    /// Makes no more progress, until the test kills it.
    pub fn freeze(&mut self) -> Result<()> {
        self.channel.send("frozen")?;
        thread::sleep(PATIENCE);
        panic!("the test did not end this helper");
    }
}

impl<E: Endpoint> Stage<E> {
    /// For [`scenarios!`](crate::scenarios): the stage of the test with this path, which starts with its crate.
    pub fn new(open: fn(&Config) -> Result<E>, path: &'static str) -> Result<Self> {
        let job = nearwire_launch::parent()?.is_none().then(Job::new).transpose()?;
        Ok(Self { open, test: path.split_once("::").map_or(path, |(_, test)| test), job })
    }

    /// Says what helpers do. Call it first: in a helper it runs `script`, and exits.
    pub fn helpers(&self, script: impl FnOnce(&mut Helper) -> Result<()>) {
        if let Some(parent) = nearwire_launch::parent().expect("a helper has a channel") {
            script(&mut Helper { role: parent.rank, channel: parent.channel }).expect("a helper failed");
            process::exit(0);
        }
    }

    /// Starts a helper.
    pub fn spawn(&self, role: usize) -> Result<Rank> {
        match far_host() {
            Some(namespace) => self.spawn_under(&["nsenter", &format!("--net={namespace}")], role),
            None => self.spawn_under(&[], role),
        }
    }

    /// Starts a helper, and tells it the address of `actor`.
    pub fn spawn_for(&self, actor: &Actor<E>, role: usize) -> Result<Rank> {
        let mut helper = self.spawn(role)?;
        helper.channel().send(&actor.address().to_string())?;
        Ok(helper)
    }

    /// Starts a helper through another command, such as `unshare`.
    pub fn spawn_under(&self, wrapper: &[&str], role: usize) -> Result<Rank> {
        let mut words = wrapper.iter().map(Into::into).chain([env::current_exe()?.into_os_string()]);
        let mut command = Command::new(words.next().expect("there is at least this program"));
        command.args(words).args([self.test, "--exact", "--include-ignored", "--nocapture"]).stdout(Stdio::null());
        self.job.as_ref().expect("helpers start no helpers").spawn(role, command, None)
    }

    /// An endpoint with the default settings, and the test's key.
    pub fn actor(&self) -> Result<Actor<E>> {
        self.actor_with(|_| {})
    }

    /// An endpoint with other settings.
    pub fn actor_with(&self, adjust: impl FnOnce(&mut Config)) -> Result<Actor<E>> {
        let mut config = self.config();
        adjust(&mut config);
        (self.open)(&config).map(Actor::new)
    }

    /// The settings of [`actor`](Self::actor).
    pub fn config(&self) -> Config {
        let mut config = Config::default();
        config.key = self.job.as_ref().map(|job| job.key().clone());
        // Long enough for a loaded machine. A test's own endpoints need not wait for helpers that it will kill.
        config.linger = if self.job.is_some() { std::time::Duration::ZERO } else { PATIENCE };
        let host = Ipv4Addr::new(10, 9, 0, if self.job.is_some() { 1 } else { 2 });
        config.place = far_host().map(|_| Place::Net(vec![(host, 0).into()]));
        config
    }

    /// An address that stays free while nobody listens there. A port that the kernel chose would not: it may choose that
    /// again, for any socket of any test.
    pub fn lasting_address(&self) -> Result<Address> {
        const BELOW_EPHEMERAL: Range<u32> = 10_000..30_000;
        let chosen = self.actor()?.address().clone();
        let Place::Net(sockets) = chosen.place() else { return Ok(chosen) };
        let ports = BELOW_EPHEMERAL.cycle().skip(process::id() as usize % BELOW_EPHEMERAL.len());
        let places = ports.take(100).map(|port| Place::Net(vec![(sockets[0].ip(), port as u16).into()]));
        let mut free = places.filter_map(|place| self.actor_with(|config| config.place = Some(place)).ok());
        Ok(free.next().expect("no port is free").address().clone())
    }

    /// An endpoint that listens where another did.
    pub fn actor_at(&self, address: &Address) -> Result<Actor<E>> {
        self.actor_with(|config| config.place = Some(address.place().clone()))
    }
}
