//! Keeps a stored response readable by a retry that accepts other encodings than the first did.
//!
//! A compression layer inside this one is offered gzip or nothing, and gzip can be undone here.

use std::io::Read;

use axum::body::Bytes;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use axum::http::{HeaderMap, HeaderValue};
use flate2::read::MultiGzDecoder;

use super::message::list_items;

pub(super) fn narrow_to_gzip(request: &mut HeaderMap) {
    if request.contains_key(ACCEPT_ENCODING) {
        let offer = if accepts_gzip(request) { "gzip" } else { "identity" };
        request.insert(ACCEPT_ENCODING, HeaderValue::from_static(offer));
    }
}

pub(super) fn is_unreadable(response: &HeaderMap, request: &HeaderMap) -> bool {
    let is_gzip = |coding: &HeaderValue| coding.as_bytes().eq_ignore_ascii_case(b"gzip");
    response.get(CONTENT_ENCODING).is_some_and(is_gzip) && !accepts_gzip(request)
}

/// `None` if the body is not gzip after all, or is over `limit` without it.
pub(super) async fn gunzip(headers: &mut HeaderMap, body: Bytes, limit: usize) -> Option<Bytes> {
    for of_the_encoded_body in [CONTENT_ENCODING.as_str(), "content-digest", "repr-digest"] {
        headers.remove(of_the_encoded_body);
    }
    let decode = move || {
        let mut plain = Vec::new();
        MultiGzDecoder::new(&*body).take(limit as u64 + 1).read_to_end(&mut plain).ok()?;
        (plain.len() <= limit).then(|| plain.into())
    };
    tokio::task::spawn_blocking(decode).await.ok()?
}

fn accepts_gzip(request: &HeaderMap) -> bool {
    let verdict_on = |wanted: &str| {
        list_items(request, &ACCEPT_ENCODING).find_map(|item| {
            let (coding, weight) = item.split_once(';').unwrap_or((item, "q=1"));
            let is_welcome = || weight.contains(|digit| matches!(digit, '1'..='9'));
            coding.trim_end().eq_ignore_ascii_case(wanted).then(is_welcome)
        })
    };
    verdict_on("gzip").or_else(|| verdict_on("*")).unwrap_or(false)
}
