//! What a server's answer says of the work that it was asked for.

use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use serde_json::Value;

use super::reply::Reply;

/// A wrong `Retry-After` must not hold an item back for good.
const LONGEST_DELAY: Duration = Duration::from_hours(24);

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Done,
    Refused,
    /// With the delay that the server asked for.
    NotDone(Option<Duration>),
    Unknown,
}

impl Verdict {
    /// `is_retry` is whether an earlier attempt is in doubt.
    pub(super) fn of(reply: &Reply, headers: &HeaderMap, is_retry: bool) -> Self {
        if (200..300).contains(&reply.status) {
            return Self::Done;
        }
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let delay = header(RETRY_AFTER.as_str()).and_then(parse_delay);
        let later = Self::NotDone(delay);
        // A replay is the stored answer to an earlier attempt, so waiting will not change it.
        let is_replay = header("idempotent-replayed") == Some("true");

        let body: Value = reply.json().unwrap_or_default();
        let is_problem = header(CONTENT_TYPE.as_str()) == Some("application/problem+json");
        let problem = body["type"].as_str().filter(|_| is_problem && !is_replay).and_then(|kind| {
            kind.strip_prefix("urn:onceledger:").or(kind.rsplit_once('#').map(|(_, name)| name))
        });
        match (reply.status, problem.or(body["error"]["type"].as_str())) {
            (410, Some("response-unavailable")) => return Self::Done,
            // The server has the key from an earlier attempt, whose request differed in some way.
            (422, Some("key-reused")) | (400, Some("idempotency_error")) => return Self::Unknown,
            (400, Some("body-unreadable")) | (503, Some("ledger-unavailable")) => return later,
            _ => {}
        }
        match (reply.status, header("stripe-should-retry")) {
            (503, None | Some("true")) if delay.is_some() && !is_replay => later,
            (..=399 | 408 | 500.., _) => Self::Unknown,
            (429, _) if is_replay => Self::Unknown,
            _ if is_replay => Self::Refused,
            (401 | 407, _) | (_, Some("true")) => later,
            // These come before a server looks at the key, so they say nothing of an earlier attempt.
            (403..=405, _) | (429, Some("false")) if is_retry => later,
            (_, Some("false")) => Self::Refused,
            (409 | 425, _) => later,
            _ if delay.is_some() => later,
            (429, _) => Self::Unknown,
            _ => Self::Refused,
        }
    }
}

fn parse_delay(text: &str) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    let delay = text.parse().map(Duration::from_secs).ok();
    Some(delay.or_else(|| httpdate::parse_http_date(text).map(until).ok())?.min(LONGEST_DELAY))
}
