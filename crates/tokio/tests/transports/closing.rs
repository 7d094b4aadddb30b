//! Every way for a connection or a node to end.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use nearwire::{Bytes, Error, MAX_SEND, Place};
use nearwire_testkit::names;
use tokio::io::AsyncReadExt;
use tokio::runtime::Builder;

use crate::stage::{Outcome, PATIENCE, Stage, contents, expect, join};

pub(crate) async fn a_dial_that_fails_names_the_address(stage: Stage) -> Outcome {
    // It has another key.
    let stranger = Stage::new(stage.config.transport.as_deref().unwrap_or_default())?.node()?;
    names(stage.node()?.connect(stranger.address()).await, &stranger.address().to_string());
    names(stage.node()?.connect(&"pigeon://loft".parse()?).await, "pigeon");
    Ok(())
}

pub(crate) async fn an_abort_ends_every_future(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    client.send(0, &[0; 1 << 20]).await?;
    let receipt = client.send_owned(1, vec![0u8; 1 << 20]).await?;
    let sending = async {
        loop {
            if let Err(error) = client.send(2, &[0; MAX_SEND]).await {
                break error;
            }
        }
    };
    let aborting = async {
        tokio::time::sleep(Duration::from_millis(20)).await;
        server.abort();
    };
    let (receipt, sent, flushed, received, ()) =
        tokio::join!(receipt, sending, client.flush(), client.recv(), aborting);
    for result in [receipt.map(drop), Err(sent), flushed, received.map(drop), client.close().await] {
        names(result, "aborted");
    }
    let rest = client.into_messages().collect::<Vec<_>>().await;
    assert!(matches!(rest[..], [Err(_)]), "a stream ends after its error");
    Ok(())
}

pub(crate) async fn dropping_the_handles_delivers_and_closes(stage: Stage) -> Outcome {
    let (lasting, server) = (stage.node()?, stage.node()?);
    for node in [lasting.clone(), stage.node()?] {
        let address = server.address().clone();
        let sending = tokio::spawn(async move {
            let client = node.connect(&address).await?;
            drop(node);
            for tag in 0..100 {
                client.send(tag, &contents(tag)).await?;
            }
            Outcome::Ok(())
        });
        let caller = server.accept().await?;
        for tag in 0..100 {
            expect(caller.recv().await?, tag);
        }
        assert!(caller.recv().await?.is_none());
        sending.await??;
    }
    Ok(())
}

pub(crate) async fn a_message_that_is_dropped_unread_fails_its_sender(stage: Stage) -> Outcome {
    let (near, lasting) = (stage.node()?, stage.node()?);
    for far in [lasting.clone(), stage.node()?] {
        let (client, server) = join(&near, &far).await?;
        client.send(0, b"unread").await?;
        client.flush().await?;
        server.send(1, &contents(1)).await?;
        drop((far, server));
        expect(client.recv().await?, 1);
        names(client.recv().await, "unread");
    }
    Ok(())
}

pub(crate) async fn a_sender_that_does_not_read_hears_of_dropped_messages_too(stage: Stage) -> Outcome {
    let far = stage.node()?;
    let (client, server) = join(&stage.node()?, &far).await?;
    // The client is paused by the first, and so never comes to the close.
    for tag in 0..2 {
        server.send(tag, &[0; 1 << 20]).await?;
    }
    drop(server);
    client.send(0, b"unread").await?;
    names(client.flush().await, "unread");
    Ok(())
}

pub(crate) async fn a_caller_that_is_never_accepted_sees_a_failure(stage: Stage) -> Outcome {
    let server = stage.node()?;
    let client = stage.node()?.connect(server.address()).await?;
    client.send(0, b"unread").await?;
    client.flush().await?;
    server.shutdown(PATIENCE).await?;
    names(client.close().await, "unread");
    Ok(())
}

pub(crate) async fn a_stream_that_is_dropped_half_read_fails_its_writer(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    client.send(0, b"two").await?;
    server.into_byte_stream()?.read_u8().await?;
    names(client.recv().await, "unread");
    Ok(())
}

