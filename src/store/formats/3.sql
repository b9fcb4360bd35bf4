-- From format 2 to format 3: one view of all spans, and what lets a large report open at once.
PRAGMA user_version = 3;

-- The launches and copies of a traced run, added up. A copy has no shape.
CREATE TABLE work_totals (site INTEGER, shape INTEGER, pageable INTEGER, count INTEGER NOT NULL, time INTEGER NOT NULL);
-- A hash of the saved file's other pages. While it holds, the rows need no check against their checksum.
CREATE TABLE seal (hash INTEGER);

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
