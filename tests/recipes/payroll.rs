use super::Rig;
use super::gateway::Trouble;
use crate::support::WEEK;

include!("book/payroll.rs");

#[test]
fn a_rerun_pays_nobody_twice_and_names_the_row_in_doubt() {
    let rig = Rig::new();
    let rows = [("ann".to_owned(), 1), ("bob".to_owned(), 2), ("cy".to_owned(), 3)];
    let transfer = |employee: &str, cents, key: &str| {
        if employee == "bob" {
            rig.gateway.next(Trouble::TimesOutAfterCharging);
        }
        rig.gateway.charge(key, cents).map(drop)
    };
    for _ in 0..3 {
        assert_eq!(payroll(&rig.ledger, "2027-01", &rows, transfer).unwrap(), ["bob"]);
        rig.wait(5 * WEEK);
    }
    assert_eq!(rig.gateway.charged(), [1, 2, 3]);
}
