-- Results follow from facts. Each trigger at the end marks the measurements that a new fact bears on as stale.

ALTER TABLE measurements ADD COLUMN model TEXT;            -- the model that it is assigned
ALTER TABLE measurements ADD COLUMN first_scan INTEGER NOT NULL DEFAULT 0;  -- scan ids order it among the checks
ALTER TABLE measurements ADD COLUMN kept_message INTEGER;  -- its result when its scans were pruned
ALTER TABLE measurements ADD COLUMN replaces INTEGER;      -- the measurement that it has yet to take over from
ALTER TABLE measurements ADD COLUMN recency INTEGER;       -- from the resolver: the highest is the `latest`
ALTER TABLE measurements ADD COLUMN voided_at INTEGER NOT NULL DEFAULT 0;  -- orders voids, for unvoid
ALTER TABLE measurements ADD COLUMN imported_through INTEGER NOT NULL DEFAULT 0;  -- its last scan from elsewhere
ALTER TABLE measurements ADD COLUMN origin_revision INTEGER;  -- in the store that it was last merged from
ALTER TABLE scans ADD COLUMN origin_id INTEGER;            -- its id in the store of the station that made it
ALTER TABLE whites ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 0;
ALTER TABLE places ADD COLUMN overrules_fix INTEGER NOT NULL DEFAULT 0;
ALTER TABLE models ADD COLUMN beams TEXT;                  -- JSON: what the station that ran it said its beams were

-- One run of the procedure. Its scans are its measurement's from first_scan to the next replicate's, files apart.
CREATE TABLE replicates (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    measurement INTEGER NOT NULL REFERENCES measurements,
    first_scan INTEGER NOT NULL,
    outcome TEXT NOT NULL,    -- scanning, finished, interrupted or failed
    voided INTEGER NOT NULL DEFAULT 0,
    flags TEXT NOT NULL DEFAULT '',
    origin_id INTEGER
);

-- Of blanks and check soils. One with no measurement lifts a failure that can no longer be checked.
CREATE TABLE verdicts (
    kind TEXT NOT NULL,
    first_scan INTEGER NOT NULL,
    passed INTEGER NOT NULL,
    measurement INTEGER REFERENCES measurements
);

CREATE TABLE jobs (
    name TEXT PRIMARY KEY,
    library_field TEXT,
    client TEXT,
    farm TEXT,
    boundary BLOB             -- well-known binary, in WGS 84, longitude first
);

-- The samples that `select` has proposed for the lab.
CREATE TABLE waypoints (job TEXT NOT NULL, sample TEXT NOT NULL, PRIMARY KEY (job, sample)) WITHOUT ROWID;

