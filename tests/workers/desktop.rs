//! The desktop example's outbox.

#[path = "../../examples/desktop/outbox.rs"]
mod outbox;
#[path = "../../examples/desktop/server.rs"]
mod server;

use self::outbox::{Form, Outbox};
use crate::support::{Peer, Scratch, peer_argument};

#[tokio::test]
async fn a_form_is_resent_under_one_key_after_a_kill_and_a_timeout() {
    let form = Form { subject: "help".into() };
    if let Some((server, directory)) = peer_argument().as_deref().and_then(|to| to.split_once(' '))
    {
        let outbox = Outbox::open(directory.as_ref(), server.parse().unwrap()).await.unwrap();
        outbox.submit(&form).await.unwrap();
        // It stops at the first timeout, in case the kill is slow to come.
        return outbox.send_all(|_| crate::support::linger()).await.unwrap();
    }
    let (scratch, mut server) = (Scratch::new(), server::Server::start(2).await.unwrap());
    let mut app = Peer::start(format!("{} {}", server.address, scratch.join("").display()));
    server.requests.changed().await.unwrap();
    app.kill();

    let outbox = Outbox::open(&scratch.join(""), server.address).await.unwrap();
    let mut news = Vec::new();
    outbox.send_all(|item| news.push(item)).await.unwrap();
    assert!(news[0].starts_with("attempt 2: the work's outcome is unknown"), "{news:?}");
    assert!(news.last().unwrap().ends_with("sent, as ticket 1"), "{news:?}");
    assert_eq!(server.tickets(), 1);

    outbox.submit(&form).await.unwrap();
    outbox.send_all(drop).await.unwrap();
    assert_eq!(server.tickets(), 2, "the same words, sent again on purpose, are a new form");
}
