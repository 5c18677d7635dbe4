//! What the fuzz targets run. It lives here because it needs the crate's insides.

use std::sync::{Arc, OnceLock};

use super::client::name;
use super::dice::Dice;
use super::world::{World, config};
use crate::clock::ManualClock;
use crate::disk::Disk;
use crate::disk::simulated::{Crash, Machine};
use crate::error::{Error, Result};
use crate::proto::{
    Action, Answer, Facts, Fingerprint, Op, Payload, Record, Ticket, Verdict, Write, decide,
    system_time,
};
use crate::store::local::LocalStore;
use crate::store::{Effort, Group, Store};

/// The bytes choose the calls and the faults of a simulation.
pub fn operations(bytes: &[u8]) {
    World::run(Dice::scripted(bytes), (bytes.len() / 4).min(300));
}

/// No bytes panic the decoder or the state machine, and a record survives being rewritten.
pub fn record(bytes: &[u8]) {
    let Ok(record) = Record::decode(bytes) else { return };
    let rewrite = |record: &Record<'_>| {
        let mut bytes = Vec::new();
        record.encode(&mut bytes);
        bytes
    };
    let rewritten = rewrite(&record);
    assert_eq!(rewrite(&Record::decode(&rewritten).unwrap()), rewritten);

    let ticket = record.hold().map_or_default(|hold| hold.ticket);
    let actions = [
        Action::Get,
        Action::Claim(record.fingerprint, None),
        Action::Accept(record.fingerprint, None),
        Action::Examine,
        Action::Expire,
        Action::Take { limit: 1, nested: false },
        Action::Settle(Verdict::Completed, Payload::raw(*b"result")),
        Action::Settle(Verdict::Correctable, Payload::raw(*b"reason")),
        Action::Fail(Payload::raw(*b"failure")),
        Action::Sweep,
        Action::Release,
        Action::Retry,
        Action::Renew(1),
        Action::Cancel,
    ];
    for (action, holder_lives) in
        actions.into_iter().flat_map(|action| [(action.clone(), false), (action, true)])
    {
        let op = Op {
            name: record.name.to_owned(),
            ticket,
            action,
            policy: Arc::default(),
            examine_after: 0,
        };
        let facts = Facts { holder_lives, ..Facts::at(record.since) };
        let mut stored = Some(record.clone());
        let decision = decide(record.name, &mut stored, &op, &facts);
        // A mark is stored as a settled record, but is no key.
        let is_live = record.is_settled() && record.expires() > facts.now && !record.name.is_mark();
        assert!(!(is_live && matches!(decision.answer, Ok(Answer::Granted(_)))));
        if let Write::Put(next) = decision.write {
            // Replays count on it that only an erasure changes a settled record.
            assert!(!is_live && Record::decode(&rewrite(next)).is_ok());
        }
    }
}

pub(super) fn op(store: &LocalStore, key: u8, action: Action) -> Op {
    let ticket = Ticket { owner: store.owner(), serial: key.into() };
    Op { name: name(key), ticket, action, policy: Arc::default(), examine_after: 0 }
}

pub(super) fn apply(store: &LocalStore, op: Op, skip_sync: bool) -> Result<Answer> {
    let group = Group { ops: &[op], skip_sync, ..Group::default() };
    store.apply(&group).map_err(|failure| failure.error)?.remove(0)
}

pub(super) fn ask(store: &LocalStore, key: u8, action: Action) -> Result<Answer> {
    apply(store, op(store, key, action), false)
}

pub(super) fn claim(store: &LocalStore, key: u8) -> Result<Answer> {
    ask(store, key, Action::Claim(Fingerprint::NONE, None))
}

pub(super) fn complete(store: &LocalStore, key: u8) -> Result<()> {
    assert!(matches!(claim(store, key)?, Answer::Granted(_)));
    ask(store, key, Action::Settle(Verdict::Completed, Payload::raw([key; 40]))).map(drop)
}

pub(super) fn assert_replays(answer: Result<Answer>, key: u8) {
    match answer {
        Ok(Answer::Settled(_, stored)) => assert_eq!(stored.bytes().unwrap(), [key; 40]),
        Ok(_) => panic!("key {key} was settled, and is not replayed"),
        Err(error) => panic!("key {key}: {error}"),
    }
}

pub(super) fn open(machine: &Arc<Machine>) -> Result<LocalStore> {
    let process = machine.spawn();
    let config = config(&ManualClock::starting_at(system_time(1 << 40)), process.id);
    LocalStore::open(Arc::new(process), config, true)
}

const MOST_KEYS: u8 = 12;

/// Making a ledger takes far longer than recovering one, so each kind is made once, and copied.
static LEDGERS: [[OnceLock<Arc<Machine>>; MOST_KEYS as usize]; MOST_KEYS as usize] =
    [const { [const { OnceLock::new() }; _] }; _];

fn closed_ledger(keys: u8, flushed: u8) -> Arc<Machine> {
    let machine = Machine::new(0);
    let store = open(&machine).unwrap();
    for key in 0..keys {
        complete(&store, key).unwrap();
        if key < flushed {
            store.maintain(Effort::Routine).unwrap();
        }
    }
    store.close().unwrap();
    machine.state().crash(Crash::PowerLoss, 0);
    // Opening it again fills in the head.
    drop(open(&machine).unwrap());
    machine
}

/// The bytes rewrite parts of a journal, its head and its identity. Recovery must then give a
/// clear error or every settled key's result.
pub fn recovery(bytes: &[u8]) {
    const FILES: [&str; 5] = ["journal-0", "journal-1", "journal-2", "journal-3", "onceledger.id"];
    let Some((&[keys, flushed], edits)) = bytes.split_first_chunk() else { return };
    let (keys, flushed) = (keys % MOST_KEYS, flushed % MOST_KEYS);
    let made = &LEDGERS[usize::from(keys)][usize::from(flushed)];
    let machine = made.get_or_init(|| closed_ledger(keys, flushed)).duplicate();

    // Erasing the head along with the journal's end looks just like restoring an old backup.
    let disk = machine.spawn();
    let touches_head = edits.first().is_some_and(|file| file % 5 == 4);
    for &[file, kind, low, high, value, count] in edits.as_chunks().0 {
        let file = disk.open(FILES[if touches_head { 4 } else { usize::from(file % 4) }]).unwrap();
        let len = file.len().unwrap();
        let at = u64::from(u16::from_le_bytes([low, high])) % len.max(1);
        let mut span = vec![0; usize::from(count).min(usize::try_from(len - at).unwrap())];
        file.read(at, &mut span).unwrap();
        match kind % 4 {
            0 => file.set_len(at),
            1 => file.write(at, &[span.first().unwrap_or(&0) ^ value]),
            2 => file.write(at, &vec![value; span.len()]),
            _ => file.write(u64::from(value) * 8, &span),
        }
        .unwrap();
    }
    match open(&machine) {
        Ok(store) => (0..keys).for_each(|key| assert_replays(claim(&store, key), key)),
        Err(error) => assert!(matches!(error, Error::Damaged(_)), "{error}"),
    }
}
