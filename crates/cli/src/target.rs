//! Whom `bench` and `check` run against.

use anyhow::{Result, ensure};
use clap::Args;
use nearwire::{Address, AnyEndpoint, Config, Transport};
use nearwire_bench::{Session, partner};

#[derive(Args)]
pub(crate) struct Target {
    /// Use only this transport, instead of all that work here
    #[arg(long, global = true, value_parser = nearwire::transport)]
    pub(crate) transport: Option<Transport>,
    /// Run against a `nearwire bench serve` that has the same NEARWIRE_KEY, instead of a process on this host
    #[arg(long, global = true, value_name = "URL", value_parser = Address::resolve)]
    pub(crate) connect: Option<Address>,
    /// With `--connect` or `serve`: the one network interface to use
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) interface: Option<String>,
}

impl Target {
    /// The transport that was asked for, or else all that work here. Says on standard error why the others do not.
    pub(crate) fn transports(&self) -> Result<Vec<Transport>> {
        if let Some(server) = &self.connect {
            let transport = nearwire::transport(server.scheme())?;
            ensure!(
                self.transport.is_none_or(|it| it == transport),
                "--transport and --connect name different transports"
            );
            return Ok(vec![transport]);
        }
        ensure!(self.interface.is_none(), "--interface needs --connect");
        if let Some(transport) = self.transport {
            return Ok(vec![transport]);
        }
        let mut working = Vec::new();
        for transport in nearwire::transports() {
            match nearwire::probe(transport)?.swap_remove(0).outcome {
                Ok(_) => working.push(transport),
                Err(reason) => eprintln!("nearwire: leaving out {transport}: {reason}"),
            }
        }
        ensure!(!working.is_empty(), "no transport works here");
        Ok(working)
    }

    pub(crate) fn with_session<T>(
        &self,
        transport: Transport,
        work: impl FnOnce(&mut Session<AnyEndpoint>) -> nearwire::Result<T>,
    ) -> nearwire::Result<T> {
        let Some(server) = &self.connect else { return partner::with_session(nearwire::open, transport.name(), work) };
        let mut config = Config::default();
        config.interface.clone_from(&self.interface);
        partner::with_server(nearwire::open, &config, server, work)
    }
}
