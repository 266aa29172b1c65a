//! A copy of a source that takes writes is of one instant.
