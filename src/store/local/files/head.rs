//! What processes share through the identity file: its locks, and a page that says how far the
//! journal has come. Keeping both there means that no lock file can go missing.
//!
//! The page is never synced. Recovery believes the journal, and uses the page only as a lower
//! bound on what must be in it.

use std::io;
use std::ops::Bound;
use std::time::Duration;

use super::checksummed;
use super::names::IDENTITY;
use super::position::{Position, Tail};
use crate::disk::{Bell, Disk, File, Patience, Sharing, byte};
use crate::proto::{Anchor, Timeline};
use crate::store::Entropy;

pub const PAGE: u64 = 4096;
const TAIL: usize = 0;
const SYNCED: usize = TAIL + checksummed::size(3);
const GENERATION: usize = SYNCED + checksummed::size(2);
/// Format 1 kept its time here.
const UNUSED: usize = GENERATION + checksummed::size(1);
const ACTIVITY: usize = UNUSED + checksummed::size(4);
pub const SIZE: usize = ACTIVITY + checksummed::size(1);
/// The timeline follows the page, after a digest of the journal's anchor at the time.
const TIME_WORDS: usize = 1 + Timeline::WORDS;
const TIME_SIZE: usize = checksummed::size(TIME_WORDS);

/// Lock bytes lie far past the data, since Windows locks also block reads.
const APPEND_LOCK: u64 = 1 << 32;
const SYNC_LOCK: u64 = APPEND_LOCK + 2;
const FIRST_OWNER: u64 = 1 << 33;
const OWNER_BITS: u32 = 61;

/// The page as read. A part that is damaged, or was read in mid-write, reads as its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Published {
    pub tail: Option<Tail>,
    pub synced: Position,
    /// Of the archive's latest commit.
    pub generation: u64,
}

pub struct Head {
    file: Box<dyn File>,
    seed: u64,
    /// Rung when a shared sync ends. Without one, those who wait for it poll.
    bell: Option<Box<dyn Bell>>,
}

pub struct Locked<'a>(&'a dyn File, u64);

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Unlocking a range that is held does not fail, and closing the file would free it anyway.
        let _ = self.0.unlock(byte(self.1));
    }
}

pub fn lock_append_within(file: &dyn File, timeout: Duration) -> io::Result<Locked<'_>> {
    Patience::new(timeout).lock(file, byte(APPEND_LOCK), Sharing::Exclusive)?;
    Ok(Locked(file, APPEND_LOCK))
}

/// Waits past the timeout for as long as the holder shows activity. Giving up on a compaction
/// would turn finished work into doubts, and keep a service from starting.
pub fn lock_append(file: &dyn File, timeout: Duration) -> io::Result<Locked<'_>> {
    // Its bytes are only compared, so a ledger that is not yet made needs no seed and no page.
    let activity =
        || checksummed::fetch::<{ SIZE - ACTIVITY }>(file, PAGE + ACTIVITY as u64).ok()?;
    loop {
        let before = activity();
        match lock_append_within(file, timeout) {
            Err(_) if before.zip(activity()).is_some_and(|(before, after)| before != after) => {}
            locked => return locked,
        }
    }
}

pub fn new_owner(entropy: &Entropy) -> u64 {
    entropy.draw() >> (64 - OWNER_BITS)
}

impl Head {
    pub fn new(file: Box<dyn File>, seed: u64) -> Self {
        Self { file, seed, bell: None }
    }

    /// Hangs the bell on the low half of the synced offset.
    pub fn with_bell(self, disk: &dyn Disk) -> Self {
        Self { bell: disk.bell(IDENTITY, (PAGE + SYNCED as u64 + 8) / 4), ..self }
    }

    /// Sleeps until more than `synced` is announced, or for `timeout`. False if it cannot.
    pub fn await_sync(&self, synced: Position, timeout: Duration) -> bool {
        let [seen @ .., _, _, _, _] = synced.offset.to_le_bytes();
        self.bell.as_ref().is_some_and(|bell| bell.wait(seen, timeout))
    }

    pub fn announce_sync(&self) {
        self.bell.iter().for_each(|bell| bell.ring());
    }

    pub fn file(&self) -> &dyn File {
        &*self.file
    }

