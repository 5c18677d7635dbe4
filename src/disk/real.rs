//! A ledger's directory on a real filesystem.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::Mutex;
use redb::StorageBackend;
use redb::backends::FileBackend;

use super::filesystem::is_remote;
use super::platform::{self, FileId, Folder, Locks};
use super::traits::{ByteRange, Disk, File, Sharing, Whereabouts};
use crate::error::{Error, Result};

/// How a directory is to be used.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub writes: bool,
    /// The permissions of a new ledger's files.
    pub file_mode: u32,
    /// Whether the user vouches for a filesystem that looks remote.
    pub is_trusted: bool,
}

impl Access {
    fn check_filesystem(self, path: &Path) -> Result<()> {
        if !self.is_trusted && is_remote(path)? {
            return Err(Error::NetworkFilesystem(path.to_owned()));
        }
        Ok(())
    }
}

pub(crate) struct Directory {
    /// As the user gave it, links included, but safe from a change of working directory.
    path: PathBuf,
    folder: Folder,
    access: Access,
    /// Which file each name led to when it was opened.
    known: Mutex<BTreeMap<String, FileId>>,
    opened: Instant,
}

impl Directory {
    /// Opens a directory that exists.
    pub(crate) fn open(path: &Path, access: Access) -> Result<Self> {
        // It may be moved away between any two of these steps.
        let open = || {
            if !fs::metadata(path).map_err(|error| naming(path, error))?.is_dir() {
                return Err(Error::NotALedger(path.to_owned()));
            }
            let path = std::path::absolute(path)?;
            let folder = Folder::open(&path).map_err(|error| naming(&path, error))?;
            access.check_filesystem(&path)?;
            Ok(Self { path, folder, access, known: Mutex::default(), opened: Instant::now() })
        };
        open().map_err(|error| match error {
            Error::Io(error) if is_absent(&error) => Error::NotFound(path.to_owned()),
            error => error,
        })
    }

    /// Opens a directory, which is made first if there is none.
    pub(crate) fn create(path: &Path, access: Access) -> Result<Self> {
        let absolute = std::path::absolute(path)?;
        let missing: Vec<_> = absolute.ancestors().take_while(|dir| !dir.exists()).collect();
        for (dir, parent) in missing.into_iter().rev().filter_map(|dir| Some((dir, dir.parent()?)))
        {
            access.check_filesystem(parent)?;
            match fs::create_dir(dir) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
                _ => Folder::open(dir).and_then(|folder| folder.sync()),
            }
            .map_err(|error| naming(dir, error))?;
        }
        let (directory, mode) = (Self::open(path, access)?, access.file_mode);
        if directory.list()?.is_empty() {
            // A mounted volume may belong to someone else. The files are private regardless.
            let _ = platform::set_mode(&directory.path, mode | (mode & 0o444) >> 2);
        }
        Ok(directory)
    }

    /// Refuses a file that is not the one which had this name before.
    fn recognise(&self, name: &str, file: io::Result<fs::File>) -> io::Result<fs::File> {
        let path = self.path.join(name);
        let file = file.map_err(|error| naming(&path, error))?;
        let id = platform::id_of(&file, &path)?;
        let mut known = self.known.lock();
        if known.get(name).is_some_and(|known| *known != id) {
            return Err(naming(&path, io::ErrorKind::NotFound.into()));
        }
        known.insert(name.to_owned(), id);
        Ok(file)
    }

    fn adopt(&self, name: &str, file: io::Result<fs::File>) -> io::Result<Box<dyn File>> {
        let file = self.recognise(name, file)?;
        Ok(Box::new(RealFile { locks: Locks::new(&file)?, file: FileBackend::new(file) }))
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn if_present<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    found.map(Some).or_else(|error| if is_absent(&error) { Ok(None) } else { Err(error) })
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", .path.display())]
struct AtPath {
    path: PathBuf,
    #[source]
    cause: io::Error,
}

fn naming(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), AtPath { path: path.to_owned(), cause })
}

impl Disk for Directory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.folder.list()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.adopt(name, self.folder.open_file(name, self.access.writes))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.adopt(name, self.folder.create_file(name, self.access.file_mode))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.known.lock().remove(name);
        self.folder.remove(name)
    }

    fn sync(&self) -> io::Result<()> {
        self.folder.sync()
    }

    fn whereabouts(&self, name: &str) -> io::Result<Whereabouts> {
        let is_known =
            |id: Option<FileId>| id.is_some() && self.known.lock().get(name) == id.as_ref();
        Ok(if is_known(if_present(platform::id_at(&self.path.join(name)))?) {
            Whereabouts::InPlace
        } else if is_known(if_present(self.folder.inspect(name))?.map(|(id, _)| id)) {
            Whereabouts::Moved
        } else {
            Whereabouts::Gone
        })
    }

    #[cfg(target_os = "linux")]
    fn punch_holes(&self, name: &str, holes: &[std::ops::Range<u64>]) -> io::Result<bool> {
        use rustix::fs::{FallocateFlags, fallocate};

        let file = self.recognise(name, self.folder.open_file(name, true))?;
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        match holes
            .iter()
            .try_for_each(|hole| fallocate(&file, flags, hole.start, hole.end - hole.start))
        {
            Err(rustix::io::Errno::OPNOTSUPP) => Ok(false),
            punched => Ok(punched.map(|()| true)?),
        }
    }

    #[cfg(target_os = "linux")]
    fn bell(&self, name: &str, word: u64) -> Option<Box<dyn super::Bell>> {
        let file = self.recognise(name, self.folder.open_file(name, false)).ok()?;
        Some(Box::new(super::bell::Futex::new(&file, word).ok()?))
    }

    fn usage(&self) -> io::Result<u64> {
        let names: Vec<_> = self.known.lock().keys().cloned().collect();
        let size =
            |name: &String| Ok(if_present(self.folder.inspect(name))?.map_or(0, |(_, size)| size));
        names.iter().map(size).sum()
    }

    fn stopwatch(&self) -> Duration {
        self.opened.elapsed()
    }

    fn sleep(&self, span: Duration) {
        std::thread::sleep(span);
    }
}

struct RealFile {
    /// redb's backend already has positioned I/O for each platform.
    file: FileBackend,
    locks: Locks,
}

impl File for RealFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.file.len()?)
    }

    fn read(&self, at: u64, out: &mut [u8]) -> io::Result<()> {
        Ok(self.file.read(at, out)?)
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        Ok(self.file.write(at, bytes)?)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        Ok(self.file.set_len(len)?)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(self.file.sync_data()?)
    }

    fn try_lock(&self, range: ByteRange, sharing: Sharing) -> io::Result<bool> {
        self.locks.try_lock(&self.file, range, sharing)
    }

    fn unlock(&self, range: ByteRange) -> io::Result<()> {
        self.locks.unlock(&self.file, range)
    }

    fn is_locked(&self, range: ByteRange) -> io::Result<bool> {
        self.locks.is_locked(&self.file, range)
    }

    fn unlock_all(&self) -> io::Result<()> {
        self.locks.unlock_all(&self.file)
    }
}

impl Drop for RealFile {
    /// Closing alone would leave the locks to a child that is between `fork` and `exec`.
    fn drop(&mut self) {
        let _ = self.unlock_all();
    }
}
