//! Whom `bench` and `check` run against: a partner on this host, a server, or the other ranks of a job.

use std::collections::BTreeMap;
use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use nearwire::{Address, AnyEndpoint, Config, Job, Launcher, Transport, World};
use nearwire_bench::ranks::{self, Pairing};
use nearwire_bench::{Session, partner};
use nearwire_launch::Run;

#[derive(Args)]
pub(crate) struct Options {
    /// Use only this transport, or auto, instead of all that work here [default: NEARWIRE_TRANSPORT]
    #[arg(long, global = true, value_parser = nearwire::transport)]
    pub(crate) transport: Option<Transport>,
    /// Start a job of this many processes on this host. Under a launcher, its ranks are used
    #[arg(short = 'n', long, global = true, value_name = "N", conflicts_with = "connect")]
    pub(crate) ranks: Option<usize>,
    /// Run against a `nearwire bench serve` that has the same NEARWIRE_KEY, instead of a process on this host
    #[arg(long, global = true, value_name = "URL", value_parser = Address::resolve)]
    pub(crate) connect: Option<Address>,
    /// With `--connect`, `serve` or a launcher: the one network interface to use
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) interface: Option<String>,
}

impl Options {
    /// Runs `work` in this process. Or, if ranks are asked for or `needs_ranks` and there are none, starts this same command
    /// as a job.
    pub(crate) fn run(&self, needs_ranks: bool, work: impl FnOnce(&mut Target<'_>) -> Result<()>) -> Result<ExitCode> {
        let job = Some(Job::join()?).filter(|job| job.launcher() != Launcher::Alone && self.connect.is_none());
        match (&job, self.ranks.or(needs_ranks.then_some(2))) {
            (Some(job), _) => {
                let size = job.size();
                ensure!(
                    self.ranks.is_none_or(|ranks| ranks == size),
                    "the launcher has started {size} ranks: drop --ranks"
                );
            }
            (None, Some(size)) => {
                ensure!(self.connect.is_none(), "this needs ranks, and so a launcher in place of --connect");
                let program = env::current_exe().context("cannot find this program's file")?.into();
                let arguments = env::args_os().skip(1).collect();
                return crate::run::supervise(&Run { size, program, arguments, transport: None, pin: true });
            }
            (None, None) => {}
        }
        work(&mut Target { options: self, job }).map(|()| ExitCode::SUCCESS)
    }

    /// The transport that the option or the variable names.
    pub(crate) fn named_transport(&self) -> Result<Option<Transport>> {
        let variable = env::var("NEARWIRE_TRANSPORT").ok().filter(|name| !name.trim().is_empty());
        let from_variable = variable.map(|name| nearwire::transport(&name).context("NEARWIRE_TRANSPORT"));
        self.transport.map(Ok).or(from_variable).transpose()
    }
}

pub(crate) struct Target<'a> {
    options: &'a Options,
    job: Option<Job>,
}

/// One rank's part in a job, on one transport.
pub(crate) struct Rank {
    pub(crate) world: World,
    config: Config,
}

impl Rank {
    /// Such as `5 ranks`.
    pub(crate) fn count(&self) -> String {
        format!("{} rank{}", self.world.size(), if self.world.size() == 1 { "" } else { "s" })
    }

    /// Has rank 0 say which transports were chosen for the ranks that it has met.
    fn report_choices(&self) {
        let mut choices = BTreeMap::<_, Vec<_>>::new();
        for rank in (1..self.world.size()).filter(|_| self.world.rank() == 0) {
            let choice = self.world.connection(rank).and_then(|it| Some((it.transport, it.why?)));
            choice.into_iter().for_each(|choice| choices.entry(choice).or_default().push(rank));
        }
        for ((transport, why), ranks) in choices {
            eprintln!("nearwire: auto has taken {transport} from rank 0 to {ranks:?}: {why}");
        }
    }

    /// A further endpoint, which the job's other ranks can reach.
    pub(crate) fn open(&self) -> nearwire::Result<AnyEndpoint> {
        nearwire::open(&self.config)
    }

