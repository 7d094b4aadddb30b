//! `nearwire run`, as its users run it.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};
use std::{env, thread};

use nearwire_launch::{Core, Launcher};

/// `$0` and `$@` in the script run the calling test again.
fn start(options: &str, script: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nearwire"));
    command.arg("run").args(options.split(' ')).args(["--", "sh", "-c", script]).arg(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// It returns only when no process holds the output open, so an orphan makes a test hang.
fn finish(child: Child) -> (Option<i32>, Vec<String>, String) {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let mut lines = Vec::from_iter(stdout.lines().map(Result::unwrap));
    lines.sort();
    (status.code(), lines, String::from_utf8(stderr).unwrap())
}

fn is_rank() -> bool {
    if env::var_os("NEARWIRE_JOB").is_none() {
        return false;
    }
    let mut job = nearwire_launch::join().unwrap();
    assert!(job.launcher() == Launcher::Nearwire && job.is_local());
    let all = job.exchange(&job.rank().to_string()).unwrap();
    io::stderr().write_all(format!("{};", all.concat()).as_bytes()).unwrap();
    true
}

#[test]
fn ranks_join_from_behind_a_wrapper() {
    if is_rank() {
        return;
    }
    let (code, _, said) = finish(start("-n 5", r#""$0" "$@" && "$0" "$@"; exit"#));
    assert_eq!((code, said), (Some(0), "01234;".repeat(10)));
}

#[test]
fn a_rank_that_never_joins_does_not_leave_the_others_waiting() {
    if is_rank() {
        return;
    }
    for absent in [0, 2] {
        let (code, _, said) = finish(start("-n 3", &format!(r#"[ $NEARWIRE_RANK = {absent} ] || "$0" "$@""#)));
        assert!(code == Some(101) && said.contains(&format!("rank {absent} ended without joining")), "{said}");
    }
}

#[test]
fn ranks_get_their_settings_and_only_the_first_gets_the_input() {
    let mut job = start("-n 2 --transport TCP", "echo $NEARWIRE_RANK/$NEARWIRE_SIZE $NEARWIRE_TRANSPORT $(cat)");
    job.stdin.take().unwrap().write_all(b"typed").unwrap();
    assert_eq!(finish(job).1, ["0/2 tcp typed", "1/2 tcp"]);
    let key = || finish(start("-n 1 --transport auto", "echo $NEARWIRE_KEY")).1;
    assert_ne!(key(), key());
}

#[test]
fn ranks_are_pinned_only_if_there_are_enough_cores() {
    let cores = Core::available().unwrap().len();
    let seen = |options: String| finish(start(&options, "nproc")).1;
    assert_eq!(seen(format!("-n {cores}")), vec!["1"; cores]);
    assert_eq!(seen(format!("-n {}", cores + 1)), vec![cores.to_string(); cores + 1]);
    assert_eq!(seen("-n 1 --no-pin".to_owned()), [cores.to_string()]);
}

#[test]
fn the_first_failure_is_passed_on_and_ends_the_rest() {
    for (failure, code, how) in [("exit 7", 7, "exit status: 7"), ("kill -9 $$", 137, "signal: 9 (SIGKILL)")] {
        let script = format!("trap '' TERM; setsid sleep 9999 & [ $NEARWIRE_RANK = 1 ] && {failure}; wait");
        assert_eq!(
            finish(start("-n 3", &script)),
            (Some(code), vec![], format!("nearwire: rank 1 ended with {how}\n"))
        );
    }
}

#[test]
fn signals_leave_no_orphan() {
    for (signal, to_keeper, code) in [
        ("INT", false, Some(130)),
        ("TERM", false, Some(143)),
        ("HUP", false, Some(129)),
        ("KILL", false, None),
        ("KILL", true, Some(137)),
    ] {
        // A signal that the tests' own starter ignores would be ignored by the launcher too.
        let mut command = Command::new("env");
        command.args(["--default-signal", env!("CARGO_BIN_EXE_nearwire"), "run", "-n", "2", "sh", "-c"]);
        let mut job = command.arg("setsid sleep 9999 & echo $PPID; wait").stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(job.stdout.take().unwrap()).lines();
        let keeper = lines.nth(1).unwrap().unwrap();
        let target = if to_keeper { keeper } else { job.id().to_string() };
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {target}")]).status().unwrap().success());
        assert!(lines.next().is_none());
        assert_eq!(job.wait().unwrap().code(), code);
    }
}

#[test]
fn mistakes_are_named() {
    for (options, wanted) in [
        ("-n 0", "cannot have 0 ranks"),
        ("-n 2 no-such-program", "cannot start no-such-program"),
        ("-n 2 --transport pigeon", "pigeon"),
    ] {
        let (code, _, said) = finish(start(options, "true"));
        assert!(code != Some(0) && said.contains(wanted), "{said}");
    }
}
