//! Fixed rows of little-endian words, followed by a checksum.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The bytes that `words` words take, with their checksum.
pub(super) const fn size(words: usize) -> usize {
    8 * (words + 1)
}

/// Fills `out`, and gives the checksum.
pub(super) fn write(seed: u64, words: &[u64], out: &mut [u8]) -> u64 {
    let (body, rest) = out.split_at_mut(8 * words.len());
    for (bytes, word) in body.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
    let checksum = xxh3_64_with_seed(body, seed);
    rest[..8].copy_from_slice(&checksum.to_le_bytes());
    checksum
}

/// The words at the front of `bytes` and their checksum, if it matches.
pub(super) fn read<const N: usize>(seed: u64, bytes: &[u8]) -> Option<([u64; N], u64)> {
    let (body, rest) = bytes.split_at_checked(8 * N)?;
    let checksum = u64::from_le_bytes(*rest.first_chunk()?);
    let words = std::array::from_fn(|index| u64::from_le_bytes(body.as_chunks().0[index]));
    (xxh3_64_with_seed(body, seed) == checksum).then_some((words, checksum))
}
