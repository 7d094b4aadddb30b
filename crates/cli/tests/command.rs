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
fn measure_puts_chunks_of_any_length() {
    let cells = ["strided 12", "strided 262144", "indexed 100", "vector 1000"];
    let text = succeeds(&format!("bench measure --transport shm {}", cells.map(|it| it.replace(' ', ":")).join(" ")));
    assert_eq!(text.lines().count(), cells.len());
    assert!(text.lines().zip(cells).all(|(line, cell)| line.starts_with(cell) && line.ends_with(" GB/s")), "{text}");
}

/// The lines of some tables with single spaces, and with `#` for each figure.
fn outline(arguments: &str) -> Vec<String> {
    let mask = |line: &str| {
        let is_figure = |at, word: &str| line.starts_with(' ') && at > 0 && word.parse().is_ok_and(f64::is_normal);
        let words = line.split_whitespace().enumerate().map(|(at, word)| if is_figure(at, word) { "#" } else { word });
        words.collect::<Vec<_>>().join(" ")
    };
    succeeds(arguments).lines().filter(|line| !line.is_empty()).map(mask).collect()
}

#[test]
fn vis_prints_a_table_for_each_section_and_chunk() {
    let lines = outline("bench vis --transport shm --sections f,A --max-payload 64 --payload-factor 4 --iterations 2");
    let tables = |section| {
        let (title, heading) =
            (|chunk| format!("shm {section}, chunks of {chunk} bytes, MiB/s"), "payload 100% 75% 50% 25%");
        [&title(8), heading, "8 # # # #", "32 # # # #", &title(64), heading, "64 # # # #"].map(str::to_owned)
    };
    assert_eq!(lines, [tables("A: vector put"), tables("F: strided get")].concat());
}

#[test]
fn vis_has_a_dash_where_the_span_exceeds_the_area() {
    let bounds = "--min-chunk 256k --min-payload 8MiB --max-payload 32MiB --density-steps 2";
    let lines = outline(&format!("bench vis --transport shm --sections EF --puts-only {bounds} --iterations 1"));
    assert_eq!(lines[1..], ["payload 100% 50%", "8388608 # #", "16777216 # -", "33554432 - -"]);
}

#[test]
fn vis_verifies_every_section_on_every_transport_in_every_mode() {
    for mode in [
        "--milliseconds 1",
        "--iterations 2000 --duplex --irregular --stride-levels 3",
        "--iterations 3 --irregular --local-contiguous --local-memory ordinary",
        "--iterations 3 --remote-contiguous --remote-memory Ordinary",
    ] {
        let lines =
            outline(&format!("bench vis --min-chunk 12 --max-chunk 12 --min-payload 730 --max-payload 1k {mode}"));
        let count = |words| lines.iter().filter(|line| line.contains(words)).count();
        assert_eq!((count("shm "), count("720 # # # #")), (6, count("MiB/s")), "{lines:?}");
    }
}

#[test]
fn rma_prints_a_table_of_sizes_and_one_of_atomics() {
    let expected = [
        "shm put and get",
        "bytes put us put MB/s get us get MB/s",
        "3 # # # #",
        "300 # # # #",
        "shm atomics",
        "operation us Mop/s",
        "fetch-add # #",
        "compare-swap # #",
    ];
    for mode in
        ["--transport shm --iterations 5000", "--milliseconds 1 --local-memory ordinary --remote-memory ordinary"]
    {
        assert_eq!(outline(&format!("bench rma --min-bytes 3 --max-bytes 1k --factor 100 {mode}"))[..8], expected);
    }
}

#[test]
fn measure_runs_on_ranks_of_processes_and_of_threads() {
    for (arguments, cells) in [
        ("--layer Comm pingpong:8 rate:0 stream:100k", "pingpong 8 us, rate 0 Mmsg/s, stream 102400 GB/s"),
        ("allreduce:8 touch:64 allreduce:64k -n 3", "allreduce 8 us, touch 64 GB/s, allreduce 65536 us"),
        ("--layer threads pingpong:1MiB", "pingpong 1048576 us"),
    ] {
        let text = succeeds(&format!("bench measure --transport shm {arguments}"));
        let lines = text.lines().map(|line| Vec::from_iter(line.split(' ')));
        assert_eq!(Vec::from_iter(lines.map(|words| [words[0], words[1], words[3]].join(" "))).join(", "), cells);
    }
}

#[test]
fn pingpong_names_the_slowest_and_the_fastest_pair() {
    let lines = outline("bench pingpong --ranks 3 --transport tcp --max-bytes 128k");
    assert_eq!(
        lines[..2],
        ["tcp, 3 ranks: pingpong between every pair, us one way", "bytes mean slowest ranks fastest ranks"]
    );
    let pairs = ["0-1", "0-2", "1-0", "1-2", "2-0", "2-1"];
    for (line, len) in lines[2..9].iter().zip([16, 128, 512, 2048, 8192, 32768, 131072]) {
        let masked = pairs.iter().fold(line.clone(), |line, pair| line.replace(pair, "pair"));
        assert_eq!(masked, format!("{len} # # pair # pair"));
    }
    assert_eq!((&*lines[11], &*lines[lines.len() - 1]), ("4 # #", "65536 # #"));
}

