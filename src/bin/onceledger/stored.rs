//! Results and requests, whichever interface stored them.

use onceledger::{Entry, Fingerprint, Payload, http};

use crate::exit::{CliError, Exit, Result};
use crate::output::json;
use crate::work::transcript::{Chunk, Stream, Transcript};

/// Encodes JSON as a service would have encoded its value.
pub fn encode_json(text: &str) -> Result<Payload> {
    let not_json = |error| -> CliError {
        Exit::USAGE.because(format_args!("it is not JSON ({error}); put text in double quotes"))
    };
    let value: serde_json::Value = serde_json::from_str(text).map_err(not_json)?;
    if Fingerprint::of_json(text.as_bytes())? != Fingerprint::of_json(value.to_string().as_bytes())?
    {
        return Err(Exit::USAGE.because(
            "it would not be stored exactly: it repeats a field, or has a number that needs \
             more than 64 bits",
        ));
    }
    Ok(Payload::encode(&value)?)
}

/// What a payload says, as JSON text: a value, a message's body, or a command's standard output.
/// `None` if that was not kept.
pub fn as_json(payload: &Payload) -> Option<String> {
    if payload.is_raw() {
        let body = http::decode_response(payload).map(::http::Response::into_body);
        let body = body.or_else(|| http::decode_request(payload).map(::http::Request::into_body));
        return Some(text_as_json(body.as_deref().unwrap_or(payload.bytes().ok()?)));
    }
    let Ok(transcript) = payload.decode::<Transcript>() else {
        return json::of_payload(payload).map(|value| value.to_string());
    };
    let printed = transcript.output?.into_iter().filter(|chunk| chunk.0 == Stream::Stdout);
    Some(text_as_json(&printed.flat_map(|Chunk(_, bytes)| Vec::from(bytes)).collect::<Vec<_>>()))
}

/// The text if it is JSON, or else its last line if that is, or else the text as a string.
fn text_as_json(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim();
    let is_json = |text: &&str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let found = [text].into_iter().chain(text.lines().last().map(str::trim)).find(is_json);
    found.map_or_else(|| serde_json::Value::from(text).to_string(), str::to_owned)
}

/// Whether settling the key with `result` would leave an HTTP client with nothing but a 410. The
/// layer replays a response, and a completed key's plain value.
pub fn needs_response(entry: &Entry, result: &Payload, is_refusal: bool) -> bool {
    let is_http = entry.failure().and_then(http::decode_response).is_some()
        || entry.request().and_then(http::decode_request).is_some();
    if !result.is_available() {
        // After a crash, the only sign is a scope that is named as a caller's would be.
        let is_hash =
            |name: &String| name.len() == 32 && name.bytes().all(|c| c.is_ascii_hexdigit());
        return is_http || entry.scope()[1..].last().is_some_and(is_hash);
    }
    is_http && if result.is_raw() { http::decode_response(result).is_none() } else { is_refusal }
}
