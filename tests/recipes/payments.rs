use super::Rig;
use super::gateway::{MockGateway, Trouble};
use crate::support::{HOUR, WEEK};

include!("book/payments.rs");

impl Gateway for MockGateway {
    fn charge(&self, key: &str, cents: u64) -> anyhow::Result<Reply> {
        Ok(Self::charge(self, key, cents)?
            .map_or(Reply::Declined("no funds".into()), Reply::Charged))
    }

    fn find_charge(&self, reference: &str) -> anyhow::Result<Option<String>> {
        Ok(self.find(reference))
    }
}

#[derive(Clone)]
struct Offline;

impl Gateway for Offline {
    fn charge(&self, _: &str, _: u64) -> anyhow::Result<Reply> {
        Ok(Reply::CouldNotConnect)
    }

    fn find_charge(&self, _: &str) -> anyhow::Result<Option<String>> {
        anyhow::bail!("offline")
    }
}

fn order(rig: &Rig, id: u64) -> Option<String> {
    pay(&charges(&rig.ledger, &rig.gateway), &rig.gateway, "ann", "order-7", (id, 450)).ok()
}

#[test]
fn a_charge_that_timed_out_is_made_once_however_late_the_retry() {
    for trouble in [Trouble::TimesOutAfterCharging, Trouble::TimesOutBeforeCharging] {
        for delay in [HOUR, 25 * HOUR, 9 * WEEK] {
            let rig = Rig::new();
            pay(&charges(&rig.ledger, &Offline), &Offline, "ann", "order-7", (1, 450)).unwrap_err();
            rig.gateway.next(trouble);
            assert_eq!([order(&rig, 1), order(&rig, 1)], [None, None]);
            rig.wait(delay);
            assert_eq!(order(&rig, 1).unwrap(), "receipt 1");
            assert_eq!(rig.gateway.charged(), [450]);
        }
    }
}

#[test]
fn a_key_that_is_reused_for_another_order_never_gets_the_old_receipt() {
    let rig = Rig::new();
    order(&rig, 1).unwrap();
    rig.wait(2 * WEEK);
    rig.gateway.next(Trouble::TimesOutBeforeCharging);
    assert_eq!(order(&rig, 2), None);
    rig.wait(HOUR);
    assert_eq!(order(&rig, 2).unwrap(), "receipt 2");
    assert_eq!(rig.gateway.charged(), [450, 450]);
}

#[test]
fn after_an_expiry_the_gateway_takes_the_same_order_as_new() {
    let rig = Rig::new();
    rig.gateway.next(Trouble::Declines);
    assert_eq!(order(&rig, 1), None);
    for receipt in ["receipt 1", "receipt 2"] {
        assert!(rig.ledger.scope("charges").scope("ann").expire("order-7").unwrap());
        assert_eq!(order(&rig, 1).unwrap(), receipt);
    }
}

#[test]
fn after_the_ledger_is_lost_the_gateway_recognises_the_order() {
    let rig = Rig::new();
    order(&rig, 1).unwrap();
    let restored = Rig { gateway: rig.gateway.clone(), ..Rig::new() };
    assert_eq!(order(&restored, 1).unwrap(), "receipt 1");
}
