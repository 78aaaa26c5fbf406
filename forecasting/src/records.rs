//! One flight's bookings in no order, as they travel from the store to a [`Book`].

use bytemuck::{Pod, Zeroable};
use paxcast_api::{Cabin, Class, Flight};
use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::Book;
use crate::Day;

#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub departure: Day,
    /// An index into [`Records::keys`].
    pub key: u16,
    pub days_before: u16,
    /// Negative for a cancellation.
    pub seats: i32,
    /// NaN where there is none.
    pub fare: f32,
}

impl Record {
    pub fn booked(&self) -> Day {
        self.departure - Day::from(self.days_before)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Records {
    pub flight: Flight,
    pub keys: Vec<(Cabin, Class)>,
    /// Departures that a schedule lists.
    pub scheduled: Vec<Day>,
    /// The imports that anything here came from.
    pub imports: Vec<i64>,
    #[serde(skip)]
    pub records: Vec<Record>,
}

impl Records {
    pub fn new(flight: Flight) -> Self {
        Self {
            flight,
            keys: Vec::new(),
            scheduled: Vec::new(),
            imports: Vec::new(),
            records: Vec::new(),
        }
    }

    pub fn key_index(&mut self, key: (Cabin, Class)) -> u16 {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        }) as u16
    }

    /// A line of JSON, and then the records as they lie in little-endian memory.
    pub fn encode(&self) -> Vec<u8> {
        [
            &serde_json::to_vec(self).unwrap_or_default(),
            &b"\n"[..],
            bytemuck::cast_slice(&self.records),
        ]
        .concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, paxcast_api::Problem> {
        Self::read(bytes).ok_or_else(|| {
            paxcast_api::problem!(
                Internal,
                "cannot read the server's bookings; use its version of paxcast"
            )
        })
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        let (header, records) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')? + 1);
        let all = Self {
            records: bytemuck::pod_collect_to_vec(records),
            ..serde_json::from_slice(header).ok()?
        };
        let whole = records.len().is_multiple_of(size_of::<Record>());
        (whole && all.records.iter().all(|record| usize::from(record.key) < all.keys.len()))
            .then_some(all)
    }
}
