//! Keys and their histories in the shape that `--json` and `export` give them.

use onceledger::{Entry, State};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{json, text};
use crate::time::format_time;

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Accepted => "accepted",
        State::InProgress => "in_progress",
        State::Completed => "completed",
        State::Refused => "refused",
        State::InDoubt => "in_doubt",
        State::Paused => "paused",
    }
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
}

#[derive(Serialize)]
pub struct Summary {
    pub scope: Vec<String>,
    #[serde(flatten)]
    key: KeyView,
    pub state: &'static str,
    pub cause: Option<String>,
    pub attempts: u32,
    pub created_at: String,
    pub since: String,
    pub expires_at: Option<String>,
}

impl Summary {
    pub fn of(entry: &Entry) -> Self {
        Self {
            scope: entry.scope(),
            key: KeyView::of(entry.key()),
            state: state_name(entry.state),
            cause: entry.cause.map(|cause| cause.to_string()),
            attempts: entry.attempt,
            created_at: format_time(entry.created_at),
            since: format_time(entry.since),
            expires_at: entry.expires_at.map(format_time),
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
            from: event.from.map_or("absent", state_name).to_owned(),
            to: state_name(event.to).to_owned(),
            attempt: event.attempt,
            why: event.reason.to_string(),
            note: event.note.clone(),
        };
        entry.history().iter().map(change).collect()
    }
}
