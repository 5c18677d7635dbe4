//! The clocks of Linux, macOS and Windows.

#[cfg(target_vendor = "apple")]
pub(crate) use apple::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

#[cfg(not(any(target_os = "linux", target_vendor = "apple", windows)))]
compile_error!("onceledger needs the file locks of Linux, macOS or Windows");

/// Only Linux has time namespaces.
#[cfg(not(target_os = "linux"))]
pub(crate) fn uptime_offset() -> Vec<u8> {
    Vec::new()
}

#[cfg(unix)]
mod unix {
    pub(crate) fn uptime_millis() -> u64 {
        let time = rustix::time::clock_gettime(super::CLOCK_WITH_SLEEP);
        (time.tv_sec * 1_000 + time.tv_nsec / 1_000_000).unsigned_abs()
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{fs, io};

    use rustix::time::ClockId;

    pub(super) const CLOCK_WITH_SLEEP: ClockId = ClockId::Boottime;

    pub(crate) fn boot_id() -> io::Result<Vec<u8>> {
        fs::read("/proc/sys/kernel/random/boot_id")
    }

    /// How a time namespace shifts this process's uptime. It is empty if there is no shift.
    pub(crate) fn uptime_offset() -> Vec<u8> {
        // Kernels with no time namespaces have no such file.
        let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let offset = offsets.lines().find_map(|line| line.strip_prefix("boottime"));
        let is_shifted = |offset: &&str| offset.split_whitespace().any(|part| part != "0");
        offset.filter(is_shifted).unwrap_or_default().into()
    }
}

#[cfg(target_vendor = "apple")]
#[expect(unsafe_code, reason = "the boot id has no safe interface")]
mod apple {
    use std::{io, ptr};

    use rustix::time::ClockId;

    pub(super) const CLOCK_WITH_SLEEP: ClockId = ClockId::Monotonic;

    pub(crate) fn boot_id() -> io::Result<Vec<u8>> {
        let mut id = vec![0u8; 64];
        let mut len = id.len();
        let name = c"kern.bootsessionuuid".as_ptr();
        // SAFETY: the name ends in NUL, and `len` is the size of the buffer.
        match unsafe {
            libc::sysctlbyname(name, id.as_mut_ptr().cast(), &raw mut len, ptr::null_mut(), 0)
        } {
            0 => Ok(id),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "these calls have no safe interface")]
mod windows {
    use std::{io, ptr};

    use windows_sys::Win32::System::Registry::{
        HKEY_LOCAL_MACHINE, RRF_RT_REG_DWORD, RegGetValueW,
    };
    use windows_sys::Win32::System::SystemInformation::GetTickCount64;
    use windows_sys::w;

    pub(crate) fn uptime_millis() -> u64 {
        // SAFETY: it takes no arguments and cannot fail.
        unsafe { GetTickCount64() }
    }

    pub(crate) fn boot_id() -> io::Result<Vec<u8>> {
        let key = w!(
            r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"
        );
        let (mut id, mut len) = (vec![0u8; 4], 4);
        let out = id.as_mut_ptr().cast();
        // SAFETY: both names end in NUL, and `len` is the size of the buffer.
        match unsafe {
            RegGetValueW(
                HKEY_LOCAL_MACHINE,
                key,
                w!("BootId"),
                RRF_RT_REG_DWORD,
                ptr::null_mut(),
                out,
                &raw mut len,
            )
        } {
            0 => Ok(id),
            code => Err(io::Error::from_raw_os_error(code.cast_signed())),
        }
    }
}
