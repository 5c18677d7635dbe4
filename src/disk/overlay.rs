//! A private view of a file, whose changes stay in memory.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::traits::{ByteRange, File, Sharing};

const PAGE: u64 = 4096;

/// Clones share the changes. Nobody else can see them, so there is nothing to lock.
#[derive(Clone)]
pub(crate) struct Overlay(Arc<Mutex<View>>);

struct View {
    file: Arc<dyn File>,
    /// How much of the file still shows through.
    visible: u64,
    len: u64,
    /// The pages that were written, by their offsets.
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    pub(crate) fn new(file: Arc<dyn File>) -> io::Result<Self> {
        let len = file.len()?;
        Ok(Self(Arc::new(Mutex::new(View { file, visible: len, len, pages: BTreeMap::new() }))))
    }
}

#[expect(clippy::cast_possible_truncation, reason = "these are offsets within one page")]
impl View {
    fn page(&self, start: u64) -> io::Result<Vec<u8>> {
        if let Some(page) = self.pages.get(&start) {
            return Ok(page.clone());
        }
        let mut page = vec![0; PAGE as usize];
        let shown = self.visible.saturating_sub(start).min(PAGE) as usize;
        if shown > 0 {
            self.file.read(start, &mut page[..shown])?;
        }
        Ok(page)
    }

    /// Gives the page that holds `at`, where `at` is in it, and how many of `len` bytes fit there.
    fn locate(at: u64, len: usize) -> (u64, usize, usize) {
        let within = (at % PAGE) as usize;
        (at - at % PAGE, within, len.min(PAGE as usize - within))
    }
}

impl File for Overlay {
    fn len(&self) -> io::Result<u64> {
        Ok(self.0.lock().len)
    }

    fn read(&self, mut at: u64, mut out: &mut [u8]) -> io::Result<()> {
        let view = self.0.lock();
        if at.saturating_add(out.len() as u64) > view.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        while !out.is_empty() {
            let (start, within, len) = View::locate(at, out.len());
            out[..len].copy_from_slice(&view.page(start)?[within..within + len]);
            (at, out) = (at + len as u64, &mut out[len..]);
        }
        Ok(())
    }

    fn write(&self, mut at: u64, mut bytes: &[u8]) -> io::Result<()> {
        let mut view = self.0.lock();
        while !bytes.is_empty() {
            let (start, within, len) = View::locate(at, bytes.len());
            let mut page = view.page(start)?;
            page[within..within + len].copy_from_slice(&bytes[..len]);
            view.pages.insert(start, page);
            (at, bytes) = (at + len as u64, &bytes[len..]);
            view.len = view.len.max(at);
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let (mut view, (last, within, _)) = (self.0.lock(), View::locate(len, 0));
        (view.len, view.visible) = (len, view.visible.min(len));
        view.pages.retain(|&start, _| start < len);
        if let Some(page) = view.pages.get_mut(&last) {
            page[within..].fill(0);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_lock(&self, _: ByteRange, _: Sharing) -> io::Result<bool> {
        Ok(true)
    }

    fn unlock(&self, _: ByteRange) -> io::Result<()> {
        Ok(())
    }

    fn is_locked(&self, _: ByteRange) -> io::Result<bool> {
        Ok(false)
    }

    fn unlock_all(&self) -> io::Result<()> {
        Ok(())
    }
}
