//! Sends racing duplicates, a changed amount and a crash at a pretend gateway, and shows that
//! each order is charged once.
//!
//! Run it with `cargo run --example payments`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, process, thread};

use anyhow::{Result, ensure};
use onceledger::{Fingerprint, Ledger, Outcome, Ran, Resolution, RunError, Scope};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
struct Order {
    id: &'static str,
    cents: u32,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    number: usize,
}

/// Charges whatever it is sent, every time, as a line in a file.
#[derive(Clone)]
struct Gateway(PathBuf);

impl Gateway {
    fn charge(&self, order: &Order, reference: &str) -> Result<Receipt> {
        thread::sleep(Duration::from_millis(50));
        let mut log = fs::OpenOptions::new().create(true).append(true).open(&self.0)?;
        writeln!(log, "{} {} cents, reference {reference}", order.id, order.cents)?;
        Ok(Receipt { number: self.charges()?.len() })
    }

    fn find(&self, reference: &str) -> Result<Option<Receipt>> {
        let index = self.charges()?.iter().position(|charge| charge.ends_with(reference));
        Ok(index.map(|index| Receipt { number: index + 1 }))
    }

    fn charges(&self) -> Result<Vec<String>> {
        Ok(fs::read_to_string(&self.0)?.lines().map(str::to_owned).collect())
    }
}

type Paid = Result<Ran<Receipt>, RunError<Receipt, anyhow::Error>>;

fn pay(charges: &Scope, gateway: &Gateway, order: &Order, crash: bool) -> Paid {
    charges.run(order.id, Fingerprint::of(order)?, |ctx| {
        let receipt = gateway.charge(order, ctx.downstream_key())?;
        if crash {
            process::exit(1);
        }
        Ok(Outcome::Done(receipt))
    })
}

fn show(paid: Paid) {
    match paid {
        Ok(Ran { value, replayed: false, .. }) => println!("   charged: receipt {}", value.number),
        Ok(Ran { value, .. }) => println!("   replayed: receipt {}", value.number),
        Err(error) => println!("   not charged: {error}"),
    }
}

fn open(directory: &Path) -> Result<(Scope, Gateway)> {
    let ledger = Ledger::open(directory.join("payments.ledger"))?;
    let charges = ledger.scope("charges").wait_for_duplicates(Duration::from_secs(30));
    Ok((charges, Gateway(directory.join("gateway.log"))))
}

fn main() -> Result<()> {
    let (tea, cake) = (Order { id: "order-1", cents: 450 }, Order { id: "order-2", cents: 1200 });
    if let Some(directory) = env::args_os().nth(1) {
        let (charges, gateway) = open(directory.as_ref())?;
        pay(&charges, &gateway, &cake, true)?;
        return Ok(());
    }
    let directory = tempfile::tempdir()?;
    let (charges, gateway) = open(directory.path())?;

    println!("1. Four copies of order-1 arrive at once.");
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| show(pay(&charges, &gateway, &tea, false)));
        }
    });

    println!("2. order-1 comes again with another amount.");
    show(pay(&charges, &gateway, &Order { cents: 9900, ..tea }, false));

    println!("3. Another process charges order-2 and dies before recording it. A retry arrives.");
    process::Command::new(env::current_exe()?).arg(directory.path()).status()?;
    show(pay(&charges, &gateway, &cake, false));

    println!("4. The retry comes again, and this time a hook asks the gateway what happened.");
    let asked = gateway.clone();
    // This gateway has no requests in flight. With a real one, wait out its timeout first.
    let reconciling = charges.reconcile_with(Duration::ZERO, move |ctx| {
        let found = asked.find(ctx.downstream_key())?;
        anyhow::Ok(found.map_or(Resolution::Retry, |receipt| Resolution::complete(&receipt)))
    });
    show(pay(&reconciling, &gateway, &cake, false));

    let made = gateway.charges()?;
    println!("The gateway's books:\n   {}", made.join("\n   "));
    ensure!(made.len() == 2, "expected one charge for each order");
    Ok(())
}
