//! The state machine that runs the suite.

use std::time::{Duration, Instant};

use nearwire_core::{Error, Result};

use super::Interconnect;
use super::report::Report;
use super::suite::{self, BARRIER, Options, Step, Test};
use crate::pattern;

/// The length of the first message, in which the ranks compare their options.
const GREETING: usize = 96;

/// Takes the completions that happen inside [`Interconnect::send`] and [`Interconnect::recv`].
#[derive(Debug)]
pub struct Completions {
    open_sends: usize,
    open_receives: usize,
    /// Buffers that have come back.
    spare: Vec<Vec<u8>>,
    /// Number the messages, so that each has a payload of its own.
    sent: u64,
    received: u64,
    options: Options,
}

impl Completions {
    /// `data` has been sent.
    pub fn send_complete(&mut self, data: Vec<u8>) -> Result<()> {
        self.open_sends = self.open_sends.checked_sub(1).ok_or_else(|| Error::other("a send completed twice"))?;
        self.recycle(data);
        Ok(())
    }

    /// A message has come. It is in `hint`, or else in `elsewhere`, which is lent for this call only.
    pub fn recv_complete(&mut self, hint: Vec<u8>, elsewhere: Option<&[u8]>) -> Result<()> {
        let unasked = || Error::other("a message was delivered before it was asked for");
        self.open_receives = self.open_receives.checked_sub(1).ok_or_else(unasked)?;
        let data = elsewhere.unwrap_or(&hint);
        if data.len() != hint.len() {
            return Err(Error::other(format!("{} bytes arrived where {} were due", data.len(), hint.len())));
        }
        if self.received == 0 && data != self.greeting() {
            let (ours, theirs) = (self.options, String::from_utf8_lossy(data));
            return Err(Error::other(format!(
                "the ranks have different options: {ours} here, {} there",
                theirs.trim()
            )));
        } else if self.received > 0 && !data.is_empty() {
            pattern::verify(data, self.received)?;
        }
        self.received += 1;
        self.recycle(hint);
        Ok(())
    }

    fn greeting(&self) -> Vec<u8> {
        format!("{:GREETING$}", self.options.to_string()).into_bytes()
    }

    fn recycle(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() > 0 {
            self.spare.push(buffer);
        }
    }

    /// A buffer of `len` bytes, which is a warm one once a test has had its first run.
    fn buffer(&mut self, len: usize) -> Result<Vec<u8>> {
        if len == 0 {
            return Ok(Vec::new());
        }
        self.spare.retain(|buffer| buffer.len() == len);
        self.spare.pop().map_or_else(|| pattern::zeros(len), Ok)
    }
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Greeting,
    /// Before each run, untimed.
    Barrier,
    Starting,
    Running {
        started: Instant,
        next_step: usize,
    },
    Finished,
}

/// Runs the suite on one rank.
#[derive(Debug)]
pub struct Driver {
    rank: usize,
    tests: Vec<Test>,
    /// The runs of each test so far, warm-ups included.
    times: Vec<Vec<Duration>>,
    current: usize,
    stage: Stage,
    done: Completions,
}

impl Driver {
    /// Starts the suite as `rank`, and returns as soon as an operation is left open. With a blocking back end, that is
    /// when the suite is over.
    pub fn start(interconnect: &mut impl Interconnect, rank: usize, options: Options) -> Result<Self> {
        if rank > 1 {
            return Err(Error::invalid(format_args!("msg_comm runs on ranks 0 and 1, not on rank {rank}")));
        }
        let tests = suite::tests(options);
        let done = Completions { open_sends: 0, open_receives: 0, spare: Vec::new(), sent: 0, received: 0, options };
        let times = tests.iter().map(|_| Vec::new()).collect();
        let mut driver = Self { rank, tests, times, current: 0, stage: Stage::Greeting, done };
        driver.run(interconnect)?;
        Ok(driver)
    }

    /// Like [`Completions::send_complete`], from outside. It takes the next step, if one is due, before it returns.
    pub fn send_complete(&mut self, interconnect: &mut impl Interconnect, data: Vec<u8>) -> Result<()> {
        self.done.send_complete(data)?;
        self.run(interconnect)
    }

    /// Like [`Completions::recv_complete`], from outside. It takes the next step, if one is due, before it returns.
    pub fn recv_complete(
        &mut self,
        interconnect: &mut impl Interconnect,
        hint: Vec<u8>,
        elsewhere: Option<&[u8]>,
    ) -> Result<()> {
        self.done.recv_complete(hint, elsewhere)?;
        self.run(interconnect)
    }

    /// The results, once the suite is over. Rank 0's are the ones to quote.
    pub fn report(&self) -> Option<Report> {
        let samples = self.tests.iter().zip(&self.times).map(|(test, times)| (test, &times[test.warm_ups()..]));
        matches!(self.stage, Stage::Finished).then(|| Report::new(samples))
    }

    fn run(&mut self, interconnect: &mut impl Interconnect) -> Result<()> {
        while self.done.open_sends + self.done.open_receives == 0 && !matches!(self.stage, Stage::Finished) {
            match self.next_step() {
                Some(step) => self.take(step, interconnect)?,
                None => interconnect.finish()?,
            }
        }
        Ok(())
    }

    fn next_step(&mut self) -> Option<Step> {
        loop {
            let (stage, step) = match self.stage {
                Stage::Greeting => (Stage::Barrier, Some(Step { sends: (1, GREETING), receives: (1, GREETING) })),
                Stage::Barrier if self.current < self.tests.len() => (Stage::Starting, Some(BARRIER)),
                Stage::Barrier | Stage::Finished => (Stage::Finished, None),
                Stage::Starting => {
                    self.stage = Stage::Running { started: Instant::now(), next_step: 0 };
                    continue;
                }
                Stage::Running { started, next_step } => match self.tests[self.current].step(self.rank, next_step) {
                    Some(step) => (Stage::Running { started, next_step: next_step + 1 }, Some(step)),
                    None => {
                        self.end_run(started.elapsed());
                        continue;
                    }
                },
            };
            self.stage = stage;
            return step;
        }
    }

    fn end_run(&mut self, took: Duration) {
        let (test, times) = (&self.tests[self.current], &mut self.times[self.current]);
        times.push(took);
        if times.len() == test.warm_ups() + test.samples {
            self.current += 1;
        }
        self.stage = Stage::Barrier;
    }

    fn take(&mut self, Step { sends, receives }: Step, interconnect: &mut impl Interconnect) -> Result<()> {
        let (done, other) = (&mut self.done, 1 - self.rank);
        (done.open_sends, done.open_receives) = (sends.0, receives.0);
        for _ in 0..sends.0 {
            let mut data = if done.sent == 0 { done.greeting() } else { done.buffer(sends.1)? };
            if done.sent > 0 && !data.is_empty() {
                pattern::fill(&mut data, done.sent);
            }
            done.sent += 1;
            interconnect.send(data, other, done)?;
        }
        (0..receives.0).try_for_each(|_| interconnect.recv(done.buffer(receives.1)?, other, done))
    }
}
