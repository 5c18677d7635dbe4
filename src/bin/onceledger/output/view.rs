//! Keys and their histories in the shape that `--json` and `export` give them.

use bstr::ByteVec;
use onceledger::{Entry, State};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{json, text};
use crate::time::format_time;

/// A state's name as JSON and CSV have it.
pub fn state_name(state: Option<State>) -> String {
    state.map_or_else(|| "absent".to_owned(), |state| state.to_string().replace(' ', "_"))
}

/// A state's name as tables print it.
pub fn spaced(name: &str) -> String {
    name.replace('_', " ")
}

#[derive(Serialize, Deserialize)]
pub struct KeyView {
    key: String,
    /// Whether the key is not UTF-8, and so is spelled as for `--escaped`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    key_escaped: bool,
}

impl KeyView {
    pub fn of(key: &[u8]) -> Self {
        match str::from_utf8(key) {
            Ok(key) => Self { key: key.to_owned(), key_escaped: false },
            Err(_) => Self { key: text::key(key), key_escaped: true },
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        if self.key_escaped { Vec::unescape_bytes(&self.key) } else { self.key.clone().into() }
    }
}

#[derive(Serialize)]
pub struct Summary {
    pub scope: Vec<String>,
    #[serde(flatten)]
    key: KeyView,
    pub state: String,
    pub cause: Option<String>,
    pub attempts: u32,
    pub created_at: String,
    pub since: String,
    pub expires_at: Option<String>,
    pub downstream_key: String,
}

impl Summary {
    pub fn of(entry: &Entry) -> Self {
        Self {
            scope: entry.scope(),
            key: KeyView::of(entry.key()),
            state: state_name(Some(entry.state)),
            cause: entry.cause.map(|cause| cause.to_string()),
            attempts: entry.attempt,
            created_at: format_time(entry.created_at),
            since: format_time(entry.since),
            expires_at: entry.expires_at.map(format_time),
            downstream_key: entry.downstream_key(),
        }
    }
}

#[derive(Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub summary: Summary,
    pub fingerprint: String,
    pub token: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    pub history: Vec<Change>,
}

#[derive(Serialize)]
pub struct Step {
    pub name: String,
    pub result: Option<Value>,
}

impl Details {
    pub fn of(entry: &Entry) -> Self {
        let step = |(name, result): &(String, _)| Step {
            name: name.clone(),
            result: json::of_payload(result),
        };
        Self {
            summary: Summary::of(entry),
            fingerprint: entry.fingerprint.to_string(),
            token: entry.token,
            deadline: entry.deadline.map(format_time),
            result: entry.result().and_then(json::of_payload),
            failure: entry.failure().and_then(json::of_payload),
            request: entry.request().and_then(json::of_payload),
            steps: entry.steps().iter().map(step).collect(),
            history: Change::history_of(entry),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub at: String,
    pub actor: String,
    pub pid: u32,
    pub from: String,
    pub to: String,
    pub attempt: u32,
    pub why: String,
    pub note: String,
}

impl Change {
    pub fn history_of(entry: &Entry) -> Vec<Self> {
        let change = |event: &onceledger::Event| Self {
            at: format_time(event.at),
            actor: event.actor.clone(),
            pid: event.pid,
            from: state_name(event.from),
            to: state_name(Some(event.to)),
            attempt: event.attempt,
            why: event.reason.to_string(),
            note: event.note.clone(),
        };
        entry.history().iter().map(change).collect()
    }
}
