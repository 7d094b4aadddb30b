//! Reading, resetting and printing counters.

use nearwire_core::stats::Path;
use nearwire_core::{Class, Counter, Reading, Stats, Support, Transport};

const MINE: Transport = Transport::local("mine");

#[test]
fn support_tells_three_cases_apart() {
    let stats = Stats::default();
    stats.register(MINE, &[Counter::SingleCopyBytes]);
    assert_eq!(stats.support(MINE, Class::Collective, Counter::SentBytes), Support::Supported);
    assert_eq!(stats.support(MINE, Class::Collective, Counter::ZeroCopyBytes), Support::Unsupported);
    assert_eq!(stats.support(Transport::SHM, Class::Collective, Counter::SentBytes), Support::Unsupported);
    assert_eq!(stats.support(MINE, Class::Collective, Counter::SystemCalls), Support::Undefined);
}

#[test]
fn printing_can_reset_and_resets_count_generations() {
    let stats = Stats::default();
    let counters = stats.register(MINE, &[]);
    counters.sent(Class::Collective, Path::Inline, 5);
    counters.sent(Class::Collective, Path::Copied, 7);

    let mut text = Vec::new();
    stats.print_and_reset("> ", &mut text).unwrap();
    let lines: Vec<Vec<_>> =
        str::from_utf8(&text).unwrap().lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        lines[..2],
        [[">", "mine", "collective", "sent-messages", "2"], [">", "mine", "collective", "sent-bytes", "12"]]
    );
    assert_eq!(lines.len(), 6);

    counters.sent(Class::Collective, Path::Inline, 1);
    assert_eq!(stats.get(MINE, Class::Collective, Counter::SentBytes), Reading { value: 1, generation: 1 });
    stats.reset_all();
    assert_eq!(stats.get(MINE, Class::Collective, Counter::SentBytes), Reading { value: 0, generation: 2 });
}
