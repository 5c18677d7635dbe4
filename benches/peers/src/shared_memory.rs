//! Memory that processes share, and sleeping until a word of it changes.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

const PAGE: usize = 4096;

/// The start of `file`, for as long as the process lives.
///
/// # Safety
///
/// Any bytes must be a valid `T`, which changes only through atomics.
pub unsafe fn map<T>(file: &File) -> &'static T {
    assert!(size_of::<T>() <= PAGE);
    file.set_len(PAGE as u64).unwrap();
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the mapping is checked, is aligned to a page, and is never unmapped.
    unsafe {
        let page =
            libc::mmap(std::ptr::null_mut(), PAGE, access, libc::MAP_SHARED, file.as_raw_fd(), 0);
        assert_ne!(page, libc::MAP_FAILED);
        &*page.cast()
    }
}

pub fn sleep_while(word: &AtomicU32, value: u32, timeout: Duration) {
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: both pointers are to live values.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &raw const timeout)
    };
}

pub fn wake_all(word: &AtomicU32) {
    // SAFETY: the pointer is to a live word.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}
