//! Tests for any nearwire transport: one conformance suite between real processes, and a simulated link.
//!
//! A transport's `tests/conformance.rs` is one line:
//!
//! ```no_run
//! # fn open(config: &nearwire_core::Config) -> nearwire_core::Result<nearwire_testkit::sim::SimEndpoint> {
//! #     nearwire_testkit::sim::Network::new(0, Default::default()).open(config)
//! # }
//! nearwire_testkit::conformance!(open);
//! ```
//!
//! [`scenarios!`] runs a transport's own tests on the same [`Stage`]. [`sim`] runs the engine over a seeded, unhelpful
//! link, in one thread.

mod actor;
pub mod meter;
pub mod os;
pub mod sim;
mod stage;
#[doc(hidden)]
pub mod suite;

pub use actor::{Actor, Log, contents, step_until};
pub use nearwire_bench::{pattern, shapes};
pub use stage::{Helper, Stage};
pub use suite::names;

/// Makes a test of each named function, which takes a [`Stage`] whose endpoints come from `open`.
#[macro_export]
macro_rules! scenarios {
    ($open:path; $module:ident: $($(#[$attribute:meta])* $name:ident),+ $(,)?) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() -> $crate::suite::Result<()> {
            $module::$name(&$crate::Stage::new($open, concat!(module_path!(), "::", stringify!($name)))?)
        }
    )+};
}

/// Makes the whole conformance suite for the transport that `open` opens. It also sets the global allocator.
///
/// The tests that need minutes or many gigabytes run only with `--ignored`.
#[macro_export]
macro_rules! conformance {
    ($open:path) => {
        #[global_allocator]
        static ALLOCATOR: $crate::meter::Counting = $crate::meter::Counting;

        use $crate::suite::{access, closing, connecting, flow, hazards, messages, offers, regions, resources, waiting};

        $crate::scenarios!($open; messages:
            every_size_arrives_in_order_by_every_call,
            random_traffic_passes_the_check,
            an_endpoint_talks_to_itself,
            a_long_send_is_refused_by_name,
            a_failing_or_panicking_callback_loses_nothing,
            a_panicking_fill_sends_nothing,
            flush_waits_for_the_handler,
            counters_follow_the_traffic,
            #[ignore = "needs 10 GiB"] five_gibibytes_arrive_as_one_message,
        );
        $crate::scenarios!($open; offers:
            a_held_offer_blocks_nothing,
            refusals_reach_the_sender,
            a_short_buffer_or_another_endpoint_is_rejected,
            kept_messages_outlive_their_sender_and_can_be_forwarded,
            a_revoked_offer_completes_on_both_sides,
        );
        $crate::scenarios!($open; access:
            random_layouts_match_a_byte_by_byte_model,
            messages_and_notifications_follow_their_puts,
            atomics_from_four_processes_add_up,
            one_sided_floods_through_the_smallest_window_end,
            a_close_waits_for_one_sided_operations,
            a_pause_holds_no_put_or_get,
            an_endpoint_reaches_its_own_regions,
            #[ignore = "needs 10 GiB"] five_gibibytes_go_as_one_put_and_one_get,
        );
        $crate::scenarios!($open; regions:
            bad_operations_are_rejected_with_no_byte_moved,
            a_wrong_or_revoked_key_fails_its_connection_alone,
            revoked_memory_is_never_written_again,
            nothing_lands_after_an_abort_has_been_reported,
            a_revoke_waits_for_local_operations,
            a_killed_target_fails_every_operation,
            memory_outlives_its_endpoint,
            dropped_regions_leave_nothing_behind,
        );
        $crate::scenarios!($open; flow:
            ten_million_tiny_messages_are_held_back,
            floods_both_ways_through_the_smallest_window_end,
            pausing_one_peer_affects_no_other,
        );
        $crate::scenarios!($open; waiting:
            sleepers_miss_no_wake_up,
            an_idle_endpoint_uses_no_processor,
            the_waker_ends_a_sleep,
            an_outside_event_loop_sleeps_on_the_descriptor,
            the_descriptor_is_quiet_once_armed,
        );
        $crate::scenarios!($open; connecting:
            crossed_dials_yield_one_peer,
            crossed_dials_survive_a_shutdown,
            dialling_nobody_fails_by_name,
            a_busy_peer_is_not_dead,
            a_dialler_that_is_always_busy_gets_in,
            a_restarted_peer_gets_a_new_connection,
            a_live_address_is_not_taken,
            strangers_do_not_keep_peers_out,
            another_key_or_version_is_named,
        );
        $crate::scenarios!($open; closing:
            a_late_receiver_gets_everything_and_a_clean_close,
            past_the_limit_both_sides_fail,
            unread_messages_are_not_a_clean_close,
            a_dismissed_peer_gets_everything_and_then_a_failure,
            a_receive_that_nobody_sees_is_not_a_clean_close,
            a_reply_to_the_last_message_still_arrives,
            a_killed_peer_fails_alone,
            abort_needs_no_help,
        );
        $crate::scenarios!($open; hazards:
            returned_memory_is_never_written_again,
            a_panic_during_a_drop_frees_nothing_in_use,
            a_forked_child_can_do_no_harm,
            a_child_does_not_hide_its_parents_death,
        );
        $crate::scenarios!($open; resources:
            steady_traffic_allocates_nothing,
            a_peer_costs_under_a_mebibyte,
            connections_leave_nothing_behind,
            running_out_of_descriptors_is_named,
            running_out_of_addresses_is_named,
        );
    };
}

/// Makes the further tests for a transport between hosts. Run them with `--ignored --test-threads 1 two_hosts`, through
/// `ci/two-hosts`.
#[macro_export]
macro_rules! networking {
    ($open:path) => {
        mod two_hosts {
            use $crate::suite::networking;

            $crate::scenarios!($open; networking:
                #[ignore = "needs ci/two-hosts"] every_form_of_address_is_reached,
                #[ignore = "needs ci/two-hosts"] a_shared_or_dead_address_is_passed_over,
                #[ignore = "needs ci/two-hosts"] a_named_interface_is_obeyed,
                #[ignore = "needs ci/two-hosts"] a_busy_peer_with_full_buffers_is_not_dead,
                #[ignore = "needs ci/two-hosts"] a_cut_link_fails_in_time,
            );
        }
    };
}

/// Makes the further tests for a transport that reaches pool memory with no help from its owner.
#[macro_export]
macro_rules! unassisted {
    ($open:path) => {
        mod unassisted {
            use $crate::suite::access;

            $crate::scenarios!($open; access:
                pool_memory_needs_no_help_from_its_owner,
                a_key_that_was_not_granted_needs_help_once,
            );
        }
    };
}
