//! Real processes find their job under every launcher. Each test starts itself again as the ranks.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use nearwire_core::Result;
use nearwire_launch::{Job, join};

/// What a rank does besides joining.
const ROLE: &str = "NEARWIRE_TEST_ROLE";

fn is_rank() -> bool {
    let Ok(role) = env::var(ROLE) else { return false };
    let report = act(&role).unwrap_or_else(|error| format!("error: {error}"));
    // One write, so that the reports of ranks which share a pipe stay whole.
    std::io::stdout().write_all(format!("\nreport {report}\n").as_bytes()).unwrap();
    true
}

fn act(role: &str) -> Result<String> {
    let mut job = join()?;
    if role == "leave" {
        return Ok("left".to_owned());
    }
    assert!(job.exchange(&"x".repeat(1001)).is_err() && job.exchange("a\nb").is_err());
    let line = |rank, repeats| format!("{rank:02} =é;\t\0\r").repeat(repeats);
    for repeats in [1, 0, 100] {
        let expected = Vec::from_iter((0..job.size()).map(|rank| line(rank, repeats)));
        assert_eq!(job.exchange(&line(job.rank(), repeats))?, expected);
    }
    if role == "parent" {
        assert!(join().unwrap_err().to_string().contains("join once"));
        assert!(report(again(&[]).env(ROLE, "plain").spawn()?).starts_with("0/1 no launcher"));
        let mut helper = again(&[]);
        helper.env(ROLE, "helper").stdout(Stdio::null());
        Job::new()?.spawn(1, helper, None)?.join()?;
    }
    assert!(job.is_local() && (role != "helper" || job.size() == 1));
    let report = format!("{}/{} {} {}", job.rank(), job.size(), job.launcher(), job.key().reveal());
    job.finish().map(|()| report)
}

/// The running test, behind `wrapper`.
fn again(wrapper: &[&str]) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(env::current_exe().unwrap()).stdout(Stdio::piped());
    command.args([thread::current().name().unwrap(), "--exact", "--include-ignored"]);
    command
}

fn rank(wrapper: &[&str], variables: &str) -> Command {
    let mut command = again(wrapper);
    command.env_clear().env("PATH", env::var_os("PATH").unwrap()).env(ROLE, "plain").env("NEARWIRE_KEY", "shared");
    command.envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
    command
}

fn start(variables: &str) -> Child {
    rank(&[], variables).spawn().unwrap()
}

fn reports(child: Child) -> Vec<String> {
    let text = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let mut found = Vec::from_iter(text.lines().filter_map(|line| Some(line.strip_prefix("report ")?.to_owned())));
    assert!(!found.is_empty(), "{text}");
    found.sort();
    found
}

fn report(child: Child) -> String {
    reports(child).remove(0)
}

#[track_caller]
fn fails(child: Child, wanted: &str) {
    let report = report(child);
    assert!(report.starts_with("error") && report.contains(wanted), "{report}");
}

/// Checks that these are all the ranks of one job, and returns its key.
#[track_caller]
fn one_job(launcher: &str, size: usize, children: impl IntoIterator<Item = Child>) -> String {
    let mut found = Vec::from_iter(children.into_iter().flat_map(reports));
    found.sort();
    let key = found[0].rsplit(' ').next().unwrap().to_owned();
    assert_eq!(found, Vec::from_iter((0..size).map(|rank| format!("{rank}/{size} {launcher} {key}"))));
    assert_ne!(key, "shared");
    key
}

/// A fixed port for each of up to 8 tests, below the ephemeral ones.
fn port(test: u32) -> u32 {
    10_000 + process::id() % 1200 * 8 + test
}

fn open_mpi(job: &str, rank: usize, size: usize, more: &str) -> String {
    let job = format!("PMIX_NAMESPACE={job}{}", process::id());
    format!("{job} OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE={size} OMPI_COMM_WORLD_LOCAL_SIZE={size} {more}")
}

fn slurm(step: u32, rank: usize) -> String {
    let job = format!("SLURM_JOB_ID={} SLURM_STEP_ID={step}", process::id());
    format!("{job} SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=1")
}

fn torchrun(rank: usize, port: u32) -> String {
    format!("RANK={rank} WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT={port}")
}

fn at(test: u32) -> String {
    format!("NEARWIRE_RENDEZVOUS=127.0.0.1:{}", port(test))
}

#[test]
fn with_no_launcher_a_program_is_one_rank() {
    if is_rank() {
        return;
    }
    let alone = |variables: &str| one_job("no launcher", 1, [start(variables)]);
    assert_ne!(alone(""), alone("RANK=3"));
    alone("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8");
    alone(&slurm(0xffff_fffa, 0));
}

#[test]
fn ranks_meet_by_their_variables() {
    if is_rank() {
        return;
    }
    let meet = |launcher, variables: &dyn Fn(usize) -> String| {
        one_job(launcher, 3, [2, 0, 1].map(variables).map(|v| start(&v)))
    };
    assert_ne!(meet("Slurm", &|rank| slurm(0, rank)), meet("Slurm", &|rank| slurm(0, rank)));
    meet("Slurm", &|rank| slurm(1, rank) + " SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=127.0.0.[1-2]");
    meet("Open MPI", &|rank| open_mpi("meet", rank, 3, &slurm(2, 0)));
    meet("torchrun", &|rank| torchrun(rank, port(0) - 1) + " " + &slurm(2, 0));
    meet("torchrun", &|rank| torchrun(rank, port(0)) + " LOCAL_WORLD_SIZE=3");
}

