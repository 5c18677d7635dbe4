//! What is stored as the result of a command, or as its failure.

use bstr::BString;
use onceledger::Payload;
use serde::{Deserialize, Serialize, Serializer};

/// The most that MessagePack adds to one chunk's bytes.
const CHUNK_OVERHEAD: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transcript {
    pub exit: i32,
    /// `None` if there was too much to keep. It is never left out, unlike in other results.
    #[serde(deserialize_with = "Option::deserialize")]
    pub output: Option<Vec<Chunk>>,
    /// Whether an earlier attempt may have taken effect, whatever this one did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_doubt: bool,
}

impl Transcript {
    /// What a command said when it failed, if the key's last attempt ended so.
    pub fn of_failure(failure: Option<&Payload>) -> Option<Self> {
        failure?.decode().ok().filter(|transcript: &Self| transcript.exit != 0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Serialize, Deserialize)]
pub struct Chunk(pub Stream, #[serde(serialize_with = "as_text_or_bytes")] pub BString);

/// Text is stored as text, so that `show` and `export` are readable.
fn as_text_or_bytes<S: Serializer>(bytes: &BString, serializer: S) -> Result<S::Ok, S::Error> {
    match str::from_utf8(bytes) {
        Ok(text) => serializer.serialize_str(text),
        Err(_) => serializer.serialize_bytes(bytes),
    }
}

/// Output so far. Part of an output would replay as a wrong one, so it keeps all or nothing.
pub struct Recording {
    chunks: Option<Vec<Chunk>>,
    room: usize,
}

impl Recording {
    pub fn new(room: usize) -> Self {
        Self { chunks: Some(Vec::new()), room }
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        let Some(chunks) = &mut self.chunks else { return };
        let mut size = bytes.len();
        match chunks.last_mut() {
            Some(Chunk(last, text)) if *last == stream => text.extend_from_slice(bytes),
            _ => {
                size += CHUNK_OVERHEAD;
                chunks.push(Chunk(stream, bytes.into()));
            }
        }
        match self.room.checked_sub(size) {
            Some(room) => self.room = room,
            None => self.lose(),
        }
    }

    pub fn lose(&mut self) {
        self.chunks = None;
    }

    pub fn finish(self) -> Option<Vec<Chunk>> {
        self.chunks
    }
}
