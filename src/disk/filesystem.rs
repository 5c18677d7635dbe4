//! How filesystems differ between Linux, macOS and Windows.

#[cfg(target_vendor = "apple")]
pub(crate) use apple::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::path::Path;
    use std::{fs, io};

    pub(crate) fn private_options() -> fs::OpenOptions {
        let mut options = fs::OpenOptions::new();
        options.mode(0o600);
        options
    }

    pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, fs::Permissions::from_mode(mode))
    }

    pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    pub(crate) fn space_taken(metadata: &fs::Metadata) -> u64 {
        metadata.blocks() * 512
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::path::Path;

    pub(crate) fn is_remote(path: &Path) -> io::Result<bool> {
        #[allow(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "magics have 32 bits"
        )]
        Ok(is_remote_type(rustix::fs::statfs(path)?.f_type as u32))
    }

    fn is_remote_type(magic: u32) -> bool {
        const NFS: u32 = 0x6969;
        const SMB: [u32; 3] = [0x517B, 0xFF53_4D42, 0xFE53_4D42];
        const AFS: [u32; 2] = [0x5346_414F, 0x6B41_4653];
        const CEPH: u32 = 0x00C3_6400;
        const CODA: u32 = 0x7375_7245;
        const PLAN9: u32 = 0x0102_1997;
        const LUSTRE: u32 = 0x0BD0_0BD0;
        // sshfs, s3fs and Gluster all look like this, and a FUSE sync promises nothing.
        const FUSE: u32 = 0x6573_5546;
        [&[NFS, CEPH, CODA, PLAN9, LUSTRE, FUSE][..], &SMB, &AFS].concat().contains(&magic)
    }

    #[test]
    fn nfs_is_remote_and_ext4_is_not() {
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
        let nfs = rustix::fs::NFS_SUPER_MAGIC as u32;
        assert!(is_remote_type(nfs));
        assert!(!is_remote_type(0xEF53));
    }
}

#[cfg(target_vendor = "apple")]
mod apple {
    use std::io;
    use std::path::Path;

    pub(crate) fn is_remote(path: &Path) -> io::Result<bool> {
        Ok(rustix::fs::statfs(path)?.f_flags & libc::MNT_LOCAL.cast_unsigned() == 0)
    }
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "these calls have no safe interface")]
#[expect(clippy::unnecessary_wraps, reason = "the signatures are those of the other platforms")]
mod windows {
    use std::os::windows::ffi::OsStrExt;
    use std::path::Path;
    use std::{fs, io};

    use windows_sys::Win32::Storage::FileSystem::{GetDriveTypeW, GetVolumePathNameW};
    use windows_sys::Win32::System::WindowsProgramming::DRIVE_REMOTE;

    pub(crate) fn is_remote(path: &Path) -> io::Result<bool> {
        let path: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
        let mut volume = [0u16; 1024];
        // SAFETY: the path ends in NUL, and the length is the buffer's.
        if unsafe { GetVolumePathNameW(path.as_ptr(), volume.as_mut_ptr(), 1024) } == 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the call above ended the name in NUL.
        Ok(unsafe { GetDriveTypeW(volume.as_ptr()) } == DRIVE_REMOTE)
    }

    /// Files inherit the access list of their directory.
    pub(crate) fn private_options() -> fs::OpenOptions {
        fs::OpenOptions::new()
    }

    pub(crate) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    /// NTFS logs directory entries, and syncing a file forces that log.
    pub(crate) fn sync_directory(_: &Path) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn space_taken(metadata: &fs::Metadata) -> u64 {
        metadata.len()
    }
}
