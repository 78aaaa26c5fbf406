//! Models that neuralforecast saved give the forecasts that it gave.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use paxcast_models::neuralforecast::{Converted, Folder, Hints};
use paxcast_models::weights::{Tensor, Weights};
use paxcast_models::{Backend, Device, Error, Input, Model, Spec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    name: String,
    y: Vec<f32>,
    #[serde(default)]
    futr_exog: BTreeMap<String, Vec<f32>>,
    available_mask: Option<Vec<f32>>,
    expected: BTreeMap<String, Vec<f32>>,
}

impl Case {
    fn input(&self) -> Input {
        let (history, exogenous) = (self.y.clone(), self.futr_exog.clone());
        Input {
            history,
            exogenous,
            available_mask: self.available_mask.clone(),
            ..Input::default()
        }
    }
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name)
}

fn folder(name: &str) -> Folder {
    Folder::open(&fixture(name).join("model"), None).unwrap()
}

fn convert(name: &str) -> Converted {
    folder(name).convert(Hints { library_version: Some("1.7.2"), series: None }).unwrap()
}

fn cases(path: &Path) -> Vec<Case> {
    let mut file: BTreeMap<String, _> =
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    file.remove("cases").unwrap()
}

/// Every backend of this build runs the same suite.
fn backends() -> impl Iterator<Item = Backend> {
    let all = [Backend::Native, Backend::Torch(Device::Cpu), Backend::Torch(Device::Cuda)];
    all.into_iter().filter(|backend| backend.ensure_available().is_ok())
}

fn assert_matches(name: &str, converted: &Converted) {
    let spec = Spec::new("autoformer", &converted.hyperparameters).unwrap();
    Model::check(&converted.weights, &spec).unwrap();
    let models = backends().map(|backend| Model::load(&converted.weights, backend).unwrap());
    let cases = cases(&fixture(name).join("cases.json"));
    for (model, case) in models
        .collect::<Vec<_>>()
        .iter()
        .flat_map(|model| cases.iter().map(move |case| (model, case)))
    {
        let outputs = model.predict(&case.input()).unwrap();
        let tolerance = if case.y.iter().all(|y| *y == case.y[0]) { 1e-2 } else { 1e-3 };
        assert_eq!(outputs.names.len(), case.expected.len());
        for (column, values) in outputs.names.iter().zip(&outputs.columns) {
            assert_eq!(values.len(), case.expected[column].len());
            for (got, want) in values.iter().zip(&case.expected[column]) {
                let close = (got - want).abs() <= tolerance * want.abs().max(1.0);
                assert!(close, "{name} {} {column}: {got} is not {want}", case.name);
            }
        }
    }
}

#[test]
fn every_fixture_matches_the_library() {
    let entries: Vec<_> = std::fs::read_dir(fixture("neuralforecast")).unwrap().collect();
    assert_eq!(entries.len(), 24);
    for entry in entries {
        let name = format!("neuralforecast/{}", entry.unwrap().file_name().display());
        assert_matches(&name, &convert(&name));
    }
}

#[test]
fn a_meaning_that_depends_on_the_release_is_asked_for() {
    for name in ["choices/early_studentt", "choices/early_negativebinomial"] {
        let unhinted = folder(name).convert(Hints::default());
        assert!(matches!(unhinted, Err(Error::Ambiguous(m)) if m.contains("--library-version")));
        let release =
            |text| folder(name).convert(Hints { library_version: Some(text), series: None });
        assert_matches(name, &release("1.7.2").unwrap());
        assert_ne!(release("1.7.2").unwrap().weights, release("3.2.0").unwrap().weights);
    }
}

#[test]
fn saved_statistics_of_several_series_need_a_choice() {
    let name = "choices/saved_statistics";
    let convert = |library_version, series| folder(name).convert(Hints { library_version, series });
    assert!(convert(None, None).unwrap_err().to_string().contains("--library-version"));
    assert!(
        convert(Some("1.7.2"), None).unwrap_err().to_string().contains("--series (such as a, b)")
    );
    assert!(convert(Some("1.7.2"), Some("c")).is_err());
    assert_matches(name, &convert(Some("1.7.2"), Some("b")).unwrap());
    assert_matches(name, &convert(Some("1.7.2"), Some("row:1")).unwrap());
    let refitted = convert(Some("3.2.0"), None).unwrap();
    assert!(!refitted.hyperparameters.contains_key("local_scaler_stats"));
}

