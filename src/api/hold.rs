//! What an attempt and a doubt have in common: a hold on a key, which ends exactly once.

use std::sync::Arc;

use super::held::{Held, savable};
use super::{Ctx, Outcome, Scope, UNEXPECTED};
use crate::driver::{Mode, block_on};
use crate::error::{Error, Result};
use crate::proto::{Action, Answer, Cause, Grant, Name, Op, Payload, Ticket, Verdict, millis};
use crate::telemetry;
use crate::value::IntoPayload;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// No work can have begun: it is a doubt, or no caller has seen it yet.
    Idle,
    Working,
    /// The operation that ends it is with the driver.
    Ended,
}

pub(super) struct Hold {
    pub ctx: Ctx,
    /// How it was acquired, which tells whether dropping it may block.
    mode: Mode,
    stage: Stage,
}

impl Hold {
    pub(super) fn new(scope: &Scope, mode: Mode, name: Name, ticket: Ticket, grant: Grant) -> Self {
        scope.driver().holds.add();
        Self {
            ctx: Ctx { scope: scope.clone(), held: Arc::new(Held::new(name, ticket, grant)) },
            mode,
            stage: Stage::Idle,
        }
    }

    /// For a doubt that was reported without being handed over, so there is nothing to end.
    pub(super) fn unheld(mut self) -> Self {
        self.stage = Stage::Ended;
        if let Some(held) = Arc::get_mut(&mut self.ctx.held) {
            held.is_only_reported = true;
        }
        self
    }

    pub(super) fn is_held(&self) -> bool {
        self.stage != Stage::Ended
    }

    pub(super) fn deliver(&mut self) {
        self.stage = Stage::Working;
    }

    /// The one rule for every interface: work is done, refused or not done only when it says so,
    /// and anything else is a doubt.
    pub(super) fn record<T: IntoPayload, E>(self, outcome: Result<Outcome<T, E>, E>) -> Ending {
        match outcome {
            Ok(Outcome::Done(result)) => self.settle(Verdict::Completed, result),
            Ok(Outcome::Refused(reason)) => self.settle(Verdict::Refused, reason),
            Ok(Outcome::NotDone(_)) => self.end(Action::Release),
            Ok(Outcome::Later(delay, _)) => self.end(Action::Postpone(millis(delay))),
            Ok(Outcome::Failed(failure)) => self.end_saying(failure, Action::Fail),
            Err(_) => self.end(Action::Abandon(Cause::OutcomeUnknown)),
        }
    }

    /// Blocks until the result is durable, and first until there is memory to encode it in.
    pub(super) fn settle_now(self, verdict: Verdict, result: impl IntoPayload) -> Result<()> {
        let _share = block_on(self.ctx.scope().driver().room_for(Mode::Blocking, result.cost()));
        block_on(self.settle(verdict, result).submit(Mode::Blocking))
    }

    pub(super) fn settle(self, verdict: Verdict, result: impl IntoPayload) -> Ending {
        self.end_saying(result, |result| Action::Settle(verdict, result))
    }

    /// What cannot be saved still ends the hold, since the work has run.
    fn end_saying(self, said: impl IntoPayload, action: impl FnOnce(Payload) -> Action) -> Ending {
        let limit = self.ctx.scope().ledger().max_payload();
        let (said, unsaved) = savable(said.into_payload(), "result in bytes", limit);
        Ending { hold: self, action: action(said), unsaved }
    }

    pub(super) fn end(self, action: Action) -> Ending {
        Ending { hold: self, action, unsaved: None }
    }

    /// The operation that ends the hold. From here on, the driver sees to it.
    pub(super) fn hand_over(&mut self, action: Action) -> Op {
        self.stage = Stage::Ended;
        self.ctx.op(action)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let scope = self.ctx.scope();
        let action = match self.stage {
            Stage::Ended => None,
            Stage::Idle => Some(Action::Cancel),
            Stage::Working => {
                let cause = if std::thread::panicking() { Cause::Panicked } else { Cause::Dropped };
                let top: &Arc<str> = &scope.0.tally.scope;
                tracing::warn!(scope = &**top, %cause, "an attempt was not settled; its key is in doubt");
                telemetry::count("onceledger_settles_total", top, "dropped");
                Some(Action::Abandon(cause))
            }
        };
        if let Some(action) = action {
            scope.driver().let_go(self.mode, self.ctx.op(action));
        }
        scope.driver().holds.remove();
    }
}

/// A hold, and how it is to end.
pub(super) struct Ending {
    hold: Hold,
    action: Action,
    unsaved: Option<Box<Error>>,
}

/// An ending that is with the driver. Its hold counts as held until the answer is in.
pub(super) struct Ended {
    _hold: Hold,
    unsaved: Option<Box<Error>>,
}

impl Ending {
    pub(super) fn scope(&self) -> &Scope {
        self.hold.ctx.scope()
    }

    pub(super) fn split(mut self) -> (Op, Ended) {
        let outcome = match self.action {
            Action::Settle(Verdict::Completed, _) => "completed",
            Action::Settle(..) => "refused",
            Action::Abandon(_) | Action::Fail(_) => "unknown",
            _ => "released",
        };
        telemetry::count("onceledger_settles_total", &self.scope().0.tally.scope, outcome);
        let op = self.hold.hand_over(self.action);
        (op, Ended { _hold: self.hold, unsaved: self.unsaved })
    }

    /// Submits at once, so that dropping the future cannot lose the outcome.
    pub(super) fn submit(self, mode: Mode) -> impl Future<Output = Result<()>> + Send + use<> {
        let ledger = self.scope().ledger().clone();
        let (op, ended) = self.split();
        let submitted = ledger.driver().submit(mode, vec![op]);
        async move {
            let (_, answer) =
                ledger.driver().hear(mode, submitted).await.pop().ok_or(UNEXPECTED)?;
            ended.conclude(answer)
        }
    }
}

impl Ended {
    pub(super) fn conclude(self, answer: Result<Answer>) -> Result<()> {
        match answer? {
            Answer::ResultDropped => Err(Error::ResultNotSaved(Box::new(Error::Full))),
            _ => self.unsaved.map_or(Ok(()), |why| Err(Error::ResultNotSaved(why))),
        }
    }
}
