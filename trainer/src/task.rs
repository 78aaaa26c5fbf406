//! Turns one fit into the versions to publish, with their provenance.

use std::collections::HashMap;
use std::sync::Arc;

use paxcast_api::client::Upload;
use paxcast_api::*;
use paxcast_forecasting::{Day, date};
use serde_json::json;

use crate::auto::Verdict;
use crate::families::{Fitted, Recipe};
use crate::rehearsal::Rehearsal;
use crate::snapshot::{Slice, Snapshots};
use crate::{Result, Source, compute, refused};

/// Names the data and settings that made a version, so that they need not make it again.
pub const RECIPE_TAG: &str = "recipe";

/// One model to fit, and the scopes to publish it under.
pub struct Task {
    pub recipe: Recipe,
    pub snapshots: Arc<Snapshots>,
    pub fitted_for: Scope,
    pub scopes: Vec<Scope>,
    pub rehearsal: Option<Arc<Rehearsal>>,
}

/// What all tasks share.
pub struct Context {
    pub today: Day,
    pub annotations: Annotate,
    pub revision: String,
    /// Existing versions by scope and recipe.
    pub known: HashMap<(Scope, String), VersionId>,
}

enum Prepared {
    /// Without weights: this version has them.
    Known(VersionId, Upload),
    New(Upload),
}

impl Task {
    /// One for each scope. An unchanged version is published again, which makes it the latest.
    pub async fn uploads(
        self: &Arc<Self>,
        source: &Source,
        context: &Arc<Context>,
    ) -> Result<Vec<Upload>> {
        let prepare = |may_reuse| {
            let (task, context) = (self.clone(), context.clone());
            compute(move || task.prepare(&context, may_reuse))
        };
        let mut uploads = Vec::new();
        for prepared in prepare(true).await? {
            uploads.push(match prepared {
                Prepared::New(upload) => upload,
                Prepared::Known(id, mut upload) => {
                    let known = source.client.version(id).await?;
                    if known.freed {
                        let refitted = prepare(false).await?.into_iter();
                        return Ok(refitted
                            .map(|(Prepared::New(upload) | Prepared::Known(_, upload))| upload)
                            .collect());
                    }
                    upload.version.manifest = known.manifest;
                    upload
                }
            });
        }
        Ok(uploads)
    }

    fn prepare(&self, context: &Context, may_reuse: bool) -> Result<Vec<Prepared>> {
        let (recipe, books, today) = (&self.recipe, &self.snapshots.books, context.today);
        let data = recipe.data(books, self.fitted_for, today)?;
        let (mut fitted, settings) = (None::<Fitted>, recipe.training_settings());
        let mut prepare = |&scope: &Scope| {
            let manifest = Manifest {
                family: recipe.family(),
                hyperparameters: settings.clone(),
                weights: None,
                input_kind: Some(recipe.input_kind()),
                datasets: Vec::new(),
                cutoff: Some(date(if self.rehearsal.is_some() { today } else { data.cutoff })),
                code_revision: Some(context.revision.clone()),
                library_version: None,
                sources: Vec::new(),
            };
            let version = NewVersion {
                scope,
                manifest,
                annotations: context.annotations.clone(),
                hash_only: false,
            };
            let mut upload = Upload { version, contents: Default::default() };
            let rehearsed = self.rehearsal.iter().flat_map(|r| {
                [(DatasetRole::Validation, &r.validation), (DatasetRole::Test, &r.test)]
            });
            let rehearsed = rehearsed.map(|(role, period)| {
                (role, Slice { scope, departures: period.clone(), today, fares: false })
            });
            for (role, slice) in data.slices.iter().cloned().chain(rehearsed) {
                let (dataset, content) = self.snapshots.get(role, &slice)?;
                upload.add_dataset(dataset, content);
            }
            let fingerprint = Digest::of_json(&json!([
                upload.version.manifest.content_digest(),
                recipe.name(),
                context.revision
            ]))
            .hex()[..32]
                .to_owned();
            if let Some(id) = context.known.get(&(scope, fingerprint.clone())).filter(|_| may_reuse)
            {
                return Ok(Prepared::Known(*id, upload));
            }
            let Fitted { weights, metrics } = match &fitted {
                Some(fitted) => fitted,
                None => fitted.insert(recipe.fit(books, self.fitted_for, today)?),
            };
            upload.set_weights(weights.write().map_err(refused)?);
            let NewVersion { manifest, annotations, .. } = &mut upload.version;
            manifest.hyperparameters.extend(weights.spec.parts().1);
            let metrics = metrics
                .clone()
                .into_iter()
                .chain(self.rehearsal.iter().flat_map(|rehearsal| rehearsal.metrics(scope)));
            annotations.metrics.extend(metrics.map(|(name, score)| (name, Some(score))));
            annotations
                .tags
                .extend((!recipe.is_quick()).then(|| (RECIPE_TAG.into(), Some(fingerprint))));
            if let Some(Verdict { candidates, skipped }) =
                self.rehearsal.as_ref().map(|rehearsal| &rehearsal.verdict)
            {
                let tried: Vec<_> =
                    candidates.iter().map(|candidate| candidate.name.clone()).collect();
                let lists = [("candidates", &tried), ("skipped_candidates", skipped)]
                    .into_iter()
                    .filter(|(_, names)| !names.is_empty());
                annotations
                    .tags
                    .extend(lists.map(|(tag, names)| (tag.into(), Some(names.join(", ")))));
            }
            Ok(Prepared::New(upload))
        };
        self.scopes.iter().map(&mut prepare).collect()
    }
}
