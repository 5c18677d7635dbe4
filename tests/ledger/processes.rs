use std::collections::BTreeSet;

use onceledger::{Cause, Claim, Ledger, Scope};

use crate::support::{ANY, Peer, Scratch, granted, in_doubt, linger, peer_argument, replayed, say};

fn open(path: impl AsRef<std::path::Path>) -> Scope {
    Ledger::builder().segment_size(16 << 10).open(path).unwrap().scope("s")
}

#[test]
fn four_processes_have_one_winner_a_key() {
    const KEYS: u32 = 1000;
    if let Some(path) = peer_argument() {
        let scope = open(path);
        for key in 0..KEYS {
            if let Claim::Granted(attempt) = scope.claim(key.to_string(), ANY).unwrap() {
                attempt.complete(&std::process::id()).unwrap();
                say(key);
            }
        }
        return;
    }

    let scratch = Scratch::new();
    let peers = [(); 4].map(|()| Peer::start(scratch.ledger()));
    let (scope, mut won) = (open(scratch.ledger()), BTreeSet::new());
    for mut peer in peers {
        while let Some(key) = peer.hear() {
            assert_eq!(replayed::<u32>(scope.claim(&key, ANY)), peer.child.id());
            assert!(won.insert(key));
        }
        assert!(peer.child.wait().unwrap().success());
    }
    assert_eq!(won.len(), KEYS as usize);
}

#[test]
fn a_holder_killed_between_claim_and_complete_leaves_a_doubt_at_once() {
    if let Some(path) = peer_argument() {
        let scope = open(path);
        granted(scope.claim("done", ANY)).complete(&1).unwrap();
        drop(granted(scope.claim("examined", ANY)));
        let _held = (granted(scope.claim("held", ANY)), in_doubt(scope.claim("examined", ANY)));
        say("ready");
        linger();
    }

    let scratch = Scratch::new();
    let scope = open(scratch.ledger());
    let mut peer = Peer::start(scratch.ledger());
    peer.hear().unwrap();
    assert!(
        ["held", "examined"]
            .iter()
            .all(|key| matches!(scope.claim(key, ANY), Ok(Claim::InProgress(_))))
    );

    peer.kill();
    assert_eq!(in_doubt(scope.claim("held", ANY)).cause(), Cause::HolderDied);
    assert_eq!(in_doubt(scope.claim("examined", ANY)).cause(), Cause::Dropped);
    assert_eq!(replayed::<u8>(open(scratch.ledger()).claim("done", ANY)), 1);
}

#[test]
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "`fork` has no safe interface")]
fn a_forked_child_cannot_use_the_handle_and_keeps_its_claims_alive() {
    if let Some(path) = peer_argument() {
        let scope = open(path);
        let attempt = granted(scope.claim("k", ANY));
        // Lets the janitor finish its first step, so that the child inherits no held lock.
        scope.ledger().sweep().unwrap();
        // SAFETY: the child allocates and prints, which glibc allows after `fork`.
        if unsafe { libc::fork() } == 0 {
            let refused = attempt.complete(&());
            drop(scope);
            say(format_args!("{refused:?}"));
        }
        linger();
    }

    let scratch = Scratch::new();
    let mut peer = Peer::start(scratch.ledger());
    assert_eq!(peer.hear().unwrap(), "Err(Forked)");
    let childs_lifeline = peer.child.stdin.take();
    peer.kill();

    // The child could be the one doing the work, so the key stays held until it too is gone.
    let scope = open(scratch.ledger());
    std::assert_matches!(scope.claim("k", ANY), Ok(Claim::InProgress(_)));
    drop(childs_lifeline);
    crate::support::eventually("the child has gone", || {
        matches!(scope.claim("k", ANY), Ok(Claim::InDoubt(_)))
    });
}

#[test]
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "`clone` has no safe interface")]
fn a_child_that_bypasses_libc_changes_nothing_of_its_parents() {
    if peer_argument().is_some() {
        let scope = Ledger::temporary().unwrap().scope("s");
        for claim in scope.claim_many((0..2000).map(|key| (key.to_string(), ANY))) {
            granted(claim).complete(&()).unwrap();
        }
        let reconciler = scope.reconcile_every(crate::support::HOUR).unwrap();
        // The reconciler's thread holds on to the first ledger, so only this one closes in the child.
        let unshared = Ledger::temporary().unwrap();
        let mut list = scope.list();
        list.next().unwrap().unwrap();
        // Otherwise the child could inherit one of the allocator's locks.
        crate::support::eventually("the other threads sleep", || {
            let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
            let stats = tasks.flat_map(|task| std::fs::read_to_string(task.path().join("stat")));
            stats.filter(|stat| !stat.contains(") S ")).count() == 1
        });
        // SAFETY: with no flags but the signal, this is `fork` without libc's handlers.
        if unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) } == 0 {
            let refused = (scope.claim("new", ANY).err(), list.find_map(Result::err));
            drop((reconciler, list, scope, unshared));
            say(format_args!("{refused:?}"));
            // SAFETY: it ends the process.
            unsafe { libc::_exit(0) }
        }
        // SAFETY: a null status is allowed.
        unsafe { libc::wait(std::ptr::null_mut()) };
        assert!(unshared.verify().unwrap().is_sound());
        return say(scope.ledger().verify().unwrap().records);
    }

    let mut peer = Peer::start(Scratch::new().ledger());
    assert_eq!(peer.hear().unwrap(), "(Some(Forked), Some(Forked))");
    assert_eq!(peer.hear().unwrap(), "2000");
}
