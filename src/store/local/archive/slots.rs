//! A set of 64-bit slots that is searched by their top 24 bits, and takes under 8 bytes a slot.
//!
//! Most slots lie in one array, grouped in buckets by their top bits. A slot's bucket implies its
//! first byte, so that is not stored. Adding to the array moves it all, so new slots first gather
//! in a small hash table.

use hashbrown::HashTable;

pub const TAG_BITS: u32 = 24;

fn tag_in(slot: u64) -> u32 {
    (slot >> (64 - TAG_BITS)) as u32
}

fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

fn widen(bytes: [u8; 7]) -> u64 {
    let mut word = [0; 8];
    word[..7].copy_from_slice(&bytes);
    u64::from_le_bytes(word)
}

/// The bits that choose a bucket, which gives buckets of 8 to 16 slots.
fn bits_for(len: usize) -> u32 {
    (len / 8).max(1).ilog2().clamp(8, TAG_BITS)
}

#[derive(Default)]
pub struct Slots {
    packed: Vec<[u8; 7]>,
    /// Where each bucket starts, and where the last one ends. Empty while `packed` is unused.
    starts: Vec<u32>,
    bits: u32,
    recent: HashTable<u64>,
}

impl Slots {
    fn bucket_of(&self, tag: u32) -> usize {
        (tag >> (TAG_BITS - self.bits)) as usize
    }

    fn bucket(&self, number: usize) -> impl Iterator<Item = u64> {
        let bounds = self.starts.get(number..number + 2).unwrap_or(&[0, 0]);
        let first_byte = (number as u64) << 8 >> self.bits << 56;
        let packed = &self.packed[bounds[0] as usize..bounds[1] as usize];
        packed.iter().map(move |&bytes| first_byte | widen(bytes))
    }

    pub fn with_tag(&self, tag: u32) -> impl Iterator<Item = u64> {
        let recent = self.recent.iter_hash(spread(tag)).copied();
        recent.chain(self.bucket(self.bucket_of(tag))).filter(move |&slot| tag_in(slot) == tag)
    }

    /// Reads the first byte that a search for `tag` would, to bring it into the processor's cache.
    pub fn touch(&self, tag: u32) -> Option<u8> {
        Some(self.packed.get(*self.starts.get(self.bucket_of(tag))? as usize)?[0])
    }

    pub fn extend(&mut self, mut fresh: Vec<u64>) {
        let hash = |&slot: &u64| spread(tag_in(slot));
        // The array's directory takes a kilobyte at the least, so a small set does without.
        let limit = if self.starts.is_empty() { 112 } else { self.recent.capacity() };
        if self.recent.len() + fresh.len() <= limit {
            for slot in fresh {
                self.recent.insert_unique(hash(&slot), slot, hash);
            }
            return;
        }
        fresh.extend(self.recent.drain());
        let len = self.packed.len() + fresh.len();
        if bits_for(len) != self.bits {
            let old = std::mem::take(self);
            fresh.extend((0..old.starts.len()).flat_map(|number| old.bucket(number)));
            self.bits = bits_for(len);
            self.starts = vec![0; (1 << self.bits) + 1];
        }
        self.merge(fresh);
        self.recent = HashTable::with_capacity(len / 64);
    }

    #[expect(clippy::cast_possible_truncation, reason = "a shard has under 2^32 slots")]
    fn merge(&mut self, mut fresh: Vec<u64>) {
        fresh.sort_unstable();
        let mut end = self.packed.len();
        self.packed.reserve_exact(fresh.len());
        self.packed.resize(end + fresh.len(), [0; 7]);
        let mut unshifted = self.starts.len();
        // From the back, each goes to the front of its bucket, and what follows moves up.
        for (before, &slot) in fresh.iter().enumerate().rev() {
            let bucket = self.bucket_of(tag_in(slot));
            let at = self.starts[bucket] as usize;
            self.packed.copy_within(at..end, at + before + 1);
            self.packed[at + before].copy_from_slice(&slot.to_le_bytes()[..7]);
            for start in &mut self.starts[bucket + 1..unshifted] {
                *start += before as u32 + 1;
            }
            (end, unshifted) = (at, bucket + 1);
        }
    }

    #[expect(clippy::cast_possible_truncation, reason = "a shard has under 2^32 slots")]
    pub fn retain(&mut self, keep: impl Fn(u64) -> bool) {
        self.recent.retain(|&mut slot| keep(slot));
        let (mut read, mut written) = (0, 0);
        for number in 1..self.starts.len() {
            let first_byte = (number as u64 - 1) << 8 >> self.bits << 56;
            while read < self.starts[number] as usize {
                self.packed[written] = self.packed[read];
                written += usize::from(keep(first_byte | widen(self.packed[read])));
                read += 1;
            }
            self.starts[number] = written as u32;
        }
        self.packed.truncate(written);
        self.packed.shrink_to_fit();
        if bits_for(written) < self.bits {
            let old = std::mem::take(self);
            let packed = (0..old.starts.len()).flat_map(|number| old.bucket(number));
            self.extend(packed.chain(old.recent.iter().copied()).collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_exactly_its_slots_in_under_eight_bytes_each() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut slots, mut all) = (Slots::default(), Vec::new());
        for round in 0..400 {
            let fresh: Vec<_> = (0..rng.usize(..200)).map(|_| rng.u64(..)).collect();
            // Some share a tag with an earlier one.
            let twins = all.iter().take(2).map(|slot| slot ^ rng.u64(1..1 << 40));
            let fresh: Vec<_> = fresh.into_iter().chain(twins).collect();
            all.extend(&fresh);
            slots.extend(fresh);
            if round % 150 == 149 {
                slots.retain(|slot| slot % 5 == 0);
                all.retain(|slot| slot % 5 == 0);
            }
            let bytes = 7 * slots.packed.capacity()
                + 4 * slots.starts.capacity()
                + slots.recent.allocation_size();
            assert!(bytes <= (8 * all.len()).max(24_000), "{bytes} bytes for {}", all.len());
        }
        all.sort_unstable();
        for same_tag in all.chunk_by(|&a, &b| tag_in(a) == tag_in(b)) {
            let mut found: Vec<_> = slots.with_tag(tag_in(same_tag[0])).collect();
            found.sort_unstable();
            assert_eq!(found, same_tag);
        }
        assert_eq!(slots.packed.len() + slots.recent.len(), all.len());
    }
}
