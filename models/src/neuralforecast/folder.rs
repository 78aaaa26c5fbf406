//! Finds and reads the files that `NeuralForecast.save` or `model.save` wrote.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{ensure, invalid};
use crate::weights::MAX_BYTES;
use crate::{Error, Result};

/// A Lightning checkpoint with its optimiser's state is three times the size of the weights.
const MAX_FILE_BYTES: u64 = 4 * MAX_BYTES as u64;

#[derive(Debug, Clone)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// One model of a saved folder.
#[derive(Debug, Clone)]
pub struct Folder {
    pub model: File,
    /// The files that describe the folder.
    pub companions: Vec<File>,
    /// The saved training data, which can be large and is not needed to run the model.
    pub dataset: Option<PathBuf>,
}

impl Folder {
    /// Whether a file of this name holds a model.
    pub fn is_model_file(name: &str) -> bool {
        matches!(name.rsplit_once('.'), Some((stem, "ckpt" | "safetensors"))
            if !["configuration", "dataset"].contains(&stem) && !stem.starts_with('.'))
    }

    /// Reads a folder, or one model file with what lies beside it. `model` chooses among several.
    pub fn open(path: &Path, model: Option<&str>) -> Result<Self> {
        let is_folder = fs::metadata(path).map_err(|error| unreadable(path, &error))?.is_dir();
        let (folder, model) = match is_folder {
            true => (path, choose_model(path, model)?),
            false => {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                ensure!(Self::is_model_file(&name), Invalid, "{NO_MODEL}");
                (path.parent().unwrap_or(path), name.into_owned())
            }
        };
        let model = read(folder, &model)?;
        let (companions, dataset) = match is_pickled(&model) {
            true => (&["configuration.pkl", "alias_to_model.pkl"][..], "dataset.pkl"),
            false => (
                &["configuration.json", "configuration.safetensors", "dataset.json"][..],
                "dataset.safetensors",
            ),
        };
        let configured = folder.join(companions[0]).exists();
        ensure!(
            configured || !is_folder,
            Invalid,
            "{} is missing, so the model's local scaling is unknown; if `model.save` wrote {}, \
             publish that file instead of its folder",
            companions[0],
            model.name
        );
        let present = companions.iter().filter(|name| configured && folder.join(name).exists());
        Ok(Self {
            model,
            companions: present.map(|name| read(folder, name)).collect::<Result<_>>()?,
            dataset: Some(folder.join(dataset)).filter(|path| configured && path.exists()),
        })
    }

    pub(super) fn is_pickled(&self) -> bool {
        is_pickled(&self.model)
    }

    pub(super) fn companion(&self, name: &str) -> Option<&File> {
        self.companions.iter().find(|file| file.name == name)
    }

    pub(super) fn model_name(&self) -> &str {
        spellings(&self.model.name)[2]
    }
}

const NO_MODEL: &str = "found no neuralforecast model (a .safetensors or .ckpt file); \
                        to version other files, pass --family external";

fn is_pickled(model: &File) -> bool {
    model.name.ends_with(".ckpt")
}

/// `Autoformer_0.ckpt`, `Autoformer_0` and `Autoformer`.
fn spellings(file: &str) -> [&str; 3] {
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    [file, stem, stem.rsplit_once('_').map_or(stem, |(name, _)| name)]
}

fn choose_model(folder: &Path, wanted: Option<&str>) -> Result<String> {
    let names = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect())
        .map_err(|error| unreadable(folder, &error));
    let names: Vec<_> = names?;
    let mut models: Vec<_> = (names.iter().filter_map(|name| name.to_str()))
        .filter(|name| Folder::is_model_file(name))
        .collect();
    ensure!(!models.is_empty(), Invalid, "{NO_MODEL}");
    models.sort_unstable();
    let is_wanted = |file: &&&str| {
        wanted.is_none_or(|wanted| spellings(file).iter().any(|s| s.eq_ignore_ascii_case(wanted)))
    };
    let all = models.join(", ");
    match models.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
        [only] => Ok((*only).into()),
        [] => Err(invalid!("no model is called {}; the folder holds {all}", wanted.unwrap_or(""))),
        _ => Err(Error::Ambiguous(format!(
            "the folder holds several models ({all}); say which with --model"
        ))),
    }
}

fn read(folder: &Path, name: &str) -> Result<File> {
    let path = folder.join(name);
    let about = fs::metadata(&path).map_err(|error| unreadable(&path, &error))?;
    ensure!(about.is_file(), Invalid, "{name} is not a regular file");
    ensure!(
        about.len() <= MAX_FILE_BYTES,
        Invalid,
        "{name} exceeds the limit of {} MiB",
        MAX_FILE_BYTES >> 20
    );
    Ok(File {
        name: name.into(),
        bytes: fs::read(&path).map_err(|error| unreadable(&path, &error))?,
    })
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    invalid!("cannot read {}: {error}", path.display())
}
