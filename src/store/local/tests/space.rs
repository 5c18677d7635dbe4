use super::*;
use crate::store::local::files::names;
use crate::store::local::journal::Segment;

const DAY: Duration = Duration::from_hours(24);

fn sized(machine: &Arc<Machine>, clock: &ManualClock, sizes: DirectoryOptions) -> LocalStore {
    let process = machine.spawn();
    let config = Config::new(config(clock, process.id).options, sizes);
    LocalStore::open(Arc::new(process), Config { idle_after: Duration::ZERO, ..config }, true)
        .unwrap()
}

/// Completes some keys in two groups. False if the ledger is full.
fn complete_all(store: &LocalStore, keys: std::ops::Range<u32>, size: usize) -> bool {
    let settle = || Action::Settle(Verdict::Completed, Payload::raw(vec![7; size]));
    let ops =
        |action: &dyn Fn() -> Action| keys.clone().map(|key| op(store, key, action())).collect();
    let groups: [Vec<_>; 2] = [ops(&|| Action::Claim(Fingerprint::NONE, None)), ops(&settle)];
    groups.iter().all(|ops| {
        let answers = store.apply(&Group { ops, ..Group::default() }).unwrap();
        answers.iter().all(|answer| matches!(answer, Ok(Answer::Granted(_) | Answer::Done)))
    })
}

#[test]
fn a_frozen_reader_cannot_push_the_files_past_the_cap() {
    const CAP: u64 = 4 << 20;
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let sizes = DirectoryOptions { max_size: CAP, ..DirectoryOptions::default() };
    let store = sized(&machine, &clock, sizes);
    let round = |round: u32| {
        let has_room = complete_all(&store, round * 40..(round + 1) * 40, 2_000);
        clock.advance(DAY);
        for _ in 0..3 {
            let _ = store.maintain(Effort::Routine);
        }
        let used = store.totals().unwrap().disk_bytes;
        assert!(used <= CAP, "{used} in round {round}");
        has_room
    };
    assert!((0..80).all(round));
    let reader = sized(&machine, &clock, sizes);
    let frozen = reader.export().unwrap();
    assert!((80..160).filter(|&number| !round(number)).count() > 10);
    drop(frozen);
    drop(reader);
    assert!((160..170).filter(|&number| round(number)).count() > 5);
}

#[test]
fn large_results_wait_for_a_flush_and_leave_no_large_journal() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let store = Config { longest_backlog: 256 << 10, ..config(&clock, 0) };
    let store = LocalStore::open(Arc::new(machine.spawn()), store, true).unwrap();
    let claims: Vec<_> =
        (0..30).map(|key| op(&store, key, Action::Claim(Fingerprint::NONE, None))).collect();
    store.apply(&Group { ops: &claims, ..Group::default() }).unwrap();
    for key in 0..30 {
        let result = Payload::raw(vec![7; 200 << 10]);
        ask(&store, key, Action::Settle(Verdict::Completed, result)).unwrap();
        let in_memory: u64 = store.log.replica().segments().map(Segment::len).sum();
        assert!(in_memory < 2 << 20, "{in_memory}");
    }
    store.log.seal().unwrap();
    sweep(&store).unwrap();
    let journal: usize =
        names::JOURNAL.iter().map(|name| machine.state().contents(name).len()).sum();
    assert!(journal < 1 << 20, "{journal}");
}

#[test]
fn an_idle_handle_holds_no_journal_while_another_writes_and_still_sweeps() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let sizes = DirectoryOptions { segment_size: 32 << 10, ..DirectoryOptions::default() };
    let (idle, busy) = (sized(&machine, &clock, sizes), sized(&machine, &clock, sizes));
    for round in 0..20 {
        assert!(complete_all(&busy, round * 50..(round + 1) * 50, 1_000));
        busy.maintain(Effort::Routine).unwrap();
        clock.advance(Duration::from_secs(20));
        idle.maintain(Effort::Routine).unwrap();
        let held: u64 = idle.log.replica().segments().map(Segment::len).sum();
        assert!(round < 3 || held == 0, "{held} bytes in round {round}");
    }
    drop(busy);
    clock.advance(8 * DAY);
    let swept: u64 = (0..10).map(|_| idle.maintain(Effort::Routine).unwrap().swept).sum();
    assert_eq!(swept, 1_000);
    assert!(matches!(claim(&idle, 0), Ok(Answer::Granted(_))));
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_archive_is_compacted_without_the_append_lock_and_keeps_nothing_that_expired() {
    use crate::disk::{Access, Directory};

    /// The head's fifth row.
    const ACTIVITY: usize = 4096 + 8 * (4 + 3 + 2 + 5);

    let (directory, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let open = |seed| {
        let access = Access { writes: true, file_mode: 0o600, is_trusted: true };
        let config = Config { segment_size: 256 << 10, small_archive: 0, ..config(&clock, seed) };
        let disk = Directory::create(directory.path(), access).unwrap();
        LocalStore::open(Arc::new(disk), config, true).unwrap()
    };
    let store = open(1);
    for (keys, byte) in [(0..400, b'x'), (400..440, b'y')] {
        clock.advance(4 * DAY);
        for key in keys {
            claim(&store, key).unwrap();
            let result = Payload::raw(vec![byte; [100, 5_000, 30_000][key as usize % 3]]);
            ask(&store, key, Action::Settle(Verdict::Completed, result)).unwrap();
            store.maintain(Effort::Routine).unwrap();
        }
    }
    let (reader, before) = (open(2), store.totals().unwrap().disk_bytes);
    clock.advance(4 * DAY);
    assert_eq!(sweep(&store).unwrap(), 400);
    // Its snapshot has the expired keys, so they cannot go yet.
    assert!(matches!(store.compact(), Err(Error::Busy)));
    drop(reader);

    store.compact().unwrap();
    // A compaction under the append lock would have changed this word, to keep others waiting.
    let head = std::fs::read(directory.path().join(names::IDENTITY)).unwrap();
    assert_eq!(head[ACTIVITY..ACTIVITY + 8], [0; 8]);
    let file = std::fs::read(directory.path().join(names::ARCHIVE)).unwrap();
    assert_eq!(memchr::memmem::find(&file, &[b'x'; 16]), None);
    assert!(store.totals().unwrap().disk_bytes < before / 3);
    assert!(store.verify().unwrap().is_sound());
    assert_eq!(list(open(3)).len(), 40);
}
