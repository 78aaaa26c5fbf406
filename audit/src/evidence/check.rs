//! Verifies a bundle with nothing but the file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use paxcast_api::*;
use paxcast_registry::releases::Delta;
use serde::Serialize;
use serde_json::Value;
use zip::ZipArchive;

use super::{COVER, Cover, FORMAT, LOG, object};
use crate::chain::Chain;
use crate::finding;

/// The largest object that is parsed, rather than only hashed.
const MAX_TEXT_BYTES: u64 = 256 << 20;

#[derive(Debug, Serialize)]
pub struct BundleReport {
    pub ok: bool,
    pub subject: Subject,
    pub checkpoint: Checkpoint,
    pub log_entries: usize,
    pub versions: usize,
    pub objects: usize,
    /// Bytes that the bundle says the server did not have.
    pub absent: Vec<Digest>,
    pub findings: Vec<Finding>,
}

struct Checker {
    zip: ZipArchive<File>,
    cover: Cover,
    /// The shown entries' details, by kind and subject.
    entries: HashMap<(String, String), Value>,
    /// Whether each object has been reached from the subject.
    objects: BTreeMap<Digest, bool>,
    findings: Vec<Finding>,
}

fn unreadable(error: impl std::fmt::Display) -> Problem {
    problem!(Invalid, "this is not a whole evidence bundle: {error}")
}

pub fn check(path: &Path) -> Result<BundleReport, Problem> {
    let mut zip = ZipArchive::new(
        File::open(path).map_err(|error| problem!(Invalid, "{}: {error}", path.display()))?,
    )
    .map_err(unreadable)?;
    require!(!zip.has_duplicate_names(), Invalid, "the bundle has two files of one name");
    let cover: Cover = serde_json::from_reader(BufReader::new(
        zip.by_name(COVER).map_err(unreadable)?.take(MAX_TEXT_BYTES),
    ))
    .map_err(unreadable)?;
    require!(
        cover.format == FORMAT,
        Invalid,
        "the bundle has format {}; upgrade paxcast",
        cover.format
    );
    let mut checker = Checker {
        zip,
        cover,
        entries: HashMap::new(),
        objects: BTreeMap::new(),
        findings: Vec::new(),
    };
    checker.hash_objects()?;
    let log_entries = checker.follow_log()?;
    let versions = checker.follow_subject();
    let Checker { cover: Cover { subject, checkpoint, absent, .. }, objects, mut findings, .. } =
        checker;
    if findings.is_empty() {
        findings.extend(
            objects
                .iter()
                .filter(|(_, reached)| !**reached)
                .map(|(digest, _)| finding(digest, "nothing in the bundle vouches for it")),
        );
    }
    Ok(BundleReport {
        ok: findings.is_empty(),
        subject,
        checkpoint,
        log_entries,
        versions,
        objects: objects.len(),
        absent,
        findings,
    })
}

impl Checker {
    fn hash_objects(&mut self) -> Result<(), Problem> {
        for index in 0..self.zip.len() {
            let entry = self.zip.by_index(index).map_err(unreadable)?;
            let name = entry.name().map_err(unreadable)?.into_owned();
            if ![COVER, LOG].contains(&name.as_str()) && !entry.is_dir() {
                match Digest::of_reader(entry) {
                    Ok((digest, _)) if object(digest) == name => {
                        _ = self.objects.insert(digest, false)
                    }
                    _ => self.findings.push(finding(name, "its bytes do not match its name")),
                }
            }
        }
        Ok(())
    }

