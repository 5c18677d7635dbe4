use onceledger::Outcome;

use super::Rig;
use super::gateway::Trouble;
use crate::support::{ANY, HOUR};

include!("book/desktop.rs");

#[test]
fn a_relaunch_resends_a_form_only_while_the_server_remembers_it() {
    for (closed_for, doubts) in [(HOUR, 0), (8 * 24 * HOUR, 1)] {
        let rig = Rig::new();
        let launch = || {
            for attempt in outbox(&rig.ledger).take(1).unwrap() {
                let _ = attempt
                    .run(|ctx| rig.gateway.charge(ctx.downstream_key(), 450).map(Outcome::Done));
            }
        };
        outbox(&rig.ledger).accept("form", ANY).unwrap();
        rig.gateway.next(Trouble::TimesOutAfterCharging);
        launch();
        rig.wait(closed_for);
        launch();
        assert_eq!(
            (rig.gateway.charged(), outbox(&rig.ledger).doubts().count()),
            (vec![450], doubts)
        );
    }
}
