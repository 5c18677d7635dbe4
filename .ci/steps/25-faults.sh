# These tests mount filesystems and change their user.
install squashfs-tools bindfs
cargo test --locked --all-features --test faults -- --ignored full_disk operators
