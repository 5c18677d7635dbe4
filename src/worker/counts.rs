//! Counting the deliveries of messages whose queue does not.

use std::collections::HashMap;

use parking_lot::Mutex;
use twox_hash::XxHash3_128;

use super::Disposition;

/// A message can go to another worker and never come back, so old counts must make way.
const GENERATION: usize = 1 << 16;

/// How often each message that is to be redelivered has come, in a newer and an older generation.
#[derive(Debug, Default)]
pub(super) struct Counts(Mutex<[HashMap<u128, u32>; 2]>);

/// One delivery of a message.
#[derive(Clone, Copy)]
pub(super) struct Count {
    /// `None` if the queue gave the number.
    id: Option<u128>,
    pub number: u32,
}

impl Counts {
    pub(super) fn arrive(&self, within: &[String], key: &[u8], number: Option<u32>) -> Count {
        if let Some(number) = number {
            return Count { id: None, number };
        }
        let id = within.iter().fold(XxHash3_128::oneshot(key), |id, name| {
            id.rotate_left(1) ^ XxHash3_128::oneshot(name.as_bytes())
        });
        let before = self.0.lock().iter_mut().find_map(|counts| counts.remove(&id));
        Count { id: Some(id), number: before.unwrap_or(0).saturating_add(1) }
    }

    /// Remembers the count if the message is to come again.
    pub(super) fn leave<E>(&self, count: Count, disposition: Disposition<E>) -> Disposition<E> {
        if let (Some(id), Disposition::Redeliver { .. }) = (count.id, &disposition) {
            let [newer, older] = &mut *self.0.lock();
            if newer.len() == GENERATION {
                *older = std::mem::take(newer);
            }
            newer.insert(id, count.number);
        }
        disposition
    }
}
