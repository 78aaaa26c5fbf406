-- Where the shards of a training or a run meet. What they make is in the log; this is not.
CREATE TABLE jobs (
    job        bigint PRIMARY KEY,
    name       text UNIQUE,
    -- The digest of what its shards ask for, and of their number.
    request    bytea NOT NULL,
    shards     integer NOT NULL,
    channel    text COLLATE "C" NOT NULL,
    release    integer NOT NULL,
    state      bigint NOT NULL,
    as_of      date NOT NULL,
    run        bigint UNIQUE REFERENCES runs,
    released   json,
    touched_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE job_shards (
    job      bigint NOT NULL REFERENCES jobs,
    shard    integer NOT NULL,
    versions text[] NOT NULL,
    PRIMARY KEY (job, shard)
);
