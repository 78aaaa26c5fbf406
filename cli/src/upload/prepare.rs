//! Reads one model's files into a version.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use paxcast_api::client::{Content, Upload};
use paxcast_api::*;
use paxcast_models::neuralforecast::{Folder, Hints, dataset_content};
use paxcast_models::prophet::Saved;
use paxcast_models::{Model, Spec};
use quick_cache::sync::Cache;
use serde_json::Value;

use crate::output::note;

/// What is said of every model that one command publishes.
#[derive(Clone, Default, clap::Args)]
pub struct Describe {
    /// autoformer, prophet, or external for any other files [default: prophet for a .json file, or else autoformer]
    #[arg(long)]
    pub family: Option<Family>,
    /// Data behind the model: train, validation or test, then a file. May be repeated
    #[arg(long, value_name = "ROLE=FILE", value_parser = pair::<DatasetRole, PathBuf>)]
    pub dataset: Vec<(DatasetRole, PathBuf)>,
    /// Record the datasets' hashes without storing their bytes
    #[arg(long)]
    pub hash_only: bool,
    /// The series that the model was trained on: curve, profile or daily. Runs need it
    #[arg(long, value_name = "KIND")]
    pub input: Option<InputKind>,
    /// The last date of data that the model saw
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    pub cutoff: Option<Date>,
    /// The release of the library that saved the model, such as 1.7.2
    #[arg(long, value_name = "VERSION")]
    pub library_version: Option<String>,
    /// The revision of the code that trained the model
    #[arg(long, value_name = "REVISION")]
    pub code_revision: Option<String>,
    /// Which model to take from a folder that holds several
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Whose saved scaler statistics to use, where a folder holds several series'
    #[arg(long, value_name = "UNIQUE_ID")]
    pub series: Option<String>,
    /// A hyperparameter of an external model. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair::<String, String>)]
    pub param: Vec<(String, String)>,
    #[command(flatten)]
    pub labels: Labels,
}

#[derive(Clone, Default, clap::Args)]
pub struct Labels {
    /// A tag. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair::<String, String>)]
    pub tag: Vec<(String, String)>,
    /// A score. May be repeated
    #[arg(long, value_name = "KEY=NUMBER", value_parser = pair::<String, serde_json::Number>)]
    pub metric: Vec<(String, serde_json::Number)>,
    /// Free text to keep beside the version
    #[arg(long)]
    pub note: Option<String>,
}

impl Labels {
    pub fn edit(&self) -> Annotate {
        Annotate {
            tags: self
                .tag
                .iter()
                .map(|(name, value)| (name.clone(), Some(value.clone())))
                .collect(),
            metrics: self
                .metric
                .iter()
                .map(|(name, value)| (name.clone(), value.as_f64()))
                .collect(),
            note: self.note.clone(),
        }
    }
}

pub fn pair<K, V>(text: &str) -> Result<(K, V)>
where
    K: std::str::FromStr<Err: std::fmt::Display>,
    V: std::str::FromStr<Err: std::fmt::Display>,
{
    let (key, value) = text.split_once('=').context("it needs an = between its two parts")?;
    Ok((key.parse().map_err(|e| anyhow!("{e}"))?, value.parse().map_err(|e| anyhow!("{e}"))?))
}

pub struct Preparer {
    describe: Describe,
    /// Each dataset is hashed once, however many models name it.
    hashes: Cache<PathBuf, (Digest, u64)>,
    /// Whether to run each model here, as the server will.
    always_try_out: bool,
}

impl Preparer {
    pub fn new(describe: Describe, always_try_out: bool) -> Result<Self> {
        let is_external = describe.family == Some(Family::External);
        ensure!(
            is_external || describe.param.is_empty(),
            "--param is for --family external; other models carry their own"
        );
        ensure!(
            is_external
                || matches!(describe.family, None | Some(Family::Autoformer | Family::Prophet)),
            "only autoformer, prophet and external models are published from files"
        );
        let preparer = Self { describe, hashes: Cache::new(1 << 16), always_try_out };
        // A mistyped path should stop the command, not fail each model.
        for (_, path) in &preparer.describe.dataset {
            preparer.hash_once(path)?;
        }
        Ok(preparer)
    }

