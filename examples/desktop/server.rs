//! A stand-in for the app's server, on the loopback interface. It makes one ticket for each key.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::{Json, Router, routing::post};
use tokio::sync::watch;

pub struct Server {
    pub address: SocketAddr,
    /// The key of each request so far.
    pub requests: watch::Receiver<Vec<String>>,
}

impl Server {
    /// It handles the first `unanswered` requests, but never answers them.
    pub async fn start(unanswered: usize) -> anyhow::Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (log, requests) = watch::channel(Vec::new());
        let log = Arc::new(log);
        let handle = async move |headers: HeaderMap| {
            let key = String::from_utf8_lossy(headers["idempotency-key"].as_bytes()).into_owned();
            log.send_modify(|keys| keys.push(key.clone()));
            let keys = log.borrow().clone();
            if keys.len() <= unanswered {
                std::future::pending::<()>().await;
            }
            // A key's ticket is numbered by its first request.
            Json(format!("ticket {}", 1 + keys.iter().take_while(|&known| *known != key).count()))
        };
        let address = listener.local_addr()?;
        tokio::spawn(
            axum::serve(listener, Router::new().route("/tickets", post(handle))).into_future(),
        );
        Ok(Self { address, requests })
    }

    pub fn tickets(&self) -> usize {
        self.requests.borrow().iter().collect::<std::collections::BTreeSet<_>>().len()
    }
}
