-- Imports and withdrawals take their numbers from this row, and hold its lock until they commit.
CREATE TABLE booking_state (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    state     bigint NOT NULL
);
INSERT INTO booking_state VALUES (true, 0);

CREATE TABLE imports (
    import      bigint PRIMARY KEY,
    kind        text NOT NULL,
    name        text NOT NULL,
    dataset     bytea NOT NULL REFERENCES datasets,
    -- The file's digest together with how it was read.
    identity    bytea NOT NULL,
    rows        bigint NOT NULL,
    repeats     bigint NOT NULL,
    rejected    bigint NOT NULL,
    rejects     bytea,
    departures  text NOT NULL,
    booked      text NOT NULL,
    flights     text[] NOT NULL,
    replaces    boolean NOT NULL,
    imported_by text NOT NULL,
    imported_at timestamptz NOT NULL,
    -- If it replaces, the keys of each flight and the `--where` ranges within which it does.
    mask        json,
    -- Null for a file.
    source      json,
    feed        text,
    -- The import that stands for it in lineage: itself, or its stream's first batch of that day.
    origin      bigint NOT NULL
);
CREATE INDEX imports_by_feed ON imports (feed, import);
CREATE INDEX imports_by_origin ON imports (origin);
CREATE INDEX imports_by_dataset ON imports (dataset);

CREATE TABLE withdrawals (
    withdrawal bigint PRIMARY KEY,
    import     bigint NOT NULL UNIQUE REFERENCES imports
);

-- Some of one import's rows for one flight and one month of departures. A row for each booking
-- would take ten times the space and the time.
CREATE TABLE booking_chunks (
    flight       text COLLATE "C" NOT NULL,
    month        date NOT NULL,
    import       bigint NOT NULL,
    -- Counts the import's chunks, which keeps its rows in their order.
    part         integer NOT NULL,
    first_booked date NOT NULL,
    last_booked  date NOT NULL,
    -- 'CABIN/CLASS'
    keys         text[] NOT NULL,
    -- 7 bytes each, big-endian: day of the month from 0 (u8), index into keys (u16),
    -- days before departure (u16), seats (i16).
    events       bytea NOT NULL,
    -- A float32 each, NaN where there is none.
    fares        bytea,
    -- The XXH3 of each event id, or zero where there is none.
    ids          bytea
) PARTITION BY RANGE (month);
CREATE INDEX booking_chunks_by_flight ON booking_chunks (flight, month);
ALTER TABLE booking_chunks
    ALTER events SET STORAGE EXTERNAL, ALTER fares SET STORAGE EXTERNAL, ALTER ids SET STORAGE EXTERNAL;
