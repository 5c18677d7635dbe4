//! Four workers race for the same keys while they are killed and frozen at random, and while
//! their ledger is moved away and back.

use std::assert_matches;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use onceledger::{Claim, Error, Ledger, Scope};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{ANY, MILLI, Peer, Scratch, eventually, peer_argument, say};

/// Each key is offered for a moment only, so it may expire long before the soak ends.
const RETENTION: Duration = Duration::from_secs(10);
/// The effects' log has lines of this length, so its size counts them.
const LINE: u64 = 13;

fn open(directory: &Path) -> onceledger::Result<Scope> {
    let builder =
        Ledger::builder().segment_size(64 << 10).retention(RETENTION).busy_timeout(50 * MILLI);
    Ok(builder.open_existing(directory.join("ledger"))?.scope("jobs"))
}

fn effects(directory: &Path) -> u64 {
    fs::metadata(directory.join("effects")).unwrap().len() / LINE
}

fn work(directory: &Path) -> onceledger::Result<()> {
    let scope = open(directory)?;
    let mut log = File::options().append(true).open(directory.join("effects"))?;
    say("open");
    loop {
        // Starting a little behind the others makes most claims duplicates.
        let (first, began) = (effects(directory).saturating_sub(8), Instant::now());
        for key in first.. {
            let key = format!("{key:012}\n");
            let claim = scope.claim(&key, ANY)?;
            if began.elapsed() > RETENTION / 2 {
                // Stalled for so long that this key could have been done and forgotten.
                break;
            }
            match claim {
                Claim::Granted(attempt) => {
                    log.write_all(key.as_bytes())?;
                    attempt.complete(&())?;
                    break;
                }
                // The log tells what happened. Each effect is within a few lines of its number.
                Claim::InDoubt(doubt) if was_logged(directory, &key)? => doubt.complete(&())?,
                Claim::InDoubt(doubt) => doubt.did_not_happen()?,
                _ => {}
            }
        }
    }
}

fn was_logged(directory: &Path, key: &str) -> std::io::Result<bool> {
    use std::io::{Read, Seek};

    let (mut log, mut tail) = (File::open(directory.join("effects"))?, String::new());
    let number: u64 = key.trim().parse().unwrap();
    log.seek(std::io::SeekFrom::Start(number.saturating_sub(20_000) * LINE))?;
    log.read_to_string(&mut tail)?;
    Ok(tail.contains(key))
}

fn memory(pid: u32) -> u64 {
    let pages = fs::read_to_string(format!("/proc/{pid}/statm")).unwrap();
    pages.split(' ').nth(1).unwrap().parse::<u64>().unwrap() * 4096
}

/// `SOAK_KILLS` sets its length.
#[test]
fn no_effect_happens_twice_and_nobody_hangs() {
    if let Some(directory) = peer_argument() {
        // A failing worker may be killed before it exits, so it leaves word.
        let failure = Path::new(&directory).join("failure");
        std::panic::set_hook(Box::new(move |panic| drop(fs::write(&failure, panic.to_string()))));
        // A frozen peer and a ledger that is away are the only excuses.
        let error = std::iter::repeat_with(|| work(directory.as_ref())).find_map(|ended| {
            ended.err().filter(|error| {
                !matches!(error, Error::Busy | Error::Moved(_) | Error::NotFound(_))
            })
        });
        panic!("{error:?}");
    }

    let kills: u32 = std::env::var("SOAK_KILLS").map_or(100, |text| text.parse().unwrap());
    let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let directory = scratch.join("");
    File::create(directory.join("effects")).unwrap();
    let observer = Ledger::builder().segment_size(64 << 10).open(scratch.ledger()).unwrap();
    // The first worker is never killed, so that its memory shows any leak.
    let mut workers = [(); 5].map(|()| Peer::start(&directory));
    let failure = || fs::read_to_string(directory.join("failure")).ok();
    let mut samples = Vec::new();
    for kill in 1..=kills {
        let victim = &mut workers[rng.usize(1..5)];
        let pid = Pid::from_child(&victim.child);
        std::thread::sleep(rng.u32(..12_000) * Duration::from_micros(1));
        if rng.u8(..10) == 0 {
            kill_process(pid, Signal::STOP).unwrap();
            std::thread::sleep(rng.u32(..120) * MILLI);
            kill_process(pid, Signal::CONT).unwrap();
            std::thread::sleep(rng.u32(..3) * MILLI);
        }
        assert_eq!(failure(), None);
        assert!(victim.child.try_wait().unwrap().is_none(), "a worker failed");
        victim.kill();
        *victim = Peer::start(&directory);
        if kill % 25 == 0 {
            // While the ledger is away, no worker may go on in it, or make another in its place.
            fs::rename(scratch.ledger(), scratch.join("away")).unwrap();
            let before = effects(&directory);
            std::thread::sleep(30 * MILLI);
            assert!(effects(&directory) <= before + workers.len() as u64);
            fs::rename(scratch.join("away"), scratch.ledger()).unwrap();
        }
        if kill % (kills / 10) == 0 {
            let before = effects(&directory);
            eventually("the workers get on", || effects(&directory) > before);
            samples.push((observer.stats().unwrap().disk_bytes, memory(workers[0].child.id())));
        }
    }
    assert!(workers.iter_mut().all(|worker| worker.child.try_wait().unwrap().is_none()));
    drop(workers);
    assert_eq!(failure(), None);

    let log = fs::read_to_string(directory.join("effects")).unwrap();
    let mut seen = HashSet::new();
    assert_eq!(log.lines().find(|&key| !seen.insert(key)), None);
    assert!(observer.verify().unwrap().is_sound());
    assert_eq!(observer.list().in_states([onceledger::State::InProgress]).count(), 0);
    println!("{kills} kills, {} effects; disk and memory in bytes: {samples:?}", seen.len());
    if kills >= 5_000 {
        let (early, last) = (&samples[..5], samples[9]);
        assert!(
            early.iter().any(|sample| last.0 < 2 * sample.0)
                && early.iter().any(|sample| last.1 < 2 * sample.1)
        );
    }
}

#[test]
fn a_frozen_peer_gives_busy_and_never_a_hang() {
    if let Some(directory) = peer_argument() {
        let _ = work(directory.as_ref());
        return;
    }

    let scratch = Scratch::new();
    let directory = scratch.join("");
    File::create(directory.join("effects")).unwrap();
    drop(Ledger::open(scratch.ledger()).unwrap());
    let scope = open(&directory).unwrap();
    let mut peer = Peer::start(&directory);
    peer.hear().unwrap();
    let pid = Pid::from_child(&peer.child);
    let mut round = 0;
    eventually("the peer is stopped while it holds the journal", || {
        round += 1;
        kill_process(pid, Signal::STOP).unwrap();
        std::thread::sleep(MILLI);
        let is_busy =
            scope.expire(format!("{round}")).is_err_and(|error| matches!(error, Error::Busy));
        if !is_busy {
            kill_process(pid, Signal::CONT).unwrap();
        }
        is_busy
    });
    peer.kill();
    assert_matches!(scope.claim("after", ANY), Ok(Claim::Granted(_)));
}
