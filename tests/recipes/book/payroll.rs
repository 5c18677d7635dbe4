use onceledger::worker::{Delivery, Disposition, Worker};
use onceledger::{FOREVER, Fingerprint, Ledger, Outcome};

/// Gives the employees who need another run, or a look.
fn payroll(
    ledger: &Ledger,
    month: &str,
    rows: &[(String, u64)],
    transfer: impl Fn(&str, u64, &str) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<String>> {
    let scope = ledger.scope("payroll").retention(FOREVER).scope(month);
    let deliveries = rows.iter().map(|row @ (employee, cents)| {
        Delivery::new(employee, Fingerprint::of_bytes(cents.to_le_bytes()), row)
    });
    let mut left = Vec::new();
    Worker::new(&scope).run(
        [deliveries],
        |(employee, cents), ctx| transfer(employee, *cents, ctx.downstream_key()).map(Outcome::Done),
        |(employee, _), disposition| {
            if !matches!(disposition, Disposition::Acknowledge(_)) {
                left.push(employee.clone());
            }
        },
    )?;
    Ok(left)
}
