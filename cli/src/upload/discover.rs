//! Walks a fleet's folders, and accounts for every one of them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use paxcast_api::{Problem, Scope, problem};
use paxcast_models::neuralforecast::Folder;
use walkdir::WalkDir;

use super::Pattern;

/// Paths are relative to the root.
#[derive(Default)]
pub struct Found {
    pub models: Vec<(PathBuf, Scope)>,
    /// Folders that hold or should hold a model, but give no scope.
    pub failed: Vec<(PathBuf, Problem)>,
    /// Folders that neither match the pattern nor hold a model.
    pub unmatched: Vec<PathBuf>,
}

pub fn discover(root: &Path, pattern: &Pattern) -> Result<Found> {
    ensure!(root.is_dir(), "{} is not a folder", root.display());
    let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let (mut found, mut leaves, mut strays) = (Found::default(), BTreeSet::new(), BTreeSet::new());
    let mut walk =
        WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                found
                    .failed
                    .push((relative(error.path().unwrap_or(root)), problem!(Invalid, "{error}")));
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
            Some(Ok(scope)) => found.models.push((path, scope)),
            Some(Err(problem)) => found.failed.push((path, problem)),
            None if is_hidden => {}
            None if is_folder => _ = leaves.insert(path),
            None if Folder::is_model_file(&name) => _ = strays.insert(parent),
            None => {}
        }
    }
    found.unmatched = leaves.difference(&strays).cloned().collect();
    let stray = problem!(Invalid, "it holds a model, but its path does not match the pattern");
    found.failed.extend(strays.into_iter().map(|path| (path, stray.clone())));
    found.refuse_rivals();
    Ok(found)
}

impl Found {
    /// `SU100` beside `su0100` would make the later one the latest by accident.
    fn refuse_rivals(&mut self) {
        let mut paths = HashMap::<Scope, Vec<PathBuf>>::new();
        for (path, scope) in &self.models {
            paths.entry(*scope).or_default().push(path.clone());
        }
        for (path, scope) in self.models.extract_if(.., |(_, scope)| paths[scope].len() > 1) {
            let rival =
                paths[&scope].iter().find(|other| **other != path).unwrap_or(&path).display();
            let problem = problem!(
                Ambiguous,
                "{rival} is also a model for {scope}; keep one of them, or narrow the pattern"
            );
            self.failed.push((path, problem));
        }
    }
}
