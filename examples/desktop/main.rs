//! A desktop app's form, which is sent once although the app is closed in mid-send and the server
//! is slow. `cargo run --features reqwest --example desktop` plays
//! the user, the app and the server.
//!
//! `outbox.rs` is the part to copy.

mod outbox;
mod server;

use std::process::Command;

use outbox::{Form, Outbox};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if let [directory, server] = &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        return first_launch(&Outbox::open(directory.as_ref(), server.parse()?).await?).await;
    }
    let directory = tempfile::tempdir()?;
    let mut server = server::Server::start(2).await?;

    let mut app = Command::new(std::env::current_exe()?)
        .arg(directory.path())
        .arg(server.address.to_string())
        .spawn()?;
    server.requests.changed().await?;
    app.kill()?;
    app.wait()?;
    println!("the app was closed in mid-send");

    let outbox = Outbox::open(directory.path(), server.address).await?;
    outbox.send_all(|news| println!("{news}")).await?;
    println!(
        "the server got {} requests, and made {} ticket",
        server.requests.borrow().len(),
        server.tickets()
    );
    Ok(())
}

async fn first_launch(outbox: &Outbox) -> anyhow::Result<()> {
    let key = outbox.submit(&Form { subject: "The printer is on fire".into() }).await?;
    println!("the user pressed send; the form's key is {key}");
    outbox.send_all(|news| println!("{news}")).await
}
