//! Back-pressure.

use std::future::poll_fn;

use futures_util::SinkExt;
use nearwire::MAX_SEND;
use nearwire_testkit::names;
use nearwire_tokio::Message;

use crate::stage::{Outcome, Stage, contents, expect, fill, join};

pub(crate) async fn a_slow_consumer_holds_back_only_its_own_sender(stage: Stage) -> Outcome {
    let server = stage.node()?;
    let (held, slow) = join(&stage.node()?, &server).await?;
    let (free, fast) = join(&stage.node()?, &server).await?;
    // An inbox, a window, and for large messages those in flight.
    for (len, most) in [(0, 40_000), (1000, 600), (1 << 20, 9)] {
        let sent = fill(&held, &vec![7; len]).await?;
        assert!((1..=most).contains(&sent), "{sent} messages of {len} bytes were accepted");
        for tag in 0..50 {
            free.send(tag, &contents(tag)).await?;
            expect(fast.recv().await?, tag);
        }
        for tag in 0..sent {
            assert!(slow.recv().await?.is_some_and(|message| (message.tag, message.len()) == (tag, len)));
        }
        held.flush().await?;
    }
    Ok(())
}

pub(crate) async fn no_sender_takes_all_the_room(mut stage: Stage) -> Outcome {
    // Each message takes all that there is.
    stage.config.window = MAX_SEND / 2;
    let (client, server) = stage.pair().await?;
    for tag in 0..4 {
        let client = client.clone();
        tokio::spawn(async move { while client.send(tag, &[0; MAX_SEND]).await.is_ok() {} });
    }
    let (mut counts, mut total) = ([0; 4], 0);
    while counts.iter().any(|&count| count < 5) {
        counts[server.recv().await?.expect("the senders go on").tag as usize] += 1;
        total += 1;
        assert!(total < 5000, "the senders' shares are {counts:?}");
    }
    server.abort();
    Ok(())
}

pub(crate) async fn a_sink_that_is_dropped_with_a_message_fails_the_connection(stage: Stage) -> Outcome {
    let (client, _server) = stage.pair().await?;
    let mut sink = client.clone().into_messages();
    poll_fn(|cx| sink.poll_ready_unpin(cx)).await?;
    // The first pauses the peer, and the second is all that may be in flight.
    client.send(0, &[0; 1 << 20]).await?;
    client.send_owned(1, vec![0u8; 8 << 20]).await?;
    sink.start_send_unpin(Message::new(2, vec![0u8]))?;
    drop(sink);
    names(client.recv().await, "flush it first");
    Ok(())
}
