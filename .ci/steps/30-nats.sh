install nats-server
cargo test --locked --all-features --test workers -- --ignored nats::
