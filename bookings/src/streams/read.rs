//! Decides what becomes of each message of a batch.

use foldhash::HashMap;
use paxcast_api::*;
use paxcast_tables::{Conventions, JsonRow};

use crate::import::{
    Buffer, Extent, FIELDS, Fault, Field, Filter, Mapping, Names, Parsed, RowReader,
};

/// Producers write few. More than this are garbage, and not worth remembering.
const REMEMBERED_SHAPES: usize = 256;
const LONGEST_REASON: usize = 500;

/// What is known of a batch's offsets.
pub struct Accounted {
    pub imports: Vec<Covering>,
    /// Each with its id.
    pub rejects: Vec<(i64, Covering)>,
}

pub struct Covering {
    pub range: OffsetRange,
    pub conditions: Vec<String>,
}

pub struct NewReject {
    pub at: OffsetRange,
    pub reason: String,
    pub payload: Vec<u8>,
}

pub struct Reading {
    pub consumed: Consumed,
    pub extent: Extent,
    /// Within these, every message that meets the conditions was stored now.
    pub covered: Vec<OffsetRange>,
    pub rejects: Vec<NewReject>,
    /// Earlier rejects that are done with.
    pub settled: Vec<i64>,
}

pub fn span(segment: &Segment) -> Option<OffsetRange> {
    let (first, last) = (segment.messages.first()?.0, segment.messages.last()?.0);
    Some(OffsetRange { topic: segment.topic.clone(), partition: segment.partition, first, last })
}

/// How messages with one list of fields are read.
struct Shape<'a> {
    reader: RowReader<'a>,
    columns: Vec<usize>,
}

impl<'a> Shape<'a> {
    fn new(mapping: &Mapping, conventions: &'a Conventions, names: &str) -> Result<Self, String> {
        let (names, mut mapping): (Vec<_>, _) =
            (names.split_terminator('\n').map(String::from).collect(), mapping.clone());
        // Where a file has an empty cell, a message leaves the field out.
        let is_absent =
            |name: &str| matches!(paxcast_tables::find_column(&names, &[name]), Ok(None));
        for field in [Field::Fare, Field::EventId] {
            mapping.columns.get_mut(&field).filter(|name| is_absent(name)).map(String::clear);
        }
        mapping.kind = Some(ImportKind::Events);
        let layout = mapping.apply(&names, "message").map_err(|problem| problem.message)?;
        // A whole file can be seen to have no classes, but one message may just have lost its own.
        for field in [Field::Cabin, Field::BookingClass] {
            let is_settled =
                mapping.columns.contains_key(&field) || mapping.constants.contains_key(&field);
            if !is_settled && layout.columns(&[field]).is_empty() {
                return Err(format!(
                    "the message has no {field}; if none has, give it a constant in the mapping"
                ));
            }
        }
        Ok(Self { columns: layout.columns(FIELDS), reader: RowReader::new(&layout, conventions) })
    }
}

struct Reader<'a> {
    mapping: &'a Mapping,
    conventions: &'a Conventions,
    shapes: HashMap<String, Result<Shape<'a>, String>>,
    row: JsonRow<'a>,
    names: Names,
}

impl<'a> Reader<'a> {
    /// `None` for a message that the filter leaves out.
    fn read(&mut self, payload: &'a [u8], filter: &Filter) -> Result<Option<Parsed>, String> {
        self.row.read(payload)?;
        let shape = match self.shapes.get(&self.row.names) {
            Some(shape) => shape,
            None => {
                if self.shapes.len() == REMEMBERED_SHAPES {
                    self.shapes.clear();
                }
                self.shapes.entry(self.row.names.clone()).or_insert(Shape::new(
                    self.mapping,
                    self.conventions,
                    &self.row.names,
                ))
            }
        };
        let Shape { reader, columns } = shape.as_ref().map_err(Clone::clone)?;
        let cells: smallvec::SmallVec<[_; FIELDS.len()]> =
            columns.iter().map(|&column| self.row.cell(column)).collect();
        reader
            .read(&cells, filter, &mut self.names)
            .map_err(|(Fault::Bad(cause) | Fault::Undecided(cause))| cause)
    }
}

