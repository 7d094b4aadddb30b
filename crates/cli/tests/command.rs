//! The command, as its users run it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Output, Stdio};

fn nearwire(arguments: &str, environment: &[(&str, &str)]) -> Output {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_nearwire"));
    command.args(arguments.split(' ')).env("XDG_CONFIG_HOME", home.path()).env_remove("NEARWIRE_KEY");
    command.envs(environment.iter().copied()).output().unwrap()
}

fn succeeds(arguments: &str) -> String {
    let output = nearwire(arguments, &[]);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn bench_prints_one_table_with_the_baseline() {
    let table = succeeds("bench --samples 2");
    let heading: Vec<_> = table.lines().next().unwrap().split_whitespace().collect();
    assert_eq!((heading[2], heading[heading.len() - 1]), ("shm", "std::net"));
    assert_eq!(table.lines().filter(|line| line.contains("MB/s")).count(), 3);
    assert!(!succeeds("bench --transport SHM --samples 1 --long-bytes 40k").contains("std::net"));
}

#[test]
fn measure_prints_a_line_for_each_cell() {
    let text =
        succeeds("bench measure --transport shm pingpong:0 Ping-Pong:33k rate:8 stream:1MiB mapped:20000 touch:65537");
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split(' ').collect()).collect();
    let cells: Vec<_> = lines.iter().map(|words| [words[0], words[1], words[3]].join(" ")).collect();
    let expected = [
        "pingpong 0 us",
        "pingpong 33792 us",
        "rate 8 Mmsg/s",
        "stream 1048576 GB/s",
        "mapped 20000 GB/s",
        "touch 65537 GB/s",
    ];
    assert_eq!(cells, expected);
    assert!(lines.iter().all(|words| words[2].parse::<f64>().unwrap() > 0.0));
}

#[test]
fn check_passes_at_any_greatest_size() {
    for bytes in ["0", "1", "32769", "3MiB"] {
        let text = succeeds(&format!("check --transport shm --seconds 0.1 --max-bytes {bytes} --seed 5"));
        assert!(text.starts_with("shm ok with --seed 5"), "{text}");
    }
}

/// A process that ends with the test.
struct Background(Child);

impl Background {
    fn start(arguments: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nearwire"));
        command.args(arguments.split(' ')).env(KEY.0, KEY.1).stdout(Stdio::piped()).stderr(Stdio::null());
        Self(command.spawn().unwrap())
    }

    fn first_line(&mut self) -> String {
        BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().and(self.0.wait()).unwrap();
    }
}

const KEY: (&str, &str) = ("NEARWIRE_KEY", "shared by both hosts");

#[test]
fn a_server_takes_one_client_after_another() {
    let working = nearwire::transports().filter(|&transport| nearwire::probe(transport).unwrap()[0].outcome.is_ok());
    for transport in working {
        let place =
            if transport.crosses_hosts() { "localhost:0".into() } else { format!("test-{}", std::process::id()) };
        let mut server = Background::start(&format!("bench serve --listen {transport}://{place}"));
        let url = server.first_line().replace("listening at ", "");
        let run = |arguments: &str, key| {
            let output = nearwire(&format!("{arguments} --connect {url}"), &[key]);
            (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
        };
        let check = "check --seconds 0.1 --max-bytes 1MiB";
        assert!(matches!(run(check, (KEY.0, "another")), (false, text) if text.contains("different keys")));
        assert!(matches!(run("bench --samples 1", KEY), (true, text) if text.contains("jacobi long")));
        assert!(matches!(run("bench measure stream:900TiB", KEY), (false, text) if text.contains("not enough memory")));

        let mut hog = Background::start(&format!("bench measure --connect {url}{}", " stream:100k".repeat(10_000)));
        hog.first_line();
        assert!(matches!(run(check, KEY), (false, text) if text.contains("busy with another client")));
        drop(hog);
        let outcome = std::iter::repeat_with(|| run(check, KEY)).find(|(_, text)| !text.contains("busy"));
        assert!(matches!(&outcome, Some((true, text)) if text.contains(&format!("{transport} ok"))), "{outcome:?}");
    }
}

#[test]
fn info_names_each_mechanism_and_a_bad_key() {
    let text = succeeds("info");
    assert!(["key: from", "shm: works", "buffer pool", "cross-memory attach"].iter().all(|words| text.contains(words)));
    let output = nearwire("info", &[("NEARWIRE_KEY", " ")]);
    assert!(String::from_utf8_lossy(&output.stdout).contains("NEARWIRE_KEY: the key is empty"));
    assert!(!output.status.success());
}

#[test]
fn statistics_are_printed_at_exit_on_request() {
    let report = |setting| {
        String::from_utf8(nearwire("check --seconds 0 --max-bytes 1k", &[("NEARWIRE_STATS", setting)]).stderr).unwrap()
    };
    assert_eq!(report("1").lines().filter(|line| line.contains("shm") && line.contains("sent-messages")).count(), 2);
    assert!(!report("0").contains("sent-messages"));
}

#[test]
fn bad_input_is_named() {
    for (arguments, words) in [
        ("bench --transport carrier-pigeon", "this build has shm"),
        ("bench measure pingpong", "WORKLOAD:BYTES"),
        ("bench measure hop:8", "choose from pingpong"),
        ("bench measure rate:lots", "is not a size"),
        ("bench measure stream:900TiB", "not enough memory"),
        ("bench --samples 0", "--samples"),
        ("bench --samples 3 measure rate:8", "--samples"),
        ("check --seconds soon", "number of seconds"),
        ("check --max-bytes 900TiB", "not enough memory"),
    ] {
        let output = nearwire(arguments, &[]);
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
}
