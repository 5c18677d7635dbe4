use super::*;
use crate::disk::Whereabouts;
use crate::store::local::files::names::{ARCHIVE, IDENTITY};

fn settle(store: &LocalStore, key: u32) -> Result<Answer> {
    ask(store, key, Action::Settle(Verdict::Completed, Payload::raw(vec![7; 100_000])))
}

#[test]
fn a_moved_ledger_records_work_under_way_and_a_deleted_one_admits_that_it_cannot() {
    for whereabouts in [Whereabouts::Moved, Whereabouts::Gone] {
        let machine = Machine::new(0);
        let store = open(&machine, &ManualClock::new()).unwrap();
        claim(&store, 0).unwrap();
        machine.state().whereabouts = whereabouts;
        let accept = Action::Accept(Fingerprint::NONE, None);
        for action in [Action::Claim(Fingerprint::NONE, None), accept, Action::Examine] {
            assert!(matches!(ask(&store, 1, action), Err(Error::Moved(_))));
        }
        assert_eq!(settle(&store, 0).is_ok(), whereabouts == Whereabouts::Moved);
        machine.state().whereabouts = Whereabouts::InPlace;
        complete(&store, 1, 1);
    }
}

#[test]
fn an_open_ledger_needs_no_more_descriptors() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let store = open(&machine, &clock).unwrap();
    machine.state().can_open = false;
    for key in 0..10 {
        claim(&store, key).unwrap();
        assert!(matches!(settle(&store, key), Ok(Answer::Done)));
        sweep(&store).unwrap();
    }
    clock.advance(Duration::from_hours(8 * 24));
    assert_eq!(sweep(&store).unwrap(), 10);
}

#[test]
fn a_ledger_can_be_read_without_writing_after_a_crash_at_any_point() {
    let clock = ManualClock::new();
    for calls in (0..).step_by(3) {
        let machine = Machine::new(calls.into());
        let store = open(&machine, &clock).unwrap();
        (0..12).for_each(|key| complete(&store, key, 100));
        machine.state().fuse =
            Some((if calls % 2 == 0 { Crash::Kill } else { Crash::PowerLoss }, calls));
        let _ = store.compact();
        if machine.state().fuse.take().is_some() {
            assert!(calls > 100);
            break;
        }
        let before = image_of(&machine);
        let reader = open_read_only(&machine, &clock).unwrap();
        assert!(reader.verify().unwrap().is_sound(), "after {calls} calls");
        assert!(matches!(claim(&reader, 3), Ok(Answer::Settled(..))));
        assert!(matches!(claim(&reader, 99), Err(Error::ReadOnly(_))));
        assert!(matches!(reader.compact(), Err(Error::ReadOnly(_))));
        assert_eq!(list(reader).len(), 12);
        assert!(image_of(&machine) == before, "the reader wrote");
    }
}

#[test]
fn a_read_only_handle_follows_one_that_writes() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let writer = open(&machine, &clock).unwrap();
    let reader = Arc::new(open_read_only(&machine, &clock).unwrap());
    for key in 0..60 {
        complete(&writer, key, 500);
        sweep(&writer).unwrap();
        if key % 20 < 5 {
            assert_eq!(list(reader.clone()).len(), key as usize + 1);
        }
    }
}

#[test]
fn a_peer_that_is_filling_the_ballast_does_not_make_the_disk_look_full() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let [filler, store] = [(); 2].map(|()| open(&machine, &clock).unwrap());
    // At each of the filler's calls to the disk, the other handle needs more of the ballast.
    let key = parking_lot::Mutex::new(0);
    *machine.interruption.lock() = Some(Arc::new(move || {
        let Some(mut key) = key.try_lock() else { return };
        *key += 1;
        let item = Action::Accept(Fingerprint::NONE, Some(Payload::raw(vec![1; 300])));
        assert!(matches!(ask(&store, *key, item), Ok(Answer::Done)));
    }));
    filler.log.storage.files.ballast.fill(100_000).unwrap().unwrap();
    let _interruption = machine.interruption.lock().take();
}

/// redb's list of freed pages is among these. Damage there would abort the process in a commit.
#[test]
fn a_flipped_bit_in_a_page_that_is_nearly_empty_is_reported_or_harmless() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let store = open(&machine, &clock).unwrap();
    (0..12).for_each(|key| complete(&store, key, 500));
    sweep(&store).unwrap();
    let (image, mut reported) = (image_of(&machine), 0);
    for (page, bytes) in image[ARCHIVE].chunks(4096).enumerate().skip(1) {
        let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
        for at in used.iter().filter(|_| used.len() < 40) {
            let machine = machine_with(&image, 0);
            machine.state().flip(ARCHIVE, 4096 * page + at + 1, 0x80);
            match open(&machine, &clock).and_then(|store| store.compact().map(|()| store)) {
                Ok(store) => assert_eq!(list(store).len(), 12),
                Err(Error::Damaged(_)) => reported += 1,
                Err(other) => panic!("{other:?}"),
            }
        }
    }
    assert!(reported > 0);
}

#[test]
fn a_gap_that_is_lost_with_the_head_is_not_counted_against_later_keys() {
    let (machine, clock, day) = (Machine::new(1), ManualClock::new(), Duration::from_hours(24));
    complete(&open(&machine, &clock).unwrap(), 0, 10);
    let right = clock.wall() + 8 * day;
    clock.reboot();
    clock.set_wall(right);
    let store = open(&machine, &clock).unwrap();
    complete(&store, 1, 10);

    // The head's time rots while the gap is on probation and the wall clock is far behind.
    clock.set_wall(right - 365 * day);
    let last_byte = machine.state().contents(IDENTITY).len() - 1;
    machine.state().flip(IDENTITY, last_byte, 1);
    complete(&store, 2, 10);
    drop(store);

    clock.reboot();
    clock.set_wall(right);
    let store = open(&machine, &clock).unwrap();
    clock.advance(day);
    assert!(matches!(claim(&store, 2), Ok(Answer::Settled(..))));
}

/// A handle hears of a failed sync only once, and it may be while it grows the journal.
#[test]
fn a_handle_that_hears_of_a_failed_sync_while_it_vouches_writes_the_frames_again() {
    for size in (0..4_000).step_by(100) {
        let (machine, clock) = (Machine::new(size as u64), ManualClock::new());
        let [writer, voucher] = [(); 2].map(|()| open(&machine, &clock).unwrap());
        claim(&writer, 0).unwrap();
        machine.state().sync_failure_odds = 1;
        let result = Payload::raw(vec![7; size]);
        assert!(ask(&writer, 0, Action::Settle(Verdict::Completed, result)).is_err());
        machine.state().sync_failure_odds = 0;

        voucher.vouch().or_else(|_| voucher.vouch()).unwrap();
        complete(&voucher, 1, 10);
        machine.state().crash(Crash::PowerLoss, 0);
        let store = open(&machine, &clock).unwrap();
        assert!(matches!(claim(&store, 1), Ok(Answer::Settled(..))), "{size}");
    }
}