#[test]
fn collectives_have_a_column_each() {
    let lines = outline("bench collectives -n 5 --transport auto --max-bytes 50k --factor 100 --iterations 2");
    let heading = "bytes barrier broadcast reduce allreduce scan gather scatter allgather all_to_all";
    let row = |bytes| format!("{bytes} -{}", " #".repeat(8));
    assert_eq!(lines[1..], [heading.into(), format!("0 #{}", " -".repeat(8)), row(4), row(400), row(40_000)]);
    assert_eq!(outline("bench collectives Bcast -n 1 --transport udp --max-bytes 4")[1..], ["bytes broadcast", "4 #"]);
}

#[test]
fn vis_pairs_the_ranks_of_a_job() {
    for (job, pairs) in [("-n 1", ""), ("-n 4", "2"), ("-n 6 --pairing halves", "3"), ("-n 3 --pairing first-last", "")]
    {
        let lines = outline(&format!("bench vis --transport shm --sections EF --max-payload 8 --iterations 2 {job}"));
        let mean = if pairs.is_empty() { String::new() } else { format!(", mean of {pairs} pairs") };
        assert_eq!(
            lines[3..],
            [&format!("shm F: strided get, chunks of 8 bytes, MiB/s{mean}"), &lines[1], "8 # # # #"]
        );
    }
}

#[test]
fn check_and_bench_use_the_ranks_of_a_job() {
    let text = succeeds("check --ranks 5 --seconds 0.2 --max-bytes 100k --seed 5");
    assert!(
        text.lines().count() >= 3 && text.lines().all(|line| line.contains("ok with --seed 5 on 5 ranks")),
        "{text}"
    );

    let launched =
        |arguments| succeeds(&format!("run -n 3 --transport tcp -- {} {arguments}", env!("CARGO_BIN_EXE_nearwire")));
    let text = launched("check --seconds 0 --max-bytes 1k");
    assert!(text.lines().count() == 1 && text.starts_with("tcp ok") && text.contains("on 3 ranks"), "{text}");
    assert_eq!(launched("bench --samples 1").matches("jacobi long").count(), 1);
}

#[test]
fn ranks_outgrow_the_soft_limit_on_descriptors_and_name_the_hard_one() {
    let under = |limit: &str, arguments: &str| {
        let script = format!(r#"ulimit {limit} && exec "$0" bench {arguments} --transport shm"#);
        Command::new("bash").args(["-c", &script, env!("CARGO_BIN_EXE_nearwire")]).output().unwrap()
    };
    assert!(under("-Sn 64", "measure --layer threads -n 8 pingpong:8").status.success());
    assert!(under("-Sn 24", "collectives barrier --iterations 1 -n 24").status.success());
    let output = under("-n 24", "collectives barrier -n 24");
    assert!(String::from_utf8_lossy(&output.stderr).contains("RLIMIT_NOFILE is 24"), "{output:?}");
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
        assert!(matches!(run("bench rma --max-bytes 8 --iterations 2", KEY), (true, text) if text.contains("atomics")));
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
        ("bench measure strided:0", "1 byte to 256 KiB"),
        ("bench measure vector:257k", "1 byte to 256 KiB"),
        ("bench vis --sections AG", "letters A to F"),
        ("bench vis --sections b --puts-only", "no section is left"),
        ("bench vis --puts-only --gets-only", "cannot be used with"),
        ("bench vis --iterations 1 --milliseconds 1", "cannot be used with"),
        ("bench vis --min-chunk 0", "least chunk must be 1 byte"),
        ("bench vis --min-chunk 1k --max-chunk 64", "least chunk, 1024 bytes, exceeds the greatest, 64"),
        ("bench vis --min-payload 4MiB", "least payload, 4194304 bytes, exceeds"),
        ("bench vis --min-chunk 1k --max-payload 64", "exceeds the greatest payload"),
        ("bench vis --payload-factor 1", "factor of 2 or more"),
        ("bench vis --density-steps 0", "density steps"),
        ("bench vis --stride-levels 0", "stride levels"),
        ("bench rma --min-bytes 8MiB", "exceeds the greatest"),
        ("bench rma --remote-memory flash", "choose from pool"),
        ("bench rma --max-bytes 900TiB --local-memory ordinary --remote-memory ordinary", "not enough memory"),
        ("bench --samples 0", "--samples"),
        ("bench --samples 3 measure rate:8", "--samples"),
        ("bench pingpong --ranks 1", "more than one rank"),
        ("bench pingpong --ranks 0", "cannot have 0 ranks"),
        ("bench collectives gossip", "choose from barrier"),
        ("bench measure allreduce:12", "8 bytes each"),
        ("bench measure --layer comm touch:8", "--layer endpoint"),
        ("bench vis --ranks 3", "--pairing first-last"),
        ("bench vis --pairing halves", "--ranks"),
        ("check --seconds soon", "number of seconds"),
        ("check --max-bytes 900TiB", "not enough memory"),
    ] {
        let output = nearwire(arguments, &[]);
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
}
