-- From format 2 to format 3: one view of all spans, and what lets a large report open at once.
PRAGMA user_version = 3;

-- The launches and copies of a traced run, added up. A copy has no shape.
CREATE TABLE work_totals (site INTEGER, shape INTEGER, pageable INTEGER, count INTEGER NOT NULL, time INTEGER NOT NULL);
-- A hash of the saved file's other pages. While it holds, the rows need no check against their checksum.
CREATE TABLE seal (hash INTEGER);

-- An overview's driver calls that queue work, wait or allocate. own is what the agent took of the thread's time since
-- its call before. operator is the innermost one, in operator_rows.
CREATE TABLE call_rows (process INTEGER, label INTEGER, thread INTEGER, correlation INTEGER, start INTEGER, duration INTEGER,
                        own INTEGER, site INTEGER, operator INTEGER);
-- Calls of operators that launched work, in one step of each loop. inputs and outputs are JSON.
CREATE TABLE operator_rows (process INTEGER, id INTEGER, parent INTEGER, label INTEGER, inputs TEXT, outputs TEXT);
-- Where Python was at a time when a launch was overdue.
CREATE TABLE stack_rows (process INTEGER, start INTEGER, site INTEGER);

-- Stretches of a loop that were counted and timed, but not traced. after is the correlation ID of the launch before
-- one, and until that of its last, where the loop went on.
-- A block has one or more rounds, and is timed on the host.
CREATE TABLE quiet_stretches (process INTEGER, after INTEGER, until INTEGER, PRIMARY KEY (process, after)) WITHOUT ROWID;
CREATE TABLE quiet_blocks (process INTEGER, after INTEGER, start INTEGER, duration INTEGER, launches INTEGER);
CREATE TABLE quiet_counts (process INTEGER, after INTEGER, kernel INTEGER, count INTEGER,
                           PRIMARY KEY (process, after, kernel)) WITHOUT ROWID;

CREATE VIEW spans AS
  SELECT 'kernel' AS kind, pid, kernel AS name, device, stream, NULL AS thread, correlation, start, duration
    FROM launches WHERE duration IS NOT NULL
  UNION ALL SELECT 'copy', p.pid, t.text, r.device, r.stream, NULL, r.correlation, r.start, r.duration
    FROM copy_rows r JOIN labels t ON t.id = r.label JOIN processes p ON p.id = r.process
  UNION ALL SELECT 'api', pid, name, NULL, NULL, thread, correlation, start, duration FROM api_calls
  UNION ALL SELECT 'slow call', p.pid, t.text, NULL, NULL, r.thread, NULL, r.start, r.duration
    FROM slow_call_rows r JOIN labels t ON t.id = r.label JOIN processes p ON p.id = r.process
  UNION ALL SELECT 'os', pid, name, NULL, NULL, thread, NULL, start, duration FROM os_calls
  UNION ALL SELECT 'range', pid, name, NULL, NULL, thread, NULL, start, duration FROM nvtx_ranges;
