CREATE TABLE runs (
    run                 bigint PRIMARY KEY,
    status              text NOT NULL,
    channel             text COLLATE "C" NOT NULL,
    release             integer NOT NULL,
    state               bigint NOT NULL,
    as_of               date NOT NULL,
    days                integer NOT NULL,
    allow_later_cutoff  boolean NOT NULL,
    flights             integer NOT NULL,
    flights_done        integer NOT NULL DEFAULT 0,
    keys                integer NOT NULL DEFAULT 0,
    keys_failed         integer NOT NULL DEFAULT 0,
    keys_without_cutoff integer NOT NULL DEFAULT 0,
    digest              bytea,
    started_by          text NOT NULL,
    started_at          timestamptz NOT NULL,
    finished_at         timestamptz,
    expired_at          timestamptz,
    FOREIGN KEY (channel, release) REFERENCES releases
);
CREATE INDEX runs_by_status ON runs (status, channel, run);

-- The flights that a run has dealt with, each committed together with its forecasts.
CREATE TABLE run_flights (
    run    bigint NOT NULL REFERENCES runs,
    flight text COLLATE "C" NOT NULL,
    digest bytea NOT NULL,
    PRIMARY KEY (run, flight)
);

CREATE TABLE run_failures (
    run     bigint NOT NULL,
    key     text COLLATE "C" NOT NULL,
    code    text NOT NULL,
    message text NOT NULL,
    PRIMARY KEY (run, key)
);

-- What is kept of a forecast for good: what made it, and its final figures.
CREATE TABLE forecasts (
    run          bigint NOT NULL,
    flight       text COLLATE "C" NOT NULL,
    departure    date NOT NULL,
    -- 'CABIN/CLASS'
    keys         text[] NOT NULL,
    -- The distinct versions with their digests, and each key's place among them, from 1.
    versions     text[] NOT NULL,
    digests      bytea[] NOT NULL,
    key_versions smallint[] NOT NULL,
    -- For each key, four big-endian float32: on hand, then the final cumulative, lower and upper.
    finals       bytea NOT NULL,
    -- The SHA-256 of `forecast_days.figures`.
    days_digest  bytea NOT NULL,
    PRIMARY KEY (flight, departure, run)
);
CREATE INDEX forecasts_by_run ON forecasts (run, flight);

-- A partition for each run, dropped when it expires.
CREATE TABLE forecast_days (
    run       bigint NOT NULL,
    flight    text COLLATE "C" NOT NULL,
    departure date NOT NULL,
    -- For each key, big-endian float32: every day's cumulative, then lower, then upper.
    -- Postgres takes bytes several times faster than real[].
    figures   bytea NOT NULL,
    PRIMARY KEY (run, flight, departure)
) PARTITION BY LIST (run);
ALTER TABLE forecast_days ALTER figures SET STORAGE EXTERNAL;

CREATE TABLE schedules (
    name           text COLLATE "C" PRIMARY KEY,
    cron           text,
    timezone       text,
    after_bookings bigint,
    channel        text,
    days           integer,
    next_at        timestamptz,
    counted_from   bigint NOT NULL,
    last_run       bigint,
    last_error     text
);

-- Element `place`, from 0, of packed float32. NaN is null.
CREATE FUNCTION float_at(packed bytea, place integer) RETURNS real
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE (get_byte(packed, place * 4) & 127) * 2 + get_byte(packed, place * 4 + 1) / 128
    WHEN 255 THEN NULL
    WHEN 0 THEN 0
    ELSE (1 - get_byte(packed, place * 4) / 128 * 2)
         * ((get_byte(packed, place * 4 + 1) | 128) * 65536 + get_byte(packed, place * 4 + 2) * 256
            + get_byte(packed, place * 4 + 3))
         * 2::float8 ^ ((get_byte(packed, place * 4) & 127) * 2 + get_byte(packed, place * 4 + 1) / 128 - 150)
END;

-- For BI tools: a row for each day of each forecast of the complete runs.
CREATE VIEW forecast_rows AS
SELECT f.run, r.channel, r.release, r.as_of,
       f.run = (SELECT max(run) FROM runs WHERE status = 'complete' AND channel = r.channel) AS latest,
       f.flight, split_part(k.key, '/', 1) AS cabin, split_part(k.key, '/', 2) AS booking_class,
       f.departure AS departure_date, k.days - 1 - step AS days_before,
       float_at(k.figures, step)
           - CASE step WHEN 0 THEN k.on_hand ELSE float_at(k.figures, step - 1) END AS bookings,
       float_at(k.figures, step) AS cumulative,
       float_at(k.figures, k.days + step) AS lower,
       float_at(k.figures, 2 * k.days + step) AS upper,
       k.version
FROM runs r
JOIN forecasts f USING (run)
JOIN forecast_days d USING (run, flight, departure)
-- OFFSET 0 makes Postgres fetch a key's figures once, instead of for every byte.
CROSS JOIN LATERAL (
    SELECT key, f.versions[f.key_versions[place]] AS version, f.departure - r.as_of AS days,
           float_at(f.finals, (place::integer - 1) * 4) AS on_hand,
           substring(d.figures FROM (place::integer - 1) * 12 * (f.departure - r.as_of) + 1
                     FOR 12 * (f.departure - r.as_of)) AS figures
    FROM unnest(f.keys) WITH ORDINALITY AS keys (key, place) OFFSET 0
) k
CROSS JOIN LATERAL generate_series(0, k.days - 1) AS step
WHERE r.status = 'complete';

-- A function, so that this much-used query is planned once for each connection.
CREATE FUNCTION stored_forecast(wanted_run bigint, wanted_channel text, wanted_flight text, wanted_departure date)
RETURNS TABLE (run bigint, channel text, release integer, as_of date, departure date, keys text[], versions text[],
               digests bytea[], key_versions smallint[], finals bytea, days_digest bytea, figures bytea)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF wanted_run IS NULL THEN
        SELECT max(r.run) INTO wanted_run FROM runs r WHERE r.status = 'complete' AND r.channel = wanted_channel COLLATE "C";
    END IF;
    RETURN QUERY
    SELECT r.run, r.channel, r.release, r.as_of, f.departure, f.keys, f.versions, f.digests, f.key_versions,
           f.finals, f.days_digest, d.figures
    FROM runs r, forecasts f, forecast_days d
    WHERE r.run = wanted_run AND r.status = 'complete'
      AND (f.run, f.flight, f.departure) = (wanted_run, wanted_flight COLLATE "C", wanted_departure)
      AND (d.run, d.flight, d.departure) = (wanted_run, wanted_flight COLLATE "C", wanted_departure);
END $$;
