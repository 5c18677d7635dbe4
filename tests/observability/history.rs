use std::assert_matches;

use onceledger::{Cause, Error, Event, Ledger, ManualClock, Reason, Scope, State};

use crate::support::{ANY, HOUR, Scratch, fill, granted, in_doubt};

fn history(scope: &Scope) -> Vec<Event> {
    scope.get("k").unwrap().unwrap().history().to_vec()
}

#[test]
fn history_says_when_who_from_what_to_what_and_why() {
    let (scratch, clock) = (Scratch::new(), ManualClock::new());
    let open = |actor| {
        let builder = Ledger::builder().clock(clock.clone()).actor(actor).segment_size(4096);
        builder.open(scratch.ledger()).unwrap().scope("s")
    };
    let (service, operator) = (open("service"), open("operator"));
    let attempt = granted(service.claim("k", ANY));
    let began = service.get("k").unwrap().unwrap().created_at;
    clock.advance(HOUR);
    attempt.leave_in_doubt().unwrap();
    clock.advance(HOUR);
    operator.note("found it").take_doubt("k").unwrap().unwrap().complete(&1).unwrap();
    // Enough to push the record out of the journal.
    fill(&service, 0..300);
    drop((service, operator));

    let events = history(&open("reader"));
    let told: Vec<_> = events
        .iter()
        .map(|event| (event.at, &*event.actor, event.from, event.to, event.reason, &*event.note))
        .collect();
    let (running, doubted) = (State::InProgress, State::InDoubt);
    let unknown = Reason::Doubted(Cause::OutcomeUnknown);
    let expected = [
        (began, "service", None, running, Reason::Claimed, ""),
        (began + HOUR, "service", Some(running), doubted, unknown, ""),
        (
            began + 2 * HOUR,
            "operator",
            Some(doubted),
            State::Completed,
            Reason::Resolved,
            "found it",
        ),
    ];
    assert_eq!(told, expected);
    assert!(events.iter().all(|event| event.pid == std::process::id()));
}

#[test]
fn looking_and_replaying_leave_no_trace() {
    let scope = Ledger::temporary().unwrap().scope("s");
    drop(scope.claim("k", ANY));
    let before = history(&scope);
    drop(in_doubt(scope.claim("k", ANY)));
    assert_eq!(history(&scope), before);
    in_doubt(scope.claim("k", ANY)).complete(&1).unwrap();
    drop(scope.claim("k", ANY));
    assert_eq!(history(&scope).len(), before.len() + 1);
}

#[test]
fn a_long_history_keeps_its_first_change_and_its_latest() {
    let scope = Ledger::temporary().unwrap().scope("s").retry_doubts(20);
    for _ in 0..20 {
        drop(granted(scope.claim("k", ANY)));
    }
    let attempts: Vec<_> = history(&scope).iter().map(|event| event.attempt).collect();
    assert_eq!(attempts, [1, 13, 14, 14, 15, 15, 16, 16, 17, 17, 18, 18, 19, 19, 20, 20]);
}

#[test]
fn an_overlong_actor_or_note_is_refused() {
    let actor = Ledger::builder().actor("a".repeat(129)).temporary();
    assert_matches!(actor, Err(Error::TooLarge { limit: 128, .. }));
    let scope = Ledger::temporary().unwrap().scope("s");
    let noted = scope.note("n".repeat(1025)).claim("k", ANY);
    assert_matches!(noted, Err(Error::TooLarge { limit: 1024, .. }));
    assert!(scope.get("k").unwrap().is_none());
}
