//! Telling a local disk from one that other machines may share.

#[cfg(target_os = "linux")]
pub(super) use linux::is_remote;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::path::Path;

    /// The numbers that `statfs` gives for network, cluster and virtual machines' filesystems.
    const REMOTE: [(&str, u32); 18] = [
        ("9p", 0x0102_1997),
        ("afs", 0x5346_414F),
        ("kafs", 0x6B41_4653),
        ("beegfs", 0x1983_0326),
        ("ceph", 0x00C3_6400),
        ("cifs", 0xFF53_4D42),
        ("coda", 0x7375_7245),
        // sshfs, s3fs and Gluster all look like this, and a FUSE sync promises nothing.
        ("fuse", 0x6573_5546),
        ("gfs2", 0x0116_1970),
        ("gpfs", 0x4750_4653),
        ("lustre", 0x0BD0_0BD0),
        ("nfs", 0x6969),
        ("ocfs2", 0x7461_636F),
        ("panfs", 0xAAD7_AAEA),
        ("prl_fs", 0x7C7C_6673),
        ("smb", 0x517B),
        ("smb2", 0xFE53_4D42),
        ("vboxsf", 0x786F_4256),
    ];

    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "they have 32 bits")]
    pub fn is_remote(path: &Path) -> io::Result<bool> {
        let kind = rustix::fs::statfs(path)?.f_type as u32;
        Ok(REMOTE.iter().any(|&(_, remote)| remote == kind))
    }
}

#[cfg(target_vendor = "apple")]
pub(super) fn is_remote(path: &std::path::Path) -> std::io::Result<bool> {
    Ok(rustix::fs::statfs(path)?.f_flags & libc::MNT_LOCAL.cast_unsigned() == 0)
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "these calls have no safe interface")]
pub(super) fn is_remote(path: &std::path::Path) -> std::io::Result<bool> {
    use std::os::windows::ffi::OsStrExt;

    use windows_sys::Win32::Storage::FileSystem::{GetDriveTypeW, GetVolumePathNameW};
    use windows_sys::Win32::System::WindowsProgramming::DRIVE_REMOTE;

    let path: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let mut volume = [0u16; 1024];
    // SAFETY: the path ends in NUL, and the length is the buffer's.
    if unsafe { GetVolumePathNameW(path.as_ptr(), volume.as_mut_ptr(), 1024) } == 0 {
        return Err(std::io::Error::last_os_error());
    }
    // SAFETY: the call above ended the name in NUL.
    Ok(unsafe { GetDriveTypeW(volume.as_ptr()) } == DRIVE_REMOTE)
}
