-- The messages that an import accounts for: of those from `first` to `last`, it stored all that
-- meet `conditions`. Whoever meets one of them again, in any group, passes over it.
CREATE TABLE import_offsets (
    import     bigint NOT NULL REFERENCES imports,
    cluster    text COLLATE "C" NOT NULL,
    topic      text COLLATE "C" NOT NULL,
    partition  integer NOT NULL,
    first      bigint NOT NULL,
    last       bigint NOT NULL,
    conditions text[] NOT NULL
);
CREATE INDEX import_offsets_by_end ON import_offsets (cluster, topic, partition, last);
SELECT make_append_only('import_offsets');

-- Where each group goes on from. Kafka's own record of that is never read.
CREATE TABLE streams (
    cluster   text COLLATE "C" NOT NULL,
    "group"   text COLLATE "C" NOT NULL,
    topic     text COLLATE "C" NOT NULL,
    partition integer NOT NULL,
    next      bigint NOT NULL,
    "end"     bigint NOT NULL,
    -- The group's --where and --from, which cannot change.
    selection text NOT NULL,
    seen_at   timestamptz NOT NULL,
    PRIMARY KEY (cluster, "group", topic, partition)
);

CREATE TABLE stream_rejects (
    id         bigint PRIMARY KEY,
    cluster    text COLLATE "C" NOT NULL,
    "group"    text COLLATE "C" NOT NULL,
    topic      text COLLATE "C" NOT NULL,
    partition  integer NOT NULL,
    "offset"   bigint NOT NULL,
    -- How it was read, which is how a retry reads it unless told otherwise.
    conditions text[] NOT NULL,
    mapping    text,
    "from"     timestamptz,
    reason     text NOT NULL,
    payload    bytea NOT NULL
);
CREATE INDEX stream_rejects_by_offset ON stream_rejects (cluster, topic, partition, "offset");