#[test]
fn several_models_need_a_choice() {
    let name = "choices/several_models";
    let open = |model| Folder::open(&fixture(name).join("model"), model)?.convert(Hints::default());
    assert!(matches!(open(None), Err(Error::Ambiguous(m)) if m.contains("Second_0")));
    assert_matches(name, &open(Some("first")).unwrap());
    assert!(matches!(open(Some("MLP")), Err(Error::Unsupported(m)) if m.contains("MLP")));
}

/// Rewrites the model file's header, as a save with other settings would.
fn edited(name: &str, from: &str, to: &str) -> Result<Converted, Error> {
    let mut folder = folder(name);
    let (length, rest) = folder.model.bytes.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(usize::from_le_bytes(*length));
    let (header, from) = (str::from_utf8(header).unwrap(), from.replace('"', "\\\""));
    assert!(header.contains(&from), "{from} is not in {header}");
    let header = header.replace(&from, &to.replace('"', "\\\""));
    folder.model.bytes = [&header.len().to_le_bytes(), header.as_bytes(), data].concat();
    folder.convert(Hints::default())
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    for (name, from, to, cause) in [
        ("mqloss", r#""MQLoss""#, r#""IQLoss""#, "the loss IQLoss"),
        ("distribution_normal", r#""Normal""#, r#""Tweedie""#, "the distribution Tweedie"),
        ("mqloss", r#""cat_exog_list": null"#, r#""cat_exog_list": ["a"]"#, "cat_exog_list"),
        ("mqloss", r#""hidden_size": 16"#, r#""hidden_size": 32"#, "has shape [16, 1, 3]"),
        ("mqloss", r#""encoder_layers": 2"#, r#""encoder_layers": 1"#, "is unexpected"),
        ("mqloss", r#""encoder_layers": 2"#, r#""encoder_layers": 3"#, "is missing"),
        ("mqloss", r#""h": 10"#, r#""h": 4000000000"#, "h is 4000000000"),
        ("mqloss", r#""factor": 3"#, r#""factor": 30"#, "factor 30"),
        ("mqloss", r#"_window": 25"#, r#"_window": 24"#, "must be odd"),
        ("mqloss", r#""gelu""#, r#""swish""#, "activation: unknown variant `swish`"),
    ] {
        let error = edited(&format!("neuralforecast/{name}"), from, to).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn weights_that_are_not_finite_or_that_overflow_are_refused() {
    let converted = convert("neuralforecast/defaults_small");
    for (value, cause) in [(f32::NAN, "non-finite"), (1e30, "trial run")] {
        let mut weights = Weights::read(&converted.weights).unwrap();
        let name = "enc_embedding.value_embedding.tokenConv.weight";
        let Tensor { shape, .. } = weights.tensors[name].clone();
        weights.tensors.insert(name.into(), Tensor::new(shape.clone(), &vec![value; shape[0] * 3]));
        let error = Model::check(&weights.write().unwrap(), &weights.spec).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    /// Scaling a history by one part in a million rounds every score differently. If rounding
    /// chose among tied lags, the forecast would jump.
    #[test]
    fn thin_series_are_stable_and_the_backends_agree(
        name in prop::sample::select(&["defaults_small", "odd_lengths", "long_horizon"][..]),
        history in prop::collection::vec(prop_oneof![14 => Just(0f32), 1 => Just(1f32)], 1..40),
    ) {
        let weights = convert(&format!("neuralforecast/{name}")).weights;
        let forecast = |backend, factor: f32| {
            let input = Input { history: history.iter().map(|value| value * factor).collect(), ..Input::default() };
            Model::load(&weights, backend).unwrap().predict(&input).unwrap().columns.concat()
        };
        for backend in backends() {
            for (plain, nudged) in forecast(Backend::Native, 1.0).into_iter().zip(forecast(backend, 1.000_001)) {
                prop_assert!((plain - nudged).abs() < 1e-2, "{plain} became {nudged} on {backend:?}");
            }
        }
    }

    #[test]
    fn damaged_files_never_panic(
        name in prop::sample::select(&["neuralforecast/mqloss", "neuralforecast/legacy_1_7_2_mqloss", "choices/saved_statistics"][..]),
        in_model: bool,
        edits in prop::collection::vec((0..9000usize, any::<u8>()), 1..4),
    ) {
        let mut folder = folder(name);
        let file = if in_model { &mut folder.model } else { &mut folder.companions[0] };
        for (position, byte) in edits {
            let length = file.bytes.len();
            file.bytes[position % length] = byte;
        }
        if let Ok(converted) = folder.convert(Hints { library_version: Some("1.7.2"), series: Some("b") }) {
            prop_assert!(Model::load(&converted.weights, Backend::Native).is_ok());
        }
    }
}
