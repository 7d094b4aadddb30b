//! Where the ranks of a launcher with no PMI meet.

use nearwire_core::provider::variable;
use nearwire_core::{Error, Result};

use super::Launcher;
use crate::rendezvous::Spot;
use crate::seat::number;

const VARIABLE: &str = "NEARWIRE_RENDEZVOUS";
/// For Slurm's steps: below the ports that Linux gives to outgoing connections.
const PORTS: std::ops::Range<u16> = 20_000..32_000;

pub(super) fn find(launcher: Launcher, job: &str, size: usize) -> Result<Spot> {
    let is = |name, wanted| number::<usize>(name).is_ok_and(|found| found == wanted);
    let local = Ok(Spot::Local(format!("nearwire-join/{job}")));
    let unknown = || {
        Error::invalid(format_args!(
            "{launcher} does not say where rank 0 is: set {VARIABLE} on every rank to rank 0's host and a free port, \
             such as node1:29400"
        ))
    };
    match (launcher, variable(VARIABLE)) {
        (Launcher::Nearwire, _) => local,
        (_, Some(address)) => Spot::parse(VARIABLE, &address),
        (Launcher::OpenMpi, _) if is("OMPI_COMM_WORLD_LOCAL_SIZE", size) => local,
        (Launcher::Slurm, _) if is("SLURM_STEP_NUM_NODES", 1) => local,
        (Launcher::Torchrun, _) if is("LOCAL_WORLD_SIZE", size) => local,
        (Launcher::Slurm, _) => {
            let host = variable("SLURM_STEP_NODELIST").and_then(|list| first_host(&list)).ok_or_else(unknown)?;
            let spread = u16::from_str_radix(&job[..4], 16).expect("a digest is hexadecimal");
            Ok(Spot::net(&host, PORTS.start + spread % (PORTS.end - PORTS.start)))
        }
        (Launcher::Torchrun, _) => {
            // Torch's own store has MASTER_PORT.
            let port = number::<u16>("MASTER_PORT")?.checked_add(1).ok_or_else(unknown)?;
            Ok(Spot::net(&variable("MASTER_ADDR").ok_or_else(unknown)?, port))
        }
        _ => Err(unknown()),
    }
}

/// The first name in a list such as `rack[1-2]n[07,09],login`.
fn first_host(mut list: &str) -> Option<String> {
    let mut host = String::new();
    while let Some((plain, rest)) = list.split_once('[').filter(|(plain, _)| !plain.contains(',')) {
        let (numbers, rest) = rest.split_once(']')?;
        host.extend([plain, numbers.split([',', '-']).next()?]);
        list = rest;
    }
    Some(host + list.split(',').next()?)
}

#[test]
fn host_lists_are_read() {
    for (list, first) in [("a", "a"), ("a-1,b[1-2]", "a-1"), ("n[07-09,11],m", "n07"), ("r[1,3]n[2-4]x", "r1n2x")] {
        assert_eq!(first_host(list).unwrap(), first);
    }
    assert_eq!(first_host("n[1"), None);
}
