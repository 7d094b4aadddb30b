//! Futures that are dropped at random.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{SinkExt, TryStreamExt};
use nearwire::{Atomic, Buffer, Payload, PayloadMut, Rights};
use nearwire_testkit::{contents as contents_of, pattern};
use nearwire_tokio::{Connection, Message};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::stage::{Outcome, Stage, Whim, contents, expect, fill, insist, join};

const MESSAGES: u64 = 400;

/// With a small window, most sends have to wait.
async fn narrow_pair(mut stage: Stage) -> Outcome<(Connection, Connection)> {
    stage.config.window = 4096;
    stage.pair().await
}

pub(crate) async fn cancelled_sends_and_receives_lose_nothing(stage: Stage) -> Outcome {
    let send = |connection: Connection| async move {
        let mut whim = Whim::new();
        for tag in 0..MESSAGES {
            match tag % 3 {
                0 => insist!(whim, connection.send(tag, &contents(tag)))?,
                1 => drop(insist!(whim, connection.send_owned(tag, contents(tag)))?),
                _ => {
                    let receipt = insist!(whim, connection.send_owned(tag, contents(tag)))?;
                    whim.maybe(receipt).await.transpose()?;
                    whim.maybe(connection.flush()).await.transpose()?;
                }
            }
        }
        connection.flush().await?;
        Outcome::Ok(whim.dropped)
    };
    let receive = |connection: Connection| async move {
        let mut whim = Whim::new();
        for tag in 0..MESSAGES {
            expect(insist!(whim, connection.recv())?, tag);
        }
        Outcome::Ok(whim.dropped)
    };
    let (near, far) = narrow_pair(stage).await?;
    let tasks = [&near, &far].map(|end| [tokio::spawn(send(end.clone())), tokio::spawn(receive(end.clone()))]);
    for task in tasks.into_iter().flatten() {
        assert!(task.await?? > 0);
    }
    near.close().await?;
    assert!(near.recv().await?.is_none() && far.recv().await?.is_none(), "a message came twice");
    Ok(())
}

pub(crate) async fn cancelled_sinks_and_streams_lose_nothing(stage: Stage) -> Outcome {
    let (near, far) = narrow_pair(stage).await?;
    let sending = tokio::spawn(async move {
        let (mut sink, mut whim) = (near.into_messages(), Whim::new());
        for tag in 0..MESSAGES {
            insist!(whim, sink.feed(Message::new(tag, contents(tag))))?;
            whim.maybe(sink.flush()).await.transpose()?;
        }
        insist!(whim, sink.close())
    });
    let (mut stream, mut whim) = (far.into_messages(), Whim::new());
    for tag in 0..MESSAGES {
        expect(insist!(whim, stream.try_next())?, tag);
    }
    assert!(stream.try_next().await?.is_none());
    Ok(sending.await??)
}

pub(crate) async fn cancelled_reads_and_writes_lose_nothing(stage: Stage) -> Outcome {
    const LEN: usize = 3 << 20;
    let (near, far) = narrow_pair(stage).await?;
    let (mut writer, mut reader) = (near.into_byte_stream()?, far.into_byte_stream()?);
    let writing = tokio::spawn(async move {
        let (bytes, mut written, mut whim) = (pattern::make(LEN, 1), 0, Whim::new());
        while written < LEN {
            let end = LEN.min(written + fastrand::usize(..50_000));
            written += insist!(whim, writer.write(&bytes[written..end]))?;
        }
        insist!(whim, writer.shutdown())
    });
    let (mut all, mut room, mut whim) = (Vec::new(), vec![0; 50_000], Whim::new());
    while let len @ 1.. = insist!(whim, reader.read(&mut room[..fastrand::usize(1..50_000)]))? {
        all.extend_from_slice(&room[..len]);
    }
    assert!(all == pattern::make(LEN, 1));
    Ok(writing.await??)
}

/// Memory that tells if it is freed too early, and then spoils itself.
struct Watched {
    bytes: Vec<u8>,
    /// What it must hold by then.
    due: Vec<u8>,
    early: Arc<AtomicUsize>,
}

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsMut<[u8]> for Watched {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.early.fetch_add(usize::from(self.bytes != self.due), Ordering::Relaxed);
        self.bytes.fill(0xee);
        std::hint::black_box(&self.bytes);
    }
}

