//! A directory on Linux or macOS. It is held open, and its files are reached through it.

use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::OnceLock;
use std::{fs, io};

use redb::StorageBackend;
use redb::backends::FileBackend;
use rustix::fs::{AtFlags, Mode, OFlags};

use super::traits::{ByteRange, Sharing};

/// A device and an inode.
pub(super) type FileId = (u64, u64);

pub(super) fn id_of(file: &fs::File, _: &Path) -> io::Result<FileId> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

pub(super) fn id_at(path: &Path) -> io::Result<FileId> {
    // This runs for every group. Once anyone has asked for a file's times, Linux keeps them so
    // precisely that the next writes and their sync take longer. So only the inode is asked for.
    #[cfg(target_os = "linux")]
    match rustix::fs::statx(rustix::fs::CWD, path, AtFlags::empty(), rustix::fs::StatxFlags::INO) {
        Ok(stat) => {
            return Ok((rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor), stat.stx_ino));
        }
        Err(rustix::io::Errno::NOSYS) => {}
        Err(error) => return Err(error.into()),
    }
    fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// Btrfs would otherwise need new space even to overwrite, so no space could be kept back for a
/// full disk. The flag can be set only on an empty file, and other filesystems refuse it.
#[cfg(target_os = "linux")]
fn overwrite_in_place(file: &fs::File) {
    use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
    let _ = ioctl_getflags(file).and_then(|flags| ioctl_setflags(file, flags | IFlags::NOCOW));
}

pub(super) struct Folder {
    directory: fs::File,
    /// The first file that was opened here, whose owner and permissions later files take.
    model: OnceLock<fs::Metadata>,
}

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { directory: fs::File::open(path)?, model: OnceLock::new() })
    }

    fn open_at(&self, name: &str, flags: OFlags) -> io::Result<fs::File> {
        let private = Mode::RUSR | Mode::WUSR;
        Ok(rustix::fs::openat(&self.directory, name, flags | OFlags::CLOEXEC, private)?.into())
    }

    pub(super) fn open_file(&self, name: &str, to_write: bool) -> io::Result<fs::File> {
        let file = self.open_at(name, if to_write { OFlags::RDWR } else { OFlags::RDONLY })?;
        let _ = self.model.set(file.metadata()?);
        Ok(file)
    }

    /// Opens a file that is made if there is none. Whoever can use the ledger can use the new
    /// file, even if root made it.
    pub(super) fn create_file(&self, name: &str, mode: u32) -> io::Result<fs::File> {
        let file = match self.open_at(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL) {
            // The caller may empty it, so it must not be a link to some other file.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return self.open_at(name, OFlags::RDWR | OFlags::NOFOLLOW);
            }
            created => created?,
        };
        #[cfg(target_os = "linux")]
        overwrite_in_place(&file);
        let (model, directory) = (self.model.get(), self.directory.metadata()?);
        let owner = model.unwrap_or(&directory);
        // Only root can give a file away. Others can still choose among their own groups.
        if fchown(&file, Some(owner.uid()), Some(owner.gid())).is_err() && model.is_some() {
            let _ = fchown(&file, None, Some(owner.gid()));
        }
        // This is set afterwards, so that the umask does not narrow it.
        let mode = model.map_or(mode, |model| model.mode() & 0o777);
        file.set_permissions(fs::Permissions::from_mode(mode))?;
        let _ = self.model.set(file.metadata()?);
        Ok(file)
    }

    pub(super) fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.directory, name, AtFlags::empty())?)
    }

    pub(super) fn list(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::read_from(&self.directory)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    /// Which file has this name, and how much space it takes.
    #[allow(
        clippy::cast_sign_loss,
        clippy::unnecessary_cast,
        reason = "the types vary by platform"
    )]
    pub(super) fn inspect(&self, name: &str) -> io::Result<(FileId, u64)> {
        let stat = rustix::fs::statat(&self.directory, name, AtFlags::empty())?;
        Ok(((stat.st_dev as u64, stat.st_ino as u64), stat.st_blocks as u64 * 512))
    }

    /// Makes the directory's entries durable, and its own entry in its parent.
    pub(super) fn sync(&self) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};

        self.directory.sync_all()?;
        match self.open_at("..", OFlags::RDONLY).and_then(|parent| parent.sync_all()) {
            // In a parent that we cannot read or that cannot change, someone else made the entry.
            Err(error)
                if matches!(error.kind(), PermissionDenied | InvalidInput | ReadOnlyFilesystem) =>
            {
                Ok(())
            }
            synced => synced,
        }
    }
}

/// redb's backend has range locks that never block here.
pub(super) struct Locks;

#[expect(clippy::unused_self, clippy::unnecessary_wraps, reason = "Windows needs more")]
impl Locks {
    pub(super) fn new(_: &fs::File) -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) fn try_lock(
        &self,
        file: &FileBackend,
        (start, end): ByteRange,
        sharing: Sharing,
    ) -> io::Result<bool> {
        Ok(match sharing {
            Sharing::Exclusive => file.try_lock_range(start, end),
            Sharing::Shared => file.try_lock_shared_range(start, end),
        }?)
    }

    pub(super) fn unlock(&self, file: &FileBackend, (start, end): ByteRange) -> io::Result<()> {
        Ok(file.unlock_range(start, end)?)
    }

    pub(super) fn is_locked(
        &self,
        file: &FileBackend,
        (start, end): ByteRange,
    ) -> io::Result<bool> {
        Ok(file.query_lock_range(start, end)?)
    }

    pub(super) fn unlock_all(&self, file: &FileBackend) -> io::Result<()> {
        Ok(file.close()?)
    }
}
