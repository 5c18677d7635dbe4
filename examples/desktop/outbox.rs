//! The app's side: record a form when the user presses send, and deliver it under one key.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use onceledger::{Cause, Ctx, Ledger, Outcome, Request, Scope, State};
use serde::{Deserialize, Serialize};

// Short, for the demonstration. An app would use tens of seconds.
const TIMEOUT: Duration = Duration::from_millis(500);
const FIRST_DELAY: Duration = Duration::from_millis(100);
/// With delays of up to a minute, this outlasts about a day offline.
const ATTEMPTS: u32 = 1500;
/// The server remembers a key for a week. A form that is in doubt for longer could arrive twice.
const RESEND_WITHIN: Duration = Duration::from_hours(3 * 24);

#[derive(Serialize, Deserialize)]
pub struct Form {
    pub subject: String,
}

pub struct Outbox {
    forms: Scope,
    server: SocketAddr,
}

impl Outbox {
    pub fn open(data_directory: &Path, server: SocketAddr) -> anyhow::Result<Self> {
        let forms = Ledger::open(data_directory.join("outbox.ledger"))?
            .scope("forms")
            // Resending is safe only because the server deduplicates by the key.
            .retry_doubts(ATTEMPTS)
            .retry_doubts_within(RESEND_WITHIN)
            .max_deliveries(ATTEMPTS)
            .redelivery_delay(FIRST_DELAY, Duration::from_mins(1));
        Ok(Self { forms, server })
    }

    /// Call it when the user presses send. Once it returns, the form survives anything.
    ///
    /// The key is random, not a hash of the form: sending the same words twice is two forms.
    pub fn submit(&self, form: &Form) -> anyhow::Result<String> {
        let mut random = [0; 16];
        getrandom::fill(&mut random)?;
        let key = format!("{:032x}", u128::from_le_bytes(random));
        self.forms.accept(&key, Request::stored(form)?)?;
        Ok(key)
    }

    /// Sends until every form is sent, or set aside as a doubt. Run it off the UI thread, at launch and after each
    /// `submit`.
    pub fn send_all(&self, mut show: impl FnMut(String)) -> anyhow::Result<()> {
        while self.has_unsent()? {
            for attempt in self.forms.take_within(1, FIRST_DELAY)? {
                let number = attempt.attempt();
                show(match attempt.run(|ctx| self.send(&ctx)) {
                    Ok(ran) => format!("attempt {number}: sent, as {}", ran.value),
                    Err(error) => format!("attempt {number}: {error}"),
                });
            }
        }
        Ok(())
    }

    fn has_unsent(&self) -> anyhow::Result<bool> {
        for entry in self.forms.list().in_states([State::Accepted, State::InDoubt]) {
            if !matches!(entry?.cause, Some(Cause::OutOfAttempts | Cause::TooLateToRetry)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn send(&self, ctx: &Ctx) -> anyhow::Result<Outcome<String, anyhow::Error>> {
        let form = serde_json::to_string(&ctx.input::<Form>()?)?;
        let mut stream = match TcpStream::connect_timeout(&self.server, TIMEOUT) {
            Ok(stream) => stream,
            Err(error) => return Ok(Outcome::not_done(error.into())),
        };
        // From here on the server may have the form, so an error means "unknown".
        stream.set_write_timeout(Some(TIMEOUT))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        writeln!(stream, "{} {form}", ctx.downstream_key())?;
        let mut reply = String::new();
        BufReader::new(stream).read_line(&mut reply).map_err(|_| anyhow::anyhow!("no answer"))?;
        let ticket = reply.strip_suffix('\n').ok_or(anyhow::anyhow!("the server hung up"))?;
        Ok(Outcome::Done(ticket.to_owned()))
    }
}
