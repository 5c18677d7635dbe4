//! The stream of orders, its one consumer, and its dead letters.

use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, Message, stream};

pub const KEY_HEADER: &str = "Idempotency-Key";

pub struct Broker {
    pub jetstream: jetstream::Context,
    pub consumer: PullConsumer,
}

impl Broker {
    pub async fn connect(server: &str) -> anyhow::Result<Self> {
        let jetstream = jetstream::new(async_nats::connect(server).await?);
        let orders = stream::Config {
            name: "orders".into(),
            subjects: vec!["orders.new".into(), "orders.dead".into()],
            ..Default::default()
        };
        let workers = pull::Config {
            durable_name: Some("workers".into()),
            filter_subject: "orders.new".into(),
            // A redelivery is harmless, so a dead worker's messages can come back soon.
            ack_wait: Duration::from_secs(2),
            ..Default::default()
        };
        let stream = jetstream.get_or_create_stream(orders).await?;
        let consumer = stream.get_or_create_consumer("workers", workers).await?;
        Ok(Self { jetstream, consumer })
    }

    pub async fn publish(&self, orders: impl IntoIterator<Item = u32>) -> anyhow::Result<()> {
        for order in orders {
            let message = PublishMessage::build()
                .header(KEY_HEADER, format!("order-{order}"))
                .payload(format!("tea for table {order}").into());
            self.jetstream.send_publish("orders.new", message).await?.await?;
        }
        Ok(())
    }

    /// Returns once the broker has stored the copy.
    pub async fn dead_letter(&self, message: &Message, why: String) -> anyhow::Result<()> {
        let mut headers = async_nats::HeaderMap::new();
        for (name, values) in message.headers.iter().flat_map(async_nats::HeaderMap::iter) {
            // These instruct the broker: with the first `Nats-Msg-Id`, it would drop the copy.
            if !name.to_string().starts_with("Nats-") {
                for value in values {
                    headers.append(name.clone(), value.clone());
                }
            }
        }
        let copy = PublishMessage::build()
            .headers(headers)
            // A header is one line.
            .header("Set-Aside", why.escape_default().to_string())
            .payload(message.payload.clone());
        self.jetstream.send_publish("orders.dead", copy).await?.await?;
        Ok(())
    }
}