    /// Runs `work` as the leader of a session, if this rank is one.
    pub(crate) fn in_pairs<T>(
        &self,
        pairing: Pairing,
        work: impl FnOnce(&mut Session<AnyEndpoint>, &World) -> nearwire::Result<T>,
    ) -> nearwire::Result<Option<T>> {
        let partner = pairing.partner(self.world.rank(), self.world.size())?;
        ranks::in_pairs(&self.world, partner, || self.open(), work)
    }
}

impl Target<'_> {
    /// How many ranks the job has, if this process is one.
    pub(crate) fn ranks(&self) -> Option<usize> {
        self.job.as_ref().map(Job::size)
    }

    /// Whether this is the one process that prints.
    pub(crate) fn is_speaker(&self) -> bool {
        self.job.as_ref().is_none_or(|job| job.rank() == 0)
    }

    /// The transport that was asked for, or else all that work here; or across hosts, the best for each pair. Says on
    /// standard error why the others do not work.
    pub(crate) fn transports(&self) -> Result<Vec<Transport>> {
        let Options { transport: asked, connect, interface, .. } = self.options;
        if let Some(server) = connect {
            let transport = nearwire::transport(server.scheme())?;
            ensure!(asked.is_none_or(|it| it == transport), "--transport and --connect name different transports");
            return Ok(vec![transport]);
        }
        ensure!(interface.is_none() || self.job.is_some(), "--interface needs --connect, or a launcher");
        let across_hosts = self.job.as_ref().filter(|job| !job.is_local()).and(Some(Transport::AUTO));
        if let Some(transport) = self.options.named_transport()?.or(across_hosts) {
            return Ok(vec![transport]);
        }
        let mut working = Vec::new();
        for transport in nearwire::transports() {
            match nearwire::probe(transport)?.swap_remove(0).outcome {
                Ok(_) => working.push(transport),
                Err(reason) if self.is_speaker() => eprintln!("nearwire: leaving out {transport}: {reason}"),
                Err(_) => {}
            }
        }
        ensure!(!working.is_empty(), "no transport works here");
        Ok(working)
    }

    fn config(&self, transport: Transport) -> Config {
        let mut config = Config::transport(transport.name());
        config.interface.clone_from(&self.options.interface);
        config
    }

    /// Runs `work` on every rank of the job.
    pub(crate) fn with_rank<T>(&mut self, transport: Transport, work: impl FnOnce(&Rank) -> Result<T>) -> Result<T> {
        let config = self.config(transport);
        let job = self.job.as_mut().context("this needs ranks")?;
        let rank = Rank { world: job.world(&config).context(transport)?, config: job.config(&config)? };
        rank.report_choices();
        match work(&rank) {
            Ok(outcome) => rank.world.leave().map(|()| outcome).context(transport),
            Err(error) => {
                rank.world.fail(&format_args!("{error:#}"));
                Err(error.context(transport))
            }
        }
    }

    /// Runs `work` as the leader of a session. Among several ranks that is between the first and the last, and the others get
    /// nothing.
    pub(crate) fn with_session<T>(
        &mut self,
        transport: Transport,
        work: impl FnOnce(&mut Session<AnyEndpoint>) -> nearwire::Result<T>,
    ) -> Result<Option<T>> {
        let work = |session: &mut Session<_>| {
            if let Some((transport, why)) = session.partner().and_then(|it| Some((it.transport, it.why?))) {
                eprintln!("nearwire: auto has taken {transport}: {why}");
            }
            work(session)
        };
        let outcome = match (&self.options.connect, self.ranks()) {
            (_, Some(2..)) => {
                return self.with_rank(transport, |it| Ok(it.in_pairs(Pairing::FirstLast, |it, _| work(it))?));
            }
            (Some(server), _) => partner::with_server(nearwire::open, &self.config(transport), server, work),
            (None, _) => partner::with_session(nearwire::open, transport.name(), work),
        };
        outcome.map(Some).context(transport)
    }
}
