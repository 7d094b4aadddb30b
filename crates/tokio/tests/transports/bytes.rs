//! Connections as byte streams, and a protocol crate on them.

use std::io::ErrorKind;

use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use nearwire::Bytes;
use nearwire_testkit::{names, pattern};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use crate::stage::{Outcome, Stage};

pub(crate) async fn hyper_exchanges_a_large_body(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    let [client, server] = [client.into_byte_stream()?, server.into_byte_stream()?].map(TokioIo::new);
    // The reply streams out while the request streams in, so both directions push back at once.
    let echo = service_fn(|request: Request<Incoming>| async { hyper::Result::Ok(Response::new(request.into_body())) });
    let serving = tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(server, echo));
    let (mut requests, connection) = hyper::client::conn::http1::handshake(client).await?;
    let asking = tokio::spawn(connection);

    for len in [5, (32 << 20) + 1, 0] {
        let body = Bytes::from(pattern::make(len, 1));
        requests.ready().await?;
        let response = requests.send_request(Request::post("/echo").body(Full::new(body.clone()))?).await?;
        assert!(response.status().is_success());
        assert!(response.collect().await?.to_bytes() == body);
    }
    drop(requests);
    Ok(asking.await?.and(serving.await?)?)
}

pub(crate) async fn one_direction_shuts_down_alone(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    let watcher = client.clone();
    let (mut client, mut server) = (client.into_byte_stream()?, server.into_byte_stream()?);
    client.write_all(b"one\ntw").await?;
    assert_eq!(client.write(b"").await?, 0);
    client.write_all(b"o").await?;
    client.shutdown().await?;
    assert_eq!(client.write(b"three").await.map_err(|error| error.kind()), Err(ErrorKind::BrokenPipe));

    let (mut first, mut rest, mut reply) = (String::new(), String::new(), String::new());
    server.read_line(&mut first).await?;
    server.read_to_string(&mut rest).await?;
    assert_eq!((&first[..], &rest[..]), ("one\n", "two"));
    server.write_all(b"still open").await?;
    drop(server);
    client.read_to_string(&mut reply).await?;
    assert_eq!(reply, "still open");
    Ok(watcher.close().await?)
}

pub(crate) async fn a_failure_is_no_end_of_file(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    client.send(0, b"part").await?;
    client.flush().await?;
    client.abort();
    let mut read = Vec::new();
    let outcome = server.into_byte_stream()?.read_to_end(&mut read).await;
    assert_eq!((&read[..], outcome.map_err(|error| error.kind())), (&b"part"[..], Err(ErrorKind::ConnectionReset)));
    Ok(())
}

pub(crate) async fn a_second_byte_stream_is_refused(stage: Stage) -> Outcome {
    let (client, _server) = stage.pair().await?;
    let _first = client.clone().into_byte_stream()?;
    names(client.into_byte_stream(), "byte stream already");
    Ok(())
}

pub(crate) async fn a_shutdown_waits_for_a_late_reader(stage: Stage) -> Outcome {
    let (client, server) = stage.pair().await?;
    let (mut writer, mut all) = (client.clone().into_byte_stream()?, Vec::new());
    writer.write_all(&[7; 300_000]).await?;
    let writing = async {
        writer.shutdown().await?;
        // As the end of its process would.
        client.abort();
        Outcome::Ok(())
    };
    let reading = async {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        Ok(server.into_byte_stream()?.read_to_end(&mut all).await?)
    };
    tokio::try_join!(writing, reading)?;
    assert!(all == [7; 300_000]);
    Ok(())
}
