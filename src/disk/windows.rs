//! A directory on Windows. Its files are opened so that nobody can delete or rename them, or the
//! directory around them, and so a file's full path is enough to tell it from every other.

#![expect(unsafe_code, reason = "range locks and sparse files have no safe interface")]
#![allow(
    clippy::unnecessary_wraps,
    clippy::unused_self,
    reason = "the signatures are those of Unix"
)]

use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::{fs, io, ptr};

use parking_lot::Mutex;
use redb::backends::FileBackend;
use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_STANDARD_INFO, FileStandardInfo,
    GetFileInformationByHandleEx, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx,
    UnlockFile,
};
use windows_sys::Win32::System::IO::{DeviceIoControl, OVERLAPPED};
use windows_sys::Win32::System::Ioctl::FSCTL_SET_SPARSE;

use super::probing::Probe;
use super::traits::{ByteRange, Sharing, inclusive};

pub(super) type FileId = PathBuf;

pub(super) fn id_of(_: &fs::File, path: &Path) -> io::Result<FileId> {
    id_at(path)
}

pub(super) fn id_at(path: &Path) -> io::Result<FileId> {
    fs::canonicalize(path)
}

/// Files inherit the access list of their directory.
pub(super) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

pub(super) struct Folder(PathBuf);

fn options() -> fs::OpenOptions {
    let mut options = fs::OpenOptions::new();
    options.read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE);
    options
}

/// redb doubles its file ahead of need. That takes no space on Unix, nor in a sparse file.
/// A filesystem that has no sparse files refuses, and then the ledger merely takes more space.
fn make_sparse(file: &fs::File) {
    let (no_input, no_output, mut written) = (ptr::null(), ptr::null_mut(), 0);
    // SAFETY: the handle is open and not overlapped, and both buffers are declared empty.
    unsafe {
        let handle = file.as_raw_handle();
        DeviceIoControl(
            handle,
            FSCTL_SET_SPARSE,
            no_input,
            0,
            no_output,
            0,
            &raw mut written,
            ptr::null_mut(),
        );
    }
}

fn space_taken(path: &Path) -> io::Result<u64> {
    #[expect(clippy::cast_possible_truncation, reason = "it is a few bytes")]
    const SIZE: u32 = size_of::<FILE_STANDARD_INFO>() as u32;
    // With no access, this opening never stands in the way of another.
    let file = fs::OpenOptions::new().access_mode(0).open(path)?;
    let mut info = FILE_STANDARD_INFO::default();
    let out = (&raw mut info).cast();
    // SAFETY: the handle is open, and `out` is the structure that this class fills.
    match unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileStandardInfo, out, SIZE) }
    {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(info.AllocationSize.unsigned_abs()),
    }
}

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        fs::canonicalize(path).map(Self)
    }

    pub(super) fn open_file(&self, name: &str, to_write: bool) -> io::Result<fs::File> {
        options().write(to_write).open(self.0.join(name))
    }

    pub(super) fn create_file(&self, name: &str, _: u32) -> io::Result<fs::File> {
        let file = options().write(true).create(true).truncate(false).open(self.0.join(name))?;
        make_sparse(&file);
        Ok(file)
    }

    pub(super) fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    pub(super) fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.0)?.map(|entry| entry.map(name)).collect()
    }

    /// Which file has this name, and how much space it takes.
    pub(super) fn inspect(&self, name: &str) -> io::Result<(FileId, u64)> {
        let path = self.0.join(name);
        Ok((id_at(&path)?, space_taken(&path)?))
    }

    /// NTFS logs directory entries, and syncing a file forces that log.
    pub(super) fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Locks {
    /// A duplicate of the file's handle, with which it shares its locks.
    file: fs::File,
    /// Windows unlocks only exactly the ranges that were locked.
    held: Mutex<Vec<ByteRange>>,
}

/// The start and the length of a range, each as its low and its high half.
#[expect(clippy::cast_possible_truncation, reason = "each half has 32 bits")]
fn halves(range: ByteRange) -> [u32; 4] {
    let (start, end) = inclusive(range).into_inner();
    let len = (end - start).saturating_add(1);
    [start as u32, (start >> 32) as u32, len as u32, (len >> 32) as u32]
}

impl Probe for Locks {
    fn try_once(&self, range: ByteRange, sharing: Sharing) -> io::Result<bool> {
        let [low, high, len_low, len_high] = halves(range);
        let exclusive = if sharing == Sharing::Exclusive { LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
        let (handle, flags) = (self.file.as_raw_handle(), exclusive | LOCKFILE_FAIL_IMMEDIATELY);
        // SAFETY: zeros are a valid `OVERLAPPED`, and the call does not outlive it.
        let is_locked = unsafe {
            let mut start: OVERLAPPED = std::mem::zeroed();
            start.Anonymous.Anonymous.Offset = low;
            start.Anonymous.Anonymous.OffsetHigh = high;
            LockFileEx(handle, flags, 0, len_low, len_high, &raw mut start) != 0
        };
        if is_locked {
            self.held.lock().push(range);
            return Ok(true);
        }
        let error = io::Error::last_os_error();
        if error.raw_os_error() == Some(ERROR_LOCK_VIOLATION.cast_signed()) {
            Ok(false)
        } else {
            Err(error)
        }
    }

    fn release(&self, range: ByteRange) -> io::Result<()> {
        let mut held = self.held.lock();
        let Some(index) = held.iter().position(|&held| held == range) else { return Ok(()) };
        let [low, high, len_low, len_high] = halves(range);
        // SAFETY: the handle is open, and the other arguments are numbers.
        if unsafe { UnlockFile(self.file.as_raw_handle(), low, high, len_low, len_high) } == 0 {
            return Err(io::Error::last_os_error());
        }
        held.swap_remove(index);
        Ok(())
    }
}

impl Locks {
    pub(super) fn new(file: &fs::File) -> io::Result<Self> {
        Ok(Self { file: file.try_clone()?, held: Mutex::default() })
    }

    pub(super) fn try_lock(
        &self,
        _: &FileBackend,
        range: ByteRange,
        sharing: Sharing,
    ) -> io::Result<bool> {
        match self.acquire(range, sharing) {
            // The caller has a timeout of its own.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            acquired => acquired,
        }
    }

    pub(super) fn unlock(&self, _: &FileBackend, range: ByteRange) -> io::Result<()> {
        self.release(range)
    }

    pub(super) fn is_locked(&self, _: &FileBackend, range: ByteRange) -> io::Result<bool> {
        self.probe(range)
    }

    pub(super) fn unlock_all(&self, _: &FileBackend) -> io::Result<()> {
        let held = self.held.lock().clone();
        held.into_iter().try_for_each(|range| self.release(range))
    }
}
