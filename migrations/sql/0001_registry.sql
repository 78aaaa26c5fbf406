-- Identifiers are ASCII and sort by byte, so that indexes serve prefix searches and cursors.

CREATE TABLE log (
    seq      bigint PRIMARY KEY,
    at       timestamptz NOT NULL,
    actor    text NOT NULL,
    kind     text NOT NULL,
    subject  text COLLATE "C" NOT NULL,
    detail   json NOT NULL,
    previous bytea NOT NULL,
    hash     bytea NOT NULL
);
CREATE INDEX log_by_subject ON log (subject);
CREATE INDEX log_by_kind ON log (kind, seq);
CREATE INDEX log_by_actor ON log (actor, seq);
CREATE INDEX log_by_time ON log (at);

-- Sequences skip numbers and ignore commit order, so writers lock this row instead.
CREATE TABLE log_head (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    seq       bigint NOT NULL,
    at        timestamptz NOT NULL,
    hash      bytea NOT NULL
);
INSERT INTO log_head VALUES (true, 0, 'epoch', decode(repeat('00', 32), 'hex'));

CREATE TABLE idempotency_keys (
    actor    text NOT NULL,
    key      text NOT NULL,
    request  bytea NOT NULL,
    reply    json,
    first_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (actor, key)
);
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (first_at);

-- A token's id is the number of the log entry that issued it.
CREATE TABLE tokens (
    id         bigint PRIMARY KEY,
    hash       bytea NOT NULL UNIQUE,
    owner      text NOT NULL,
    role       text NOT NULL,
    issued_by  text NOT NULL,
    issued_at  timestamptz NOT NULL,
    expires_at timestamptz,
    revoked_at timestamptz,
    -- Null for a token that was issued in-process.
    issuer_token bigint
);

-- A row is written only after its bytes are durable in the object store.
CREATE TABLE blobs (
    digest bytea PRIMARY KEY,
    size   bigint NOT NULL,
    -- When a version or an import last named it, which is the age that `gc` goes by.
    used_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE datasets (
    digest bytea PRIMARY KEY,
    name   text NOT NULL,
    size   bigint NOT NULL
);

-- For a snapshot of the bookings, the imports that its rows came from.
CREATE TABLE dataset_imports (
    dataset bytea NOT NULL REFERENCES datasets,
    import  bigint NOT NULL,
    PRIMARY KEY (dataset, import)
);
CREATE INDEX dataset_imports_by_import ON dataset_imports (import);

CREATE TABLE settings (
    name  text PRIMARY KEY,
    value jsonb NOT NULL
);

CREATE TABLE scopes (
    scope        text COLLATE "C" PRIMARY KEY,
    last_version integer NOT NULL DEFAULT 0,
    -- The one published most recently, which republishing can move back.
    latest       integer NOT NULL DEFAULT 0
);

CREATE TABLE versions (
    scope        text COLLATE "C" NOT NULL REFERENCES scopes,
    version      integer NOT NULL,
    digest       bytea NOT NULL,
    content      bytea NOT NULL,
    family       text NOT NULL,
    weights      bytea,
    input_kind   text,
    cutoff       date,
    published_by text NOT NULL,
    published_at timestamptz NOT NULL,
    PRIMARY KEY (scope, version),
    CONSTRAINT one_version_per_content UNIQUE (scope, content)
);
CREATE INDEX versions_by_digest ON versions (digest);

-- Apart from `versions`, so that listing and routing read narrow rows.
CREATE TABLE manifests (
    digest   bytea PRIMARY KEY,
    manifest text NOT NULL
);

CREATE TABLE version_datasets (
    dataset bytea NOT NULL REFERENCES datasets,
    scope   text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    role    text NOT NULL,
    PRIMARY KEY (dataset, scope, version, role),
    FOREIGN KEY (scope, version) REFERENCES versions
);

CREATE INDEX version_datasets_by_version ON version_datasets (scope, version);

CREATE TABLE annotations (
    scope   text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    tags    jsonb NOT NULL,
    metrics jsonb NOT NULL,
    note    text,
    PRIMARY KEY (scope, version),
    FOREIGN KEY (scope, version) REFERENCES versions
);
CREATE INDEX annotations_by_tag ON annotations USING gin (tags);

CREATE TABLE channels (
    channel text COLLATE "C" PRIMARY KEY,
    release integer NOT NULL DEFAULT 0,
    routes  integer NOT NULL DEFAULT 0,
    protected boolean NOT NULL DEFAULT false
);
INSERT INTO channels (channel) VALUES ('production'), ('staging'), ('classic');

CREATE TABLE releases (
    channel     text COLLATE "C" NOT NULL REFERENCES channels,
    release     integer NOT NULL,
    restores    integer,
    -- Where a plain rollback from this release leads.
    parent      integer NOT NULL,
    added       integer NOT NULL,
    changed     integer NOT NULL,
    removed     integer NOT NULL,
    reason      text,
    released_by text NOT NULL,
    released_at timestamptz NOT NULL,
    proposal    bigint,
    -- A rollback carries the approver of the release that it restores.
    approved_by text,
    PRIMARY KEY (channel, release)
);
CREATE INDEX releases_by_time ON releases (channel, released_at);

-- Each release's delta. `departures` is 'FIRST..LAST', with an open end left empty.
-- There are no foreign keys: they would triple the time of a fleet's release, versions are never
-- deleted, and `verify` checks the rows.
CREATE TABLE route_changes (
    channel    text COLLATE "C" NOT NULL,
    release    integer NOT NULL,
    scope      text COLLATE "C" NOT NULL,
    departures text COLLATE "C" NOT NULL,
    before     integer,
    after      integer,
    PRIMARY KEY (scope, channel, release, departures)
);
CREATE INDEX route_changes_by_release ON route_changes (channel, release);

-- The sum of each channel's deltas, kept so that starting does not slow down with history.
CREATE TABLE routes (
    channel    text COLLATE "C" NOT NULL,
    scope      text COLLATE "C" NOT NULL,
    departures text COLLATE "C" NOT NULL,
    version    integer NOT NULL,
    PRIMARY KEY (channel, scope, departures)
) WITH (fillfactor = 45); -- a release rewrites every row, within its page if there is room
