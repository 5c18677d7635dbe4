//! Looking after a ledger as another user, from read-only media, and short of descriptors.

use std::assert_matches;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use onceledger::{Error, Ledger, ManualClock};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::golden::golden;
use crate::mount::Mounted;
use crate::support::{
    ANY, Peer, Scratch, copy_directory, fill, granted, peer_argument, replayed, say,
};

const SERVICE: u32 = 54_321;

#[test]
fn a_process_that_is_out_of_descriptors_goes_on() {
    if let Some(path) = peer_argument() {
        let scope = Ledger::builder().segment_size(64 << 10).open(path).unwrap().scope("s");
        setrlimit(Resource::Nofile, Rlimit { current: Some(3), maximum: Some(3) }).unwrap();
        assert!(fs::File::open("/").is_err());
        for key in 0..10 {
            granted(scope.claim([key], ANY)).complete(&"x".repeat(100_000)).unwrap();
        }
        scope.ledger().sweep().unwrap();
        return say(scope.ledger().stats().unwrap().scopes["s"].completed);
    }
    let scratch = Scratch::new();
    assert_eq!(Peer::start(scratch.ledger()).hear().unwrap(), "10");
}

#[test]
#[ignore = "changes its user, which needs root"]
fn what_root_does_to_a_ledger_leaves_it_to_its_owner() {
    if let Some(path) = peer_argument() {
        // SAFETY: these take only numbers.
        #[expect(unsafe_code, reason = "changing the user has no safe interface")]
        let changed = unsafe { (libc::setgid(SERVICE), libc::setuid(SERVICE)) };
        assert_eq!(changed, (0, 0));
        let scope = Ledger::builder().segment_size(4096).open(path).unwrap().scope("s");
        let known = scope.list().count().try_into().unwrap();
        fill(&scope, known..known + 500);
        return say(known);
    }
    let scratch = Scratch::new();
    let (path, ballast) = (scratch.ledger(), scratch.ledger().join("ballast"));
    fs::set_permissions(scratch.join(""), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(&path).and_then(|()| chown(&path, Some(SERVICE), Some(SERVICE))).unwrap();
    let serve = || {
        let known = Peer::start(&path).hear().unwrap();
        for file in fs::read_dir(&path).unwrap().map(|file| file.unwrap().metadata().unwrap()) {
            assert_eq!((file.uid(), file.mode() & 0o777), (SERVICE, 0o600));
        }
        known
    };

    drop(Ledger::open(&path).unwrap());
    assert_eq!(serve(), "0");
    fs::remove_file(&ballast).unwrap();
    Ledger::builder().file_mode(0o400).open_existing(&path).unwrap().compact().unwrap();
    assert_eq!(fs::metadata(&ballast).unwrap().uid(), SERVICE);
    assert_eq!(serve(), "500");
    // This is what release 0.1 could leave.
    chown(&ballast, Some(0), Some(0)).unwrap();
    assert_eq!(serve(), "1000");
}

fn look_after(path: &Path, scratch: &Scratch, keys: u64) {
    let to =
        |name: &str| scratch.join(&format!("{name} of {}", path.file_name().unwrap().display()));
    let ledger = Ledger::builder().clock(ManualClock::new()).open_existing(path).unwrap();
    assert!(ledger.verify().unwrap().is_sound());
    let unexpiring = |ledger: &Ledger| {
        ledger.list().filter(|entry| entry.as_ref().unwrap().expires_at.is_none()).count() as u64
    };
    assert_eq!(unexpiring(&ledger), keys);
    assert_matches!(ledger.scope("s").claim("new", ANY), Err(Error::ReadOnly(_)));
    ledger.backup(to("backup")).unwrap();
    assert_eq!(Ledger::salvage(path, to("salvage")).unwrap().losses, []);
    for copy in ["backup", "salvage"] {
        assert_eq!(unexpiring(&Ledger::open_existing(to(copy)).unwrap()), keys);
    }
    assert!(Ledger::open(path).is_err(), "a service must learn of it at once");

    #[cfg(feature = "cli")]
    for (command, copies) in
        [("verify", false), ("list", false), ("backup", true), ("salvage", true)]
    {
        let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_onceledger"));
        program
            .args([command, "--ledger"])
            .arg(path)
            .args(copies.then(|| to(&format!("{command} command"))));
        assert_ne!(crate::mount::run(&mut program), "");
    }
}

#[test]
#[ignore = "mounts filesystems, which needs root"]
fn ledgers_on_read_only_media_can_be_checked_listed_and_copied() {
    let scratch = Scratch::new();
    let source = scratch.join("source");
    let scope =
        Ledger::open(source.join("closed")).unwrap().scope("s").retention(onceledger::FOREVER);
    fill(&scope, 0..100);
    scope.ledger().sweep().and_then(|_| scope.ledger().compact()).unwrap();
    fill(&scope, 100..150);
    copy_directory(&source.join("closed"), &source.join("crashed"));
    drop(scope);
    copy_directory(&golden(1), &source.join("format 1"));

    let _mounted = Mounted::squashfs(&source, &scratch.join("medium"));
    for (name, keys) in [("closed", 150), ("crashed", 150), ("format 1", 14)] {
        look_after(&scratch.join("medium").join(name), &scratch, keys);
    }
}

#[test]
#[ignore = "mounts filesystems, which needs root"]
fn a_live_ledger_can_be_watched_through_a_read_only_mount() {
    let scratch = Scratch::new();
    let service = Ledger::builder().segment_size(4096).open(scratch.ledger()).unwrap().scope("s");
    let _mounted = Mounted::new(&["-o", "bind,ro"], scratch.ledger(), &scratch.join("view"));
    let watcher = Ledger::open_existing(scratch.join("view")).unwrap();
    for keys in (0..500).step_by(100) {
        fill(&service, keys..keys + 100);
        assert_eq!(watcher.list().count(), keys as usize + 100);
        assert_eq!(replayed::<u32>(watcher.scope("s").claim(keys.to_string(), ANY)), keys);
        assert!(watcher.verify().unwrap().is_sound());
    }
}

#[test]
#[ignore = "mounts filesystems, which needs root"]
fn a_volume_that_is_mounted_on_squashfs_holds_a_ledger() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.join("source/data")).unwrap();
    let _root = Mounted::squashfs(&scratch.join("source"), &scratch.join("root"));
    let _volume = Mounted::new(&["-t", "tmpfs"], "tmpfs", &scratch.join("root/data"));
    fill(&Ledger::open(scratch.join("root/data")).unwrap().scope("s"), 0..1);
}

#[test]
#[ignore = "mounts filesystems, which needs root"]
fn a_filesystem_that_looks_remote_is_refused_unless_it_is_trusted() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("source")).unwrap();
    let _mounted =
        Mounted::new(&["-t", "fuse.bindfs"], scratch.join("source"), &scratch.join("fuse"));
    let (path, trusting) = (scratch.join("fuse/ledger"), Ledger::builder().trust_filesystem(true));
    assert!(matches!(Ledger::open(&path), Err(Error::NetworkFilesystem(_))) && !path.exists());
    fill(&trusting.clone().open(&path).unwrap().scope("s"), 0..3);
    assert_eq!(trusting.salvage(&path, scratch.join("fuse/copy")).unwrap().keys, 3);
}
