//! What a replica keeps in memory of an unsettled record that is held, or not yet flushed.

use super::catalog::Burden;
use crate::proto::{Millis, Record};
use crate::store::local::weight::unsettled_weight;

/// What settling a held key can add to its record, apart from the result.
const SETTLING: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The journal space to keep back, so that its holder can finish on a full disk.
    pub reserve: u32,
    pub size: u32,
    pub is_item: bool,
    /// When it is forgotten, if it is a doubt that is to be.
    pub expires: Millis,
}

impl Summary {
    /// `None` for a settled record.
    pub fn of(record: &Record<'_>, size: usize) -> Option<Self> {
        (!record.is_settled()).then(|| Self {
            reserve: (record.holders() * (size + SETTLING)).try_into().unwrap_or(u32::MAX),
            size: size.try_into().unwrap_or(u32::MAX),
            is_item: record.queued,
            expires: record.expires(),
        })
    }

    pub fn is_held(self) -> bool {
        self.reserve > 0
    }
}

impl Burden {
    pub fn add(&mut self, summary: Summary) {
        self.items += u64::from(summary.is_item);
        if !summary.is_held() {
            self.unheld_weight += unsettled_weight(summary.size as usize);
            self.largest_unheld = self.largest_unheld.max(summary.size.into());
        }
    }

    pub fn remove(&mut self, summary: Summary) {
        self.items = self.items.saturating_sub(summary.is_item.into());
        if !summary.is_held() {
            let weight = unsettled_weight(summary.size as usize);
            self.unheld_weight = self.unheld_weight.saturating_sub(weight);
            self.largest_unheld = self.largest_unheld.min(self.unheld_weight);
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            unheld_weight: self.unheld_weight + other.unheld_weight,
            largest_unheld: self.largest_unheld.max(other.largest_unheld),
            items: self.items + other.items,
        }
    }
}
