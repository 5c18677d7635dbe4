//! Known ways to lose data, each staged by hand, so that none depends on a seed finding it.

use std::sync::Arc;

use super::fuzz::{apply, ask, assert_replays, claim, complete, op, open};
use super::world::config;
use crate::clock::ManualClock;
use crate::disk::simulated::{Crash, Machine};
use crate::disk::{Disk, Sharing};
use crate::error::Error;
use crate::proto::{Action, Answer, Fingerprint, Payload, Verdict};
use crate::store::local::{Config, LocalStore};
use crate::store::{Effort, Store};

fn assert_all_replay(machine: &Arc<Machine>, keys: std::ops::Range<u8>) {
    let store = open(machine).unwrap();
    keys.for_each(|key| assert_replays(claim(&store, key), key));
}

fn find(machine: &Machine, file: &str, bytes: &[u8]) -> usize {
    memchr::memmem::find(machine.state().contents(file), bytes).unwrap()
}

#[test]
fn a_later_opener_does_not_hide_a_failed_sync() {
    for seed in 0..20 {
        let machine = Machine::new(seed);
        let first = open(&machine).unwrap();
        claim(&first, 0).unwrap();
        machine.state().sync_failure_odds = 1;
        let result = Payload::raw([0; 40]);
        assert!(ask(&first, 0, Action::Settle(Verdict::Completed, result)).is_err());
        machine.state().sync_failure_odds = 0;
        drop(first);

        // Whatever this opener says of the key, and writes after it, must survive.
        let second = open(&machine).unwrap();
        let was_settled = matches!(claim(&second, 0), Ok(Answer::Settled(..)));
        complete(&second, 1).unwrap();
        machine.state().crash(Crash::PowerLoss, 0);
        assert_all_replay(&machine, u8::from(!was_settled)..2);
    }
}

fn claim_unsynced(store: &LocalStore, key: u8) {
    apply(store, op(store, key, Action::Claim(Fingerprint::NONE, None)), true).unwrap();
}

#[test]
fn a_result_is_not_replayed_until_it_is_synced() {
    let store = open(&Machine::new(0)).unwrap();
    claim(&store, 0).unwrap();
    let settle = Action::Settle(Verdict::Completed, Payload::raw([0; 40]));
    apply(&store, op(&store, 0, settle), true).unwrap();
    assert!(store.peek(&op(&store, 0, Action::Get), true).is_none());
    ask(&store, 1, Action::Get).unwrap();
    assert!(store.peek(&op(&store, 0, Action::Get), true).is_some());
}

#[test]
fn an_erased_result_is_never_replayed_by_another_handle() {
    // At each of these points the eraser dies, and then a third handle reports the key gone.
    for calls in 0.. {
        let machine = Machine::new(0);
        let [reader, eraser, witness] = [(); 3].map(|()| open(&machine).unwrap());
        let peek = || reader.peek(&op(&reader, 0, Action::Get), true);
        complete(&reader, 0).unwrap();
        assert!(peek().is_some());

        machine.state().fuse = Some((Crash::Kill, calls));
        let _ = ask(&eraser, 0, Action::Expire);
        if machine.state().fuse.take().is_some() {
            assert!(calls > 5 && peek().is_none());
            break;
        }
        let is_gone = witness.totals().unwrap().scopes.0.values().all(|count| count.completed == 0);
        assert!(!is_gone || peek().is_none(), "after {calls} calls");
    }
}

#[test]
fn an_expired_result_does_not_hide_another_handles_claim() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let [reader, claimer] = [0, 1].map(|seed| {
        LocalStore::open(Arc::new(machine.spawn()), config(&clock, seed), true).unwrap()
    });
    let peek = || reader.peek(&op(&reader, 0, Action::Get), true);
    complete(&reader, 0).unwrap();
    assert!(peek().is_some());

    clock.advance(std::time::Duration::from_hours(8 * 24));
    assert!(matches!(claim(&claimer, 0), Ok(Answer::Granted(_))));
    assert!(peek().is_none());
}

#[test]
fn recent_results_replay_without_blocking_after_a_flush_and_erased_ones_do_not() {
    let machine = Machine::new(0);
    let store = open(&machine).unwrap();
    let peek = |key| store.peek(&op(&store, key, Action::Get), false);
    for key in 1..100 {
        complete(&store, key).unwrap();
        if key % 4 == 0 {
            ask(&store, key - 2, Action::Expire).unwrap();
        }
        store.maintain(Effort::Thorough).unwrap();
        assert!(peek(key).is_some() && (key == 1 || peek(key - 1).is_some()));
        assert!((2..=key.saturating_sub(2)).step_by(4).all(|erased| peek(erased).is_none()));
    }
    assert!(peek(1).is_none(), "the memory is bounded");
}