pub(crate) async fn a_dropped_dial_leaves_a_crossing_caller_to_be_accepted(stage: Stage) -> Outcome {
    let (near, far) = (stage.node()?, stage.node()?);
    let mut dial = Box::pin(near.connect(far.address()));
    // It may be over already, if the driver has a worker of its own.
    let None = dial.as_mut().now_or_never() else {
        return Box::pin(a_dropped_dial_leaves_a_crossing_caller_to_be_accepted(stage.clone())).await;
    };
    let caller = far.connect(near.address()).await?;
    caller.send(1, &contents(1)).await?;
    caller.flush().await?;
    drop(dial);
    expect(near.accept().await?.recv().await?, 1);
    Ok(())
}

pub(crate) async fn a_receipt_outlasts_the_last_handle(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    let receipt = client.send_owned(0, vec![0u8; 1 << 20]).await?;
    drop(client);
    assert!(receipt.await?.is_some() && server.recv().await?.is_some());
    Ok(())
}

pub(crate) async fn a_dropped_connection_can_be_dialled_anew(stage: Stage) -> Outcome {
    let (near, far) = (stage.node()?, stage.node()?);
    let mut callers = Vec::new();
    for tag in 0..5 {
        let (client, server) = join(&near, &far).await?;
        client.send(tag, &contents(tag)).await?;
        callers.push(server);
    }
    for (caller, tag) in callers.into_iter().zip(0..) {
        expect(caller.recv().await?, tag);
        assert!(caller.recv().await?.is_none());
    }
    Ok(())
}

pub(crate) async fn shutdown_closes_all_and_frees_the_address(mut stage: Stage) -> Outcome {
    let dialler = stage.node()?;
    if let Place::Net(_) = dialler.address().place() {
        // The kernel may give a free port to any other test, but those use another host.
        let host = Ipv4Addr::new(127, 1, fastrand::u8(..), fastrand::u8(1..255));
        stage.config.place = Some(Place::Net(vec![(host, 0).into()]));
    }
    let server = stage.node()?;
    let (client, caller) = join(&dialler, &server).await?;
    let (address, other) = (server.address().clone(), server.clone());
    client.send(1, &contents(1)).await?;
    caller.send(2, &contents(2)).await?;

    let (accepted, verdict) = tokio::join!(other.accept(), server.shutdown(PATIENCE));
    verdict?;
    names(accepted, "shut down");
    names(other.connect(&address).await, "shut down");
    for (end, tag) in [(caller, 1), (client, 2)] {
        expect(end.recv().await?, tag);
        assert!(end.recv().await?.is_none());
    }
    stage.config.place = Some(address.place().clone());
    assert_eq!(*stage.node()?.address(), address);
    Ok(())
}

pub(crate) async fn shutdown_gives_up_on_a_peer_that_does_not_read(stage: Stage) -> Outcome {
    let node = stage.node()?;
    let (client, _server) = join(&node, &stage.node()?).await?;
    for tag in 0..2 {
        client.send(tag, &[0; 1 << 20]).await?;
    }
    assert!(matches!(node.shutdown(Duration::from_millis(50)).await, Err(Error::TimedOut(_))));
    assert!(matches!(client.flush().await, Err(Error::TimedOut(_))));
    Ok(())
}

pub(crate) async fn a_flood_during_a_close_is_cut_off(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    // The server is paused by this, and so never comes to the close.
    client.send(0, &[0; 1 << 20]).await?;
    client.flush().await?;
    let (bytes, mut sent) = (Bytes::from(vec![0; 1 << 20]), 0);
    let flooding = async {
        while sent < 100 && server.send_owned(0, bytes.clone()).await.is_ok() {
            sent += 1;
        }
    };
    let (closed, ()) = tokio::join!(client.close(), flooding);
    names(closed, "receive while it closes");
    assert!(sent < 100, "{sent} MiB were accepted");
    Ok(())
}

pub(crate) async fn the_end_of_a_runtime_delivers_and_fails_what_is_left(stage: Stage) -> Outcome {
    let server = stage.node()?;
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let (stage, address) = (stage.clone(), server.address().clone());
        let program = tokio::task::spawn_blocking(move || {
            builder.enable_all().build()?.block_on(async {
                let client = stage.node()?.connect(&address).await?;
                client.send(1, &contents(1)).await?;
                Outcome::Ok(client)
            })
        });
        let (caller, orphan) = (server.accept().await?, program.await??);
        expect(caller.recv().await?, 1);
        assert!(caller.recv().await?.is_none());
        names(orphan.recv().await, "runtime");
        names(orphan.send(0, b"").await, "runtime");
    }
    Ok(())
}
