//! paxcast as its users meet it: the program, over real Postgres, local files and MinIO.

#[macro_use]
mod harness;

mod access;
mod approvals;
mod bookings;
mod databases;
mod faults;
mod formats;
mod guides;
mod import;
#[cfg(feature = "kafka")]
mod kafka;
mod limits;
mod lineage;
mod predict;
mod releases;
mod replicas;
mod runs;
mod series;
mod server;
mod shards;
mod storage;
mod training;
mod upkeep;
mod verify;
mod versions;
