//! What makes two HTTP requests the same. A change here turns retries across a deploy into 422s.

use axum::extract::OriginalUri;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::uri::PathAndQuery;
use memchr::memmem;
use mime::Mime;

use crate::Fingerprint;

/// The path and query as the client sent them. A nested router strips its prefix from the URI,
/// and that prefix may name the account.
pub(super) fn target(parts: &Parts) -> &str {
    let uri = parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |original| &original.0);
    uri.path_and_query().map_or("/", PathAndQuery::as_str)
}

pub(super) fn of_request(parts: &Parts, body: &[u8], ignored_fields: &[String]) -> Fingerprint {
    let media_type = parts.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let by_meaning =
        media_type.and_then(|text| of_meaning(&text.parse().ok()?, body, ignored_fields));
    let (kind, body) = by_meaning.unwrap_or_else(|| ("bytes", Fingerprint::of_bytes(body)));
    // None of these can hold a space.
    let [method, target, kind] = [parts.method.as_str(), target(parts), kind].map(str::as_bytes);
    Fingerprint::of_bytes([method, target, kind, body.as_bytes()].join(&b' '))
}

/// `None` for a body that is compared byte for byte, which includes JSON that does not parse:
/// refusing that is the handler's business.
fn of_meaning(
    media_type: &Mime,
    body: &[u8],
    ignored_fields: &[String],
) -> Option<(&'static str, Fingerprint)> {
    if media_type.type_() == mime::MULTIPART {
        let boundary = media_type.get_param(mime::BOUNDARY)?;
        Some(("multipart", of_multipart(body, boundary.as_str())))
    } else if media_type.suffix().unwrap_or(media_type.subtype()) == mime::JSON {
        let ignored: Vec<_> = ignored_fields.iter().map(String::as_str).collect();
        Some(("json", Fingerprint::of_json_without(body, &ignored).ok()?))
    } else {
        None
    }
}

/// Covers every byte but the delimiters. Parsing the parts could only lose distinctions that the
/// handler's own parser makes.
fn of_multipart(body: &[u8], boundary: &str) -> Fingerprint {
    let delimiter = format!("\r\n--{boundary}");
    let delimiter = delimiter.as_bytes();
    // The first delimiter needs no line break before it.
    let opened = body.strip_prefix(&delimiter[2..]);
    let mut rest = opened.unwrap_or(body);

    let mut pieces = Vec::with_capacity(body.len() + 16);
    let mut add = |piece: &[u8]| {
        pieces.extend((piece.len() as u64).to_le_bytes());
        pieces.extend_from_slice(piece);
    };
    if opened.is_some() {
        add(b"");
    }
    let finder = memmem::Finder::new(delimiter);
    while let Some(end) = finder.find(rest) {
        add(&rest[..end]);
        rest = &rest[end + delimiter.len()..];
    }
    add(rest);
    Fingerprint::of_bytes(pieces)
}
