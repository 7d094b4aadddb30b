//! A back end on a blocking `std::net` socket: the baseline, and the example for other interconnects.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread::{self, JoinHandle};

use nearwire_core::{Error, Result};

use super::{Completions, Driver, Interconnect, Options, Report};

/// A longer message might not fit the socket's buffers. If both ranks blocked in sending one, neither would receive.
const FITS: usize = 16 << 10;

/// Runs the suite as `rank`, with the other rank at the far end of `stream`.
pub fn run(stream: TcpStream, rank: usize, options: Options) -> Result<Report> {
    stream.set_nodelay(true)?;
    let mut net = Net { socket: BufReader::new(stream), frame: Vec::new(), long_send: None };
    let mut driver = Driver::start(&mut net, rank, options)?;
    // The polling loop, which here has only one thing to wait for.
    while let Some(sender) = net.long_send.take() {
        let data = sender.join().map_err(|_| Error::other("the sending thread panicked"))??;
        driver.send_complete(&mut net, data)?;
    }
    driver.report().ok_or_else(|| Error::other("the suite stopped with an operation open"))
}

struct Net {
    socket: BufReader<TcpStream>,
    frame: Vec<u8>,
    long_send: Option<JoinHandle<io::Result<Vec<u8>>>>,
}

impl Interconnect for Net {
    /// Each message follows its length, so that an empty one is still something to wait for.
    fn send(&mut self, data: Vec<u8>, _dest: usize, done: &mut Completions) -> Result<()> {
        let len = (data.len() as u64).to_le_bytes();
        if data.len() > FITS {
            let mut socket = self.socket.get_ref().try_clone()?;
            let send = move || socket.write_all(&len).and_then(|()| socket.write_all(&data)).map(|()| data);
            self.long_send = Some(thread::spawn(send));
            return Ok(());
        }
        self.frame.clear();
        self.frame.extend(len.iter().chain(&data));
        self.socket.get_ref().write_all(&self.frame)?;
        done.send_complete(data)
    }

    fn recv(&mut self, mut hint: Vec<u8>, _src: usize, done: &mut Completions) -> Result<()> {
        let mut len = [0; 8];
        self.socket.read_exact(&mut len)?;
        if u64::from_le_bytes(len) != hint.len() as u64 {
            return Err(Error::other("a message of the wrong length arrived"));
        }
        self.socket.read_exact(&mut hint)?;
        done.recv_complete(hint, None)
    }
}
