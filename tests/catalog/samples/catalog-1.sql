BEGIN TRANSACTION;
CREATE TABLE alias_history (alias TEXT NOT NULL, id TEXT, path BLOB, at REAL NOT NULL);
INSERT INTO "alias_history" VALUES('production','ccda4bf93b38bb98fd269024520ceb765fdd68eb3f773b2728955c96b856eb3e',X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F32',1.7986170440706684589e+09);
INSERT INTO "alias_history" VALUES('production','bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef',X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F31',1.79861704412637472155e+09);
CREATE TABLE aliases (alias TEXT PRIMARY KEY, id TEXT NOT NULL, path BLOB);
INSERT INTO "aliases" VALUES('production','bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef',X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F31');
CREATE TABLE answers (
    id TEXT NOT NULL, policy TEXT NOT NULL, topic TEXT NOT NULL, shapes TEXT NOT NULL, scope TEXT NOT NULL,
    value TEXT NOT NULL, UNIQUE (id, policy, topic)
);
INSERT INTO "answers" VALUES('bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef','default_policy','policy','ded5f5f01ccf3d7322d4c308','f7e502fbb50601c76a594d0a','{"spaces": ["Box([...], [...], (5,), float32)", "Discrete(3)"], "assume": {}, "config": null}');
CREATE TABLE evaluations (
    id TEXT NOT NULL, env TEXT NOT NULL, setting TEXT NOT NULL, mean REAL, std REAL, episodes INTEGER NOT NULL,
    seed INTEGER NOT NULL, low REAL, high REAL, unproven INTEGER NOT NULL, at REAL NOT NULL,
    UNIQUE (id, setting, episodes, seed)
);
INSERT INTO "evaluations" VALUES('bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef','Tiny-v0','Tiny-v0',12.5,2.0,10,0,11.0,14.0,0,1.79861704494214701653e+09);
CREATE TABLE events (key TEXT NOT NULL UNIQUE, line TEXT NOT NULL);
INSERT INTO "events" VALUES('32aa38629af468ef','{"format_version": 1, "event": "folder", "path": "/runs-of-ada/runs", "key": "32aa38629af468ef", "at": 1798617043.8705776}');
INSERT INTO "events" VALUES('9e8be320d03395ec','{"format_version": 1, "event": "seen", "id": "ccda4bf93b38bb98fd269024520ceb765fdd68eb3f773b2728955c96b856eb3e", "fingerprint": "37e4a5cba6e9b3d5", "path": "/runs-of-ada/runs/sample/checkpoint_2", "stamp": "37e4a5cba6e9b3d5:4444:1700000000000000000", "key": "9e8be320d03395ec", "at": 1798617044.070611}');
INSERT INTO "events" VALUES('ef5f29d7690167d7','{"format_version": 1, "event": "alias", "alias": "production", "id": "ccda4bf93b38bb98fd269024520ceb765fdd68eb3f773b2728955c96b856eb3e", "path": "/runs-of-ada/runs/sample/checkpoint_2", "key": "ef5f29d7690167d7", "at": 1798617044.0706685}');
INSERT INTO "events" VALUES('3f1d268b3229a737','{"format_version": 1, "event": "seen", "id": "bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef", "fingerprint": "71f5b6e090a18d2f", "path": "/runs-of-ada/runs/sample/checkpoint_1", "stamp": "71f5b6e090a18d2f:4444:1700000000000000000", "key": "3f1d268b3229a737", "at": 1798617044.1263163}');
INSERT INTO "events" VALUES('1b9c0297b94d8b75','{"format_version": 1, "event": "label", "id": "bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef", "name": "Premi\u00e8re", "note": "Two\nlines", "star": true, "tags": ["no", "1.10"], "key": "1b9c0297b94d8b75", "at": 1798617044.1263576}');
INSERT INTO "events" VALUES('8466dfcb65537d12','{"format_version": 1, "event": "alias", "alias": "production", "id": "bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef", "path": "/runs-of-ada/runs/sample/checkpoint_1", "key": "8466dfcb65537d12", "at": 1798617044.1263747}');
INSERT INTO "events" VALUES('073b417c6514328c','{"format_version": 1, "event": "seen", "id": "bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef", "fingerprint": "71f5b6e090a18d2f", "path": "/runs-of-ada/runs/sample/checkpoint_1", "stamp": "71f5b6e090a18d2f:4444:1700000000000000000", "key": "073b417c6514328c", "at": 1798617044.3983433}');
INSERT INTO "events" VALUES('ccd212f713e3f376','{"format_version": 1, "event": "answer", "id": "bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef", "policy": "default_policy", "topic": "policy", "shapes": "ded5f5f01ccf3d7322d4c308", "scope": "f7e502fbb50601c76a594d0a", "value": {"spaces": ["Box([...], [...], (5,), float32)", "Discrete(3)"], "assume": {}, "config": null}, "key": "ccd212f713e3f376", "at": 1798617044.3983743}');
INSERT INTO "events" VALUES('93eb6ee43d8a9d1c','{"format_version": 1, "event": "seen", "id": "bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef", "fingerprint": "71f5b6e090a18d2f", "path": "/runs-of-ada/runs/sample/checkpoint_1", "stamp": "71f5b6e090a18d2f:4444:1700000000000000000", "key": "93eb6ee43d8a9d1c", "at": 1798617044.9419656}');
INSERT INTO "events" VALUES('ae99bab6a5eb81bf','{"format_version": 1, "event": "seen", "id": "6a60575968a3e95ac8a0b76fe4acef3fcc881adc47866b5d44d96d047aac5111", "fingerprint": "4a33067ab2cce888", "path": "/runs-of-ada/runs/export", "stamp": "4a33067ab2cce888:27577:1798617044923927440", "kind": "export", "key": "ae99bab6a5eb81bf", "at": 1798617044.9420054}');
INSERT INTO "events" VALUES('8f801d4cf4405fcb','{"format_version": 1, "event": "lineage", "relation": "export", "source": "bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef", "path": "/runs-of-ada/runs/export", "id": "6a60575968a3e95ac8a0b76fe4acef3fcc881adc47866b5d44d96d047aac5111", "detail": "numpy", "key": "8f801d4cf4405fcb", "at": 1798617044.9420176}');
INSERT INTO "events" VALUES('ab3c1f2c6caa7b42','{"format_version": 1, "event": "evaluation", "id": "bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef", "env": "Tiny-v0", "setting": "Tiny-v0", "mean": 12.5, "std": 2.0, "episodes": 10, "seed": 0, "interval": [11.0, 14.0], "key": "ab3c1f2c6caa7b42", "at": 1798617044.942147}');
CREATE TABLE fingerprints (id TEXT, fingerprint TEXT, PRIMARY KEY (id, fingerprint)) WITHOUT ROWID;
INSERT INTO "fingerprints" VALUES('6a60575968a3e95ac8a0b76fe4acef3fcc881adc47866b5d44d96d047aac5111','4a33067ab2cce888');
INSERT INTO "fingerprints" VALUES('bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef','71f5b6e090a18d2f');
INSERT INTO "fingerprints" VALUES('ccda4bf93b38bb98fd269024520ceb765fdd68eb3f773b2728955c96b856eb3e','37e4a5cba6e9b3d5');
CREATE TABLE folders (
    path BLOB PRIMARY KEY, address TEXT, is_added INTEGER NOT NULL, is_missing INTEGER NOT NULL DEFAULT 0,
    watched BLOB, stamp TEXT
);
INSERT INTO "folders" VALUES(X'2F72756E732D6F662D6164612F72756E73',NULL,1,1,X'2F72756E732D6F662D6164612F72756E73','95f7cb1175b7f7d04c6fc9df');
INSERT INTO "folders" VALUES(X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F32',NULL,0,1,X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F32','95f7cb1175b7f7d04c6fc9df');
INSERT INTO "folders" VALUES(X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F31',NULL,0,1,X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F31','95f7cb1175b7f7d04c6fc9df');
INSERT INTO "folders" VALUES(X'2F72756E732D6F662D6164612F72756E732F6578706F7274',NULL,0,1,X'2F72756E732D6F662D6164612F72756E732F6578706F7274','95f7cb1175b7f7d04c6fc9df');
CREATE TABLE journal (bytes_read INTEGER NOT NULL, tail BLOB NOT NULL);
INSERT INTO "journal" VALUES(3392,X'352C2022737464223A20322E302C2022657069736F646573223A2031302C202273656564223A20302C2022696E74657276616C223A205B31312E302C2031342E305D2C20226B6579223A202261623363316632633663616137623432222C20226174223A20313739383631373034342E3934323134377D0A');
CREATE TABLE labels (
    id TEXT PRIMARY KEY, name TEXT NOT NULL DEFAULT '', note TEXT NOT NULL DEFAULT '', star INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "labels" VALUES('bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef','Première','Two
lines',1);
CREATE TABLE lineage (
    relation TEXT NOT NULL, source TEXT NOT NULL, path BLOB NOT NULL, id TEXT NOT NULL, detail TEXT NOT NULL,
    at REAL NOT NULL, UNIQUE (relation, source, path, id)
);
INSERT INTO "lineage" VALUES('export','bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef',X'2F72756E732D6F662D6164612F72756E732F6578706F7274','6a60575968a3e95ac8a0b76fe4acef3fcc881adc47866b5d44d96d047aac5111','numpy',1.7986170449420175552e+09);
CREATE TABLE places (
    path BLOB PRIMARY KEY, run INTEGER, kind TEXT NOT NULL, id TEXT, fingerprint TEXT NOT NULL, stamp TEXT NOT NULL,
    iteration INTEGER, steps INTEGER, score REAL, bytes INTEGER, modified REAL,
    is_missing INTEGER NOT NULL DEFAULT 0, is_new INTEGER NOT NULL DEFAULT 1, words TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "places" VALUES(X'2F72756E732D6F662D6164612F72756E732F6578706F7274',NULL,'export','6a60575968a3e95ac8a0b76fe4acef3fcc881adc47866b5d44d96d047aac5111','4a33067ab2cce888','4a33067ab2cce888:27577:1798617044923927440',NULL,NULL,NULL,NULL,NULL,1,0,'/runs-of-ada/runs/export');
INSERT INTO "places" VALUES(X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F31',NULL,'checkpoint','bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef','71f5b6e090a18d2f','71f5b6e090a18d2f:4444:1700000000000000000',NULL,NULL,NULL,NULL,NULL,1,0,'/runs-of-ada/runs/sample/checkpoint_1');
INSERT INTO "places" VALUES(X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F32',NULL,'checkpoint','ccda4bf93b38bb98fd269024520ceb765fdd68eb3f773b2728955c96b856eb3e','37e4a5cba6e9b3d5','37e4a5cba6e9b3d5:4444:1700000000000000000',NULL,NULL,NULL,NULL,NULL,1,0,'/runs-of-ada/runs/sample/checkpoint_2');
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, stamp TEXT NOT NULL,
    algorithm TEXT, env TEXT, release TEXT, observation_space TEXT, action_space TEXT,
    shared_settings INTEGER NOT NULL, own_settings INTEGER NOT NULL
);
INSERT INTO "runs" VALUES(1,X'2F72756E732D6F662D6164612F72756E732F6578706F7274','unread',NULL,NULL,NULL,NULL,NULL,14927825063453800,14927825063453800);
INSERT INTO "runs" VALUES(2,X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F31','unread',NULL,NULL,NULL,NULL,NULL,14927825063453800,14927825063453800);
INSERT INTO "runs" VALUES(3,X'2F72756E732D6F662D6164612F72756E732F73616D706C652F636865636B706F696E745F32','unread',NULL,NULL,NULL,NULL,NULL,14927825063453800,14927825063453800);
CREATE TABLE settings (leaf TEXT, config INTEGER, key TEXT, value, PRIMARY KEY (leaf, config, key)) WITHOUT ROWID;
CREATE TABLE tags (id TEXT, tag TEXT, UNIQUE (id, tag));
INSERT INTO "tags" VALUES('bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef','no');
INSERT INTO "tags" VALUES('bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef','1.10');
CREATE INDEX places_by_id ON places (id) WHERE id IS NOT NULL;
CREATE INDEX places_by_fingerprint ON places (fingerprint);
COMMIT;
PRAGMA application_id = 1380732243;
PRAGMA user_version = 1;
