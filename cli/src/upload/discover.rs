//! Walks a fleet's folders, and accounts for every one of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use paxcast_api::{DatasetRole, Date, Problem, Scope, problem};
use paxcast_models::neuralforecast::Folder;
use serde::Deserialize;
use walkdir::WalkDir;

use super::Pattern;

/// Paths are relative to the root.
#[derive(Default)]
pub struct Found {
    pub models: Vec<Listed>,
    /// Folders that hold or should hold a model, but give no scope, or one that another gives too.
    pub failed: Vec<(PathBuf, Option<Scope>, Problem)>,
    /// Folders that neither match the pattern nor hold a model.
    pub unmatched: Vec<PathBuf>,
}

/// A model's files, and what is said of this model alone.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listed {
    pub scope: Scope,
    pub path: PathBuf,
    #[serde(default)]
    pub datasets: BTreeMap<DatasetRole, PathBuf>,
    #[serde(default)]
    pub tags: BTreeMap<String, Option<String>>,
    #[serde(default)]
    pub metrics: BTreeMap<String, Option<f64>>,
    pub cutoff: Option<Date>,
    pub series: Option<String>,
}

impl Listed {
    pub fn new(scope: Scope, path: PathBuf) -> Self {
        let (datasets, tags, metrics) = Default::default();
        Self { scope, path, datasets, tags, metrics, cutoff: None, series: None }
    }
}

pub fn read_list(file: &Path) -> Result<Found> {
    let read = || {
        let lines = serde_json::Deserializer::from_reader(BufReader::new(File::open(file)?));
        anyhow::Ok(lines.into_iter().collect::<Result<Vec<_>, _>>()?)
    };
    let models = read().with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(!models.is_empty(), "{} lists no model", file.display());
    let mut found = Found { models, ..Found::default() };
    found.refuse_rivals();
    Ok(found)
}

pub fn discover(root: &Path, pattern: &Pattern) -> Result<Found> {
    ensure!(
        root.is_dir(),
        "{} is not a folder of models; `paxcast bookings import` reads bookings",
        root.display()
    );
    let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let (mut found, mut leaves, mut strays) = (Found::default(), BTreeSet::new(), BTreeSet::new());
    let mut walk =
        WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                found.failed.push((
                    relative(error.path().unwrap_or(root)),
                    None,
                    problem!(Invalid, "{error}"),
                ));
                continue;
            }
        };
        let (path, name) =
            (relative(entry.path()), entry.file_name().to_string_lossy().into_owned());
        let (parent, is_folder) =
            (path.parent().unwrap_or(&path).to_owned(), entry.file_type().is_dir());
        let is_hidden = name.starts_with('.') || name == "__MACOSX";
        let is_candidate = !is_hidden && (is_folder || pattern.names_files);
        let scope = is_candidate.then(|| pattern.scope(&path.to_string_lossy())).flatten();
        if is_folder && (is_hidden || scope.is_some()) {
            walk.skip_current_dir();
        }
        if scope.is_some() || (is_folder && !is_hidden) {
            leaves.remove(&parent);
        }
        match scope {
            Some(Ok(scope)) => found.models.push(Listed::new(scope, path)),
            Some(Err(problem)) => found.failed.push((path, None, problem)),
            None if is_hidden => {}
            None if is_folder => _ = leaves.insert(path),
            None if Folder::is_model_file(&name) => _ = strays.insert(parent),
            None => {}
        }
    }
    found.unmatched = leaves.difference(&strays).cloned().collect();
    let stray = problem!(Invalid, "it holds a model, but its path does not match the pattern");
    found.failed.extend(strays.into_iter().map(|path| (path, None, stray.clone())));
    found.refuse_rivals();
    Ok(found)
}

impl Found {
    /// `SU100` beside `su0100` would make the later one the latest by accident.
    fn refuse_rivals(&mut self) {
        let mut paths = HashMap::<Scope, Vec<PathBuf>>::new();
        for Listed { path, scope, .. } in &self.models {
            paths.entry(*scope).or_default().push(path.clone());
        }
        for model in self.models.extract_if(.., |model| paths[&model.scope].len() > 1) {
            let Listed { path, scope, .. } = &model;
            let rival = paths[scope].iter().find(|other| *other != path).unwrap_or(path).display();
            let problem = problem!(
                Ambiguous,
                "{rival} is also a model for {scope}; keep one of them, or narrow the pattern"
            );
            self.failed.push((model.path, Some(model.scope), problem));
        }
    }
}
