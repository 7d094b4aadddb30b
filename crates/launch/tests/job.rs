//! Ranks are keyed, pinned and reaped.

use std::path::Path;
use std::process::Command;

use nearwire_launch::{Core, Job, Rank};

fn shell(job: &Job, script: &str, core: Option<Core>) -> Rank {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    job.spawn(3, command, core).unwrap()
}

#[test]
fn a_rank_has_its_jobs_key_and_core() {
    let (job, cores) = (Job::new().unwrap(), Core::available().unwrap());
    let mut rank = shell(&job, "echo $NEARWIRE_KEY >&0; nproc >&0", cores.last().copied());
    assert_eq!(rank.channel().receive().unwrap(), job.key().reveal());
    assert_eq!(rank.channel().receive().unwrap(), "1");
    assert_ne!(Job::new().unwrap().key().reveal(), job.key().reveal());
}

#[test]
fn failures_are_named() {
    let job = Job::new().unwrap();
    let mut rank = shell(&job, "exit 7", None);
    assert!(rank.channel().receive().unwrap_err().to_string().contains("it has ended"));
    assert_eq!(rank.join().unwrap_err().to_string(), "rank 3 ended with exit status: 7");
    assert!(job.spawn(0, Command::new("no-such-program"), None).unwrap_err().to_string().contains("no-such-program"));
}

#[test]
fn a_rank_does_not_outlive_its_handle_or_its_starter() {
    let job = Job::new().unwrap();
    let id = shell(&job, "exec sleep 600", None).id();
    assert!(!Path::new(&format!("/proc/{id}")).exists());

    let orphan = std::thread::spawn(move || shell(&job, "exec sleep 600", None)).join().unwrap();
    assert!(orphan.join().unwrap_err().to_string().contains("SIGKILL"));
}