    fn hash_once(&self, path: &Path) -> Result<(Digest, u64)> {
        self.hashes.get_or_insert_with(path, || hash(path))
    }

    /// The model's paths are relative to `root`.
    pub fn prepare(&self, root: &Path, model: &super::Listed) -> Result<Upload> {
        let (describe, scope, path) = (&self.describe, model.scope, &root.join(&model.path));
        let mut annotations = describe.labels.edit();
        annotations.tags.extend(model.tags.clone());
        annotations.metrics.extend(model.metrics.clone());
        let manifest = Manifest {
            family: describe.family.unwrap_or(
                if is_json(path) && path.is_file() && !path.ends_with("configuration.json") {
                    Family::Prophet
                } else {
                    Family::Autoformer
                },
            ),
            hyperparameters: Default::default(),
            weights: None,
            input_kind: describe.input,
            datasets: Vec::new(),
            cutoff: model.cutoff.or(describe.cutoff),
            code_revision: describe.code_revision.clone(),
            library_version: describe.library_version.clone(),
            sources: Vec::new(),
        };
        let version = NewVersion { scope, manifest, annotations, hash_only: describe.hash_only };
        let mut upload = Upload { version, contents: Default::default() };
        let own = model.datasets.iter().map(|(role, path)| (*role, root.join(path)));
        for (role, path) in describe.dataset.iter().cloned().chain(own) {
            let (dataset, content) = dataset(role, &path, self.hash_once(&path)?);
            upload.add_dataset(dataset, content);
        }
        match upload.version.manifest.family {
            Family::External => self.add_files(&mut upload, path)?,
            Family::Prophet => add_prophet(&mut upload, path)?,
            _ => self.add_autoformer(&mut upload, path, model.series.as_deref())?,
        }
        Ok(upload)
    }

    fn add_autoformer(
        &self,
        upload: &mut Upload,
        path: &Path,
        own_series: Option<&str>,
    ) -> Result<()> {
        let Describe { model, library_version, series, .. } = &self.describe;
        let folder = Folder::open(path, model.as_deref()).map_err(refused)?;
        let hints = Hints {
            library_version: library_version.as_deref(),
            series: own_series.or(series.as_deref()),
        };
        let converted = folder.convert(hints).map_err(refused)?;
        let mut sources: Vec<_> = (folder.companions.iter().chain([&folder.model]))
            .map(|file| SourceFile {
                name: file.name.clone(),
                digest: Digest::of(&file.bytes),
                size: file.bytes.len() as u64,
            })
            .collect();
        if let Some(path) = &folder.dataset {
            let (mut used, content) = dataset(DatasetRole::Train, path, hash(path)?);
            if used.name.ends_with(".safetensors") && used.size < 1 << 30 {
                let data = dataset_content(&std::fs::read(path)?)
                    .map_err(refused)
                    .context(used.name.clone())?;
                used.content = Some(Digest::of(data));
            }
            sources.push(SourceFile {
                name: used.name.clone(),
                digest: used.digest,
                size: used.size,
            });
            upload.add_dataset(used, content);
        }
        // A large file is uploaded ahead of its version, so the version must not then be refused.
        if self.always_try_out || upload.contents.values().any(Content::travels_alone) {
            let spec = Spec::new(Family::Autoformer.into(), &converted.hyperparameters);
            spec.and_then(|spec| Model::check(&converted.weights, &spec)).map_err(refused)?;
        }
        upload.set_weights(converted.weights);
        let manifest = &mut upload.version.manifest;
        (manifest.hyperparameters, manifest.library_version) =
            (converted.hyperparameters, converted.library_version);
        manifest.sources = sources;
        Ok(())
    }

