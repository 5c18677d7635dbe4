//! Fixed rows of little-endian words, followed by a checksum.

use std::io;

use twox_hash::XxHash3_64;

use crate::disk::File;

/// The bytes that `words` words take, with their checksum.
pub const fn size(words: usize) -> usize {
    8 * (words + 1)
}

/// Fills `out`, and gives the checksum.
pub fn write(seed: u64, words: &[u64], out: &mut [u8]) -> u64 {
    let (body, rest) = out.split_at_mut(8 * words.len());
    for (bytes, word) in body.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
    let checksum = XxHash3_64::oneshot_with_seed(seed, body);
    rest[..8].copy_from_slice(&checksum.to_le_bytes());
    checksum
}

/// The words at the front of `bytes` and their checksum, if it matches.
pub fn read<const N: usize>(seed: u64, bytes: &[u8]) -> Option<([u64; N], u64)> {
    let (body, rest) = bytes.split_at_checked(8 * N)?;
    let checksum = u64::from_le_bytes(*rest.first_chunk()?);
    let words = std::array::from_fn(|index| u64::from_le_bytes(body.as_chunks().0[index]));
    (XxHash3_64::oneshot_with_seed(seed, body) == checksum).then_some((words, checksum))
}

/// The bytes of a row in a file; `None` if the file ends before they do.
pub fn fetch<const SIZE: usize>(file: &dyn File, at: u64) -> io::Result<Option<[u8; SIZE]>> {
    let mut bytes = [0; SIZE];
    match file.read(at, &mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        other => other.map(|()| Some(bytes)),
    }
}
