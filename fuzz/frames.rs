//! Feeds the parsers of records and of the engine's frames any bytes, cut anywhere.

#![no_main]

use nearwire_engine::relay::record::{Item, Parser};

libfuzzer_sys::fuzz_target!(|runs: Vec<&[u8]>| {
    nearwire_engine::parse_frames(runs.iter().copied());
    let (mut parser, mut stream) = (Parser::default(), Vec::new());
    for mut run in runs {
        while !run.is_empty() {
            let Ok((len, item)) = parser.next(run) else { return };
            assert!(len > 0);
            stream.extend(run.split_off(..len).filter(|_| matches!(item, Item::Stream)));
        }
    }
    nearwire_engine::parse_frames(stream.into_iter());
});