    fn add_files(&self, upload: &mut Upload, root: &Path) -> Result<()> {
        let manifest = &mut upload.version.manifest;
        let as_json = |text: &String| {
            serde_json::from_str(text).unwrap_or_else(|_| Value::from(text.as_str()))
        };
        manifest.hyperparameters =
            self.describe.param.iter().map(|(k, v)| (k.clone(), as_json(v))).collect();
        for entry in walkdir::WalkDir::new(root).follow_links(true) {
            let entry = entry?;
            if entry.file_type().is_dir() {
                continue;
            }
            let name = if entry.depth() == 0 {
                entry.file_name().as_ref()
            } else {
                entry.path().strip_prefix(root)?
            };
            let name =
                name.to_str().with_context(|| format!("the name {name:?} is not UTF-8"))?.into();
            let (digest, size) = hash(entry.path())?;
            // Any reader may download a version's files, but not its datasets.
            if manifest.datasets.iter().any(|dataset| dataset.digest == digest) {
                note(format!(
                    "{} is kept as a dataset, and not among the files",
                    entry.path().display()
                ));
                continue;
            }
            manifest.sources.push(SourceFile { name, digest, size });
            upload.contents.insert(digest, Content::File(entry.into_path(), size));
        }
        ensure!(!manifest.sources.is_empty(), "{} holds no files, datasets aside", root.display());
        Ok(())
    }
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// `path` is what `model_to_json` wrote, or a folder with one such file.
fn add_prophet(upload: &mut Upload, path: &Path) -> Result<()> {
    let entries = walkdir::WalkDir::new(path)
        .max_depth(1)
        .follow_links(true)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    let files: Vec<_> = entries
        .iter()
        .filter(|entry| {
            entry.file_type().is_file() && (entry.depth() == 0 || is_json(entry.path()))
        })
        .collect();
    let [file] = files[..] else {
        anyhow::bail!("{} must hold one .json file, not {}", path.display(), files.len())
    };
    let limit = paxcast_models::weights::MAX_BYTES;
    ensure!(file.metadata()?.len() <= limit as u64, "the file is larger than {} MiB", limit >> 20);
    let bytes = std::fs::read(file.path())?;
    let Saved { model, hyperparameters, library_version } = Saved::read(&bytes).map_err(refused)?;
    let weights = model.weights();
    upload.set_weights(
        weights
            .write()
            .and_then(|bytes| Model::check(&bytes, &weights.spec).map(|()| bytes))
            .map_err(refused)?,
    );

    let manifest = &mut upload.version.manifest;
    ensure!(
        manifest.input_kind.is_none_or(|kind| kind == InputKind::Daily),
        "a Prophet model's input kind is daily"
    );
    // Hours or months are no departures' totals, and such a model then serves only `predict`.
    manifest.input_kind = manifest.input_kind.or(model.steps_in_days().then_some(InputKind::Daily));
    manifest.cutoff = manifest.cutoff.max(Some(paxcast_series::moment(model.end()).date()));
    (manifest.hyperparameters, manifest.library_version) =
        (hyperparameters, library_version.or(manifest.library_version.take()));
    manifest.sources = vec![SourceFile {
        name: file.file_name().to_string_lossy().into(),
        digest: Digest::of(&bytes),
        size: bytes.len() as u64,
    }];
    Ok(())
}

fn refused(error: paxcast_models::Error) -> Problem {
    paxcast_registry::Error::from(error).into()
}

fn dataset(role: DatasetRole, path: &Path, (digest, size): (Digest, u64)) -> (DatasetUse, Content) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let used = DatasetUse { role, name, digest, size, content: None, imports: Vec::new() };
    (used, Content::File(path.into(), size))
}

/// The digest and size of a file that can be read again.
pub fn hash(path: &Path) -> Result<(Digest, u64)> {
    let context = || format!("cannot read {}", path.display());
    ensure!(
        std::fs::metadata(path).with_context(context)?.is_file(),
        "{} is not a regular file",
        path.display()
    );
    File::open(path).and_then(Digest::of_reader).with_context(context)
}
