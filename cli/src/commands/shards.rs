//! The options that make a command one shard of a job.

use paxcast_api::{Job, JoinJob, Shard, Work};

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Sharding")]
pub struct Sharding {
    /// Do part I of N on this machine. I may count from 0 or from 1
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// A name that the job's shards share and no other job has [default: they meet by their settings]
    #[arg(long, value_name = "NAME", requires = "shard")]
    job: Option<String>,
}

impl Sharding {
    pub fn join(&self, work: Work) -> Option<JoinJob> {
        Some(JoinJob { name: self.job.clone(), shard: self.shard?, work })
    }
}

pub fn describe_job(job: &Job) -> String {
    format!("{} of the {} shards of job {} are done", job.shards_done, job.shards, job.job)
}
