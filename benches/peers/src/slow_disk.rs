//! A disk whose sync is slow, made by standing in for the C library's `fdatasync`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub static IS_SLOW: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: libc::c_int) -> libc::c_int {
    if IS_SLOW.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(5));
    }
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_fdatasync, descriptor) as libc::c_int }
}