#[test]
fn a_handle_that_saw_a_lost_frame_does_not_take_its_replacement_for_it() {
    for seed in 0..10 {
        let machine = Machine::new(seed);
        let first = open(&machine).unwrap();
        claim_unsynced(&first, 1);
        machine.state().sync_failure_odds = 1;
        assert!(machine.spawn().open("journal-1").unwrap().sync().is_err());
        machine.state().sync_failure_odds = 0;
        machine.state().evict();

        let second = open(&machine).unwrap();
        claim(&second, 2).unwrap();
        assert!(!matches!(ask(&first, 2, Action::Get), Ok(Answer::Nothing)));
    }
}

#[test]
fn a_frame_behind_a_torn_one_never_returns() {
    let machine = Machine::new(0);
    let store = open(&machine).unwrap();
    (1..3).for_each(|key| claim_unsynced(&store, key));
    machine.state().flip("journal-1", 512, 1);

    // The very same frame again, which ends where the old second frame begins.
    ask(&open(&machine).unwrap(), 0, Action::Get).unwrap();
    claim_unsynced(&store, 1);
    assert!(matches!(ask(&open(&machine).unwrap(), 2, Action::Get), Ok(Answer::Nothing)));
}

#[test]
fn a_crash_at_any_point_of_creation_leaves_a_directory_that_opens() {
    for (crash, seed) in [Crash::Kill, Crash::PowerLoss]
        .into_iter()
        .flat_map(|crash| (0..3).map(move |seed| (crash, seed)))
    {
        for calls in 0.. {
            let machine = Machine::new(seed);
            machine.state().fuse = Some((crash, calls));
            let _ = open(&machine);
            if machine.state().fuse.take().is_some() {
                assert!(calls > 40);
                break;
            }
            complete(&open(&machine).unwrap(), 0).unwrap();
            machine.state().crash(Crash::PowerLoss, 0);
            assert_all_replay(&machine, 0..1);
        }
    }
}

#[test]
fn frames_of_a_recycled_segment_never_return() {
    let machine = Machine::new(0);
    let (idle, busy) = (open(&machine).unwrap(), open(&machine).unwrap());
    assert!(matches!(ask(&idle, 0, Action::Get), Ok(Answer::Nothing)));
    // Every lap of the ring writes frames of the same sizes at the same offsets.
    for lap in 0..12 {
        complete(&busy, 0).unwrap();
        if lap < 11 {
            ask(&busy, 0, Action::Expire).unwrap();
        }
        busy.compact().unwrap_or_else(|error| assert!(matches!(error, Error::Busy)));
    }
    assert_replays(claim(&idle, 0), 0);
    machine.state().crash(Crash::PowerLoss, 0);
    assert_all_replay(&machine, 0..1);
}

#[test]
fn rot_before_the_last_sync_is_refused_even_without_the_head() {
    let machine = Machine::new(0);
    let store = open(&machine).unwrap();
    (1..3).for_each(|key| complete(&store, key).unwrap());
    machine.state().crash(Crash::PowerLoss, 0);
    machine.spawn().open("onceledger.id").unwrap().set_len(72).unwrap();

    let at = find(&machine, "journal-1", &[1; 40]);
    machine.state().flip("journal-1", at, 1);
    assert!(matches!(open(&machine), Err(Error::Damaged(damage)) if damage.file == "journal-1"));
}

#[test]
fn a_head_that_is_set_back_costs_no_frame() {
    let machine = Machine::new(0);
    let (idle, busy) = (open(&machine).unwrap(), open(&machine).unwrap());
    complete(&idle, 0).unwrap();
    let old_head = machine.state().contents("onceledger.id").to_vec();
    complete(&busy, 1).unwrap();
    machine.spawn().open("onceledger.id").unwrap().write(0, &old_head).unwrap();
    complete(&idle, 2).unwrap();
    assert_all_replay(&machine, 0..3);
}

#[test]
fn lagging_flushes_defer_new_claims_and_never_a_settle() {
    let machine = Machine::new(0);
    let store = open(&machine).unwrap();
    claim(&store, 255).unwrap();
    let deferred = (0..200).find(|&key| matches!(claim(&store, key), Ok(Answer::Later))).unwrap();
    assert!(matches!(ask(&store, 255, Action::Release), Ok(Answer::Done)));
    store.maintain(Effort::Minimal).unwrap();
    assert!(matches!(claim(&store, deferred), Ok(Answer::Granted(_))));
}

#[test]
fn an_eight_bit_hash_confuses_no_keys() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let store = LocalStore::open(
        Arc::new(machine.spawn()),
        Config { hash_mask: 0xFF, ..config(&clock, 0) },
        true,
    )
    .unwrap();
    for key in 0..=255 {
        complete(&store, key).unwrap();
        store.maintain(Effort::Routine).unwrap();
    }
    (0..=255)
        .step_by(2)
        .for_each(|key| assert!(matches!(ask(&store, key, Action::Expire), Ok(Answer::Done))));
    store.compact().unwrap();
    for key in 0..=255 {
        match key % 2 {
            0 => assert!(matches!(ask(&store, key, Action::Get), Ok(Answer::Nothing))),
            _ => assert_replays(claim(&store, key), key),
        }
    }
}

