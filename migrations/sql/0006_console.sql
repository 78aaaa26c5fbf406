-- A browser's sign-in. It lasts no longer than its token.
CREATE TABLE sessions (
    hash       bytea PRIMARY KEY,
    token_hash bytea NOT NULL,
    expires_at timestamptz NOT NULL
);

-- For the console to show. It proves nothing: only verifying again does.
CREATE TABLE last_verification (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    at        timestamptz NOT NULL,
    by        text NOT NULL,
    report    json NOT NULL
);
