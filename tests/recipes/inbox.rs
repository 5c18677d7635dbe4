use onceledger::{Cause, State};

use super::Rig;
use super::gateway::Trouble;
use crate::support::{HOUR, eventually, state};

include!("book/inbox.rs");

#[test]
fn an_event_whose_charge_timed_out_is_retried_only_while_the_gateway_remembers() {
    for (delay, cause) in [(HOUR, None), (25 * HOUR, Some(Cause::TooLateToRetry))] {
        let rig = Rig::new();
        let events = events(&rig.ledger);
        rig.gateway.next(Trouble::TimesOutAfterCharging);
        for envelope in ["first", "second"] {
            assert_eq!(receive(&events, "evt", envelope.as_bytes()).unwrap(), 200);
        }
        let charge = |ctx: &Ctx, body: &[u8]| {
            assert_eq!(body, b"first");
            rig.gateway.charge(ctx.downstream_key(), 450).map(drop)
        };
        std::thread::scope(|threads| {
            let worker = threads.spawn(|| work(&events, charge));
            eventually("it is in doubt", || state(&events, "evt") == Some(State::InDoubt));
            rig.wait(delay);
            eventually("it is retried or set aside", || {
                let entry = events.get("evt").unwrap().unwrap();
                entry.cause == cause && entry.state != State::InProgress
            });
            rig.ledger.drain(HOUR);
            worker.join().unwrap().unwrap();
        });
        assert_eq!(rig.gateway.charged(), [450]);
    }
}