    pub fn try_lock_sync(&self) -> io::Result<Option<Locked<'_>>> {
        let locked = self.file.try_lock(byte(SYNC_LOCK), Sharing::Exclusive)?;
        Ok(locked.then(|| Locked(&*self.file, SYNC_LOCK)))
    }

    /// Locks the owner's byte for the life of this handle.
    pub fn register(&self, owner: u64) -> io::Result<()> {
        let range = byte(FIRST_OWNER + owner);
        Patience::new(Duration::ZERO).lock(self.file(), range, Sharing::Exclusive)
    }

    pub fn is_registered(&self, owner: u64) -> io::Result<bool> {
        // Records copied from another kind of store can name any owner.
        Ok(owner >> OWNER_BITS == 0 && self.file.is_locked(byte(FIRST_OWNER + owner))?)
    }

    fn page(&self) -> io::Result<[u8; SIZE]> {
        if let Some(page) = checksummed::fetch(self.file(), PAGE)? {
            return Ok(page);
        }
        // The file is damaged, but the parts that it still has count.
        let mut page = [0; SIZE];
        let len = usize::try_from(self.file.len()?.saturating_sub(PAGE)).unwrap_or(SIZE).min(SIZE);
        if len > 0 {
            self.file.read(PAGE, &mut page[..len])?;
        }
        // The next to publish then finds room for every part.
        self.file.set_len(PAGE + SIZE as u64)?;
        Ok(page)
    }

    /// The published timeline, if the journal's `last` anchor comes just before it or was made
    /// from it. Otherwise a power cut has set one of the two back, and the journal is right.
    pub fn timeline(&self, last: Anchor) -> io::Result<Option<Timeline>> {
        let row = checksummed::fetch::<TIME_SIZE>(self.file(), PAGE + SIZE as u64)?;
        let words = row.and_then(|row| self.part::<TIME_WORDS>(&row, 0));
        Ok(words.and_then(|[follows, words @ ..]| match Timeline::from_words(words) {
            timeline if follows == self.digest(last) => Some(timeline),
            timeline => Some(timeline.at_uptime(last.uptime)).filter(|then| then.anchor() == last),
        }))
    }

    fn digest(&self, anchor: Anchor) -> u64 {
        checksummed::write(self.seed, &anchor.words(), &mut [0; checksummed::size(4)])
    }

    /// Shows that the holder of the append lock is at a long job, and not frozen.
    pub fn publish_activity(&self, activity: u64) -> io::Result<()> {
        self.publish(ACTIVITY, &[activity])
    }

    /// Whether any other handle is open.
    pub fn has_owners(&self) -> io::Result<bool> {
        self.file.is_locked((
            Bound::Included(FIRST_OWNER),
            Bound::Excluded(FIRST_OWNER + (1 << OWNER_BITS)),
        ))
    }

    pub fn read(&self) -> io::Result<Published> {
        let page = self.page()?;
        Ok(Published {
            tail: self.part(&page, TAIL).map(|[epoch, segment, offset]| Tail {
                epoch,
                position: Position { segment, offset },
            }),
            synced: self
                .part(&page, SYNCED)
                .map_or_default(|[segment, offset]| Position { segment, offset }),
            generation: self.part(&page, GENERATION).map_or(0, |[generation]| generation),
        })
    }

    fn part<const N: usize>(&self, page: &[u8], at: usize) -> Option<[u64; N]> {
        checksummed::read(self.seed, &page[at..]).map(|(words, _)| words)
    }

    /// The caller holds the append lock.
    pub fn publish_tail(&self, Tail { epoch, position }: Tail) -> io::Result<()> {
        self.publish(TAIL, &[epoch, position.segment, position.offset])
    }

    /// Racing writers can set this back, which costs a needless sync and nothing else.
    pub fn publish_synced(&self, synced: Position) -> io::Result<()> {
        self.publish(SYNCED, &[synced.segment, synced.offset])
    }

    pub fn publish_generation(&self, generation: u64) -> io::Result<()> {
        self.publish(GENERATION, &[generation])
    }

    /// The caller holds the append lock.
    pub fn publish_timeline(&self, last: Anchor, timeline: Timeline) -> io::Result<()> {
        self.publish(SIZE, &[&[self.digest(last)][..], &timeline.words()].concat())
    }

    fn publish(&self, at: usize, words: &[u64]) -> io::Result<()> {
        let mut bytes = [0; TIME_SIZE];
        checksummed::write(self.seed, words, &mut bytes);
        self.file.write(PAGE + at as u64, &bytes[..checksummed::size(words.len())])
    }
}
