-- From format 1 to format 2: sites, host calls, sampled counters and derived values.
PRAGMA user_version = 2;

-- A site is everything that was open when work was launched. kind: range, line, module or operator.
CREATE TABLE sites (id INTEGER PRIMARY KEY, key INTEGER NOT NULL UNIQUE);
CREATE TABLE site_frames (site INTEGER, depth INTEGER, kind TEXT NOT NULL, label INTEGER NOT NULL, PRIMARY KEY (site, depth)) WITHOUT ROWID;
ALTER TABLE launch_rows ADD COLUMN site INTEGER;
ALTER TABLE copy_rows ADD COLUMN correlation INTEGER;
ALTER TABLE copy_rows ADD COLUMN pageable INTEGER;
ALTER TABLE copy_rows ADD COLUMN site INTEGER;

-- The scoreboards of an instruction: those it waits for, plus 64 times those it sets.
ALTER TABLE instructions ADD COLUMN barriers INTEGER;
-- How many clusters fit the GPU at once, by the key of a shape.
CREATE TABLE shape_clusters (key INTEGER PRIMARY KEY, resident INTEGER);

CREATE TABLE os_rows (process INTEGER, label INTEGER, thread INTEGER, start INTEGER, duration INTEGER);
-- Driver calls of 50 us or more, in a run that samples.
CREATE TABLE slow_call_rows (process INTEGER, label INTEGER, thread INTEGER, start INTEGER, duration INTEGER);
-- When gpucount held the program up.
CREATE TABLE disturbances (process INTEGER, start INTEGER, duration INTEGER);

-- What following the program cost its threads, from start until the next row.
CREATE TABLE overheads (process INTEGER, start INTEGER, time INTEGER, after_wait INTEGER);

-- data is kept only until it has been shared out, and so is the work that has no row.
CREATE TABLE bursts (id INTEGER PRIMARY KEY, device INTEGER, pass INTEGER, start INTEGER, duration INTEGER, samples INTEGER, data BLOB);
CREATE TABLE unselected_rows (device INTEGER, start INTEGER, duration INTEGER);
CREATE TABLE sampled_metrics (id INTEGER PRIMARY KEY, name TEXT NOT NULL, unit TEXT NOT NULL);
-- shared is the fraction that came from samples with other work. value is NULL where that is too much.
CREATE TABLE sample_rows (launch INTEGER, metric INTEGER, value REAL, shared REAL NOT NULL, PRIMARY KEY (launch, metric)) WITHOUT ROWID;
-- The counters over time, thinned. A count is given for each second.
CREATE TABLE counter_rows (device INTEGER, metric INTEGER, start INTEGER, duration INTEGER, value REAL);

-- The rows of sections that are formulas or facts. name and unit are labels.
CREATE TABLE derived_rows (launch INTEGER, name INTEGER, unit INTEGER, value, PRIMARY KEY (launch, name)) WITHOUT ROWID;

DROP VIEW metric_values;
CREATE VIEW metric_values AS
  SELECT v.launch, m.name AS metric, v.value, m.unit FROM value_rows v JOIN metrics m ON m.id = v.metric
  UNION ALL
  SELECT d.launch, n.text, d.value, u.text FROM derived_rows d JOIN labels n ON n.id = d.name JOIN labels u ON u.id = d.unit;
CREATE VIEW sampled_values AS
  SELECT v.launch, m.name AS metric, v.value, m.unit, v.shared FROM sample_rows v JOIN sampled_metrics m ON m.id = v.metric;
CREATE VIEW counter_samples AS
  SELECT r.device, m.name AS metric, r.start, r.duration, r.value FROM counter_rows r JOIN sampled_metrics m ON m.id = r.metric;
CREATE VIEW launch_frames AS
  SELECT l.id AS launch, f.depth, f.kind, t.text AS name
  FROM launch_rows l JOIN site_frames f ON f.site = l.site JOIN labels t ON t.id = f.label;
CREATE VIEW os_calls AS
  SELECT p.pid, t.text AS name, r.thread, r.start, r.duration
  FROM os_rows r JOIN labels t ON t.id = r.label JOIN processes p ON p.id = r.process;
