//! What differs between operating systems.

pub use platform::*;

#[cfg(unix)]
mod platform {
    use std::ffi::c_int;
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;
    use std::process::ExitStatus;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    /// The signals that a terminal sends to every process of a job.
    pub const KEYBOARD_SIGNALS: &[c_int] = &[SIGINT, SIGQUIT];
    pub const STOP_SIGNALS: &[c_int] = &[SIGINT, SIGQUIT, SIGHUP, SIGTERM];

    #[expect(unsafe_code, reason = "only sigaction tells whether a signal is ignored")]
    pub fn is_ignored(signal: c_int) -> bool {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }

    pub fn has_lost_parent(parent: u32) -> bool {
        std::os::unix::process::parent_id() != parent
    }

    /// The status that a process chose; `None` if it was killed.
    pub fn chosen_status(status: ExitStatus) -> Option<i32> {
        status.code()
    }

    pub fn code_for_wrapper(code: i32) -> i32 {
        code
    }

    /// The status that the supervisor chose; `None` if it was killed.
    pub fn supervisors_status(status: ExitStatus) -> Option<i32> {
        status.code()
    }

    pub fn stdin_as_file() -> io::Result<File> {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    }
}

#[cfg(windows)]
mod platform {
    use std::ffi::c_int;
    use std::fs::File;
    use std::io;
    use std::os::windows::io::AsHandle;
    use std::process::ExitStatus;

    use signal_hook::consts::{SIGBREAK, SIGINT};

    pub const KEYBOARD_SIGNALS: &[c_int] = &[SIGINT, SIGBREAK];
    pub const STOP_SIGNALS: &[c_int] = KEYBOARD_SIGNALS;

    pub fn is_ignored(_signal: c_int) -> bool {
        false
    }

    /// Orphans are not told, so a batch whose wrapper was killed runs to its end.
    pub fn has_lost_parent(_parent: u32) -> bool {
        false
    }

    /// Crashes, Ctrl-C and shutdowns end a process with an NTSTATUS, which has some of these bits.
    const SEVERITY: i32 = 0xF000_0000_u32.cast_signed();
    /// No NTSTATUS starts so.
    const FROM_SUPERVISOR: i32 = 0xA000_0000_u32.cast_signed();

    pub fn chosen_status(status: ExitStatus) -> Option<i32> {
        status.code().filter(|code| code & SEVERITY == 0)
    }

    /// Whoever kills a process picks its status, even 0, so the supervisor marks its own.
    pub fn code_for_wrapper(code: i32) -> i32 {
        code | FROM_SUPERVISOR
    }

    pub fn supervisors_status(status: ExitStatus) -> Option<i32> {
        status.code().filter(|code| code & SEVERITY == FROM_SUPERVISOR).map(|code| code & !SEVERITY)
    }

    pub fn stdin_as_file() -> io::Result<File> {
        io::stdin().as_handle().try_clone_to_owned().map(File::from)
    }
}
