use super::*;
use std::collections::HashSet;

const EPOCH: u64 = 1 << 60;
const MS: u64 = 1_000_000;

#[test]
fn bursts_walk_through_a_long_step_and_do_not_wait_in_a_short_one() {
    let (mut rhythm, mut places) = (Rhythm::default(), Vec::new());
    rhythm.coverage.add_burst(Interval { start: EPOCH, duration: 1000 });
    for step in 0..13 {
        let start = EPOCH + step * 1000;
        let at = |offset| Interval { start: start + offset, duration: 10 };
        (0..10).for_each(|layer| rhythm.add((1, [1; 3]), at(layer * 90)));
        rhythm.add((2, [1; 3]), at(950));
        let now = start + 1300;
        let next = rhythm.next_start(now, 200);
        assert!((now..now + 1000).contains(&next) && rhythm.next_start(now, 1000) == now);
        places.extend((step >= 2).then_some((next - EPOCH) % 1000));
    }
    assert!((0..1000).all(|time| places.iter().any(|place| (time + 1000 - place) % 1000 < 120)));
}

fn recorded(name: &str) -> Vec<(Subject, Interval)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let packed =
        format!("{}/tests/recordings/cures/{name}.gpucount.zst", env!("CARGO_MANIFEST_DIR"));
    zstd::stream::copy_decode(std::fs::File::open(packed).unwrap(), &file).unwrap();
    let db = rusqlite::Connection::open(&file).unwrap();
    let sql = "SELECT s.kernel, grid_x, grid_y, grid_z, start, duration FROM launch_rows l \
               JOIN shapes s ON s.id = l.shape ORDER BY start";
    let mut query = db.prepare(sql).unwrap();
    let rows = query.query_map((), |row| <(i64, u32, u32, u32, i64, i64)>::try_from(row)).unwrap();
    let launch = |(kernel, x, y, z, start, duration): (i64, _, _, _, i64, i64)| {
        ((kernel as u64, [x, y, z]), Interval { start: start as u64, duration: duration as u64 })
    };
    rows.map(|it| launch(it.unwrap())).collect()
}

/// With an H100's times: a burst of 28 ms that begins up to 2 ms late, 300 ms of decoding, and records
/// that come every 400 ms. Returns what each burst has met.
fn sample(launches: &[(Subject, Interval)], mut now: u64, until: u64) -> Vec<HashSet<Subject>> {
    let (mut rhythm, mut unknown, mut met) =
        (Rhythm::default(), launches.iter().peekable(), Vec::new());
    loop {
        let flushed = now - now % (400 * MS);
        while let Some(&(subject, time)) = unknown.next_if(|it| it.1.end() < flushed) {
            rhythm.add(subject, time);
        }
        let start = rhythm.next_start(now, 30 * MS) + met.len() as u64 % 3 * MS;
        let burst = Interval { start, duration: 28 * MS };
        if burst.end() > until {
            return met;
        }
        let within = launches.iter().filter(|it| it.1.start >= start && it.1.end() <= burst.end());
        met.push(within.map(|it| it.0).collect());
        rhythm.coverage.add_burst(burst);
        now = burst.end() + 300 * MS;
    }
}

#[test]
fn three_bursts_meet_every_kernel_and_grid_of_a_step_that_is_eight_times_as_long() {
    let launches = recorded("gpt");
    let end = launches[launches.len() - 1].1.end();
    let is_wanted =
        |it: &&(Subject, Interval)| it.1.start > end - 1000 * MS && it.1.duration > 20_000;
    let wanted: HashSet<Subject> = launches.iter().filter(is_wanted).map(|it| it.0).collect();
    assert!(wanted.len() > 60);
    for shift in 0..8 {
        let bursts = sample(&launches, end - (3000 - shift * 31) * MS, end);
        let met: HashSet<Subject> = bursts.into_iter().take(3).flatten().collect();
        assert!(met.is_superset(&wanted), "{shift}");
    }
}
