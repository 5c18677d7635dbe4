//! A stand-in for the app's server, on the loopback interface. A request is one line: a key and a
//! form. It makes one ticket for each key.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::Context;
use onceledger::{Fingerprint, Ledger, Outcome, Scope};

pub struct Server {
    pub address: SocketAddr,
    /// The key of each request, once it is handled.
    pub requests: mpsc::Receiver<String>,
    tickets: Arc<AtomicU32>,
    /// The serving thread lives as long as the process, and would never remove it.
    _directory: tempfile::TempDir,
}

impl Server {
    /// It handles the first `unanswered` requests, but never answers them.
    pub fn start(unanswered: usize) -> anyhow::Result<Self> {
        let (listener, directory) = (TcpListener::bind("127.0.0.1:0")?, tempfile::tempdir()?);
        let (address, (handled, requests)) = (listener.local_addr()?, mpsc::channel());
        let forms = Ledger::open(directory.path())?.scope("forms");
        let tickets = Arc::new(AtomicU32::new(0));
        let counter = tickets.clone();
        std::thread::spawn(move || {
            let mut stalled = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let Ok((key, ticket)) = handle(&forms, &counter, &stream) else { continue };
                let _ = handled.send(key);
                if stalled.len() < unanswered {
                    stalled.push(stream);
                } else {
                    let _ = writeln!(stream, "ticket {ticket}");
                }
            }
        });
        Ok(Self { address, requests, tickets, _directory: directory })
    }

    pub fn tickets(&self) -> u32 {
        self.tickets.load(Ordering::SeqCst)
    }
}

fn handle(forms: &Scope, tickets: &AtomicU32, stream: &TcpStream) -> anyhow::Result<(String, u32)> {
    let line = BufReader::new(stream).lines().next().context("no request")??;
    let (key, form) = line.split_once(' ').context("no form")?;
    let ran = forms.run(key, Fingerprint::of_json(form.as_bytes())?, |_| {
        anyhow::Ok(Outcome::Done(tickets.fetch_add(1, Ordering::SeqCst) + 1))
    })?;
    Ok((key.to_owned(), ran.value))
}
