//! A ledger's directory on a real filesystem.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use redb::StorageBackend;
use redb::backends::FileBackend;

use super::{ByteRange, Disk, File, Sharing, filesystem};
use crate::error::{Error, Result};

pub(crate) struct Directory {
    path: PathBuf,
    /// The permissions of new files.
    mode: u32,
    opened: Instant,
}

impl Directory {
    /// Opens a directory that exists.
    pub(crate) fn open(path: &Path, mode: u32) -> Result<Self> {
        // Files are reopened later, when the working directory may have changed.
        let absolute = match fs::canonicalize(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::NotFound(path.to_owned()))
            }
            other => other.map_err(|error| naming(path, &error).into()),
        }?;
        if !absolute.is_dir() {
            return Err(Error::NotALedger(path.to_owned()));
        }
        refuse_network(&absolute)?;
        Ok(Self { path: absolute, mode, opened: Instant::now() })
    }

    /// Opens a directory, which is made first if there is none.
    pub(crate) fn create(path: &Path, mode: u32) -> Result<Self> {
        let absolute = std::path::absolute(path)?;
        let missing: Vec<_> = absolute.ancestors().take_while(|dir| !dir.exists()).collect();
        for (dir, parent) in missing.into_iter().rev().filter_map(|dir| Some((dir, dir.parent()?)))
        {
            refuse_network(parent)?;
            match fs::create_dir(dir) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
                _ => filesystem::sync_directory(parent),
            }
            .map_err(|error| naming(dir, &error))?;
        }
        let directory = Self::open(path, mode)?;
        if directory.list()?.is_empty() {
            // A mounted volume may belong to someone else. The files are private regardless.
            let _ = filesystem::set_mode(&directory.path, mode | (mode & 0o444) >> 2);
        }
        Ok(directory)
    }

    fn open_with(&self, name: &str, options: &mut fs::OpenOptions) -> io::Result<Box<dyn File>> {
        let path = self.path.join(name);
        let file = options.read(true).write(true).open(&path);
        let file = file.map_err(|error| naming(&path, &error))?;
        Ok(Box::new(RealFile(FileBackend::new(file))))
    }
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn refuse_network(path: &Path) -> Result<()> {
    if filesystem::is_remote(path)? {
        return Err(Error::NetworkFilesystem(path.to_owned()));
    }
    Ok(())
}

impl Disk for Directory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.path)?.map(|entry| entry.map(name)).collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.open_with(name, &mut fs::OpenOptions::new())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        match self.open_with(name, filesystem::private_options().create_new(true)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.open(name),
            // Set afterwards, so that the umask does not narrow what the user configured.
            created => created.and_then(|file| {
                filesystem::set_mode(&self.path.join(name), self.mode)?;
                Ok(file)
            }),
        }
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        filesystem::sync_directory(&self.path)?;
        match self.path.parent().map(filesystem::sync_directory) {
            // A parent that we may not read is one in which someone else made this directory.
            Some(Err(error)) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
            _ => Ok(()),
        }
    }

    fn usage(&self) -> io::Result<u64> {
        let size =
            |entry: io::Result<fs::DirEntry>| Ok(filesystem::space_taken(&entry?.metadata()?));
        fs::read_dir(&self.path)?.map(size).sum()
    }

    fn stopwatch(&self) -> Duration {
        self.opened.elapsed()
    }

    fn sleep(&self, span: Duration) {
        std::thread::sleep(span);
    }
}

/// redb's backend already has positioned I/O and range locks for each platform.
struct RealFile(FileBackend);

impl File for RealFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.0.len()?)
    }

    fn read(&self, at: u64, out: &mut [u8]) -> io::Result<()> {
        Ok(self.0.read(at, out)?)
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        Ok(self.0.write(at, bytes)?)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        Ok(self.0.set_len(len)?)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(self.0.sync_data()?)
    }

    fn try_lock(&self, (start, end): ByteRange, sharing: Sharing) -> io::Result<bool> {
        Ok(match sharing {
            Sharing::Exclusive => self.0.try_lock_range(start, end),
            Sharing::Shared => self.0.try_lock_shared_range(start, end),
        }?)
    }

    fn unlock(&self, (start, end): ByteRange) -> io::Result<()> {
        Ok(self.0.unlock_range(start, end)?)
    }

    fn is_locked(&self, (start, end): ByteRange) -> io::Result<bool> {
        Ok(self.0.query_lock_range(start, end)?)
    }

    fn unlock_all(&self) -> io::Result<()> {
        Ok(self.0.close()?)
    }
}

impl Drop for RealFile {
    /// Closing alone would leave the locks to a child that is between `fork` and `exec`.
    fn drop(&mut self) {
        let _ = self.unlock_all();
    }
}
