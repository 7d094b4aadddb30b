//! One run of the suite, whose calls to the back end wait in a queue.
//!
//! So the driver is never in use while C runs, and a completion is the same from inside a callback as from outside.

use std::collections::VecDeque;
use std::io::{self, Write};

use nearwire_bench::msg_comm::{Completions, Driver, Interconnect, Options, table};
use nearwire_core::{Error, Result};

/// What the back end is to do next. The buffer stays where it is until the operation completes.
pub(crate) enum Call {
    Send(*mut [u8]),
    Recv(*mut [u8]),
    Finish,
}

enum Order {
    Send(Vec<u8>),
    Recv(Vec<u8>),
    Finish,
}

#[derive(Default)]
struct Orders(VecDeque<Order>);

impl Interconnect for Orders {
    fn send(&mut self, data: Vec<u8>, _: usize, _: &mut Completions) -> Result<()> {
        self.0.push_back(Order::Send(data));
        Ok(())
    }

    fn recv(&mut self, hint: Vec<u8>, _: usize, _: &mut Completions) -> Result<()> {
        self.0.push_back(Order::Recv(hint));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.0.push_back(Order::Finish);
        Ok(())
    }
}

pub(crate) struct Run {
    driver: Driver,
    orders: Orders,
    /// The buffers that the back end has, the oldest first.
    sends: VecDeque<Vec<u8>>,
    hints: VecDeque<Vec<u8>>,
    pub(crate) rank: usize,
    description: String,
    is_verbose: bool,
    /// Whether a call further up the stack is working through the queue.
    pub(crate) is_calling: bool,
}

impl Run {
    pub(crate) fn start(rank: usize, description: String, is_verbose: bool) -> Result<Self> {
        let (mut orders, sends, hints) = (Orders::default(), VecDeque::new(), VecDeque::new());
        let driver = Driver::start(&mut orders, rank, Options::default())?;
        Ok(Self { driver, orders, sends, hints, rank, description, is_verbose, is_calling: false })
    }

    pub(crate) fn next_call(&mut self) -> Option<Call> {
        let lend = |lent: &mut VecDeque<Vec<u8>>, mut buffer: Vec<u8>| {
            let bytes = std::ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr(), buffer.len());
            lent.push_back(buffer);
            bytes
        };
        Some(match self.orders.0.pop_front()? {
            Order::Send(data) => Call::Send(lend(&mut self.sends, data)),
            Order::Recv(hint) => Call::Recv(lend(&mut self.hints, hint)),
            Order::Finish => Call::Finish,
        })
    }

    /// A back end that has sent a copy may name that, and then means the oldest.
    pub(crate) fn send_complete(&mut self, data: *const u8) -> Result<()> {
        let at = self.sends.iter().position(|sent| sent.as_ptr() == data).unwrap_or(0);
        let data = self.sends.remove(at).ok_or_else(|| Error::other("a send completed, and none was open"))?;
        self.driver.send_complete(&mut self.orders, data)
    }

    /// Whether these are just the bytes of the oldest receive's own buffer.
    pub(crate) fn is_hint(&self, bytes: *const [u8]) -> bool {
        self.hints.front().is_some_and(|hint| (hint.as_ptr(), hint.len()) == (bytes.cast(), bytes.len()))
    }

    pub(crate) fn recv_complete(&mut self, elsewhere: Option<&[u8]>) -> Result<()> {
        let unasked = || Error::other("a message was delivered before it was asked for");
        let hint = self.hints.pop_front().ok_or_else(unasked)?;
        self.driver.recv_complete(&mut self.orders, hint, elsewhere)
    }

    pub(crate) fn print(self) -> Result<()> {
        let (Some(report), 0) = (self.driver.report(), self.rank) else { return Ok(()) };
        let text = if self.is_verbose {
            table(&[(self.description, report)])
        } else {
            let (time, speed) = (report.microseconds_per_message(), report.megabytes_per_second());
            let (name, contention) = (self.description, report.contention());
            format!("{name}: {time:.3} us a message, {speed:.0} MB/s, {contention:.0}% contention\n")
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}
