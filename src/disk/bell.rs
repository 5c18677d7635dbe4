//! Sleeping until another process changes a word of a file.

use std::time::Duration;

pub(crate) trait Bell: Send + Sync {
    /// Sleeps until it rings or `timeout` passes. False, at once, unless the word holds `seen`.
    fn wait(&self, seen: [u8; 4], timeout: Duration) -> bool;
    /// Wakes all who wait, in any process.
    fn ring(&self);
}

#[cfg(target_os = "linux")]
pub(super) use futex::Futex;

#[cfg(target_os = "linux")]
mod futex {
    use std::sync::atomic::AtomicU32;
    use std::{fs, io};

    use memmap2::{MmapOptions, MmapRaw};
    use rustix::io::Errno;
    use rustix::thread::futex::{self, Flags};

    use super::{Bell, Duration};

    /// The word is mapped only to name it to the kernel. This process never reads the mapping, so
    /// a truncated file gives an error and not a signal.
    pub(in crate::disk) struct Futex(MmapRaw);

    impl Futex {
        pub(in crate::disk) fn new(file: &fs::File, word: u64) -> io::Result<Self> {
            MmapOptions::new().offset(4 * word).len(4).map_raw_read_only(file).map(Self)
        }

        #[expect(unsafe_code, reason = "a futex is named by a reference")]
        fn word(&self) -> &AtomicU32 {
            // SAFETY: it is four mapped bytes at a multiple of four, which only the kernel reads.
            unsafe { &*self.0.as_ptr().cast() }
        }
    }

    impl Bell for Futex {
        fn wait(&self, seen: [u8; 4], timeout: Duration) -> bool {
            let (seen, Ok(timeout)) = (u32::from_ne_bytes(seen), timeout.try_into()) else {
                return false;
            };
            let waited = futex::wait(self.word(), Flags::empty(), seen, Some(&timeout));
            matches!(waited, Ok(()) | Err(Errno::TIMEDOUT))
        }

        fn ring(&self) {
            // Those who miss it wake at their timeout.
            let _ = futex::wake(self.word(), Flags::empty(), i32::MAX.unsigned_abs());
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use super::*;

    const FOREVER: Duration = Duration::from_hours(1);

    #[test]
    fn it_sleeps_only_on_the_word_that_it_saw_and_wakes_through_another_opening() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"....seen").unwrap();
        let [sleeper, ringer] = [(); 2].map(|()| Futex::new(&file.reopen().unwrap(), 1).unwrap());
        assert!(!sleeper.wait(*b"else", FOREVER));
        std::thread::scope(|threads| {
            let asleep = threads.spawn(|| sleeper.wait(*b"seen", FOREVER));
            while !asleep.is_finished() {
                ringer.ring();
            }
            assert!(asleep.join().unwrap());
        });

        file.as_file().set_len(0).unwrap();
        ringer.ring();
        assert!(!sleeper.wait(*b"seen", FOREVER));
    }
}
