//! An echo server that pushes back on a client that does not read its replies, and so needs no queue.
//!
//! `cargo run --release --example echo [TRANSPORT]`

use std::time::Duration;
use std::{env, thread};

use nearwire::{Config, Endpoint, Handler, Message, Operations, Peer, Result, Token, from_fn};

struct Echo {
    clients_gone: usize,
}

impl Handler for Echo {
    fn on_recv(&mut self, ops: &mut impl Operations, message: Message<'_>) -> Result<()> {
        let client = message.from;
        ops.send_owned(client, message.tag, message.keep(), Token(0))?;
        // Take no more from this client until there is room for the reply.
        if !ops.has_room(client) {
            ops.pause(client);
        }
        Ok(())
    }

    fn on_room(&mut self, ops: &mut impl Operations, client: Peer) -> Result<()> {
        ops.resume(client);
        Ok(())
    }

    fn on_close(&mut self, _: &mut impl Operations, _: Peer, result: Result<()>) -> Result<()> {
        // One client's failure is no reason to stop serving the others.
        result.unwrap_or_else(|error| eprintln!("a client failed: {error}"));
        self.clients_gone += 1;
        Ok(())
    }
}

fn main() -> Result<()> {
    let config = Config::transport(&env::args().nth(1).unwrap_or("shm".into()));
    let (mut server, mut client) = (nearwire::open(&config)?, nearwire::open(&config)?);
    let peer = client.connect(server.address())?;
    let serving = thread::spawn(move || {
        let mut echo = Echo { clients_gone: 0 };
        while echo.clients_gone == 0 {
            // Nor is a reply that failed, or a message past the limit. An error loses no other event.
            if let Err(error) = server.wait(&mut echo, None) {
                eprintln!("{error}");
            }
        }
    });

    // The client sends without reading, for as long as the server lets it.
    client.pause(peer);
    let (mut sent, mut echoed) = (0, 0);
    let mut count = from_fn(|_, _| {
        echoed += 1;
        Ok(())
    });
    while client.has_room(peer) || client.wait(&mut count, Some(Duration::from_millis(200)))? > 0 {
        sent += u64::from(client.send(peer, sent, &[0; 1000]).is_ok());
    }
    println!("the server pushed back after {sent} messages");

    client.shutdown(&mut count, Duration::from_secs(60))?;
    println!("{echoed} came back once the client read");
    assert_eq!(echoed, sent);
    serving.join().expect("the server panicked");
    Ok(())
}
