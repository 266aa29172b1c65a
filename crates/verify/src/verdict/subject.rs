//! What a target is held against.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Job,
    Database,
}
