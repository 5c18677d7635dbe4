use std::time::SystemTime;

use super::*;
use crate::disk::{Sharing, byte};
use crate::store::local::admin::salvage;
use crate::store::local::archive::Archive;
use crate::store::local::files::{Identity, names};

fn format_1() -> Image {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/format-1"));
    let read = |file: std::fs::DirEntry| {
        (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())
    };
    files.unwrap().map(|file| read(file.unwrap())).collect()
}

fn clock() -> ManualClock {
    ManualClock::starting_at(SystemTime::UNIX_EPOCH + Duration::from_hours(500_001))
}

fn contents(store: LocalStore) -> Vec<(Vec<u8>, State, String, Option<Payload>)> {
    let describe = |entry: Entry| {
        let name = entry.name.view().as_bytes().to_vec();
        (name, entry.state, entry.downstream_key(), entry.result().cloned())
    };
    let mut contents: Vec<_> = list(store).into_iter().map(describe).collect();
    contents.sort_by(|a, b| a.0.cmp(&b.0));
    contents
}

/// What release 0.1 would find: the version in the identity, and whether the archive shuts it out.
fn format_of(machine: &Arc<Machine>) -> (u8, bool) {
    let archive = Archive::new(
        Arc::new(ReadOnly(machine.spawn())),
        Identity::default(),
        &config(&clock(), 0),
    );
    let is_migrated = archive.is_migrated().unwrap();
    (machine.state().contents(names::IDENTITY)[8], is_migrated)
}

/// `MIGRATION_STRIDE` sets how many calls to the disk lie between one crash and the next.
#[test]
fn a_crash_at_any_point_of_the_migration_loses_nothing() {
    let stride = std::env::var("MIGRATION_STRIDE").map_or(3, |text| text.parse().unwrap());
    let image = format_1();
    let whole = contents(open_read_only(&machine_with(&image, 0), &clock()).unwrap());
    assert_eq!(whole.len(), 22);
    for crash in [Crash::Kill, Crash::PowerLoss] {
        for calls in (0..).step_by(stride) {
            let machine = machine_with(&image, calls.into());
            machine.state().fuse = Some((crash, calls));
            let opened = open(&machine, &clock());
            if machine.state().fuse.take().is_some() {
                assert!(calls > 100 && opened.is_ok());
                break;
            }
            // Release 0.1 either still has its ledger, or is told that the format is newer.
            assert_ne!(format_of(&machine), (1, true), "{crash:?} after {calls} calls");
            if calls % 11 == 0 {
                assert_eq!(contents(open_read_only(&machine, &clock()).unwrap()), whole);
                assert_eq!(contents(salvaged(&machine)), whole);
            }
            assert_eq!(contents(open(&machine, &clock()).unwrap()), whole);
            machine.state().crash(Crash::PowerLoss, 0);
            assert_eq!(format_of(&machine), (2, true), "{crash:?} after {calls} calls");
        }
    }
}

#[test]
fn a_migration_survives_failed_syncs_and_torn_identities() {
    let image = format_1();
    for seed in 0..100 {
        let machine = machine_with(&image, seed);
        machine.state().sync_failure_odds = 4;
        drop(open(&machine, &clock()));
        machine.state().sync_failure_odds = 0;
        if seed % 2 == 0 && machine.state().contents(names::IDENTITY)[512] != 0 {
            // A failed sync may have left the copy unwritten, so it is first made durable.
            let file = machine.spawn().open(names::IDENTITY).unwrap();
            let copy = machine.state().contents(names::IDENTITY)[512..600].to_vec();
            file.write(512, &copy).and_then(|()| file.sync()).unwrap();
            machine.state().flip(names::IDENTITY, 70, 1);
        }
        machine.state().crash(Crash::PowerLoss, 0);
        assert_eq!(list(open(&machine, &clock()).unwrap()).len(), 22);
        assert_eq!(format_of(&machine), (2, true));
    }
}

#[test]
fn a_ledger_that_the_older_release_has_open_is_left_alone() {
    let (image, clock) = (format_1(), clock());
    let machine = machine_with(&image, 0);
    let older = machine.spawn().open(names::IDENTITY).unwrap();
    assert!(older.try_lock(byte((1 << 33) + 7), Sharing::Exclusive).unwrap());
    assert!(matches!(open(&machine, &clock), Err(Error::OlderRelease(_))));
    assert_eq!(image_of(&machine)[names::IDENTITY], image[names::IDENTITY]);
    assert_eq!(format_of(&machine), (1, false));

    drop(older);
    let _both = [(); 2].map(|()| open(&machine, &clock).unwrap());
}

#[test]
fn a_full_disk_can_be_migrated() {
    let mut image = format_1();
    image.insert(names::BALLAST.into(), vec![0; 1 << 20]);
    let machine = machine_with(&image, 0);
    machine.state().free = 0;
    assert_eq!(list(open(&machine, &clock()).unwrap()).len(), 22);
}

/// A salvaged copy, which must have lost nothing.
fn salvaged(source: &Arc<Machine>) -> LocalStore {
    let (disk, target): (Arc<dyn Disk>, _) = (Arc::new(ReadOnly(source.spawn())), Machine::new(0));
    let salvaged = salvage(&disk, Arc::new(target.spawn()), config(&clock(), 0)).unwrap();
    assert_eq!((salvaged.keys, salvaged.losses), (22, Vec::new()));
    open(&target, &clock()).unwrap()
}

#[test]
fn format_1_is_salvaged_as_it_is() {
    let source = machine_with(&format_1(), 0);
    assert_eq!(contents(salvaged(&source)), contents(open(&source, &clock()).unwrap()));
}
