-- A proposal's id is the number of the log entry that made it.
CREATE TABLE proposals (
    proposal    bigint PRIMARY KEY,
    channel     text COLLATE "C" NOT NULL REFERENCES channels,
    base        integer NOT NULL,
    restores    integer,
    digest      bytea NOT NULL,
    added       integer NOT NULL,
    changed     integer NOT NULL,
    removed     integer NOT NULL,
    reason      text,
    proposed_by text NOT NULL,
    proposed_at timestamptz NOT NULL,
    -- The text whose SHA-256 is `digest`: a line 'SCOPE DEPARTURES BEFORE AFTER' for each change.
    changes     text NOT NULL
);

CREATE TABLE rejections (
    proposal    bigint PRIMARY KEY REFERENCES proposals,
    rejected_by text NOT NULL
);

CREATE TABLE quarantines (
    scope   text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    reason  text,
    PRIMARY KEY (scope, version),
    FOREIGN KEY (scope, version) REFERENCES versions
);

-- Every file that a manifest names: `stored` ones make the model, the others were its sources.
CREATE TABLE manifest_files (
    file     bytea NOT NULL,
    manifest bytea NOT NULL,
    stored   boolean NOT NULL,
    PRIMARY KEY (file, manifest, stored)
);

CREATE TABLE freed_blobs (
    digest  bytea PRIMARY KEY,
    -- False until the object itself is gone.
    deleted boolean NOT NULL DEFAULT false
);

-- Each stretch of releases in which a channel routed a version; `until` is the first without it.
CREATE VIEW service_spans AS
SELECT * FROM (
    SELECT scope, after AS version, channel, departures, release AS since,
           lead(release) OVER (PARTITION BY scope, channel, departures ORDER BY release) AS until
    FROM route_changes
) spans WHERE version IS NOT NULL;

-- This stops mistakes. The table's owner can get past it, and `verify` is the defence against that.
CREATE FUNCTION refuse_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is history, which is only ever added to', TG_TABLE_NAME
        USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE FUNCTION make_append_only(name text) RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    EXECUTE format('CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %I
                    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite()', name);
END $$;

SELECT make_append_only(name) FROM unnest(ARRAY[
    'log', 'versions', 'manifests', 'manifest_files', 'version_datasets', 'datasets', 'dataset_imports',
    'releases', 'route_changes', 'proposals', 'rejections', 'imports', 'withdrawals', 'booking_chunks',
    'run_flights', 'run_failures', 'forecasts', 'forecast_days'
]) AS name;

-- Adds a year of `booking_chunks` or a run of `forecast_days`. Attaching, unlike CREATE TABLE ...
-- PARTITION OF, does not block readers.
CREATE FUNCTION add_partition(parent text, number bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    child  text := parent || '_' || number;
    bounds text := CASE parent WHEN 'forecast_days' THEN format('IN (%s)', number)
                   ELSE format('FROM (%L) TO (%L)', number || '-01-01', number + 1 || '-01-01') END;
BEGIN
    IF to_regclass(child) IS NULL THEN
        EXECUTE format('CREATE TABLE %I (LIKE %I INCLUDING STORAGE)', child, parent);
        EXECUTE format('ALTER TABLE %I ATTACH PARTITION %I FOR VALUES %s', parent, child, bounds);
        PERFORM make_append_only(child);
    END IF;
END $$;