#[test]
fn a_stopped_process_that_holds_any_lock_gives_busy() {
    let machine = Machine::new(0);
    let store = open(&machine).unwrap();
    complete(&store, 0).unwrap();
    let stopped = machine.spawn();

    // A reader stopped while it looks at redb's header.
    let archive = stopped.open("records.redb").unwrap();
    assert!(archive.try_lock(crate::disk::byte(0), Sharing::Shared).unwrap());
    assert!(matches!(store.compact(), Err(Error::Busy)));
    drop(archive);
    store.compact().unwrap();

    let identity = stopped.open("onceledger.id").unwrap();
    assert!(identity.try_lock(crate::disk::byte(1 << 32), Sharing::Exclusive).unwrap());
    assert!(matches!(claim(&store, 1), Err(Error::Busy)));
    drop(identity);
    complete(&store, 1).unwrap();
}

#[test]
fn opening_outwaits_a_lock_holder_for_as_long_as_it_has_a_pulse() {
    const PULSE: u64 = 4096 + 112;
    for stops_first in [false, true] {
        let machine = Machine::new(0);
        complete(&open(&machine).unwrap(), 0).unwrap();
        let holder = machine.spawn().open("onceledger.id").unwrap();
        assert!(holder.try_lock(crate::disk::byte(1 << 32), Sharing::Exclusive).unwrap());

        let holder = parking_lot::Mutex::new((holder, 1..=100));
        *machine.interruption.lock() = Some(Arc::new(move || {
            // The holder's own calls to the disk come here too.
            let Some(mut holder) = holder.try_lock() else { return };
            match holder.1.next() {
                Some(beat) => holder.0.write(PULSE, &[beat]).unwrap(),
                None if stops_first => {}
                None => holder.0.unlock_all().unwrap(),
            }
        }));
        let opened = open(&machine);
        assert_eq!(matches!(opened, Err(Error::Busy)), stops_first);
        assert_eq!(opened.is_ok(), !stops_first);
    }
}

#[test]
fn a_disk_with_no_space_at_all_can_still_be_swept() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let config = Config { segment_size: 32 << 10, ..config(&clock, 0) };
    let store = LocalStore::open(Arc::new(machine.spawn()), config, true).unwrap();
    (0..200).for_each(|key| complete(&store, key).unwrap());
    store.compact().unwrap();

    machine.state().free = 0;
    clock.advance(std::time::Duration::from_hours(7 * 24));
    assert_eq!(store.maintain(Effort::Thorough).unwrap().swept, 200);
}

#[test]
fn a_sweep_ends_when_the_disk_has_no_room_for_another_segment() {
    let machine = Machine::new(0);
    let config = Config { segment_size: 1 << 20, ..config(&ManualClock::new(), 0) };
    let store = LocalStore::open(Arc::new(machine.spawn()), config, true).unwrap();
    // The next segment would have to keep back more for these than its file holds.
    (1..200).for_each(|key| drop(claim(&store, key)));
    complete(&store, 0).unwrap();
    ask(&store, 0, Action::Expire).unwrap();

    machine.state().free = 0;
    assert!(!store.maintain(Effort::Thorough).unwrap().rest.is_zero());
}

#[test]
fn the_sweep_backlog_never_counts_a_key_that_is_still_kept() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let config = Config { segment_size: 32 << 10, ..config(&clock, 0) };
    let store = LocalStore::open(Arc::new(machine.spawn()), config, true).unwrap();
    let day = std::time::Duration::from_hours(24);
    for key in 0..3 {
        complete(&store, key).unwrap();
        clock.advance(day);
    }
    store.compact().unwrap();

    clock.advance(3 * day);
    for expired in 0..3 {
        assert!(store.totals().unwrap().sweep_backlog <= expired);
        clock.advance(day);
    }
    assert_eq!(store.totals().unwrap().sweep_backlog, 3);
}

#[test]
fn the_fuzz_targets_pass_on_seeded_input() {
    let mut rng = fastrand::Rng::with_seed(1);
    for len in 0..200 {
        let bytes: Vec<u8> = std::iter::repeat_with(|| rng.u8(..)).take(len).collect();
        super::fuzz::recovery(&bytes[..len % 27]);
        super::fuzz::operations(&bytes);
        let name_and_fingerprint =
            [&[0; 37][..], &bytes.iter().map(|byte| byte % 3).collect::<Vec<_>>()].concat();
        super::fuzz::record(&name_and_fingerprint);
    }
}
