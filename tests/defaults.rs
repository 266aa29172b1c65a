//! What a job refuses, or counts as dirty, with no setting that asks for it.
