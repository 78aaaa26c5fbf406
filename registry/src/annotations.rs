//! Tags, metrics and notes.

use std::collections::BTreeMap;

use paxcast_api::{Annotate, Annotations, EventKind, Problem, VersionId, check_text, require};
use serde_json::json;

use crate::versions::unknown_version;
use crate::{Caller, Event, Registry, Result, db};

const MAX_ENTRIES: usize = 256;
const MAX_NOTE_BYTES: usize = 16 << 10;

impl Registry {
    pub async fn annotate(
        &self,
        caller: &Caller,
        id: VersionId,
        edit: Annotate,
    ) -> Result<Annotations> {
        let mut change = self.begin(caller).await?;
        if let Some(reply) = change.earlier_reply(&(id, &edit)).await? {
            return Ok(reply);
        }
        db::versions::lock_scopes(change.db(), &[id.scope]).await?;
        let before = db::versions::summary(change.db(), id)
            .await?
            .ok_or_else(|| unknown_version(id))?
            .annotations;
        let after = apply(before.clone(), &edit)?;
        if after != before {
            db::versions::set_annotations(change.db(), &[(id, after.clone())]).await?;
            change.log(vec![annotated(id, &after)]).await?;
        }
        change.commit(after).await
    }
}

/// The entry holds the whole result, so the last one alone says what should be stored.
pub(crate) fn annotated(id: VersionId, after: &Annotations) -> Event {
    Event::new(EventKind::VersionAnnotated, id, json!(after))
}

pub(crate) fn apply(mut annotations: Annotations, edit: &Annotate) -> Result<Annotations, Problem> {
    for (name, value) in &edit.tags {
        require!(!name.contains('='), Invalid, "the tag name {name:?} contains =");
        if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
            check_text(&format!("the value of the tag {name:?}"), value, 1024)?;
        }
    }
    merge("tag", &mut annotations.tags, &edit.tags)?;
    merge("metric", &mut annotations.metrics, &edit.metrics)?;
    if let Some(note) = &edit.note {
        annotations.note = Some(note.clone()).filter(|note| !note.is_empty());
        annotations
            .note
            .iter()
            .try_for_each(|note| check_text("the note", note, MAX_NOTE_BYTES))?;
    }
    Ok(annotations)
}

fn merge<T: Clone>(
    what: &str,
    entries: &mut BTreeMap<String, T>,
    edits: &BTreeMap<String, Option<T>>,
) -> Result<(), Problem> {
    for (name, value) in edits {
        check_text(&format!("a {what}'s name"), name, 128)?;
        match value {
            Some(value) => entries.insert(name.clone(), value.clone()),
            None => entries.remove(name),
        };
    }
    require!(
        entries.len() <= MAX_ENTRIES,
        Invalid,
        "a version may have {MAX_ENTRIES} {what}s at most"
    );
    Ok(())
}
