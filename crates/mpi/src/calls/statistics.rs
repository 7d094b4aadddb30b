//! The counters of this rank's endpoint. They go by name, so that a program need not be built again when there are more.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use nearwire::{Class, Counter, Support, Transport};

use super::prelude::*;

const TRANSPORTS: [Transport; 4] = [Transport::SHM, Transport::VERBS, Transport::TCP, Transport::UDP];

/// The one with this name, or with null all.
fn choose<T: Copy>(all: &[T], name_of: fn(T) -> &'static str, name: Text) -> Result<Vec<T>> {
    let Some(name) = name.get() else { return Ok(all.to_vec()) };
    let names = Vec::from_iter(all.iter().copied().map(name_of));
    match names.iter().position(|known| known.as_bytes() == name.to_bytes()) {
        Some(at) => Ok(vec![all[at]]),
        None => fail!(MPI_ERR_ARG, "{name:?} is none of {}", names.join(", ")),
    }
}

fn select(transport: Text, traffic: Text, counter: Text) -> Result<Vec<(Transport, Class, Counter)>> {
    let (classes, counters) =
        (choose(&Class::ALL, Class::name, traffic)?, choose(Counter::ALL, Counter::name, counter)?);
    let mut selected = Vec::new();
    for transport in choose(&TRANSPORTS, Transport::name, transport)? {
        for &class in &classes {
            selected.extend(counters.iter().map(|&counter| (transport, class, counter)));
        }
    }
    Ok(selected)
}

calls!(
    /// Reads a counter, such as ("shm", "collective", "sent-bytes"). A null transport or traffic sums over all.
    /// The generation, which may be null, changes when any part of the sum is reset.
    fn MPIX_Stat_get(
        transport: Text,
        traffic: Text,
        counter: Text,
        value: Out<u64>,
        generation: Option<Out<u64>>,
    ) -> Result<()> {
        required(counter.get(), "counter")?;
        let (stats, selected) = (library()?.world.stats(), select(transport, traffic, counter)?);
        let readings = Vec::from_iter(selected.into_iter().map(|(way, class, counter)| stats.get(way, class, counter)));
        value.set(readings.iter().map(|reading| reading.value).sum());
        generation.inspect(|generation| generation.set(readings.iter().map(|reading| reading.generation).sum()));
        Ok(())
    }

    /// Sets counters to zero. A null name stands for all.
    fn MPIX_Stat_reset(transport: Text, traffic: Text, counter: Text) -> Result<()> {
        let stats = library()?.world.stats();
        select(transport, traffic, counter)?
            .into_iter()
            .for_each(|(way, class, counter)| stats.reset(way, class, counter));
        Ok(())
    }

    fn MPIX_Stat_reset_all() -> Result<()> {
        library().map(|library| library.world.stats().reset_all())
    }

    /// MPIX_STAT_SUPPORTED if it counts here; MPIX_STAT_UNSUPPORTED if this job's transport lacks it; and
    /// MPIX_STAT_UNDEFINED if there is no such counter. A null name stands for any.
    fn MPIX_Stat_support(transport: Text, traffic: Text, counter: Text, support: Out<c_int>) -> Result<()> {
        let (stats, selected) = (library()?.world.stats(), select(transport, traffic, counter).unwrap_or_default());
        let answers = selected.into_iter().map(|(way, class, counter)| match stats.support(way, class, counter) {
            Support::Supported => MPIX_STAT_SUPPORTED,
            Support::Unsupported => MPIX_STAT_UNSUPPORTED,
            Support::Undefined => MPIX_STAT_UNDEFINED,
        });
        support.set(answers.max().unwrap_or(MPIX_STAT_UNDEFINED));
        Ok(())
    }

    /// Appends a line for each counter that is not zero to a file, or with a null path to standard error.
    fn MPIX_Stat_print(prefix: Text, path: Text, reset: bool) -> Result<()> {
        let (stats, prefix) = (library()?.world.stats(), prefix.get().unwrap_or_default().to_string_lossy());
        let print = |mut out: &mut dyn Write| match reset {
            true => stats.print_and_reset(&prefix, &mut out),
            false => stats.print(&prefix, &mut out),
        };
        let open = |path| File::options().append(true).create(true).open(OsStr::from_bytes(path));
        let printed = match path.get() {
            Some(path) => open(path.to_bytes()).and_then(|mut file| print(&mut file)),
            None => print(&mut io::stderr()),
        };
        printed.or_else(|error| fail!(MPI_ERR_IO, "cannot write to {:?}: {error}", path.get().unwrap_or(c"stderr")))
    }
);
