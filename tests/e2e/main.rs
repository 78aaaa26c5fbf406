//! paxcast as its users meet it: the program, over real Postgres, local files and MinIO.

#[macro_use]
mod harness;

mod access;
mod approvals;
mod bookings;
mod import;
mod lineage;
mod upkeep;
mod verify;
mod runs;
mod training;
mod predict;
mod releases;
mod server;
mod storage;
mod versions;
