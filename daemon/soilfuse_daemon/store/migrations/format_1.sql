CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE measurements (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    job TEXT NOT NULL,
    sample TEXT NOT NULL,
    kind TEXT NOT NULL,
    mode TEXT NOT NULL,
    time TEXT NOT NULL,
    preparation TEXT NOT NULL,
    lat REAL,
    lon REAL,
    fix_quality INTEGER,
    speed_m_s REAL,
    flags TEXT NOT NULL,      -- space-separated; those that the scans alone cannot tell
    stage TEXT NOT NULL,      -- scanning, waiting (for files) or done
    voided INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    message INTEGER           -- its newest result
);
CREATE INDEX measurements_by_sample ON measurements (job, sample);
CREATE INDEX measurements_by_job ON measurements (job, mode);
CREATE INDEX measurements_unfinished ON measurements (stage) WHERE stage != 'done';
CREATE INDEX measurements_at_station ON measurements (kind) WHERE mode = 'station';

CREATE TABLE axes (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, nm BLOB NOT NULL);

CREATE TABLE whites (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time TEXT NOT NULL,
    instrument TEXT NOT NULL,
    dark_header TEXT NOT NULL,
    dark_counts BLOB NOT NULL,
    white_header TEXT NOT NULL,
    white_counts BLOB NOT NULL,
    disc BLOB
);

CREATE TABLE scans (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    measurement INTEGER NOT NULL REFERENCES measurements,
    position INTEGER NOT NULL,
    white INTEGER REFERENCES whites,
    white_age_s REAL,         -- NULL if the lamp was off in between
    next_white INTEGER REFERENCES whites,
    next_share REAL NOT NULL DEFAULT 0,
    file TEXT,
    superseded INTEGER NOT NULL DEFAULT 0,
    checks TEXT,              -- JSON: flags, dropped frames and, on the move, the frames' count and spread
    header TEXT NOT NULL,     -- JSON
    counts BLOB NOT NULL      -- little-endian, of the header's type and shape
);
CREATE INDEX scans_by_measurement ON scans (measurement);
CREATE INDEX scans_by_white ON scans (white) WHERE white IS NOT NULL;

CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stream TEXT NOT NULL,
    seq INTEGER NOT NULL,
    payload BLOB NOT NULL,
    UNIQUE (stream, seq)
);

CREATE TABLE outbox (message INTEGER PRIMARY KEY REFERENCES messages, held INTEGER NOT NULL DEFAULT 0);
CREATE INDEX outbox_held ON outbox (held) WHERE held;

CREATE TABLE files (digest BLOB NOT NULL, sensor TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (digest, sensor)) WITHOUT ROWID;

-- Where a sample was taken: a waypoint, a row of a table, or a bag marked during a survey.
CREATE TABLE places (
    job TEXT NOT NULL,
    sample TEXT NOT NULL,
    lat REAL,
    lon REAL,
    nearby TEXT,              -- for a bag, JSON: the numbers of the moving measurements around it
    voided INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (job, sample)
) WITHOUT ROWID;

-- Each model that has been used, so that a correction can run a result's own.
CREATE TABLE models (id TEXT NOT NULL UNIQUE, content BLOB NOT NULL);
