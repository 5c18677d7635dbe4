use std::collections::BTreeSet;

use onceledger::{FOREVER, List, State};

use super::Rig;
use crate::support::{ANY, HOUR, fill, granted};

fn keys(list: List) -> Vec<String> {
    let mut keys: Vec<_> =
        list.map(|entry| String::from_utf8(entry.unwrap().key().to_vec()).unwrap()).collect();
    keys.sort();
    keys
}

#[test]
fn lists_go_by_scope_and_state() {
    let rig = Rig::new();
    let tenant = rig.scope.scope("tenant");
    granted(rig.scope.claim("done", ANY)).complete(&()).unwrap();
    granted(tenant.claim("refused", ANY)).refuse(&()).unwrap();
    drop(granted(tenant.claim("doubt", ANY)));
    let _held = granted(rig.ledger.scope("charges2").claim("held", ANY));

    assert_eq!(keys(rig.ledger.list()), ["done", "doubt", "held", "refused"]);
    assert_eq!(keys(rig.scope.list()), ["done", "doubt", "refused"]);
    assert_eq!(keys(tenant.list().in_states([State::Refused])), ["refused"]);
    assert_eq!(rig.scope.doubts().next().unwrap().unwrap().scope(), ["charges", "tenant"]);

    assert_eq!(rig.scope.expire_all().unwrap(), 2);
    assert_eq!(keys(rig.ledger.list()), ["doubt", "held"]);
}

#[test]
fn a_slow_list_gives_each_key_once_while_keys_settle_and_move() {
    let rig = Rig::new();
    fill(&rig.scope.retention(HOUR), 0..400);
    fill(&rig.scope.retention(FOREVER), 400..700);
    let mut held = rig.scope.claim_many((700..1300).map(|key| (key.to_string(), ANY)));

    let mut seen = BTreeSet::new();
    for (count, entry) in rig.scope.list().enumerate() {
        let key: u32 = str::from_utf8(entry.unwrap().key()).unwrap().parse().unwrap();
        assert!(seen.insert(key), "{key} came twice");
        if count % 200 == 0 && !held.is_empty() {
            let mut batch = rig.ledger.batch();
            for claim in held.split_off(held.len() - 150) {
                batch.complete(granted(claim), &());
            }
            batch.commit().into_iter().for_each(Result::unwrap);
            rig.ledger.sweep().unwrap();
        }
    }
    assert_eq!(seen, (0..1300).collect());
}
