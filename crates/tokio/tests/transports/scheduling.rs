//! A node among the other tasks of its runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use nearwire::Counter;
use nearwire_testkit::meter;
use nearwire_tokio::Connection;
use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::stage::{Outcome, PATIENCE, Stage, contents, expect, fill, join};

fn echo(connection: Connection) {
    let (replies, requests) = connection.into_messages().split();
    tokio::spawn(requests.forward(replies));
}

async fn round_trips(connection: &Connection, count: u64) -> Outcome {
    for tag in 0..count {
        connection.send(tag, &contents(tag)).await?;
        expect(connection.recv().await?, tag);
    }
    Ok(())
}

/// Runs `work` on a runtime of the current kind, but with one thread for all its tasks.
async fn on_one_thread(work: impl Future<Output = Outcome> + Send + 'static) -> Outcome {
    let mut builder = match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let run = move || builder.worker_threads(1).enable_all().build()?.block_on(async { tokio::spawn(work).await? });
    spawn_blocking(run).await?
}

pub(crate) async fn an_idle_node_uses_no_processor_time(stage: Stage) -> Outcome {
    const REST: Duration = Duration::from_millis(300);
    on_one_thread(async move {
        let (near, far) = (stage.node()?, stage.node()?);
        let ((client, server), (held, _unread)) = (join(&near, &far).await?, join(&stage.node()?, &far).await?);
        echo(server);
        round_trips(&client, 20).await?;
        fill(&held, &[0; 30_000]).await?;

        // Each kind of future waits. A loaded machine may still be finishing the sends in the first rest or two.
        for rests in 1.. {
            let before = meter::processor_time();
            let _ =
                timeout(REST, async { tokio::join!(client.recv(), far.accept(), held.flush(), held.ready()) }).await;
            let used = meter::processor_time() - before;
            if used < REST / 100 {
                break;
            }
            assert!(rests < 10, "it used {used:?} in {REST:?}");
        }
        held.abort();
        round_trips(&client, 1).await?;
        Ok(client.close().await?)
    })
    .await
}

pub(crate) async fn a_busy_connection_starves_no_task(mut stage: Stage) -> Outcome {
    let source = stage.node()?;
    // So wide that sending, too, need not wait for long.
    stage.config.window = 16 << 20;
    let flooded = stage.clone();
    on_one_thread(async move {
        let (near, far) = (flooded.node()?, flooded.node()?);
        let ((client, server), (flood, sink)) = (join(&near, &far).await?, join(&source, &far).await?);
        for end in [flood.clone(), sink.clone()] {
            let reader = end.clone();
            tokio::spawn(async move { while end.send(0, &[0; 8]).await.is_ok() {} });
            tokio::spawn(async move { while let Ok(Some(_)) = reader.recv().await {} });
        }
        // Nor does a loop on a call that is always ready.
        let (spent, _) = stage.pair().await?;
        let spinning = tokio::spawn(async move { while spent.recv().await.is_ok() {} });

        echo(server);
        for _ in 0..5 {
            sleep(Duration::from_millis(1)).await;
            round_trips(&client, 2).await?;
        }
        assert!(!spinning.is_finished() && flood.ready().await.is_ok(), "the others are still busy");
        spinning.abort();
        sink.abort();
        Ok(client.close().await?)
    })
    .await
}

pub(crate) async fn a_worker_that_computes_holds_up_no_connection(stage: Stage) -> Outcome {
    let scenario = async move {
        let far = stage.node()?;
        let ((client, server), (boss, worker)) = (join(&stage.node()?, &far).await?, join(&stage.node()?, &far).await?);
        echo(server);
        for _ in 0..10 {
            let (is_over, worker) = (Arc::new(AtomicBool::new(false)), worker.clone());
            let (flag, (waits, waiting), (starts, started)) = (is_over.clone(), oneshot::channel(), oneshot::channel());
            // It is woken on the worker that has just turned the endpoint, and keeps that from then on.
            let computing = tokio::spawn(async move {
                let _ = waits.send(());
                let order = worker.recv().await;
                let (_, start) = (starts.send(()), Instant::now());
                while !flag.load(Ordering::Relaxed) && start.elapsed() < PATIENCE / 2 {}
                order.is_ok() && flag.load(Ordering::Relaxed)
            });
            waiting.await?;
            boss.send(0, b"").await?;
            started.await?;
            round_trips(&client, 5).await?;
            is_over.store(true, Ordering::Relaxed);
            assert!(computing.await?, "the round trips waited for the task that computed");
        }
        // A ring's receives would have waited for the worker that started them, if only for a tick.
        assert_eq!(far.stats().total(Counter::RingCompletions), 0);
        Ok(client.close().await.and(boss.close().await)?)
    };
    spawn_blocking(|| Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(scenario)).await?
}
