-- The report, format 1. docs/formats.md describes it; the views at the end are the part to query.
PRAGMA application_id = 0x67707563;
PRAGMA user_version = 1;

-- JSON values under the keys info, plan and layout.
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE notes (text TEXT NOT NULL UNIQUE);
CREATE TABLE labels (id INTEGER PRIMARY KEY, key INTEGER NOT NULL UNIQUE, text TEXT NOT NULL);
CREATE TABLE devices (id INTEGER PRIMARY KEY, name TEXT NOT NULL, attributes TEXT NOT NULL);
CREATE TABLE processes (
  id INTEGER PRIMARY KEY, role TEXT NOT NULL UNIQUE, pid INTEGER NOT NULL, name TEXT NOT NULL, host TEXT NOT NULL);
CREATE TABLE kernels (
  id INTEGER PRIMARY KEY, key INTEGER NOT NULL UNIQUE, name TEXT NOT NULL, mangled TEXT NOT NULL, module INTEGER NOT NULL);
CREATE TABLE shapes (
  id INTEGER PRIMARY KEY, key INTEGER NOT NULL UNIQUE, kernel INTEGER NOT NULL, device INTEGER NOT NULL,
  grid_x INTEGER, grid_y INTEGER, grid_z INTEGER, block_x INTEGER, block_y INTEGER, block_z INTEGER,
  cluster_x INTEGER, cluster_y INTEGER, cluster_z INTEGER, dynamic_shared INTEGER, static_shared INTEGER,
  registers INTEGER, local INTEGER, resident_blocks INTEGER);

-- A timing run's launches have no occurrence. state: 0 lacks passes, 1 has all, 2 is evaluated.
CREATE TABLE launch_rows (
  id INTEGER PRIMARY KEY, process INTEGER NOT NULL, shape INTEGER NOT NULL, context INTEGER, stream INTEGER,
  correlation INTEGER, start INTEGER, duration INTEGER, occurrence INTEGER, mode TEXT, state INTEGER);
CREATE UNIQUE INDEX launch_identity ON launch_rows (process, shape, occurrence) WHERE occurrence IS NOT NULL;
CREATE INDEX launch_state ON launch_rows (state) WHERE state IS NOT NULL;
CREATE INDEX launch_untimed ON launch_rows (process, correlation) WHERE duration IS NULL;
CREATE TABLE shape_counts (process INTEGER, shape INTEGER, count INTEGER NOT NULL, PRIMARY KEY (process, shape));
CREATE TABLE cautions (launch INTEGER, text INTEGER, PRIMARY KEY (launch, text)) WITHOUT ROWID;

-- A pass that was not tried for a launch has no row. reason is a label.
CREATE TABLE launch_passes (
  launch INTEGER, pass INTEGER, status TEXT NOT NULL, reason INTEGER, duration REAL, image INTEGER, range INTEGER,
  PRIMARY KEY (launch, pass)) WITHOUT ROWID;
CREATE INDEX image_users ON launch_passes (image) WHERE image IS NOT NULL;
-- Compressed counter data, kept only while a launch in it lacks passes.
CREATE TABLE images (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL);
CREATE TABLE metrics (id INTEGER PRIMARY KEY, name TEXT NOT NULL, unit TEXT NOT NULL);
-- A value is NULL where it is undefined, and has no row where a pass is missing.
CREATE TABLE value_rows (launch INTEGER, metric INTEGER, value REAL, PRIMARY KEY (launch, metric)) WITHOUT ROWID;
-- The summed counters of a kernel's launches (in multiplex mode a shape's) that have the same passes.
CREATE TABLE totals (
  subject INTEGER, passes TEXT, launches INTEGER NOT NULL, metrics TEXT NOT NULL, image BLOB,
  PRIMARY KEY (subject, passes));

