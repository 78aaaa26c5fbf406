//! Keys, ids, digests and dates as users write them.

#![no_main]

use paxcast_api::*;

/// What is accepted must mean the same when it is written out and read again.
fn round_trip<T: std::str::FromStr + ToString>(text: &str) {
    if let Ok(written) = text.parse::<T>().map(|value| value.to_string()) {
        assert_eq!(written.parse::<T>().ok().map(|value| value.to_string()), Some(written));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<Key>(text);
    round_trip::<Scope>(text);
    round_trip::<VersionId>(text);
    round_trip::<ReleaseId>(text);
    round_trip::<Digest>(text);
    round_trip::<DateRange>(text);
    let _ = (text.parse::<Time>(), text.parse::<Shard>());
});
