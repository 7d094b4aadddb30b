//! Each call, when nothing interrupts it.

use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use nearwire::{Atomic, Buffer, Error, MAX_SEND, Rights};
use nearwire_testkit::{contents as contents_of, names, pattern};
use nearwire_tokio::Message;
use tokio::task::JoinSet;

use crate::stage::{Outcome, Stage, contents, expect, join};

pub(crate) async fn every_size_arrives_in_order_and_buffers_come_back(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    let (replies, requests) = server.into_messages().split();
    let echo = tokio::spawn(requests.forward(replies));
    for len in [0, 1, 8, 4096, MAX_SEND, MAX_SEND + 1, (2 << 20) + 3] {
        let bytes = pattern::make(len, len as u64);
        let mut pooled = Buffer::new(len)?;
        pooled.copy_from_slice(&bytes);
        client.send(0, &bytes).await?;
        client.send_owned(1, pooled).await?;
        let receipt = client.send_owned(2, bytes.clone()).await?;
        for tag in 0..3 {
            let reply = client.recv().await?.expect("a reply");
            assert!(reply.tag == tag && *reply == *bytes, "reply {tag} of {len} bytes");
        }
        assert!(receipt.await?.expect("a Vec comes back").into_vec::<u8>().is_ok_and(|back| back == bytes));
    }
    client.close().await?;
    assert!(client.recv().await?.is_none());
    assert!(matches!(client.send(0, b"").await, Err(Error::Closed(_))));
    Ok(echo.await??)
}

pub(crate) async fn a_message_past_the_limit_is_an_error_on_both_sides(mut stage: Stage) -> Outcome {
    stage.config.max_message = 100_000;
    let (client, server) = stage.pair().await?;
    client.send(0, &[0; 100_001]).await?;
    client.send(1, &contents(1)[..]).await?;
    assert!(matches!(client.flush().await, Err(Error::Declined)));
    client.close().await?;

    let mut messages = server.into_messages();
    names(messages.try_next().await, "max_message");
    expect(messages.try_next().await?, 1);
    assert!(messages.next().await.is_none());
    Ok(())
}

pub(crate) async fn clones_share_a_connection(stage: Stage) -> Outcome {
    const TASKS: u64 = 8;
    const EACH: u64 = 50;
    let (near, far) = (stage.node()?, stage.node()?);
    let (client, server) = join(&near, &far).await?;
    assert_eq!(near.connect(far.address()).await?.peer(), client.peer());
    assert_eq!(client.peer_address(), *far.address());

    let (mut senders, mut receivers) = (JoinSet::new(), JoinSet::new());
    for task in 0..TASKS {
        let (client, server) = (client.clone(), server.clone());
        senders.spawn(async move {
            for tag in task * EACH..(task + 1) * EACH {
                client.send_owned(tag, contents(tag)).await?;
            }
            client.flush().await
        });
        receivers.spawn(server.into_messages().try_collect::<Vec<_>>());
    }
    senders.join_all().await.into_iter().collect::<Result<(), _>>()?;
    client.close().await?;
    let shares = receivers.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut all = Vec::from_iter(shares.into_iter().flatten());
    all.sort_by_key(|message| message.tag);
    assert_eq!(all.len() as u64, TASKS * EACH);
    all.into_iter().zip(0..).for_each(|(message, tag)| expect(Some(message), tag));
    Ok(())
}

pub(crate) async fn sinks_that_race_for_room_lose_nothing(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    let (mut loser, mut taken) = (client.clone().into_messages(), 0);
    std::future::poll_fn(|cx| loser.poll_ready_unpin(cx)).await?;
    while client.try_send_owned(0, vec![0u8; MAX_SEND]).is_ok() {
        taken += 1;
    }
    loser.start_send_unpin(Message::new(1, contents(1)))?;
    let rest = stream::iter(2..100).map(|tag| Ok(Message::new(tag, contents(tag))));
    let sending = tokio::spawn(rest.forward(loser));

    for _ in 0..taken {
        assert_eq!(server.recv().await?.map(|message| message.tag), Some(0));
    }
    for tag in 1..100 {
        expect(server.recv().await?, tag);
    }
    assert!(server.recv().await?.is_none());
    Ok(sending.await??)
}

pub(crate) async fn put_get_and_atomics_reach_a_region(stage: Stage) -> Outcome {
    const LEN: usize = 100_000;
    let (near, far) = (stage.node()?, stage.node()?);
    let (client, server) = join(&near, &far).await?;
    let (bytes, region) = (pattern::make(LEN, 1), far.register(Buffer::new(LEN)?, Rights::ALL)?);
    let key = server.grant(&region)?;

    assert!(client.put_and_notify(bytes.clone(), key, 9).await?.is_some_and(|back| *back == *bytes));
    assert_eq!(server.recv().await?.map(|notice| notice.tag), Some(9));
    assert!(contents_of(&region) == bytes);
    assert!(client.get(key.at(8..LEN), vec![0u8; LEN - 8]).await?.is_some_and(|got| *got == bytes[8..]));

    let local = near.register(vec![40u64, 0], Rights::NONE)?;
    assert!(client.put(local.at(0..8), key.at(0..8)).await?.is_none());
    assert_eq!(client.atomic(key, 0, Atomic::FetchAdd(2)).await?, 40);
    client.get(key.at(0..8), local.at(8..16)).await?;
    assert_eq!(local.load(8)?, 42);

    let sealed = far.register_read_only(bytes)?;
    names(client.put(vec![0u8; LEN], sealed.key()).await, "Rights::WRITE");
    names(client.get(key.at(0..LEN + 1), vec![0u8; LEN + 1]).await, "outside");
    assert!(far.revoke(region).await?.is_some_and(|memory| memory[..8] == 42u64.to_ne_bytes()));
    Ok(())
}

pub(crate) async fn a_node_talks_to_itself(stage: Stage) -> Outcome {
    let node = stage.node()?;
    let itself = node.connect(node.address()).await?;
    for tag in 0..30 {
        itself.send(tag, &contents(tag)).await?;
        expect(itself.recv().await?, tag);
    }
    Ok(itself.close().await?)
}
