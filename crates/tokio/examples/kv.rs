//! A key-value server and its client. The URL chooses the transport.
//!
//! ```text
//! cargo run --release --example kv -- shm://kv serve           # or tcp://127.0.0.1:7000, or udp://127.0.0.1:7000
//! cargo run --release --example kv -- shm://kv set colour blue
//! cargo run --release --example kv -- shm://kv get colour
//! cargo run --release --example kv -- shm://kv demo            # a server and some clients, in one process
//! ```
//!
//! For `verbs://`, add `--features nearwire/verbs`.

use std::collections::HashMap;
use std::env;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nearwire::{Address, Bytes, Config, Error, Result};
use nearwire_tokio::{Connection, Node};
use tokio::task::JoinSet;

const USAGE: &str = "usage: kv URL (serve | get KEY | set KEY VALUE | demo)";

// The tags. A request holds a key, and `SET` is followed by a `VALUE`. The reply is the value that the key had, or `NONE`.
const GET: u64 = 0;
const SET: u64 = 1;
const VALUE: u64 = 2;
const NONE: u64 = 3;

/// A large value stays where it arrived, and is sent from there.
type Store = Arc<Mutex<HashMap<Bytes, Bytes>>>;

async fn serve(node: Node) -> Result<()> {
    let store = Store::default();
    loop {
        let (client, store) = (node.accept().await?, Arc::clone(&store));
        tokio::spawn(async move {
            if let Err(error) = answer(&client, &store).await {
                eprintln!("a client failed: {error}");
                client.abort();
            }
        });
    }
}

/// While the client does not read its replies, this does not read its requests. Other clients go on.
async fn answer(client: &Connection, store: &Store) -> Result<()> {
    while let Some(request) = client.recv().await? {
        let key = Bytes::from(request.data);
        let old = match request.tag {
            GET => store.lock().unwrap().get(&key).cloned(),
            SET => {
                let value = read_value(client).await?.ok_or_else(|| Error::invalid("a SET came with no value"))?;
                store.lock().unwrap().insert(key, value)
            }
            tag => return Err(Error::invalid(format_args!("there is no request with tag {tag}"))),
        };
        client.send_owned(if old.is_some() { VALUE } else { NONE }, old.unwrap_or_default()).await?;
    }
    Ok(())
}

async fn read_value(from: &Connection) -> Result<Option<Bytes>> {
    let message = from.recv().await?.ok_or(Error::Closed(from.peer()))?;
    Ok((message.tag == VALUE).then(|| message.data.into()))
}

struct Client(Connection);

impl Client {
    async fn connect(server: &Address) -> Result<Self> {
        let node = Node::new(nearwire::open(&Config::transport(server.scheme()))?)?;
        node.connect(server).await.map(Self)
    }

    async fn get(&mut self, key: &str) -> Result<Option<Bytes>> {
        self.0.send(GET, key.as_bytes()).await?;
        read_value(&self.0).await
    }

    async fn set(&mut self, key: &str, value: Bytes) -> Result<Option<Bytes>> {
        self.0.send(SET, key.as_bytes()).await?;
        self.0.send_owned(VALUE, value).await?;
        read_value(&self.0).await
    }
}

async fn demo(server: Node) -> Result<()> {
    tokio::spawn(serve(server.clone()));
    let mut clients = JoinSet::new();
    for number in 0..4 {
        let mut client = Client::connect(server.address()).await?;
        clients.spawn(async move {
            for len in (0..=20).map(|power| 1 << power) {
                let (key, value) = (format!("{number}/{len}"), Bytes::from(vec![number; len]));
                assert_eq!(client.set(&key, value.clone()).await?, None);
                assert_eq!(client.get(&key).await?, Some(value));
            }
            client.0.close().await
        });
    }
    clients.join_all().await.into_iter().collect::<Result<()>>()?;
    println!("4 clients stored values of up to 1 MiB at {}, and read them back", server.address());
    server.shutdown(Duration::from_secs(60)).await
}

async fn run(url: &str, command: &[&str]) -> Result<()> {
    let listen = || Node::new(nearwire::open(&Config::listen(url)?)?);
    let connect = async || Client::connect(&Address::resolve(url)?).await;
    match *command {
        ["serve"] => serve(listen().inspect(|node| println!("serving at {}", node.address()))?).await,
        ["demo"] => demo(listen()?).await,
        ["set", key, value] => connect().await?.set(key, value.to_owned().into()).await.map(drop),
        ["get", key] => match connect().await?.get(key).await? {
            Some(value) => Ok(io::stdout().write_all(&[&value[..], b"\n"].concat())?),
            None => Err(Error::other(format!("{key} has no value"))),
        },
        _ => Err(Error::invalid(USAGE)),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    let outcome = match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [url, command @ ..] => run(url, command).await,
        [] => Err(Error::invalid(USAGE)),
    };
    outcome.inspect_err(|error| eprintln!("kv: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
