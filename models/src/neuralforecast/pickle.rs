//! Reads a pickle into an inert graph. Nothing is imported, called or built: a global stays a
//! name, and a call stays a record of its operands.

use std::collections::HashMap;

use crate::Result;
use crate::error::{ensure, invalid};

/// Far above a checkpoint with its optimiser state, and about 200 MB at worst.
const MAX_OPERATIONS: usize = 2_000_000;

/// A node's place in [`Pickle::nodes`]. Memo references share it, since objects are filled after
/// they are memoised.
pub type Id = usize;

#[derive(Debug)]
pub enum Node<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A tuple, list or set.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    /// A class or function by its bare name; modules move between releases.
    Global(&'a str),
    /// `callable(*args)`, with what was later put into the result.
    Call {
        callable: Id,
        args: Id,
        state: Option<Id>,
        items: Vec<Id>,
    },
    Persistent(Id),
}

pub struct Pickle<'a> {
    pub nodes: Vec<Node<'a>>,
    pub root: Id,
}

impl<'a> Pickle<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut machine = Machine { input: bytes, ..Machine::default() };
        for _ in 0..MAX_OPERATIONS {
            match machine.take(1)?[0] {
                b'.' => return Ok(Self { root: machine.pop()?, nodes: machine.nodes }),
                opcode => machine.step(opcode)?,
            }
        }
        Err(invalid!("the pickle has more than {MAX_OPERATIONS} operations"))
    }
}

#[derive(Default)]
struct Machine<'a> {
    input: &'a [u8],
    nodes: Vec<Node<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Machine<'a> {
    fn step(&mut self, opcode: u8) -> Result<()> {
        let node = match opcode {
            b'N' => Node::None,
            0x88 | 0x89 => Node::Bool(opcode == 0x88), // NEWTRUE, NEWFALSE
            b'K' => Node::Int(self.unsigned(1)? as i64),
            b'M' => Node::Int(self.unsigned(2)? as i64),
            b'J' => Node::Int((self.unsigned(4)? as i32).into()),
            0x8a => integer(self.sized(1)?), // LONG1
            b'G' => Node::Float(f64::from_bits((self.unsigned(8)? as u64).swap_bytes())),
            0x8c => Node::Text(text(self.sized(1)?)?), // SHORT_BINUNICODE
            b'X' => Node::Text(text(self.sized(4)?)?),
            b'C' => Node::Bytes(self.sized(1)?),
            b'B' => Node::Bytes(self.sized(4)?),
            0x8e | 0x96 => Node::Bytes(self.sized(8)?), // BINBYTES8, BYTEARRAY8
            b')' | b']' | 0x8f => Node::Sequence(Vec::new()), // and EMPTY_SET
            b't' | 0x91 => Node::Sequence(self.pop_marked()?), // and FROZENSET
            0x85..=0x87 => Node::Sequence(self.pop_many(usize::from(opcode - 0x84))?), // TUPLE1-3
            b'}' => Node::Dict(Vec::new()),
            b'c' => Node::Global(self.line().and_then(|_module| self.line())?),
            0x93 => self.stack_global()?,
            b'R' | 0x81 | 0x92 => {
                // REDUCE, NEWOBJ, and NEWOBJ_EX with its keywords
                let operands = self.pop_many(if opcode == 0x92 { 3 } else { 2 })?;
                Node::Call { callable: operands[0], args: operands[1], state: None, items: vec![] }
            }
            b'Q' => Node::Persistent(self.pop()?),
            _ => return self.rearrange(opcode),
        };
        self.stack.push(self.nodes.len());
        self.nodes.push(node);
        Ok(())
    }

    /// The opcodes that make no new node.
    fn rearrange(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            0x80 => drop(self.take(1)?), // PROTO
            0x95 => drop(self.take(8)?), // FRAME
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop()?),
            b'1' => drop(self.pop_marked()?),
            b'q' | b'r' | 0x94 => {
                let slot = match opcode {
                    b'q' => self.unsigned(1)?,
                    b'r' => self.unsigned(4)?,
                    _ => self.memo.len(), // MEMOIZE
                };
                self.memo.insert(slot, self.top()?);
            }
            b'h' | b'j' => {
                let slot = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&slot).ok_or_else(malformed)?);
            }
            b'a' | b's' | b'e' | b'u' | 0x90 => {
                let new = match opcode {
                    b'a' => self.pop_many(1)?,
                    b's' => self.pop_many(2)?,
                    _ => self.pop_marked()?, // APPENDS, SETITEMS, ADDITEMS
                };
                let target = self.top()?;
                match &mut self.nodes[target] {
                    Node::Sequence(items) | Node::Dict(items) | Node::Call { items, .. } => {
                        items.extend(new);
                    }
                    _ => return Err(malformed()),
                }
            }
            b'b' => {
                let (new, target) = (self.pop()?, self.top()?);
                let Node::Call { state, .. } = &mut self.nodes[target] else {
                    return Err(malformed());
                };
                *state = Some(new);
            }
            _ => return Err(invalid!("not a pickle that torch writes (opcode {opcode:#04x})")),
        }
        Ok(())
    }

    fn stack_global(&mut self) -> Result<Node<'a>> {
        let (name, module) = (self.pop()?, self.pop()?);
        match (&self.nodes[module], &self.nodes[name]) {
            (Node::Text(_), Node::Text(name)) => Ok(Node::Global(name)),
            _ => Err(malformed()),
        }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.input.split_off(..count).ok_or_else(|| invalid!("the pickle is truncated"))
    }

    fn unsigned(&mut self, width: usize) -> Result<usize> {
        Ok(self.take(width)?.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    fn sized(&mut self, width: usize) -> Result<&'a [u8]> {
        let length = self.unsigned(width)?;
        self.take(length)
    }

    fn line(&mut self) -> Result<&'a str> {
        let length = self.input.iter().take_while(|&&byte| byte != b'\n').count();
        text(&self.take(length + 1)?[..length])
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(malformed)
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>> {
        let start = self.stack.len().checked_sub(count).ok_or_else(malformed)?;
        Ok(self.stack.split_off(start))
    }

    fn pop_marked(&mut self) -> Result<Vec<Id>> {
        let start = self.marks.pop().ok_or_else(malformed)?;
        ensure!(start <= self.stack.len(), Invalid, "{}", malformed());
        Ok(self.stack.split_off(start))
    }
}

/// A little-endian two's-complement number; one too wide for 64 bits stays bytes.
fn integer(bytes: &[u8]) -> Node<'_> {
    if bytes.len() > 8 {
        return Node::Bytes(bytes);
    }
    let sign = if bytes.last().is_some_and(|byte| byte & 0x80 != 0) { -1 } else { 0 };
    Node::Int(bytes.iter().rfold(sign, |sum, &byte| sum << 8 | i64::from(byte)))
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| malformed())
}

fn malformed() -> crate::Error {
    invalid!("the pickle is malformed")
}
