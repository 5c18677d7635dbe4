//! Finding a request's key.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};

use super::Problem;

const MAX_CHARACTERS: usize = 255;

type FindKey = dyn Fn(&Parts, &[u8]) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(super) enum KeySource {
    Header(HeaderName),
    Closure(Arc<FindKey>),
}

pub(super) fn from_header(
    headers: &HeaderMap,
    name: &HeaderName,
) -> Result<Option<String>, Problem> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(value), None) => {
            let key = value.to_str().ok().and_then(parse).ok_or(Problem::KeyInvalid)?;
            checked(key).map(Some)
        }
        (Some(_), Some(_)) => Err(Problem::KeyInvalid),
    }
}

pub(super) fn checked(key: String) -> Result<String, Problem> {
    let fits = !key.is_empty() && key.chars().nth(MAX_CHARACTERS).is_none();
    fits.then_some(key).ok_or(Problem::KeyInvalid)
}

fn parse(value: &str) -> Option<String> {
    let value = value.trim_ascii();
    if value.starts_with('"') {
        let item: sfv::Item = sfv::Parser::new(value).parse().ok()?;
        return Some(item.bare_item.as_string()?.as_str().to_owned());
    }
    // A comma is how a proxy joins repeated headers.
    (!value.contains([',', '"', '\t'])).then(|| value.to_owned())
}