CREATE TABLE copy_rows (process INTEGER, label INTEGER, device INTEGER, stream INTEGER, bytes INTEGER, start INTEGER, duration INTEGER);
CREATE TABLE api_rows (process INTEGER, label INTEGER, thread INTEGER, correlation INTEGER, start INTEGER, duration INTEGER);
CREATE TABLE range_rows (process INTEGER, label INTEGER, thread INTEGER, start INTEGER, duration INTEGER);
CREATE TABLE managed_allocations (id INTEGER PRIMARY KEY, process INTEGER, address INTEGER, bytes INTEGER, start INTEGER);
CREATE INDEX allocation_addresses ON managed_allocations (process, address);
CREATE TABLE cpu_fault_rows (process INTEGER, address INTEGER, pc INTEGER, start INTEGER, allocation INTEGER, kernel INTEGER);
CREATE TABLE gpu_fault_rows (
  process INTEGER, label INTEGER, device INTEGER, address INTEGER, groups INTEGER, start INTEGER, duration INTEGER,
  allocation INTEGER, kernel INTEGER);
CREATE TABLE migration_rows (
  process INTEGER, direction INTEGER, cause INTEGER, address INTEGER, bytes INTEGER, start INTEGER, duration INTEGER,
  allocation INTEGER, kernel INTEGER);
CREATE TABLE timing_summary (
  category TEXT, name TEXT, count INTEGER, total REAL, mean REAL, median REAL, minimum REAL, maximum REAL, deviation REAL);

-- function is empty for the kernel's own code. inlined is the innermost inlined function.
CREATE TABLE instructions (
  kernel INTEGER, function TEXT, offset INTEGER, file INTEGER, line INTEGER, inlined INTEGER, disassembly TEXT,
  PRIMARY KEY (kernel, function, offset)) WITHOUT ROWID;
-- kind is a label: executed, or a stall reason.
CREATE TABLE instruction_counts (
  launch INTEGER, function TEXT, offset INTEGER, kind INTEGER, count INTEGER NOT NULL,
  PRIMARY KEY (launch, function, offset, kind)) WITHOUT ROWID;
CREATE TABLE sources (path TEXT PRIMARY KEY, text TEXT NOT NULL);

-- How far each journal has been read. It is empty in a finished report.
CREATE TABLE journals (path TEXT PRIMARY KEY, offset INTEGER NOT NULL, process INTEGER);

CREATE VIEW launches AS
  SELECT l.id, p.pid, k.name AS kernel, k.mangled, s.device, l.context, l.stream, l.correlation, l.start, l.duration,
    s.grid_x, s.grid_y, s.grid_z, s.block_x, s.block_y, s.block_z, s.registers, s.static_shared, s.dynamic_shared, l.mode
  FROM launch_rows l JOIN shapes s ON s.id = l.shape JOIN kernels k ON k.id = s.kernel JOIN processes p ON p.id = l.process;
CREATE VIEW metric_values AS
  SELECT v.launch, m.name AS metric, v.value, m.unit FROM value_rows v JOIN metrics m ON m.id = v.metric;
CREATE VIEW copies AS
  SELECT p.pid, t.text AS kind, r.device, r.stream, r.bytes, r.start, r.duration
  FROM copy_rows r JOIN labels t ON t.id = r.label JOIN processes p ON p.id = r.process;
CREATE VIEW api_calls AS
  SELECT p.pid, t.text AS name, r.thread, r.correlation, r.start, r.duration
  FROM api_rows r JOIN labels t ON t.id = r.label JOIN processes p ON p.id = r.process;
CREATE VIEW nvtx_ranges AS
  SELECT p.pid, t.text AS name, r.thread, r.start, r.duration
  FROM range_rows r JOIN labels t ON t.id = r.label JOIN processes p ON p.id = r.process;
CREATE VIEW cpu_faults AS
  SELECT p.pid, r.address, r.pc, r.start, r.allocation, k.name AS kernel
  FROM cpu_fault_rows r JOIN processes p ON p.id = r.process LEFT JOIN kernels k ON k.id = r.kernel;
CREATE VIEW gpu_faults AS
  SELECT p.pid, t.text AS access, r.device, r.address, r.groups, r.start, r.duration, r.allocation, k.name AS kernel
  FROM gpu_fault_rows r JOIN labels t ON t.id = r.label JOIN processes p ON p.id = r.process
  LEFT JOIN kernels k ON k.id = r.kernel;
CREATE VIEW migrations AS
  SELECT p.pid, d.text AS direction, c.text AS cause, r.address, r.bytes, r.start, r.duration, r.allocation, k.name AS kernel
  FROM migration_rows r JOIN labels d ON d.id = r.direction JOIN labels c ON c.id = r.cause
  JOIN processes p ON p.id = r.process LEFT JOIN kernels k ON k.id = r.kernel;