    /// Returns how many entries are shown in full.
    fn follow_log(&mut self) -> Result<usize, Problem> {
        let (mut chain, mut shown) = (Chain::new(Some(self.cover.checkpoint.clone())), 0);
        for line in BufReader::new(self.zip.by_name(LOG).map_err(unreadable)?).lines() {
            let line = line.map_err(unreadable)?;
            if shown > 0
                && let Ok(body) = serde_json::from_str(&line)
            {
                chain.skip(body);
                continue;
            }
            let entry: LogEntry = serde_json::from_str(&line).map_err(unreadable)?;
            if shown == 0 {
                (chain.seq, chain.head) = (entry.seq - 1, entry.previous);
            }
            chain.push(&entry);
            shown += 1;
            self.entries.insert((entry.kind, entry.subject), entry.detail);
        }
        if (chain.seq, chain.head) != (self.cover.checkpoint.seq, self.cover.checkpoint.hash) {
            chain.findings.push(finding(
                "log",
                "it does not end at the checkpoint, so its last entries are not signed",
            ));
        }
        self.findings.extend(chain.finish());
        Ok(shown)
    }

    fn entry(&mut self, kind: EventKind, subject: impl ToString) -> Option<Value> {
        let found = self.entries.get(&(kind.to_string(), subject.to_string())).cloned();
        self.findings.extend(
            found.is_none().then(|| finding(subject, format!("the bundle lacks its entry {kind}"))),
        );
        found
    }

    /// Notes that an object is vouched for, and returns whether it is there.
    fn reach(&mut self, digest: Digest, is_needed: bool) -> bool {
        let is_there = self.objects.get_mut(&digest).map(|reached| *reached = true).is_some();
        self.findings
            .extend((is_needed && !is_there).then(|| finding(digest, "the bundle lacks it")));
        is_there
    }

    fn text(&mut self, digest: &Value) -> Option<String> {
        let digest = digest.as_str().and_then(|text| text.parse().ok()).unwrap_or_default();
        let mut text = String::new();
        self.reach(digest, true).then_some(())?;
        let read = self
            .zip
            .by_name(&object(digest))
            .ok()
            .and_then(|entry| entry.take(MAX_TEXT_BYTES).read_to_string(&mut text).ok());
        self.findings.extend(read.is_none().then(|| finding(digest, "it is not text")));
        read.map(|_| text)
    }

    /// Returns how many versions the subject leads to.
    fn follow_subject(&mut self) -> usize {
        let versions = match self.cover.subject {
            Subject::Version(id) => BTreeSet::from([id]),
            Subject::Release(id) => {
                let changes = self
                    .entry(EventKind::ReleaseCreated, id)
                    .and_then(|release| self.text(&release["changes"]));
                changes
                    .and_then(|text| Delta::parse(&text))
                    .map(|delta| delta.versions().collect())
                    .unwrap_or_default()
            }
            Subject::Run(_) => self.follow_run().unwrap_or_default(),
        };
        for id in &versions {
            let manifest = self
                .entry(EventKind::VersionPublished, id)
                .and_then(|published| self.text(&published["digest"]));
            for file in manifest
                .and_then(|text| serde_json::from_str::<Manifest>(&text).ok())
                .iter()
                .flat_map(Manifest::blobs)
            {
                self.reach(file, self.cover.with_bytes && !self.cover.absent.contains(&file));
            }
        }
        versions.len()
    }

    fn follow_run(&mut self) -> Option<BTreeSet<VersionId>> {
        let (subject, mut versions) = (self.cover.subject, BTreeSet::new());
        let started = self.entry(EventKind::RunStarted, subject)?;
        self.entry(
            EventKind::ReleaseCreated,
            format!("{}@{}", started["channel"].as_str().unwrap_or_default(), started["release"]),
        );
        let has_expired =
            self.entries.contains_key(&(EventKind::RunExpired.to_string(), subject.to_string()));
        let ended = self.entry(EventKind::RunEnded, subject)?;
        for line in self.text(&ended["digest"])?.lines() {
            let flight = self.text(&line.split(' ').next_back().into()).unwrap_or_default();
            type Line = (Date, Value, Vec<VersionId>, Value, Value, Digest, Digest);
            for (_, _, used, _, _, finals, days) in
                flight.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok())
            {
                versions.extend(used);
                self.reach(finals, self.cover.with_bytes);
                self.reach(days, self.cover.with_bytes && !has_expired);
            }
        }
        Some(versions)
    }
}
