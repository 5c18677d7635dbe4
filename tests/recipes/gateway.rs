//! A payment gateway that counts its charges.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

const REMEMBERS: Duration = Duration::from_hours(24);

#[derive(Clone, Default)]
pub struct MockGateway(Arc<Mutex<Books>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    TimesOutAfterCharging,
    TimesOutBeforeCharging,
    Declines,
}

#[derive(Default)]
struct Books {
    now: Duration,
    trouble: Option<Trouble>,
    /// When each idempotency key was first seen, and its receipt unless it was declined.
    keys: HashMap<String, (Duration, Option<String>)>,
    /// The reference and the amount of each charge.
    charges: Vec<(String, u64)>,
}

impl MockGateway {
    pub fn advance(&self, span: Duration) {
        self.0.lock().now += span;
    }

    /// What is to go wrong with the next call.
    pub fn next(&self, trouble: Trouble) {
        self.0.lock().trouble = Some(trouble);
    }

    /// The receipt, or `None` if the card is declined.
    pub fn charge(&self, key: &str, cents: u64) -> anyhow::Result<Option<String>> {
        let Books { now, trouble, keys, charges } = &mut *self.0.lock();
        let trouble = trouble.take();
        anyhow::ensure!(trouble != Some(Trouble::TimesOutBeforeCharging), "timed out");
        keys.retain(|_, (seen, _)| *now < *seen + REMEMBERS);
        let (_, receipt) = keys.entry(key.to_owned()).or_insert_with(|| {
            let receipt = (trouble != Some(Trouble::Declines)).then(|| {
                charges.push((key.to_owned(), cents));
                format!("receipt {}", charges.len())
            });
            (*now, receipt)
        });
        anyhow::ensure!(trouble != Some(Trouble::TimesOutAfterCharging), "timed out");
        Ok(receipt.clone())
    }

    pub fn find(&self, reference: &str) -> Option<String> {
        let index = self.0.lock().charges.iter().position(|(known, _)| known == reference)?;
        Some(format!("receipt {}", index + 1))
    }

    pub fn charged(&self) -> Vec<u64> {
        self.0.lock().charges.iter().map(|&(_, cents)| cents).collect()
    }
}
