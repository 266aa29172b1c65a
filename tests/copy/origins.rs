//! What the target records of its rows, and the writes that this forbids.
