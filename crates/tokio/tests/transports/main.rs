//! Every scenario on every transport. Those for verbs need a device: `ci/verbs` runs them.

mod bytes;
mod cancelling;
mod closing;
mod flow;
mod messages;
mod scheduling;
mod stage;

macro_rules! on_every_transport {
    ($($module:ident: $($name:ident),+;)+) => {
        on_every_transport!(@each [$($($module::$name)+)+] shm, tcp, udp, #[ignore = "needs an RDMA device"] verbs);
    };
    (@each $all:tt $($(#[$attribute:meta])? $transport:ident),+) => {$(
        mod $transport {
            on_every_transport!(@one $transport [$(#[$attribute])?] $all);
        }
    )+};
    (@one $transport:ident $attributes:tt [$($module:ident::$name:ident)+]) => {
        $(on_every_transport!(@test $transport $attributes $module $name);)+
    };
    (@test $transport:ident [$($attribute:tt)*] $module:ident $name:ident) => {
        #[test]
        $($attribute)*
        fn $name() -> crate::stage::Outcome {
            crate::stage::run(stringify!($transport), crate::$module::$name)
        }
    };
}

on_every_transport! {
    messages:
        every_size_arrives_in_order_and_buffers_come_back,
        a_message_past_the_limit_is_an_error_on_both_sides,
        clones_share_a_connection,
        sinks_that_race_for_room_lose_nothing,
        put_get_and_atomics_reach_a_region,
        a_node_talks_to_itself;
    cancelling:
        cancelled_sends_and_receives_lose_nothing,
        cancelled_sinks_and_streams_lose_nothing,
        cancelled_reads_and_writes_lose_nothing,
        cancelled_accesses_keep_their_buffers,
        cancelled_dials_accepts_and_closes_lose_no_caller,
        a_dropped_receipt_frees_its_buffer_only_once_it_is_sent;
    flow:
        a_slow_consumer_holds_back_only_its_own_sender,
        a_sink_that_is_dropped_with_a_message_fails_the_connection,
        no_sender_takes_all_the_room;
    bytes:
        hyper_exchanges_a_large_body,
        one_direction_shuts_down_alone,
        a_shutdown_waits_for_a_late_reader,
        a_failure_is_no_end_of_file,
        a_second_byte_stream_is_refused;
    closing:
        a_dial_that_fails_names_the_address,
        an_abort_ends_every_future,
        dropping_the_handles_delivers_and_closes,
        a_message_that_is_dropped_unread_fails_its_sender,
        a_sender_that_does_not_read_hears_of_dropped_messages_too,
        a_caller_that_is_never_accepted_sees_a_failure,
        a_stream_that_is_dropped_half_read_fails_its_writer,
        a_dropped_dial_leaves_a_crossing_caller_to_be_accepted,
        a_receipt_outlasts_the_last_handle,
        a_dropped_connection_can_be_dialled_anew,
        shutdown_closes_all_and_frees_the_address,
        shutdown_gives_up_on_a_peer_that_does_not_read,
        a_flood_during_a_close_is_cut_off,
        the_end_of_a_runtime_delivers_and_fails_what_is_left;
    scheduling:
        an_idle_node_uses_no_processor_time,
        a_busy_connection_starves_no_task,
        a_worker_that_computes_holds_up_no_connection;
}

#[test]
fn a_node_needs_a_runtime() -> stage::Outcome {
    let endpoint = nearwire::open(&stage::Stage::new("shm")?.config)?;
    nearwire_testkit::names(nearwire_tokio::Node::new(endpoint), "runtime");
    Ok(())
}

#[tokio::test]
async fn callers_past_the_backlog_are_turned_away() -> stage::Outcome {
    let stage = stage::Stage::new("shm")?;
    let (client, server) = (stage.node()?, stage.node()?);
    let call = async || client.connect(server.address()).await?.close().await;
    for _ in 0..4096 {
        call().await?;
    }
    nearwire_testkit::names(call().await, "aborted");
    server.accept().await?;
    Ok(call().await?)
}
