//! A disk whose sync is slow, made by standing in for the C library's `fdatasync`.
//!
//! Like a real one, it does one flush at a time. Syncs that come during a flush share the next.

use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, UNIX_EPOCH};

use crate::shared_memory;

const FLUSH_MICROS: u64 = 5_000;

pub static IS_SLOW: AtomicBool = AtomicBool::new(false);
/// When the last flush that anyone has asked for ends.
static BUSY_UNTIL: OnceLock<&AtomicU64> = OnceLock::new();

/// Slows this process's syncs, on the same disk as any other that names `directory`.
pub fn begin(directory: &Path) {
    let file = File::options().read(true).append(true).create(true).open(directory.join("disk"));
    // SAFETY: it is an atomic integer.
    BUSY_UNTIL.get_or_init(|| unsafe { shared_memory::map(&file.unwrap()) });
    IS_SLOW.store(true, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: libc::c_int) -> libc::c_int {
    let Some(busy_until) = BUSY_UNTIL.get().filter(|_| IS_SLOW.load(SeqCst)) else {
        // SAFETY: the call takes no pointers.
        return unsafe { libc::syscall(libc::SYS_fdatasync, descriptor) as libc::c_int };
    };
    let now = UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
    let join =
        |until: u64| if until > now + FLUSH_MICROS { until } else { until.max(now) + FLUSH_MICROS };
    let ends = join(busy_until.try_update(SeqCst, SeqCst, |until| Some(join(until))).unwrap());
    std::thread::sleep(Duration::from_micros(ends - now));
    0
}
