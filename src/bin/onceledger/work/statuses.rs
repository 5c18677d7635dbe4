//! What a command's exit status says of its work.

use std::process::ExitStatus;

use clap::Args;

use super::transcript::Transcript;
use crate::exit::Exit;
use crate::os;

#[derive(Args)]
pub struct StatusRules {
    /// Exit statuses that mean a final no, such as a declined card: 3,4
    #[arg(long, value_name = "STATUS", value_delimiter = ',', value_parser = parse_refusal)]
    refused_on: Vec<i32>,
    /// Run failures again, earlier ones too, but no kill or timeout; only if they have no effect
    #[arg(long)]
    pub retry_failures: bool,
}

/// What became of a key whose command ran.
#[derive(Clone, Copy)]
pub enum Ending {
    Done,
    Refused(i32),
    Released(i32),
    InDoubt(i32),
    /// Also in doubt, but with no status to replay.
    Killed(ExitStatus),
}

impl StatusRules {
    /// `was_in_doubt` is for a retry, which cannot clear the doubt by doing nothing.
    pub fn ending(&self, status: ExitStatus, was_in_doubt: bool) -> Ending {
        match os::chosen_status(status) {
            None => Ending::Killed(status),
            Some(0) => Ending::Done,
            Some(code) if self.refused_on.contains(&code) => Ending::Refused(code),
            Some(code) if self.did_nothing(code) && !was_in_doubt => Ending::Released(code),
            Some(code) => Ending::InDoubt(code),
        }
    }

    /// Whether to run the command again after this earlier failure.
    pub fn reruns(&self, failure: &Transcript) -> bool {
        self.retry_failures && !failure.follows_doubt && self.did_nothing(failure.exit)
    }

    fn did_nothing(&self, code: i32) -> bool {
        Exit(code) == Exit::RELEASED
            || self.retry_failures && !is_kill_or_timeout(code) && !self.refused_on.contains(&code)
    }
}

/// Work that was cut short may have taken effect, whatever is known of the command's failures.
fn is_kill_or_timeout(code: i32) -> bool {
    const CURL_TIMED_OUT: i32 = 28;
    const TIMEOUT_EXPIRED: i32 = 124;
    // A `onceledger` inside the command exits so when its own key is in doubt.
    const IN_DOUBT: i32 = Exit::IN_DOUBT.0;
    // A shell reports a child that a signal killed as 128 plus the signal. A Python script that
    // passes on its child's code gives 256 less the signal. 255 is left out, as a common error.
    matches!(code, CURL_TIMED_OUT | TIMEOUT_EXPIRED | IN_DOUBT | 129..=254)
}

fn parse_refusal(text: &str) -> Result<i32, &'static str> {
    let code = text.parse().ok().filter(|&code| code > 0 && Exit(code) != Exit::RELEASED);
    code.ok_or("expected a failing exit status other than 75")
}