#[test]
fn the_innermost_launcher_wins() {
    if is_rank() {
        return;
    }
    // The shell stands for srun, itself started by torchrun.
    let inside = |number| {
        let script = format!(r#"{} "$@"; exit"#, slurm(3, number));
        rank(&["sh", "-c", &script, "sh"], &torchrun(0, 1)).spawn().unwrap()
    };
    one_job("Slurm", 3, [0, 1, 2].map(inside));
}

#[test]
fn what_a_rank_starts_is_no_rank() {
    if is_rank() {
        return;
    }
    one_job("Open MPI", 2, [0, 1].map(|rank| start(&open_mpi("parent", rank, 2, &format!("{ROLE}=parent")))));
}

#[test]
fn two_jobs_at_one_address_stay_apart() {
    if is_rank() {
        return;
    }
    let [a0, b1, b0, a1] =
        [("a", 0), ("b", 1), ("b", 0), ("a", 1)].map(|(job, rank)| start(&open_mpi(job, rank, 2, &at(1))));
    assert_ne!(one_job("Open MPI", 2, [a0, a1]), one_job("Open MPI", 2, [b0, b1]));
}

#[test]
fn strangers_do_not_hold_a_job_up() {
    if is_rank() {
        return;
    }
    let hub = start(&open_mpi("strangers", 0, 2, &at(2)));
    let call = || {
        TcpStream::connect(format!("127.0.0.1:{}", port(2))).inspect_err(|_| thread::sleep(Duration::from_millis(10)))
    };
    let mut strangers = Vec::from_iter((0..10_000).filter_map(|_| call().ok()).take(150));
    for (stranger, rubbish) in strangers.iter_mut().rev().zip([&b"\xff\n"[..], b"1 2 3 4\n", b"1 2", &[b'x'; 9000]]) {
        stranger.write_all(rubbish).unwrap();
    }
    fails(start(&open_mpi("strangers", 1, 2, &(at(2) + " NEARWIRE_KEY=other"))), "set NEARWIRE_KEY");
    fails(start(&open_mpi("strangers", 1, 3, &at(2))), "has 2 ranks, not 3");
    one_job("Open MPI", 2, [hub, start(&open_mpi("strangers", 1, 2, &at(2)))]);
}

#[test]
fn ranks_that_are_missing_doubled_or_gone_are_named() {
    if is_rank() {
        return;
    }
    let hasty = "NEARWIRE_JOIN_TIMEOUT=0.1";
    fails(start(&open_mpi("missing", 0, 3, hasty)), "waiting for ranks 1, 2");
    fails(start(&open_mpi("missing", 1, 3, hasty)), "waiting for rank 0");
    for child in [0, 1, 1].map(|rank| start(&open_mpi("doubled", rank, 3, ""))) {
        fails(child, "two processes claim to be rank 1");
    }
    let leaver = start(&open_mpi("gone", 1, 2, &format!("{ROLE}=leave")));
    fails(start(&open_mpi("gone", 0, 2, "")), "rank 1");
    assert_eq!(report(leaver), "left");
}

#[test]
fn bad_settings_are_named() {
    if is_rank() {
        return;
    }
    fails(start(&open_mpi("bad", 0, 2, "OMPI_COMM_WORLD_LOCAL_SIZE=1")), "set NEARWIRE_RENDEZVOUS");
    fails(start(&open_mpi("bad", 0, 2, "NEARWIRE_RENDEZVOUS=nowhere")), "a host and a port");
    fails(start(&open_mpi("bad", 2, 2, "")), "rank 2 of 2");
    fails(start("NEARWIRE_JOIN_TIMEOUT=soon"), "number of seconds");
    fails(start("PMI_RANK=0 PMI_SIZE=2 PMI_FD=999"), "PMI_FD");
}

#[test]
fn pmi_values_keep_to_the_servers_limit() {
    if is_rank() {
        return;
    }
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let child = rank(&[], "PMI_RANK=0 PMI_SIZE=1 PMI_FD=0").stdin(OwnedFd::from(theirs)).spawn().unwrap();
    let (mut store, mut last) = (std::collections::HashMap::new(), String::new());
    for request in BufReader::new(ours.try_clone().unwrap()).lines() {
        last = request.unwrap();
        let answer = match Vec::from_iter(last.split([' ', '=']))[1..] {
            ["init", ..] => "response_to_init rc=0".to_owned(),
            ["get_maxes"] => "maxes rc=0 vallen_max=64".to_owned(),
            ["get_my_kvsname"] => "my_kvsname rc=0 kvsname=7.0".to_owned(),
            ["put", _, "7.0", _, key, _, value] if value.len() < 64 => {
                format!("put_result rc={}", store.insert(key.to_owned(), value.to_owned()).iter().len())
            }
            ["barrier_in"] => "barrier_out rc=0".to_owned(),
            ["get", _, "7.0", _, key] => format!("get_result rc=0 value={}", store[key]),
            ["finalize"] => "finalize_ack rc=0".to_owned(),
            _ => panic!("{last}"),
        };
        writeln!(ours, "cmd={answer}").unwrap();
    }
    assert_eq!(last, "cmd=finalize");
    one_job("PMI", 1, [child]);
}

#[test]
#[ignore = "needs mpich"]
fn ranks_meet_under_mpich() {
    if is_rank() {
        return;
    }
    let mpiexec = |arguments: &[&str], variables: &str| {
        rank(&[&["mpiexec.mpich", "-hosts", "127.0.0.1", "-n", "3"], arguments].concat(), variables).spawn().unwrap()
    };
    one_job("PMI", 3, [mpiexec(&[], &format!("{ROLE}=parent {}", slurm(4, 0)))]);
    one_job("PMI", 3, [mpiexec(&["-pmi-port"], "")]);
    fails(mpiexec(&["sh", "-c", r#"NEARWIRE_KEY=$PMI_RANK "$@""#, "sh"], ""), "set NEARWIRE_KEY");
}