/// The ranges of earlier imports, as a segment's offsets pass through them.
struct Sweep<'a> {
    /// The first to start is last.
    ahead: Vec<(&'a OffsetRange, &'a Filter)>,
    current: Vec<(&'a OffsetRange, &'a Filter)>,
}

impl Sweep<'_> {
    fn move_to(&mut self, offset: i64) {
        while let Some(next) = self.ahead.pop_if(|(range, _)| range.first <= offset) {
            self.current.push(next);
        }
        self.current.retain(|(range, _)| offset <= range.last);
    }
}

pub fn read(
    subscription: &Subscription,
    segments: &[Segment],
    accounted: &Accounted,
    mut buffer: Buffer,
) -> Result<Reading, Problem> {
    let (mapping, conditions) = (
        Mapping::parse(subscription.mapping.as_deref().unwrap_or_default())?,
        &subscription.conditions,
    );
    let (conventions, filter) = (mapping.conventions(), Filter::parse(conditions)?);
    let mut reader = Reader {
        mapping: &mapping,
        conventions: &conventions,
        shapes: HashMap::default(),
        row: JsonRow::default(),
        names: Names::default(),
    };
    let filters = accounted
        .imports
        .iter()
        .map(|earlier| Filter::parse(&earlier.conditions))
        .collect::<Result<Vec<_>, _>>()?;
    let mut waiting = HashMap::<_, Vec<_>>::default();
    for (id, Covering { range, conditions }) in &accounted.rejects {
        waiting
            .entry((&range.topic, range.partition, range.first))
            .or_default()
            .push((*id, conditions));
    }

    let (mut consumed, mut covered, mut rejects, mut settled) =
        (Consumed::default(), Vec::<OffsetRange>::new(), Vec::new(), Vec::new());
    for segment @ Segment { topic, partition, .. } in segments {
        let earlier = accounted.imports.iter().map(|earlier| &earlier.range).zip(&filters);
        let mut sweep = Sweep {
            ahead: earlier
                .filter(|(range, _)| (range.partition, &range.topic) == (*partition, topic))
                .collect(),
            current: Vec::new(),
        };
        sweep.ahead.sort_by_key(|(range, _)| std::cmp::Reverse(range.first));
        let (mut is_open, at) = (false, |offset| OffsetRange {
            topic: topic.clone(),
            partition: *partition,
            first: offset,
            last: offset,
        });
        for (offset, payload) in segment.iter() {
            sweep.move_to(offset);
            let is_known = sweep.current.iter().any(|(_, earlier)| {
                earlier.is_empty() || matches!(reader.read(payload, earlier), Ok(Some(_)))
            });
            let rejected_before =
                if waiting.is_empty() { None } else { waiting.get(&(topic, *partition, offset)) };
            let rejected_before = rejected_before.map_or(&[][..], Vec::as_slice);
            // An earlier reject stays only while it may still be wanted under other conditions.
            let mut settles_all = true;
            match (!is_known).then(|| reader.read(payload, &filter)) {
                None => (consumed.known, is_open) = (consumed.known + 1, false),
                Some(Ok(None)) => (consumed.filtered, settles_all) = (consumed.filtered + 1, false),
                Some(Ok(Some(parsed))) => {
                    buffer.push(&parsed, &reader.names)?;
                    match covered.last_mut().filter(|_| is_open) {
                        Some(range) => range.last = offset,
                        None => covered.push(at(offset)),
                    }
                    (consumed.stored, is_open) = (consumed.stored + 1, true);
                }
                Some(Err(reason)) => {
                    (consumed.rejected, is_open) = (consumed.rejected + 1, false);
                    if !conditions.is_empty()
                        && rejected_before.iter().any(|(_, theirs)| theirs.is_empty())
                    {
                        continue;
                    }
                    let reason = reason
                        .chars()
                        .take(LONGEST_REASON)
                        .map(|c| if c.is_control() { ' ' } else { c })
                        .collect();
                    rejects.push(NewReject { at: at(offset), reason, payload: payload.into() });
                    settles_all = conditions.is_empty();
                }
            }
            settled.extend(
                rejected_before
                    .iter()
                    .filter(|(_, theirs)| settles_all || *theirs == conditions)
                    .map(|(id, _)| id),
            );
        }
    }
    Ok(Reading { consumed, extent: buffer.finish(&reader.names)?, covered, rejects, settled })
}
