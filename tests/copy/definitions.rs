//! Definitions that a server does not print as it holds them.
