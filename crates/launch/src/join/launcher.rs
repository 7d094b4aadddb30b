//! Which launcher started this process.

use std::{fmt, mem, process};

use nearwire_core::provider::variable;
use nearwire_core::{Error, Key, Result};

use crate::sys::beacon::Beacon;
use crate::sys::lineage::{ancestors, environment_of};
use crate::{job, run, text};

/// What started a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Launcher {
    /// Nothing: the process is a job of one rank.
    Alone,
    /// `nearwire run`.
    Nearwire,
    /// A launcher that serves PMI-1, such as MPICH's `mpiexec` or `srun --mpi=pmi2`.
    Pmi,
    /// Open MPI's `mpirun`.
    OpenMpi,
    /// Slurm's `srun`, without PMI.
    Slurm,
    /// PyTorch's `torchrun`.
    Torchrun,
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Alone => "no launcher",
            Self::Nearwire => "nearwire run",
            Self::Pmi => "PMI",
            Self::OpenMpi => "Open MPI",
            Self::Slurm => "Slurm",
            Self::Torchrun => "torchrun",
        })
    }
}

/// The variables that a launcher leaves in a rank's environment.
pub(super) struct Trace {
    pub(super) launcher: Launcher,
    /// All of these are set. Where the launcher gives the rank and the size, they come first.
    pub(super) marks: &'static [&'static str],
    /// Those of these that are set tell one job from another.
    job: &'static [&'static str],
}

/// In the order in which they usually nest, from the inside.
const TRACES: &[Trace] = &[
    // A helper that `Job::spawn` started is no rank of the job around it.
    Trace { launcher: Launcher::Alone, marks: &[job::PARENT], job: &[] },
    Trace { launcher: Launcher::Nearwire, marks: &[job::RANK, run::SIZE, run::JOB], job: &[run::JOB] },
    Trace {
        launcher: Launcher::Torchrun,
        marks: &["RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"],
        job: &["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"],
    },
    Trace {
        launcher: Launcher::OpenMpi,
        marks: &["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
        job: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    },
    Trace { launcher: Launcher::Pmi, marks: &["PMI_RANK", "PMI_SIZE", "PMI_FD"], job: &[] },
    Trace { launcher: Launcher::Pmi, marks: &["PMI_RANK", "PMI_SIZE", "PMI_PORT"], job: &[] },
    Trace { launcher: Launcher::Pmi, marks: &["PMI_ID", "PMI_PORT"], job: &[] },
    // A batch script has SLURM_PROCID too, but no step.
    Trace {
        launcher: Launcher::Slurm,
        marks: &["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

/// Slurm numbers its own steps from here up, such as the one in which `salloc` may run a shell.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

impl Trace {
    /// The trace of the innermost launcher, unless that started a rank which in turn started this process.
    pub(super) fn find() -> Result<Option<&'static Self>> {
        let Some(innermost) = TRACES.iter().filter(|trace| trace.is_present()).min_by_key(|trace| trace.distance())
        else {
            // Every rank would otherwise take itself for the whole job.
            let is_stranded = variable("PMI_SIZE").is_some_and(|size| size != "1") && variable("PMI_RANK").is_some();
            let why = "PMI_RANK and PMI_SIZE are set, but neither PMI_FD nor PMI_PORT: the launcher must serve PMI-1";
            return if is_stranded { Err(Error::invalid(why)) } else { Ok(None) };
        };
        let is_taken = ancestors().any(|process| Beacon::is_lit(&innermost.claim_of(process)));
        Ok((innermost.launcher != Launcher::Alone && !is_taken).then_some(innermost))
    }

    fn is_present(&self) -> bool {
        let step = variable("SLURM_STEP_ID").map(|step| step.parse::<u32>());
        let is_special = step.is_some_and(|step| !step.is_ok_and(|step| step < FIRST_SPECIAL_STEP));
        self.marks.iter().all(|name| variable(name).is_some()) && !(self.launcher == Launcher::Slurm && is_special)
    }

    /// How many ancestors have the same trace, and so stand between this process and the launcher.
    fn distance(&self) -> usize {
        let shares = |&process: &u32| {
            let theirs = environment_of(process);
            self.marks.iter().chain(self.job).all(|&name| theirs.get(name) == variable(name).as_ref())
        };
        ancestors().take_while(shares).count()
    }

    /// A name for the job, the same on all its ranks.
    pub(super) fn job(&self) -> String {
        self.digest(self.job)
    }

    /// Tells this process's descendants, for as long as it lives, that the rank is taken.
    pub(super) fn claim(&self) -> Result<()> {
        let name = self.claim_of(process::id());
        if Beacon::is_lit(&name) {
            return Err(Error::invalid("this process has called `join` before: join once, and keep the result"));
        }
        Beacon::light(&name).map(mem::forget)
    }

    fn claim_of(&self, process: u32) -> String {
        // Containers may share the network namespace, and so the names, while they count processes separately.
        let counter = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        let words: [&str; 4] =
            [&self.job(), &self.digest(self.marks), &counter.to_string_lossy(), &process.to_string()];
        // No other user can work out this name, and so take it. With no key, a job of several ranks fails in any case.
        let name = Key::from_environment().map_or_else(|_| text::digest(&words), |key| text::prove(&key, &words));
        format!("nearwire-rank/{name}")
    }

    fn digest(&self, names: &[&str]) -> String {
        let values = Vec::from_iter(names.iter().map(|name| variable(name).unwrap_or_default()));
        text::digest(&[&self.launcher.to_string(), &values.join("\0")])
    }
}
