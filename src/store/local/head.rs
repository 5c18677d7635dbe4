//! What processes share through the identity file: its locks, and a page that says how far the
//! journal has come. Keeping both there means that no lock file can go missing.
//!
//! The page is never synced. Recovery believes the journal, and uses the page only as a lower
//! bound on what must be in it.

use std::io;
use std::ops::Bound;
use std::time::Duration;

use super::journal::Position;
use super::{Entropy, seal};
use crate::disk::{File, Patience, Sharing, byte};
use crate::proto::Anchor;

pub(super) const PAGE: u64 = 4096;
const TAIL: usize = 0;
const SYNCED: usize = TAIL + seal::size(3);
const GENERATION: usize = SYNCED + seal::size(2);
const ANCHOR: usize = GENERATION + seal::size(1);
const PULSE: usize = ANCHOR + seal::size(4);
pub(super) const SIZE: usize = PULSE + seal::size(1);

/// Lock bytes lie far past the data, since Windows locks also block reads.
const APPEND_LOCK: u64 = 1 << 32;
const SYNC_LOCK: u64 = APPEND_LOCK + 2;
const FIRST_OWNER: u64 = 1 << 33;
const OWNER_BITS: u32 = 61;

/// The end of the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tail {
    /// Changes whenever recovery drops frames that a handle may have seen. Never zero.
    pub epoch: u64,
    pub position: Position,
}

/// The page as read. A part that is damaged, or was read in mid-write, reads as no news.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct News {
    pub tail: Option<Tail>,
    pub synced: Position,
    /// Of the archive's latest commit.
    pub generation: u64,
}

pub(super) struct Head {
    file: Box<dyn File>,
    seed: u64,
}

pub(super) struct Locked<'a>(&'a dyn File, u64);

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Unlocking a range that is held does not fail, and closing the file would free it anyway.
        let _ = self.0.unlock(byte(self.1));
    }
}

pub(super) fn lock_append_within(file: &dyn File, timeout: Duration) -> io::Result<Locked<'_>> {
    Patience::new(timeout).lock(file, byte(APPEND_LOCK), Sharing::Exclusive)?;
    Ok(Locked(file, APPEND_LOCK))
}

/// Waits past the timeout for as long as the holder's pulse goes on. Giving up on a compaction
/// would turn finished work into doubts, and keep a service from starting.
pub(super) fn lock_append(file: &dyn File, timeout: Duration) -> io::Result<Locked<'_>> {
    // Its bytes are only compared, so a ledger that is not yet made needs no seed and no page.
    let pulse = || {
        let mut bytes = [0; SIZE - PULSE];
        file.read(PAGE + PULSE as u64, &mut bytes).ok().map(|()| bytes)
    };
    loop {
        let before = pulse();
        match lock_append_within(file, timeout) {
            Err(_) if before.zip(pulse()).is_some_and(|(before, after)| before != after) => {}
            locked => return locked,
        }
    }
}

impl Head {
    pub(super) fn new(file: Box<dyn File>, seed: u64) -> Self {
        Self { file, seed }
    }

    pub(super) fn file(&self) -> &dyn File {
        &*self.file
    }

    pub(super) fn try_lock_sync(&self) -> io::Result<Option<Locked<'_>>> {
        let locked = self.file.try_lock(byte(SYNC_LOCK), Sharing::Exclusive)?;
        Ok(locked.then(|| Locked(&*self.file, SYNC_LOCK)))
    }

    /// Picks an owner id, and locks its byte for the life of this handle.
    pub(super) fn register(&self, entropy: &Entropy) -> io::Result<u64> {
        let owner = entropy.draw() >> (64 - OWNER_BITS);
        Patience::new(Duration::ZERO).lock(
            self.file(),
            byte(FIRST_OWNER + owner),
            Sharing::Exclusive,
        )?;
        Ok(owner)
    }

    pub(super) fn is_registered(&self, owner: u64) -> io::Result<bool> {
        // Records copied from another kind of store can name any owner.
        Ok(owner >> OWNER_BITS == 0 && self.file.is_locked(byte(FIRST_OWNER + owner))?)
    }

    fn page(&self) -> io::Result<[u8; SIZE]> {
        let mut page = [0; SIZE];
        match self.file.read(PAGE, &mut page) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                // Only damage shortens the file. The next to publish finds room for every part.
                self.file.set_len(PAGE + SIZE as u64)?;
                return Ok([0; SIZE]);
            }
            other => other?,
        }
        Ok(page)
    }

    pub(super) fn anchor(&self) -> io::Result<Option<Anchor>> {
        Ok(self.part(&self.page()?, ANCHOR).map(Anchor::from_words))
    }

    /// Shows that the holder of the append lock is at a long job, and not frozen.
    pub(super) fn publish_pulse(&self, pulse: u64) -> io::Result<()> {
        self.publish(PULSE, &[pulse])
    }

    /// Whether any other handle is open.
    pub(super) fn has_owners(&self) -> io::Result<bool> {
        self.file.is_locked((
            Bound::Included(FIRST_OWNER),
            Bound::Excluded(FIRST_OWNER + (1 << OWNER_BITS)),
        ))
    }

    pub(super) fn read(&self) -> io::Result<News> {
        let page = self.page()?;
        Ok(News {
            tail: self.part(&page, TAIL).map(|[epoch, segment, offset]| Tail {
                epoch,
                position: Position { segment, offset },
            }),
            synced: self
                .part(&page, SYNCED)
                .map(|[segment, offset]| Position { segment, offset })
                .unwrap_or_default(),
            generation: self.part(&page, GENERATION).map_or(0, |[generation]| generation),
        })
    }

    fn part<const N: usize>(&self, page: &[u8], at: usize) -> Option<[u64; N]> {
        seal::read(self.seed, &page[at..]).map(|(words, _)| words)
    }

    /// The caller holds the append lock.
    pub(super) fn publish_tail(&self, Tail { epoch, position }: Tail) -> io::Result<()> {
        self.publish(TAIL, &[epoch, position.segment, position.offset])
    }

    /// Racing writers can set this back, which costs a needless sync and nothing else.
    pub(super) fn publish_synced(&self, synced: Position) -> io::Result<()> {
        self.publish(SYNCED, &[synced.segment, synced.offset])
    }

    pub(super) fn publish_generation(&self, generation: u64) -> io::Result<()> {
        self.publish(GENERATION, &[generation])
    }

    /// The caller holds the append lock.
    pub(super) fn publish_anchor(&self, anchor: Anchor) -> io::Result<()> {
        self.publish(ANCHOR, &anchor.words())
    }

    fn publish(&self, at: usize, words: &[u64]) -> io::Result<()> {
        let mut bytes = [0; SIZE];
        seal::write(self.seed, words, &mut bytes);
        self.file.write(PAGE + at as u64, &bytes[..seal::size(words.len())])
    }
}
