# The feature `rusqlite` links the system's SQLite.
install libsqlite3-dev pkg-config
