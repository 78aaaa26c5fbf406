//! Open Inference requests, with binary tensors after the JSON.

#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let json_bytes = body.iter().rposition(|byte| *byte == b'}').map_or(0, |last| last + 1);
    let _ = paxcast_serving::http::InferRequest::read(body, json_bytes);
});
