//! Where a database's rows came from.

mod of_copy;
mod origin;
mod provenance;
mod record;
mod sample;

pub use origin::{Origin, TableOrigins};
pub use provenance::Provenance;
pub use record::TABLE;
