use std::assert_matches;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use onceledger::{Error, Ledger, State};

use crate::support::{ANY, Scratch, fill, granted};

#[test]
fn a_backup_is_one_moment_of_a_ledger_that_others_write_to() {
    let scratch = Scratch::new();
    let open = || Ledger::builder().segment_size(16 << 10).open(scratch.ledger()).unwrap();
    let (ledger, writer) = (open(), open().scope("s"));
    fill(&writer, 0..2000);
    let held = granted(ledger.scope("other").claim("held", ANY));

    let (done, is_over) = (AtomicU32::new(2000), AtomicBool::new(false));
    let backups = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_over.load(SeqCst) {
                fill(&writer, done.load(SeqCst)..done.load(SeqCst) + 1);
                done.fetch_add(1, SeqCst);
            }
        });
        let backups = ["first", "second"]
            .map(|name| (done.load(SeqCst), ledger.backup(scratch.join(name)), name));
        is_over.store(true, SeqCst);
        backups
    });

    for (at_least, keys, name) in backups {
        let copy = Ledger::open_existing(scratch.join(name)).unwrap();
        assert!(copy.verify().unwrap().is_sound());
        assert_eq!(copy.list().count() as u64, keys.unwrap());
        let completed = copy.scope("s").list().in_states([State::Completed]);
        let mut results: Vec<u32> =
            completed.map(|entry| entry.unwrap().result().unwrap().decode().unwrap()).collect();
        results.sort_unstable();
        assert!(
            results.len() >= at_least as usize
                && results.iter().copied().eq(0..results.len().try_into().unwrap())
        );

        let (original, copied) =
            (writer.get("7").unwrap().unwrap(), copy.scope("s").get("7").unwrap().unwrap());
        assert_eq!(
            (original.history(), original.expires_at),
            (copied.history(), copied.expires_at)
        );
        let retry = copy.scope("other").take_doubt("held").unwrap().unwrap().retry().unwrap();
        assert!(retry.token() > held.token());
    }
}

#[test]
fn a_backup_never_overwrites_anything() {
    let scratch = Scratch::new();
    let ledger = Ledger::open(scratch.ledger()).unwrap();
    assert_matches!(ledger.backup(scratch.ledger()), Err(Error::NotEmpty(_)));
    assert_eq!(ledger.backup(scratch.join("empty")).unwrap(), 0);
    assert_eq!(Ledger::open_existing(scratch.join("empty")).unwrap().list().count(), 0);
}
