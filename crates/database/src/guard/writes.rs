//! What a command tells the guard of itself.

#[derive(Clone, Copy)]
pub struct Writes {
    /// Ends "Nothing was", before the target's name.
    pub undone: &'static str,
    /// False if the command only defines things.
    pub touches_rows: bool,
    /// Whether rows that the source lacks would go.
    pub removes_rows: bool,
    /// Whether the user has asked to discard the tables' rows, and with them their rules.
    pub discards_rows: bool,
    /// Whether tables get the source's present columns, unseen by a log that could trace their masks.
    pub redefines_tables: bool,
    pub fires_triggers: bool,
    /// Whether the guard may create a table, to see if the source echoes it.
    pub may_probe: bool,
}

impl Writes {
    pub const REPAIR: Self = Self {
        undone: "repaired in",
        touches_rows: true,
        removes_rows: true,
        discards_rows: false,
        redefines_tables: false,
        fires_triggers: false,
        may_probe: true,
    };
}
