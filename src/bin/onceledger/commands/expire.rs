use std::ffi::OsString;

use clap::Args;
use onceledger::{Scope, State};
use serde_json::json;

use crate::args::{Global, KeySpelling, ScopeArg, no_such_key, scope_at};
use crate::audit::{self, Consent, Deletion};
use crate::exit::{Exit, Result};
use crate::output::{self, text};

const HELP: &str = "\
Examples:
  onceledger expire --ledger jobs.ledger invoice-7 --reason 'the address is corrected'
  onceledger expire --ledger jobs.ledger --scope staging --all --reason 'test data' --yes";

/// Forget a settled key, or all in a scope, so that the work can run again
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Expire {
    /// The key
    #[arg(allow_negative_numbers = true, required_unless_present = "all")]
    key: Option<OsString>,
    /// Every settled key in the scope, and in the scopes inside it
    #[arg(long, conflicts_with = "key", requires = "names")]
    all: bool,
    #[command(flatten)]
    scope: ScopeArg,
    #[command(flatten)]
    spelling: KeySpelling,
    #[command(flatten)]
    consent: Consent,
}

impl Expire {
    pub fn execute(&self, global: &Global) -> Result {
        let path = self.scope.path();
        if path[0] == audit::SCOPE {
            return Err(Exit::USAGE.because("the records of operators' changes cannot be expired"));
        }
        let scope = scope_at(&global.open()?, &path);
        let expired = match &self.key {
            Some(key) => self.expire_key(global, &scope, &self.spelling.read(key)),
            None => self.expire_scope(global, &scope),
        }?;
        let sentence = format!("Expired {}.", text::count(expired, "key"));
        output::report(global.json, &json!({ "expired": expired }), sentence)
    }

    fn expire_key(&self, global: &Global, scope: &Scope, key: &[u8]) -> Result<u64> {
        let path = scope.path();
        let name = text::key_in_scope(&path, key);
        let entry = scope.get(key)?.ok_or_else(|| no_such_key(&path, key))?;
        let state = entry.state;
        if !state.is_settled() && state != State::Paused {
            return Err(Exit::WRONG_STATE.because(format_args!(
                "{name} is {state}; only a settled key can be expired, and a doubt is for `resolve`"
            )));
        }
        self.consent.ask(&format!("The {name} is {state}. This lets its work run again."))?;
        // The answer can take minutes, and was about the key as it was then.
        if scope.get(key)?.is_none_or(|now| now.history() != entry.history()) {
            return Err(Exit::WRONG_STATE.because(format_args!("{name} changed meanwhile")));
        }
        Deletion { scope, entry: Some(&entry), what: "expired", reason: &self.consent.reason }
            .carry_out(global, || scope.expire(key).map(u64::from))
    }

    fn expire_scope(&self, global: &Global, scope: &Scope) -> Result<u64> {
        if scope.list().in_states([State::Completed, State::Refused]).next().transpose()?.is_none()
        {
            return Ok(0);
        }
        self.consent.ask(&format!(
            "This lets the work of every settled key in scope \"{}\" run again.",
            text::scope(&scope.path())
        ))?;
        Deletion { scope, entry: None, what: "whole scope expired", reason: &self.consent.reason }
            .carry_out(global, || scope.expire_all())
    }
}