async fn all_freed(early: Arc<AtomicUsize>) {
    while Arc::strong_count(&early) > 1 {
        tokio::task::yield_now().await;
    }
    assert_eq!(early.load(Ordering::Relaxed), 0, "buffers were freed before they were filled");
}

/// Polls a future once, so that its operation starts, and then leaves it to the whim.
async fn start<T>(whim: &mut Whim, future: impl Future<Output = nearwire::Result<T>>) -> Outcome {
    let mut future = std::pin::pin!(tokio::task::coop::unconstrained(future));
    match std::future::poll_fn(|cx| future.as_mut().poll(cx).into()).await {
        std::task::Poll::Ready(result) => drop(result?),
        std::task::Poll::Pending => drop(whim.maybe(future).await.transpose()?),
    }
    Ok(())
}

pub(crate) async fn cancelled_accesses_keep_their_buffers(stage: Stage) -> Outcome {
    const SLOT: usize = 70_000;
    const SLOTS: usize = 40;
    let (near, far) = (stage.node()?, stage.node()?);
    let (client, server) = join(&near, &far).await?;
    let (all, mut whim) = (pattern::make(SLOT * SLOTS, 1), Whim::new());
    // On shared memory the first needs the target's help, and the second none.
    for memory in [PayloadMut::from(vec![0u8; all.len()]), Buffer::new(all.len())?.into()] {
        let (region, word) =
            (far.register(memory, Rights::READ | Rights::WRITE)?, far.register(vec![0u64], Rights::ALL)?);
        let (key, early) = (server.grant(&region)?, Arc::new(AtomicUsize::new(0)));
        let slots = || all.chunks(SLOT).enumerate().map(|(at, due)| (key.at(at * SLOT..(at + 1) * SLOT), due));
        let watched = |bytes: &[u8], due: &[u8]| Watched { bytes: bytes.into(), due: due.into(), early: early.clone() };
        for (slot, due) in slots() {
            start(&mut whim, client.put(Payload::from_owner(watched(due, due)), slot)).await?;
            start(&mut whim, client.atomic(word.key(), 0, Atomic::FetchAdd(1))).await?;
        }
        insist!(whim, client.flush())?;
        assert!(contents_of(&region) == all);
        assert_eq!(word.load(0)?, SLOTS as u64);

        for (slot, due) in slots() {
            start(&mut whim, client.get(slot, PayloadMut::from_owner(watched(&[0; SLOT], due)))).await?;
        }
        insist!(whim, client.flush())?;
        all_freed(early).await;
        whim.maybe(far.revoke(region)).await.transpose()?;
    }
    assert!(whim.dropped > 0);
    Ok(client.close().await?)
}

pub(crate) async fn a_dropped_receipt_frees_its_buffer_only_once_it_is_sent(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    let (bytes, early) = (pattern::make(1 << 20, 1), Arc::new(AtomicUsize::new(0)));
    // This one pauses its sender, so the next cannot leave.
    client.send(0, &bytes).await?;
    let watched = Watched { bytes: bytes.clone(), due: bytes.clone(), early: early.clone() };
    drop(client.send_owned(1, Payload::from_owner(watched)).await?);
    fill(&client, &[0; 30_000]).await?;
    assert_eq!(Arc::strong_count(&early), 2);

    for tag in 0..2 {
        assert!(server.recv().await?.is_some_and(|message| message.tag == tag && *message == *bytes));
    }
    all_freed(early).await;
    Ok(())
}

pub(crate) async fn cancelled_dials_accepts_and_closes_lose_no_caller(stage: Stage) -> Outcome {
    const ROUNDS: u64 = 10;
    let (near, far) = (stage.node()?, stage.node()?);
    let address = far.address().clone();
    let dialling = tokio::spawn(async move {
        let mut whim = Whim::new();
        for tag in 0..ROUNDS {
            let hasty = whim.maybe(near.connect(&address)).await;
            let connection = if let Some(connection) = hasty { connection? } else { near.connect(&address).await? };
            connection.send(tag, &contents(tag)).await?;
            insist!(whim, connection.close())?;
        }
        Outcome::Ok(())
    });
    let (mut heard, mut whim) = (0, Whim::new());
    while heard < ROUNDS {
        // A dial that was given up may still be accepted, and brings nothing.
        if let Ok(message @ Some(_)) = insist!(whim, far.accept())?.recv().await {
            expect(message, heard);
            heard += 1;
        }
    }
    dialling.await?
}
