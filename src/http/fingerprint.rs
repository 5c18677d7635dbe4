//! What makes two HTTP requests the same.
//!
//! A key is compared under the version that it was stored with, so version 1 is worked out too. It
//! took queries and forms byte for byte, and ignored the media type of a body that it did not parse.

use std::borrow::Cow;

use axum::extract::OriginalUri;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::uri::PathAndQuery;
use memchr::memmem;
use mime::Mime;
use percent_encoding::percent_decode;

use crate::Fingerprint;

/// The path and query as the client sent them. A nested router strips its prefix from the URI,
/// and that prefix may name the account.
pub(super) fn target(parts: &Parts) -> &str {
    let uri = parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |original| &original.0);
    uri.path_and_query().map_or("/", PathAndQuery::as_str)
}

pub(super) fn of_request(parts: &Parts, body: &[u8], ignored_fields: &[String]) -> Fingerprint {
    let media_type = parts.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = media_type.and_then(|text| text.parse::<Mime>().ok());
    let by_meaning = media_type.as_ref().and_then(|kind| of_meaning(kind, body, ignored_fields));
    let (kind, content) = by_meaning.unwrap_or_else(|| ("bytes", Fingerprint::of_bytes(body)));
    // None of the pieces that vary in length can hold a space.
    let join = |pieces: &[&[u8]]| Fingerprint::of_bytes(pieces.join(&b' '));
    let (method, target) = (parts.method.as_str().as_bytes(), target(parts));
    let version_1 = join(&[method, target.as_bytes(), kind.as_bytes(), content.as_bytes()]);

    // The media type counts, so that a request which is corrected after a 415 is another request.
    // JSON is JSON under any of its standard names.
    let is_named = |it: &&Mime| kind != "json" || it.type_() != mime::APPLICATION;
    let media_type = media_type.as_ref().filter(is_named).map_or("", Mime::essence_str);
    let is_form = media_type == mime::APPLICATION_WWW_FORM_URLENCODED.essence_str();
    let content = if is_form { of_form(body) } else { content };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query = (!query.is_empty()).then(|| of_form(query.as_bytes()));
    let query = query.as_ref().map_or(&[][..], |query| query.as_bytes());
    let [path, media_type, kind] = [path, media_type, kind].map(str::as_bytes);
    join(&[b"2", method, path, media_type, kind, content.as_bytes(), query]).formerly(version_1)
}

/// The fields of a form or a query, decoded and sorted by name. Fields of one name keep their
/// order, as do those of one list, such as `items[][name]` and `items[][count]`.
fn of_form(form: &[u8]) -> Fingerprint {
    let form: Vec<_> = form.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    let decode = |field| {
        let mut halves = <[u8]>::splitn(field, 2, |&byte| byte == b'=');
        // Decoded to bytes, since two texts that are not UTF-8 must stay apart.
        let [name, value] =
            [(); 2].map(|()| Cow::from(percent_decode(halves.next().unwrap_or_default())));
        (memmem::find(&name, b"[]").unwrap_or(name.len()), name, value)
    };
    let fields = form.split(|&byte| byte == b'&').filter(|field| !field.is_empty());
    let mut fields: Vec<_> = fields.map(decode).collect();
    fields.sort_by(|(a_end, a, _), (b_end, b, _)| a[..*a_end].cmp(&b[..*b_end]));
    of_pieces(fields.iter().flat_map(|(_, name, value)| [&**name, value]))
}

fn of_pieces<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Fingerprint {
    let mut bytes = Vec::new();
    for piece in pieces {
        bytes.extend((piece.len() as u64).to_le_bytes());
        bytes.extend_from_slice(piece);
    }
    Fingerprint::of_bytes(bytes)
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
    let rest = opened.unwrap_or(body);
    let mut start = 0;
    let ends = memmem::find_iter(rest, delimiter).chain([rest.len()]);
    let pieces = ends.map(|end| &rest[std::mem::replace(&mut start, end + delimiter.len())..end]);
    of_pieces(opened.map(|_| &[][..]).into_iter().chain(pieces))
}
