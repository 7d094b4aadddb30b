//! The driver's side of the msg_comm contract, against back ends in memory.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use nearwire_bench::msg_comm::{Completions, Driver, Interconnect, Options, Report, table};
use nearwire_core::{Error, Result};

const QUICK: Options = Options { samples: 3, long_bytes: 50_000 };

/// Completes everything inside the call, with bytes that are lent.
struct Blocking {
    outgoing: Sender<Vec<u8>>,
    incoming: Receiver<Vec<u8>>,
    /// Flips a byte in messages of this length.
    corrupts: Option<usize>,
    finishes: usize,
}

impl Interconnect for Blocking {
    fn send(&mut self, data: Vec<u8>, _: usize, done: &mut Completions) -> Result<()> {
        let mut copy = data.clone();
        if self.corrupts == Some(copy.len()) {
            *copy.last_mut().unwrap() ^= 1;
        }
        self.outgoing.send(copy).map_err(Error::other)?;
        done.send_complete(data)
    }

    fn recv(&mut self, hint: Vec<u8>, _: usize, done: &mut Completions) -> Result<()> {
        done.recv_complete(hint, Some(&self.incoming.recv().map_err(Error::other)?))
    }

    fn finish(&mut self) -> Result<()> {
        self.finishes += 1;
        Ok(())
    }
}

/// Runs the two ranks on threads whose stacks are too small for any recursion.
fn run_blocking(options: [Options; 2], corrupts: Option<usize>) -> [Result<Report>; 2] {
    let ((to_1, from_0), (to_0, from_1)) = (mpsc::channel(), mpsc::channel());
    let ranks = [(0, to_1, from_1), (1, to_0, from_0)].map(|(rank, outgoing, incoming)| {
        let run = move || {
            let mut backend = Blocking { outgoing, incoming, corrupts: corrupts.filter(|_| rank == 0), finishes: 0 };
            let driver = Driver::start(&mut backend, rank, options[rank])?;
            assert_eq!(backend.finishes, 1);
            Ok(driver.report().expect("a blocking back end leaves nothing open"))
        };
        thread::Builder::new().stack_size(64 << 10).spawn(run).unwrap()
    });
    ranks.map(|rank| rank.join().unwrap())
}

#[test]
fn a_blocking_back_end_runs_the_whole_suite_inside_start() {
    let [report, other] = run_blocking([QUICK; 2], None).map(Result::unwrap);
    assert_eq!((report.rows.len(), other.rows.len()), (9, 9));
    assert!(report.rows.iter().all(|row| row.fast <= row.median && row.median <= row.slow));
    assert!(report.microseconds_per_message() > 0.0 && report.megabytes_per_second() > 0.0);
    let text = table(&[("first".into(), report), ("second".into(), other)]);
    assert!(["first", "second", "jacobi 10K", "one-way long", "contention"].iter().all(|word| text.contains(word)));
}

#[test]
fn different_options_are_refused_on_both_ranks() {
    for result in run_blocking([QUICK, Options { samples: 4, ..QUICK }], None) {
        let error = result.unwrap_err().to_string();
        assert!(error.contains("3 samples") && error.contains("4 samples"), "{error}");
    }
}

#[test]
fn a_flipped_byte_fails_the_suite() {
    for len in [100, 10240, QUICK.long_bytes] {
        let [_, receiver] = run_blocking([QUICK; 2], Some(len));
        assert!(receiver.unwrap_err().to_string().contains(&format!("byte {} of {len}", len - 1)));
    }
}

/// Completes nothing inside the call.
#[derive(Default)]
struct Deferred {
    sends: VecDeque<Vec<u8>>,
    hints: VecDeque<Vec<u8>>,
    most_open: usize,
}

impl Interconnect for Deferred {
    fn send(&mut self, data: Vec<u8>, _: usize, _: &mut Completions) -> Result<()> {
        self.sends.push_back(data);
        self.most_open = self.most_open.max(self.sends.len());
        Ok(())
    }

    fn recv(&mut self, hint: Vec<u8>, _: usize, _: &mut Completions) -> Result<()> {
        self.hints.push_back(hint);
        Ok(())
    }
}

#[test]
fn an_asynchronous_back_end_owns_the_loop() -> Result<()> {
    let mut backends = [Deferred::default(), Deferred::default()];
    let mut drivers = [Driver::start(&mut backends[0], 0, QUICK)?, Driver::start(&mut backends[1], 1, QUICK)?];
    while drivers.iter().any(|driver| driver.report().is_none()) {
        let ready = |&from: &usize| !backends[from].sends.is_empty() && !backends[1 - from].hints.is_empty();
        let from = (0..2).find(ready).expect("a completion from outside takes the next step");
        let (data, mut hint) =
            (backends[from].sends.pop_front().unwrap(), backends[1 - from].hints.pop_front().unwrap());
        hint.copy_from_slice(&data);
        drivers[from].send_complete(&mut backends[from], data)?;
        drivers[1 - from].recv_complete(&mut backends[1 - from], hint, None)?;
    }
    assert_eq!(backends[0].most_open, 1000);
    assert!(drivers[0].send_complete(&mut backends[0], Vec::new()).is_err(), "a stray completion is an error");
    assert!(Driver::start(&mut backends[0], 2, QUICK).is_err());
    Ok(())
}
