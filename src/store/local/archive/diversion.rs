//! Catching the pages that redb writes, so that they do not reach the file.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;

/// Pages by their offsets: each one's length, and its bytes up to the zeros that end it.
type Pages = BTreeMap<u64, (usize, Vec<u8>)>;

/// While it is on, pages are written here instead of to the file.
#[derive(Default)]
pub(super) struct Diversion(Mutex<Option<Pages>>);

impl Diversion {
    pub fn begin(&self) {
        *self.0.lock() = Some(Pages::new());
    }

    pub fn end(&self) {
        *self.0.lock() = None;
    }

    /// Whether it took the page.
    pub fn write(&self, offset: u64, page: &[u8]) -> bool {
        let mut pages = self.0.lock();
        let Some(pages) = pages.as_mut().filter(|_| offset > 0) else { return false };
        let used = page.chunks(64).rposition(|chunk| chunk != [0; 64]).map_or(0, |last| last + 1);
        pages.insert(offset, (page.len(), page[..page.len().min(64 * used)].to_vec()));
        true
    }

    /// Whether it has the page.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> bool {
        let pages = self.0.lock();
        let Some((_, page)) = pages.as_ref().and_then(|pages| pages.get(&offset)) else {
            return false;
        };
        let (used, zeros) = out.split_at_mut(page.len().min(out.len()));
        used.copy_from_slice(&page[..used.len()]);
        zeros.fill(0);
        true
    }

    pub fn count_from(&self, offset: u64) -> usize {
        self.0.lock().as_ref().map_or(0, |pages| pages.range(offset..).count())
    }

    /// The parts of the file before `end` that its pages cover.
    pub fn extents(&self, end: u64) -> Vec<Range<u64>> {
        let mut extents = Vec::<Range<u64>>::new();
        for (&start, &(len, _)) in self.0.lock().iter().flat_map(|pages| pages.range(..end)) {
            let end = end.min(start + len as u64);
            match extents.last_mut() {
                Some(last) if last.end >= start => last.end = last.end.max(end),
                _ => extents.push(start..end),
            }
        }
        extents
    }
}
