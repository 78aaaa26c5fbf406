//! Weights, Prophet's JSON and neuralforecast's files, pickled or not.

#![no_main]

use paxcast_models::neuralforecast::{File, Folder, Hints};
use paxcast_models::prophet::Saved;
use paxcast_models::{Backend, Model};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (Model::load(bytes, Backend::default()), Saved::read(bytes));
    let file = |name: &str| File { name: name.into(), bytes: bytes.into() };
    for (model, configuration) in
        [("a.ckpt", "configuration.pkl"), ("a.safetensors", "configuration.json")]
    {
        for companions in [vec![], vec![file(configuration)]] {
            let _ =
                Folder { model: file(model), companions, dataset: None }.convert(Hints::default());
        }
    }
});