-- Every value that a lab has sent. They join samples by id, and change no result.
CREATE TABLE lab_values (
    job TEXT NOT NULL,
    sample TEXT NOT NULL,
    attribute TEXT NOT NULL COLLATE NOCASE,
    value REAL NOT NULL,
    unit TEXT NOT NULL,
    method TEXT NOT NULL,
    depth TEXT NOT NULL,
    batch TEXT NOT NULL,
    time TEXT NOT NULL,       -- when it was taken in
    replaced INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX lab_values_standing ON lab_values (job, sample, attribute) WHERE NOT replaced;

-- Digests of what has been imported, so that nothing is imported twice.
CREATE TABLE imported (digest BLOB PRIMARY KEY) WITHOUT ROWID;

-- What another store said of one of its jobs when it was last merged, as JSON.
CREATE TABLE merged_jobs (origin TEXT NOT NULL, job TEXT NOT NULL, facts BLOB NOT NULL, PRIMARY KEY (origin, job));

-- A row gets a new mark whenever it is marked again, by which the resolver knows that its work is out of date.
CREATE TABLE stale (mark INTEGER PRIMARY KEY AUTOINCREMENT, measurement INTEGER NOT NULL UNIQUE);

-- Format 1's rows.

UPDATE measurements SET
    model = (SELECT json_extract(CAST(payload AS TEXT), '$.model') FROM messages WHERE messages.id = message),
    first_scan = ordered.first_scan,
    recency = iif(message AND kind = 'soil', ordered.first_scan, NULL),
    lat = iif(fix_quality IS NULL, NULL, lat),  -- any other position came from places
    lon = iif(fix_quality IS NULL, NULL, lon)
FROM (
    SELECT number, max(coalesce((SELECT min(id) FROM scans WHERE measurement = number), 0)) OVER (ORDER BY number) AS first_scan
    FROM measurements
) AS ordered
WHERE ordered.number = measurements.number;

CREATE INDEX replicates_by_measurement ON replicates (measurement);

INSERT INTO replicates (measurement, first_scan, outcome, flags)
SELECT
    number,
    (SELECT min(id) FROM scans WHERE measurement = number AND file IS NULL),
    CASE WHEN stage = 'scanning' THEN 'scanning' WHEN instr(flags, 'interrupted') THEN 'interrupted' ELSE 'finished' END,
    trim(iif(instr(flags, 'incomplete:visnir'), 'incomplete:visnir ', '') || iif(instr(flags, 'incomplete:xrf'), 'incomplete:xrf', ''))
FROM measurements
WHERE mode = 'station' AND EXISTS (SELECT 1 FROM scans WHERE measurement = number AND file IS NULL);

UPDATE measurements
SET flags = trim(replace(replace(replace(flags, 'incomplete:visnir', ''), 'incomplete:xrf', ''), 'interrupted', ''))
WHERE mode = 'station';

-- A measurement with no scans was pruned. It keeps its last result that had not lost its values for want of them.
-- So does one whose model the store does not hold.
UPDATE measurements SET kept_message = message
WHERE message AND (
    NOT EXISTS (SELECT 1 FROM scans WHERE measurement = number)
    OR (model NOTNULL AND model NOT IN (SELECT id FROM models))
);

CREATE TEMPORARY TABLE emptied AS
SELECT number, measurements.id AS result FROM measurements JOIN messages ON messages.id = kept_message
WHERE instr(CAST(payload AS TEXT), '"voided"') OR instr(CAST(payload AS TEXT), '"no_scan"');

UPDATE measurements SET kept_message = whole.message
FROM (
    SELECT json_extract(CAST(payload AS TEXT), '$.id') AS result, max(id) AS message FROM messages
    WHERE EXISTS (SELECT 1 FROM emptied) AND json_extract(CAST(payload AS TEXT), '$.id') IN (SELECT result FROM emptied)
        AND NOT EXISTS (SELECT 1 FROM json_each(CAST(payload AS TEXT), '$.flags') WHERE value IN ('voided', 'no_scan'))
    GROUP BY result
) AS whole
WHERE number IN (SELECT number FROM emptied) AND whole.result = measurements.id;

DROP TABLE emptied;

INSERT INTO verdicts
SELECT kind, first_scan, NOT instr(flags, kind || '_failed'), number FROM measurements
WHERE mode = 'station' AND kind != 'soil' AND (
    instr(flags, kind || '_failed') OR number = (SELECT value FROM settings WHERE key = 'last good ' || kind)
)
AND number >= coalesce((SELECT CAST(value AS INTEGER) FROM settings WHERE key = 'last good ' || kind), 0);

INSERT INTO waypoints SELECT job, sample FROM places WHERE nearby IS NULL AND EXISTS (
    SELECT 1 FROM measurements WHERE measurements.job = places.job AND measurements.sample = places.sample AND +mode = 'moving'
);

-- Settings are JSON.
DELETE FROM settings WHERE key IN ('last good blank', 'last good check', 'blank failed', 'check failed');
UPDATE settings SET value = json_quote(value) WHERE key IN ('stream', 'station', 'job');
UPDATE settings SET value = iif(value = '', 'false', 'true') WHERE key IN ('survey', 'xrays');

CREATE INDEX verdicts_in_order ON verdicts (kind, first_scan);
CREATE INDEX replicates_scanning ON replicates (outcome) WHERE outcome = 'scanning';
CREATE INDEX measurements_by_recency ON measurements (recency) WHERE recency IS NOT NULL;
CREATE INDEX measurements_on_the_track ON measurements (job) WHERE mode = 'moving' AND lat IS NOT NULL AND NOT voided;

-- What a fact bears on. A station's own scans count only once their replicate ends.

-- Inserting into this view marks a measurement.
CREATE VIEW marked (measurement) AS SELECT measurement FROM stale;
CREATE TRIGGER mark INSTEAD OF INSERT ON marked BEGIN
    DELETE FROM stale WHERE measurement = NEW.measurement;
    INSERT INTO stale (measurement) VALUES (NEW.measurement);
END;

CREATE TRIGGER measurement_added AFTER INSERT ON measurements WHEN NEW.stage = 'done' BEGIN
    INSERT INTO marked VALUES (NEW.number);
END;

CREATE TRIGGER measurement_changed
AFTER UPDATE OF job, sample, flags, stage, voided, model, kept_message, replaces ON measurements BEGIN
    INSERT INTO marked VALUES (NEW.number);
END;

CREATE TRIGGER file_added AFTER INSERT ON scans WHEN NEW.file IS NOT NULL BEGIN
    INSERT INTO marked VALUES (NEW.measurement);
END;

CREATE TRIGGER scan_changed AFTER UPDATE OF next_white, next_share, superseded ON scans BEGIN
    INSERT INTO marked VALUES (NEW.measurement);
END;

CREATE TRIGGER replicate_changed AFTER UPDATE ON replicates BEGIN
    INSERT INTO marked VALUES (NEW.measurement);
END;

CREATE TRIGGER place_added AFTER INSERT ON places BEGIN
    INSERT INTO marked SELECT number FROM measurements WHERE job = NEW.job AND sample = NEW.sample;
END;

CREATE TRIGGER place_changed AFTER UPDATE ON places BEGIN
    INSERT INTO marked SELECT number FROM measurements WHERE job = OLD.job AND sample = OLD.sample;
    INSERT INTO marked SELECT number FROM measurements WHERE job = NEW.job AND sample = NEW.sample;
END;

-- A job's first fix shows where its samples with no position lie.
CREATE TRIGGER track_began AFTER INSERT ON measurements
WHEN NEW.mode = 'moving' AND NEW.lat IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM measurements INDEXED BY measurements_on_the_track
    WHERE job = NEW.job AND mode = 'moving' AND lat IS NOT NULL AND NOT voided AND number != NEW.number
) BEGIN
    INSERT INTO marked SELECT number FROM measurements WHERE job = NEW.job AND lat IS NULL;
