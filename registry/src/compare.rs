//! What differs between two versions.

use std::collections::{BTreeMap, BTreeSet};

use paxcast_api::{Comparison, Difference, Version, VersionId};
use serde_json::{Value, json};

use crate::{Registry, Result};

impl Registry {
    pub async fn compare(&self, a: VersionId, b: VersionId) -> Result<Comparison> {
        let mut differences = Vec::new();
        walk(
            "",
            &fields(self.version(a).await?),
            &fields(self.version(b).await?),
            &mut differences,
        );
        Ok(Comparison { a, b, differences })
    }
}

/// The manifest and the annotations, with lists keyed so that like meets like.
fn fields(Version { summary, manifest, .. }: Version) -> Value {
    let mut datasets = BTreeMap::<_, Vec<_>>::new();
    for dataset in &manifest.datasets {
        datasets.entry(dataset.role.to_string()).or_default().push(dataset.digest);
    }
    let sources: BTreeMap<_, _> =
        manifest.sources.iter().map(|file| (&file.name, file.digest)).collect();
    let mut fields = json!(manifest);
    fields["datasets"] = json!(datasets);
    fields["sources"] = json!(sources);
    fields["tags"] = json!(summary.annotations.tags);
    fields["metrics"] = json!(summary.annotations.metrics);
    fields["note"] = json!(summary.annotations.note);
    fields
}

fn walk(path: &str, a: &Value, b: &Value, differences: &mut Vec<Difference>) {
    if let (Value::Object(left), Value::Object(right)) = (a, b) {
        for name in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            walk(&path, &a[name], &b[name], differences);
        }
    } else if a != b {
        differences.push(Difference { field: path.into(), a: a.clone(), b: b.clone() });
    }
}
