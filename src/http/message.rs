//! HTTP messages as the ledger stores them: a raw payload that a person can read.
//!
//! ```text
//! onceledger-http/1 201              a status, or a method and a target
//! content-type: application/json     the headers, then an empty line
//!
//!                                    the trailers, then an empty line
//! {"id": "ch_1"}                     the body, to the end
//! ```
//!
//! The `http` crate's types cannot hold a line break, so nothing needs escaping.

use bytes::Bytes;
use http::header::{self, CONNECTION};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};

use crate::Payload;

const FORMAT: &[u8] = b"onceledger-http/1 ";

/// Those that belong to one connection or one client. The server works out the length and the
/// date for each replay.
static UNSTORED: [HeaderName; 11] = [
    CONNECTION,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
    header::PROXY_AUTHENTICATE,
    header::PROXY_AUTHORIZATION,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    header::SET_COOKIE,
    header::CONTENT_LENGTH,
    header::DATE,
];

/// A response in the form that the layer replays, for a reconcile hook or an operator to settle a
/// key with. Hop-by-hop headers, `Date` and `Set-Cookie` are left out.
///
/// ```
/// use std::time::Duration;
/// use axum::http::Response;
/// use onceledger::http::{IdempotencyLayer, encode_response};
/// use onceledger::{Ledger, Resolution};
///
/// # fn find_charge(_: &str) -> anyhow::Result<Option<String>> { Ok(None) }
/// let api = Ledger::temporary()?.scope("api").reconcile_with(Duration::from_mins(1), |ctx| {
///     let Some(charge) = find_charge(ctx.downstream_key())? else {
///         return anyhow::Ok(Resolution::Retry);
///     };
///     let response = Response::builder().status(201).header("content-type", "application/json");
///     Ok(Resolution::complete(encode_response(&response.body(charge)?)))
/// });
/// let layer = IdempotencyLayer::single_tenant(api);
/// # anyhow::Ok(())
/// ```
pub fn encode_response(response: &Response<impl AsRef<[u8]>>) -> Payload {
    encode_parts(response.status(), response.headers(), None, response.body().as_ref())
}

/// The response that a key's [result](crate::Entry::result) holds, without any trailers. `None`
/// if it is unavailable, or is something else.
pub fn decode_response(payload: &Payload) -> Option<Response<Bytes>> {
    Some(decode_with_trailers(payload.clone())?.0)
}

/// The request that the layer [stored](super::IdempotencyLayer::store_requests) with a key, as
/// [`Ctx::request`](crate::Ctx::request) gives it: its method, path, query, body, `Content-Type`
/// and `Content-Encoding`. `None` if the payload is something else.
pub fn decode_request(payload: &Payload) -> Option<Request<Bytes>> {
    let message = decode(payload.clone())?;
    let (method, target) = std::str::from_utf8(&message.start).ok()?.split_once(' ')?;
    let mut request = Request::builder().method(method).uri(target).body(message.body).ok()?;
    *request.headers_mut() = message.headers;
    Some(request)
}

pub(super) fn encode_parts(
    status: StatusCode,
    headers: &HeaderMap,
    trailers: Option<&HeaderMap>,
    body: &[u8],
) -> Payload {
    let of_this_hop: Vec<_> = list_items(headers, &CONNECTION).collect();
    let keeps = |name: &HeaderName| {
        !UNSTORED.contains(name)
            && !of_this_hop.iter().any(|hop| hop.eq_ignore_ascii_case(name.as_str()))
    };
    encode(status.as_str(), [Some(headers), trailers], keeps, body)
}

/// Other headers carry credentials.
#[cfg(feature = "http")]
pub(super) fn encode_request(parts: &http::request::Parts, body: &[u8]) -> Payload {
    let keeps =
        |name: &HeaderName| name == header::CONTENT_TYPE || name == header::CONTENT_ENCODING;
    encode(
        &format!("{} {}", parts.method, super::fingerprint::target(parts)),
        [Some(&parts.headers), None],
        keeps,
        body,
    )
}

/// A result that is a plain value, as the response 200 with that value in JSON. Whoever resolves
/// a key after a crash may have no way to tell that it is a request's.
#[cfg(feature = "http")]
pub(super) fn value_as_response(result: Payload) -> Payload {
    if result.is_raw() {
        return result;
    }
    result.decode::<serde_json::Value>().map_or(result, |value| {
        let json = HeaderValue::from_static("application/json");
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, json)]);
        encode_parts(StatusCode::OK, &headers, None, value.to_string().as_bytes())
    })
}

pub(super) fn decode_with_trailers(
    payload: Payload,
) -> Option<(Response<Bytes>, Option<HeaderMap>)> {
    let Message { start, mut headers, trailers, body } = decode(payload)?;
    // Format 1 stored it.
    headers.remove(header::DATE);
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_bytes(&start).ok()?;
    *response.headers_mut() = headers;
    Some((response, (!trailers.is_empty()).then_some(trailers)))
}

/// The items of a header whose value is a list, from all of its lines.
pub(super) fn list_items<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let lines = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

fn encode(
    start: &str,
    sections: [Option<&HeaderMap>; 2],
    keeps: impl Fn(&HeaderName) -> bool,
    body: &[u8],
) -> Payload {
    let mut bytes = Vec::with_capacity(256 + body.len());
    let mut write =
        |pieces: &[&[u8]]| pieces.iter().for_each(|piece| bytes.extend_from_slice(piece));
    write(&[FORMAT, start.as_bytes(), b"\n"]);
    for section in sections {
        for (name, value) in section.into_iter().flatten().filter(|(name, _)| keeps(name)) {
            write(&[name.as_ref(), b": ", value.as_bytes(), b"\n"]);
        }
        write(&[b"\n"]);
    }
    write(&[body]);
    Payload::raw(bytes)
}

struct Message {
    start: Bytes,
    headers: HeaderMap,
    trailers: HeaderMap,
    body: Bytes,
}

fn decode(payload: Payload) -> Option<Message> {
    let mut rest = Bytes::from(payload.into_bytes().ok()?);
    let first = take_line(&mut rest)?;
    let start = first.slice_ref(first.strip_prefix(FORMAT)?);
    let (headers, trailers) = (take_fields(&mut rest)?, take_fields(&mut rest)?);
    Some(Message { start, headers, trailers, body: rest })
}

fn take_line(rest: &mut Bytes) -> Option<Bytes> {
    let end = memchr::memchr(b'\n', rest)?;
    let mut line = rest.split_to(end + 1);
    line.truncate(end);
    Some(line)
}

fn take_fields(rest: &mut Bytes) -> Option<HeaderMap> {
    let mut fields = HeaderMap::new();
    loop {
        let line = take_line(rest)?;
        if line.is_empty() {
            return Some(fields);
        }
        let (name, value) = line.split_at(memchr::memchr(b':', &line)?);
        let value = HeaderValue::from_maybe_shared(line.slice_ref(value.strip_prefix(b": ")?));
        fields.try_append(HeaderName::from_bytes(name).ok()?, value.ok()?).ok()?;
    }
}
