//! A machine whose disk loses power, fails, fills and rots, as a seed dictates.

mod file;
mod inode;
mod machine;

use std::io;
use std::path::Path;
use std::time::Duration;

use self::file::SimFile;
use self::inode::Inode;
use self::machine::State;
pub(crate) use self::machine::{Crash, Machine, Process};
use super::traits::{Disk, File, Whereabouts};

impl Process {
    fn opening(&self, state: &mut State, inode: usize) -> io::Result<Box<dyn File>> {
        if !state.can_open {
            return Err(io::Error::other("too many open files"));
        }
        state.next_id += 1;
        let failures = state.inodes[inode].failed_syncs;
        Ok(Box::new(SimFile::new(self.clone(), inode, state.next_id, failures)))
    }
}

impl Disk for Process {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.enter_io()?.names())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut state = self.enter_io()?;
        let inode = *state.names.get(name).ok_or(io::ErrorKind::NotFound)?;
        self.opening(&mut state, inode)
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut state = self.enter_io()?;
        let new = state.inodes.len();
        let inode = *state.names.entry(name.to_owned()).or_insert(new);
        if inode == new {
            state.inodes.push(Inode::default());
        }
        self.opening(&mut state, inode)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.enter_io()?.names.remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.enter_io()?;
        state.durable_names.clone_from(&state.names);
        Ok(())
    }

    fn whereabouts(&self, name: &str) -> io::Result<Whereabouts> {
        let state = self.enter()?;
        Ok(if state.names.contains_key(name) { state.whereabouts } else { Whereabouts::Gone })
    }

    fn usage(&self) -> io::Result<u64> {
        let state = self.enter_io()?;
        Ok(state.names.values().map(|&inode| state.inodes[inode].space() as u64).sum())
    }

    fn stopwatch(&self) -> Duration {
        self.machine.state().stopwatch
    }

    /// A process can die in its sleep.
    fn sleep(&self, span: Duration) {
        if let Ok(mut state) = self.enter() {
            state.stopwatch += span;
        }
    }
}
