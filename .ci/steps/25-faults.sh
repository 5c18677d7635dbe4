# This test mounts a tmpfs.
cargo test --locked --all-features --test faults -- --ignored full_disk
