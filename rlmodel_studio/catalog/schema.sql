-- Version 1. A path is a BLOB, since a file's name need not be valid text.

-- What the journal has said. Every other table of this part follows from `events`.
CREATE TABLE journal (bytes_read INTEGER NOT NULL, tail BLOB NOT NULL);
INSERT INTO journal VALUES (0, x'');
CREATE TABLE events (key TEXT NOT NULL UNIQUE, line TEXT NOT NULL);
CREATE TABLE fingerprints (id TEXT, fingerprint TEXT, PRIMARY KEY (id, fingerprint)) WITHOUT ROWID;
CREATE TABLE labels (
    id TEXT PRIMARY KEY, name TEXT NOT NULL DEFAULT '', note TEXT NOT NULL DEFAULT '', star INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE tags (id TEXT, tag TEXT, UNIQUE (id, tag));
CREATE TABLE aliases (alias TEXT PRIMARY KEY, id TEXT NOT NULL, path BLOB);
CREATE TABLE alias_history (alias TEXT NOT NULL, id TEXT, path BLOB, at REAL NOT NULL);
CREATE TABLE evaluations (
    id TEXT NOT NULL, env TEXT NOT NULL, setting TEXT NOT NULL, mean REAL, std REAL, episodes INTEGER NOT NULL,
    seed INTEGER NOT NULL, low REAL, high REAL, unproven INTEGER NOT NULL, at REAL NOT NULL,
    UNIQUE (id, setting, episodes, seed)
);
CREATE TABLE lineage (
    relation TEXT NOT NULL, source TEXT NOT NULL, path BLOB NOT NULL, id TEXT NOT NULL, detail TEXT NOT NULL,
    at REAL NOT NULL, UNIQUE (relation, source, path, id)
);
CREATE TABLE answers (
    id TEXT NOT NULL, policy TEXT NOT NULL, topic TEXT NOT NULL, shapes TEXT NOT NULL, scope TEXT NOT NULL,
    value TEXT NOT NULL, UNIQUE (id, policy, topic)
);

-- The index, which a scan makes again. A folder that is not `is_added` is one model that was used where it lay.
CREATE TABLE folders (
    path BLOB PRIMARY KEY, address TEXT, is_added INTEGER NOT NULL, is_missing INTEGER NOT NULL DEFAULT 0,
    watched BLOB, stamp TEXT
);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, stamp TEXT NOT NULL,
    algorithm TEXT, env TEXT, release TEXT, observation_space TEXT, action_space TEXT,
    shared_settings INTEGER NOT NULL, own_settings INTEGER NOT NULL
);
-- `config` is the digest of a set of settings, so that the trials of an experiment share one set.
CREATE TABLE settings (leaf TEXT, config INTEGER, key TEXT, value, PRIMARY KEY (leaf, config, key)) WITHOUT ROWID;
CREATE TABLE places (
    path BLOB PRIMARY KEY, run INTEGER, kind TEXT NOT NULL, id TEXT, fingerprint TEXT NOT NULL, stamp TEXT NOT NULL,
    iteration INTEGER, steps INTEGER, score REAL, bytes INTEGER, modified REAL,
    is_missing INTEGER NOT NULL DEFAULT 0, is_new INTEGER NOT NULL DEFAULT 1, words TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX places_by_id ON places (id) WHERE id IS NOT NULL;
CREATE INDEX places_by_fingerprint ON places (fingerprint);