END;

CREATE TRIGGER check_failed AFTER INSERT ON verdicts WHEN NOT NEW.passed BEGIN
    INSERT INTO marked
    SELECT measurement FROM (
        SELECT number AS measurement, first_scan FROM measurements WHERE mode = 'station' OR NEW.kind = 'check'
        UNION ALL SELECT measurement, first_scan FROM replicates
        UNION ALL SELECT measurement, id FROM scans WHERE file IS NOT NULL
    )
    WHERE first_scan >= (
        SELECT coalesce(max(first_scan), 0) FROM verdicts WHERE kind = NEW.kind AND first_scan < NEW.first_scan
    );
END;

CREATE TRIGGER job_changed AFTER UPDATE OF library_field ON jobs WHEN OLD.library_field IS NOT NEW.library_field BEGIN
    INSERT INTO marked SELECT number FROM measurements WHERE job = NEW.name;
END;

CREATE TRIGGER beams_changed AFTER UPDATE OF beams ON models WHEN OLD.beams IS NOT NEW.beams BEGIN
    INSERT INTO marked SELECT number FROM measurements WHERE mode = 'station' AND model = NEW.id;
END;

-- Format 1 left some soil unflagged around a check that still stands as failed.
INSERT INTO marked SELECT number FROM measurements WHERE first_scan >= (
    SELECT min(first_scan) FROM verdicts WHERE kind IN (SELECT kind FROM verdicts WHERE NOT passed)
);
