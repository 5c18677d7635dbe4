//! The app's side: record a form when the user presses send, and deliver it under one key.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use futures_lite::StreamExt;
use onceledger::{Cause, Ctx, Ledger, Outcome, Request, Scope, State, client};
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
    http: reqwest::Client,
    url: String,
}

impl Outbox {
    pub async fn open(data_directory: &Path, server: SocketAddr) -> anyhow::Result<Self> {
        let forms = Ledger::open_async(data_directory.join("outbox.ledger"))
            .await?
            .scope("forms")
            // Resending is safe only because the server deduplicates by the key.
            .retry_doubts(ATTEMPTS)
            .retry_doubts_within(RESEND_WITHIN)
            .max_deliveries(ATTEMPTS)
            .redelivery_delay(FIRST_DELAY, Duration::from_mins(1));
        let http = reqwest::Client::builder()
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        Ok(Self { forms, http, url: format!("http://{server}/tickets") })
    }

    /// Call it when the user presses send. Once it returns, the form survives anything.
    ///
    /// The key is random, not a hash of the form: sending the same words twice is two forms.
    pub async fn submit(&self, form: &Form) -> anyhow::Result<String> {
        let mut random = [0; 16];
        getrandom::fill(&mut random)?;
        let key = format!("{:032x}", u128::from_le_bytes(random));
        self.forms.accept_async(&key, Request::stored(form)?).await?;
        Ok(key)
    }

    /// Sends until every form is sent, or set aside as a doubt. Run it at launch and after each
    /// `submit`.
    pub async fn send_all(&self, mut show: impl FnMut(String)) -> anyhow::Result<()> {
        while self.has_unsent().await? {
            for attempt in self.forms.take_within_async(1, FIRST_DELAY).await? {
                let number = attempt.attempt();
                show(match attempt.run_async(|ctx| self.send(ctx)).await {
                    Ok(ran) => {
                        format!("attempt {number}: sent, as {}", ran.value.json().unwrap_or("?"))
                    }
                    Err(error) => format!("attempt {number}: {error}"),
                });
            }
        }
        Ok(())
    }

    async fn has_unsent(&self) -> onceledger::Result<bool> {
        let mut forms =
            self.forms.list().in_states([State::Accepted, State::InDoubt]).into_stream();
        while let Some(form) = forms.try_next().await? {
            if !matches!(form.cause, Some(Cause::OutOfAttempts | Cause::TooLateToRetry)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn send(&self, ctx: Ctx) -> anyhow::Result<Outcome<client::Reply, anyhow::Error>> {
        client::send(&ctx, self.http.post(&self.url).json(&ctx.input::<Form>()?)).await
    }
}
