//! Delimited text: finding its separator and header, and reading its records.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{Cells, Row, normalise};
use crate::{Cell, Error, Result};

const MAX_RECORD_BYTES: usize = 1 << 20;
const MAX_FIELDS: usize = 4096;
/// How far down the header may be.
const MAX_PREAMBLE: u64 = 50;

pub struct Layout {
    gzipped: bool,
    separator: u8,
    /// Records up to and including the header.
    skip: u64,
    width: usize,
    /// The header's width without the empty names at its end.
    named: usize,
}

struct Records {
    input: BufReader<Box<dyn Read>>,
    parser: Reader,
    bytes: Vec<u8>,
    /// Where each field ends in `bytes`, after a leading zero.
    ends: Vec<usize>,
    fields: usize,
    count: u64,
    line: u64,
}

impl Records {
    fn open(path: &Path, gzipped: bool, separator: u8) -> Result<Self> {
        let file = File::open(path)?;
        let bytes: Box<dyn Read> =
            if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self {
            input: BufReader::with_capacity(128 << 10, Box::new(text)),
            parser: ReaderBuilder::new().delimiter(separator).build(),
            bytes: vec![0; MAX_RECORD_BYTES],
            ends: vec![0; MAX_FIELDS + 1],
            fields: 0,
            count: 0,
            line: 0,
        })
    }

    fn advance(&mut self) -> Result<bool> {
        let mut length = 0;
        self.fields = 0;
        loop {
            let input = self.input.fill_buf()?;
            let (result, read, written, ends) = self.parser.read_record(
                input,
                &mut self.bytes[length..],
                &mut self.ends[1 + self.fields..],
            );
            let past_line_end = read > 0 && input[read - 1] == b'\n';
            self.input.consume(read);
            length += written;
            self.fields += ends;
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::End => return Ok(false),
                ReadRecordResult::Record => {
                    self.count += 1;
                    // The parser counts line feeds, of which an old Mac's file has none.
                    self.line = (self.parser.line() - u64::from(past_line_end)).max(self.count);
                    return Ok(true);
                }
                ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull => {
                    return Err(Error::Layout(format!(
                        "the row after line {} has more than {MAX_FIELDS} fields or {MAX_RECORD_BYTES} bytes; \
                         is a quote left open?",
                        self.line
                    )));
                }
            }
        }
    }

    fn cell(&self, index: usize) -> Cell<'_> {
        match index < self.fields {
            true => Cell::from_text(&self.bytes[self.ends[index]..self.ends[index + 1]]),
            false => Cell::Empty,
        }
    }

    /// The number of fields without the empty ones at the end.
    fn filled(&self) -> usize {
        (0..self.fields).rfind(|&index| self.cell(index) != Cell::Empty).map_or(0, |last| last + 1)
    }
}

pub fn find_header(
    path: &Path,
    gzipped: bool,
    is_known: impl Fn(&str) -> bool,
) -> Result<(Vec<String>, Layout)> {
    let (mut best, mut best_score, mut failure) = (None, (0, 0), None);
    for separator in *b",;\t|" {
        let mut records = Records::open(path, gzipped, separator)?;
        // The wrong separator can make a sound file unreadable.
        while records.count < MAX_PREAMBLE
            && records.advance().map_err(|e| failure = Some(e)) == Ok(true)
        {
            let names: Vec<String> =
                (0..records.filled()).map(|i| records.cell(i).text().into()).collect();
            let known = names.iter().filter(|name| is_known(&normalise(name))).count();
            // Among rows with known names, width decides nothing: a title can be wide.
            let score = (known, if known > 1 { 1 } else { names.len() });
            if score > best_score {
                let layout = Layout {
                    gzipped,
                    separator,
                    skip: records.count,
                    width: records.fields,
                    named: names.len(),
                };
                (best, best_score) = (Some((names, layout)), score);
            }
        }
    }
    best.ok_or_else(|| failure.unwrap_or(Error::Layout("the file is empty".into())))
}

pub fn scan<B>(
    path: &Path,
    layout: &Layout,
    columns: &[usize],
    mut visit: impl FnMut(Row) -> ControlFlow<B>,
) -> Result<Option<B>> {
    let mut records = Records::open(path, layout.gzipped, layout.separator)?;
    while records.advance()? {
        let filled = records.filled();
        if records.count <= layout.skip || filled == 0 {
            continue;
        }
        let cells: Cells = columns.iter().map(|&index| records.cell(index)).collect();
        let ragged =
            (filled > layout.width || records.fields < layout.named).then_some(records.fields);
        if let ControlFlow::Break(value) = visit(Row { line: records.line, cells: &cells, ragged })
        {
            return Ok(Some(value));
        }
    }
    Ok(None)
}
